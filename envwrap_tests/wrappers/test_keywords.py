"""A snapshot fits a stack with unregistered wrappers only if they, and the env, have the same keywords."""

import functools
import pickle

import numpy as np
import pytest

import envwrap
from envwrap.wrappers import Wrapper
from envwrap_tests.support.helpers import assert_same
from envwrap_tests.support.toys import Drift

CIRCULAR = {}
CIRCULAR["parent"] = CIRCULAR


class Scaled(Wrapper):
    def __init__(self, env, scale=1.0, log=None):
        super().__init__(env)
        self.scale = scale

    def state_dict(self):
        return {}


def saved_from(env):
    env.reset(seed=0)
    return pickle.loads(pickle.dumps(envwrap.snapshot(env)))


@pytest.mark.parametrize(
    "build", [functools.partial(envwrap.make, "drift"), lambda **o: envwrap.wrap(Drift(), **o)]
)
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((Scaled, {"scale": 2}), (Scaled, {"scale": 3})),
        ((Scaled, {"scale": 2}), Scaled),
        (Scaled, functools.partial(Scaled, scale=2)),
        ((Scaled, {"scale": np.ones(3)}), (Scaled, {"scale": np.zeros(3)})),
        ((Scaled, {"scale": np.ones(300)}), (Scaled, {"scale": np.zeros(300)})),
    ],
)
def test_other_keywords_are_refused(build, first, second):
    saved, env = saved_from(build(wrappers=[first])), build(wrappers=[second])
    with pytest.raises(ValueError, match=r"wrapper Scaled with scale=.*, not scale="):
        envwrap.restore(env, saved)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Scaled, (Scaled, {"scale": 1})),
        ((Scaled, {"log": CIRCULAR}), (Scaled, {"log": CIRCULAR})),
        ((Scaled, {"scale": (2, np.nan)}), functools.partial(Scaled, scale=np.array([2, np.nan]))),
        ((Scaled, {"log": lambda: 1}), (Scaled, {"log": print})),
    ],
)
def test_equal_keywords_fit(make, first, second):
    saved = saved_from(make("drift", wrappers=[first]))
    assert_same(envwrap.restore(make("drift", wrappers=[second]), saved), make("drift").reset(seed=0)[0])


def test_the_envs_own_options_are_compared_too(make):
    saved = saved_from(make("drift", wrappers=[Scaled], action_repeat=2))
    with pytest.raises(ValueError, match="action_repeat=2, not action_repeat=3"):
        envwrap.restore(make("drift", wrappers=[Scaled], action_repeat=3), saved)


def test_a_wrapper_that_only_one_side_has_registered(make):
    def build():
        return [make("drift", wrappers=[(Scaled, {"scale": scale})]) for scale in (2, 3)]

    plain = build()
    envwrap.register_wrapper("scaled", Scaled)
    named = build()
    for sources, targets in ((plain, named), (named, plain)):
        envwrap.restore(targets[0], saved_from(sources[0]))
        with pytest.raises(ValueError, match="scale=2, not scale=3"):
            envwrap.restore(targets[1], saved_from(sources[0]))


def test_an_earlier_snapshot_without_the_keywords_still_fits(make):
    saved = saved_from(make("drift", wrappers=[(Scaled, {"scale": 2})]))
    del saved["unregistered"]
    env = make("drift", wrappers=[(Scaled, {"scale": 2})])
    assert_same(envwrap.restore(env, saved), make("drift").reset(seed=0)[0])
