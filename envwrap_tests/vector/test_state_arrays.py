"""`get_attr` and `set_attr` of a batch wrapper's arrays give on threads what they give with a stack each."""

import numpy as np
import pytest

from envwrap.wrappers import Wrapper
from envwrap_tests.support.helpers import assert_same

COUNT = 3


class Tally(Wrapper):
    """Its state is indexed in each usual way. Its settings happen to have one number for each env."""

    supports_batch = True

    def __init__(self, env):
        super().__init__(env)
        self.steps = np.zeros(self.env_batch.shape, int)
        self.returns = np.zeros(self.env_batch.shape)
        self.latest = np.zeros((*self.env_batch.shape, 2))
        self.weights, self.table = np.ones(COUNT), np.arange(COUNT)

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.steps[self.env_batch.env_ids] += 1
        ids = self.env_batch.env_ids
        self.returns[ids] += reward * self.weights.sum() + self.table[len(rest) - 1]
        for i, row in self.env_batch.each():
            self.latest[i] = observation[row][:2]
        return observation, reward + self.steps[ids], *rest


@pytest.fixture
def both(make):
    pair = [
        make("dmc_cartpole_swingup", COUNT, wrappers=[wrapper], workers=0, seed=0)
        for wrapper in (Tally, lambda env: Tally(env))
    ]
    assert ["on threads" in str(envs) for envs in pair] == [True, False]
    for envs in pair:
        envs.reset()
        envs.step(np.ones((COUNT, 1)))
    return pair


@pytest.mark.parametrize(
    "name", ["steps", "returns", "latest", "weights", "table", "latest.shape", "env.steps"]
)
def test_each_env_gives_its_own(both, name):
    assert_same(*(envs.get_attr(name) for envs in both))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("steps", [5, 6, 7]),
        ("steps", 9),
        ("returns", 0),
        ("latest", np.ones(2)),
        ("weights", np.zeros(COUNT)),
    ],
)
def test_each_env_takes_its_own(both, name, values):
    results = []
    for envs in both:
        envs.set_attr(name, values)
        before = [each.copy() for each in envs.get_attr(name)]
        results.append(
            [before, envs.step(np.ones((COUNT, 1)))[1], envs.get_attr(name), envs.get_attr("returns")]
        )
    assert_same(*results)
    assert_same(results[0][0], values if isinstance(values, list) else [values] * COUNT)


def test_on_threads_the_rows_of_all_may_be_set_at_once(both):
    both[0].set_attr("steps", np.array([4, 5, 6]))
    assert both[0].get_attr("steps") == (4, 5, 6)


@pytest.mark.parametrize("value", [0.5, np.zeros(2, int)])
def test_on_threads_a_value_that_does_not_fit_a_row_is_refused(both, value):
    with pytest.raises(ValueError, match=r"Each env's steps is int64 of shape \(\)"):
        both[0].set_attr("steps", value)
    assert both[0].get_attr("steps") == (1, 1, 1)
