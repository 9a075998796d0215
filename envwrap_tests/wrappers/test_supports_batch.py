"""Users' wrappers that serve a whole batch, and the mistakes that are refused."""

import collections
import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envwrap
from envwrap import registry
from envwrap.wrappers import Wrapper
from envwrap_tests.support.helpers import assert_same, random_actions
from envwrap_tests.support.toys import Drift
from envwrap_tests.support.vector_checks import assert_like_singles

TASK = "dmc_cartpole_swingup"


class Scale(Wrapper):
    """No state, and so no `state_dict`."""

    supports_batch = True

    def __init__(self, env, scale=2.0):
        super().__init__(env)
        self.scale = scale

    def step(self, action):
        observation, reward, *rest = self.env.step(action / self.scale)
        return observation, reward * self.scale, *rest


class Undeclared(Wrapper):
    """Has state for each env, adds to observations and infos, draws noise and ends episodes."""

    supports_batch = True

    def __init__(self, env):
        super().__init__(env)
        self.steps = np.zeros(self.env_batch.shape, int)
        self.observation_space = spaces.Dict({"state": env.observation_space, "steps": spaces.Discrete(99)})

    def reset(self, *, seed=None, options=None):
        observation, info = self.env.reset(seed=seed, options=options)
        self.steps[self.env_batch.env_ids] = 0
        return {"state": observation, "steps": self.steps[self.env_batch.env_ids]}, info

    def step(self, action):
        observation, reward, _, truncated, info = self.env.step(action)
        batch = self.env_batch
        self.steps[batch.env_ids] += 1
        for env_id, row in batch.each():
            with batch.select(env_id):
                observation[row] += self.np_random.normal()
            batch.info_of(info, env_id)["raw"] = float(batch.take(reward, row))
        steps = self.steps[batch.env_ids]
        return {"state": observation, "steps": steps}, reward + steps, steps == 4, truncated, info


class Declared(Undeclared):
    supports_batch = True

    def state_dict(self):
        return {"steps": self.steps[self.env_batch.env_ids]}

    def load_state_dict(self, state):
        self.steps[self.env_batch.env_ids] = state["steps"]


def on_threads(envs):
    assert ("on threads" in str(envs)) == envs._runner.shares_layers
    return envs._runner.shares_layers


@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled"])
def test_it_stays_on_threads_and_equals_single_envs(make, mode, tmp_path):
    envwrap.register_wrapper("declared", Declared)
    options = {
        "wrappers": [(Scale, {"scale": 3.0}), "declared", "episode_statistics", ("frame_stack", {"count": 2})]
    }
    envs = make(TASK, 3, seed=3, autoreset_mode=mode, record=tmp_path, **options)
    assert on_threads(envs)
    assert_like_singles(envs, TASK, 11, envs.autoreset_mode, **options)


def test_only_a_class_that_says_so_itself_is_given_batches(make):
    class Inherits(Scale):
        pass

    class Stack(envwrap.wrappers.FrameStack):
        pass

    for wrapper in (Wrapper, Inherits, (Stack, {"count": 2}), lambda env: Scale(env)):
        assert not on_threads(make(TASK, 1, workers=0, wrappers=[wrapper]))
    assert on_threads(make(TASK, 1, wrappers=[functools.partial(Scale, scale=3)]))


def test_the_built_in_wrappers_that_need_a_process():
    unbatched = [
        name for name in registry.BUILT_IN_WRAPPERS if not registry.find_wrapper(name).supports_batch
    ]
    assert unbatched == ["action_chunk", "action_repeat", "one_hot_action"]


def test_snapshots_pass_between_a_batch_and_single_envs(make):
    options = {"wrappers": [Scale, Declared]}
    envs, env = make(TASK, 2, seed=0, **options), make(TASK, **options)
    actions = random_actions(envs.action_space, 3)
    envs.reset()
    seen = envs.step(actions[0])[0]
    assert_same(envwrap.restore(env, envwrap.snapshot(envs)[1]), {key: rows[1] for key, rows in seen.items()})
    saved, expected = envwrap.snapshot(env), env.step(actions[1][1])
    envwrap.restore(envs, saved)
    observations, rewards, *_ = envs.step(actions[1][[1, 1]])
    assert_same([observations["state"], rewards], [[expected[0]["state"]] * 2, [expected[1]] * 2])


def test_undeclared_state_restores_in_its_own_place_and_is_refused_elsewhere(make):
    envs, env = make(TASK, 2, seed=0, wrappers=Undeclared), make(TASK, seed=0, wrappers=Undeclared)
    for each in (envs, env):
        each.reset()
        saved, action = envwrap.snapshot(each), each.action_space.sample()
        expected = each.step(action)
        envwrap.restore(each, saved)
        assert_same(each.step(action), expected)
    for target, saved in [(env, envwrap.snapshot(envs)[0]), (envs, envwrap.snapshot(envs)[::-1])]:
        with pytest.raises(ValueError, match="state_dict"):
            envwrap.restore(target, saved)


def test_a_subclass_outside_the_stack_is_not_restored_through(make):
    env = Declared(make(TASK))
    env.reset()
    with pytest.raises(TypeError, match="Put Declared inside"):
        envwrap.restore(env, envwrap.snapshot(env))


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda self, a, o, r, e, t, i: (o, r.sum(), e, t, i), r"must have shape \(2,\); got \(\)"),
        (lambda self, a, o, r, e, t, i: (o, r, False, t, i), r"must have shape \(2,\)"),
        (lambda self, a, o, r, e, t, i: (o[0], r, e, t, i), r"shape \(5,\).*\(2, 5\)"),
        (lambda self, a, o, r, e, t, i: (o, r, e, t, {**i, "bonus": r}), "cannot hold 'bonus'.*info_of"),
        (lambda self, a, o, r, e, t, i: i.get("success"), "cannot hold 'success'"),
        (lambda self, a, o, r, e, t, i: "success" in i, "cannot hold 'success'"),
        (lambda self, a, o, r, e, t, i: self.env.step(a[0]), r"shape \(2, 1\)"),
        (lambda self, a, o, r, e, t, i: self.env.step(a * np.nan), "NaN"),
        (lambda self, a, o, r, e, t, i: self.np_random.normal(), "env_batch.select"),
        (lambda self, a, o, r, e, t, i: self.physics.data, "no live physics"),
        (lambda self, a, o, r, e, t, i: self.env.physics.data, "no live physics"),
    ],
)
def test_code_for_one_env_is_refused_by_name(make, mistake, complaint):
    class Mistaken(Wrapper):
        supports_batch = True

        def step(self, action):
            return mistake(self, action, *self.env.step(action))

    envs = make(TASK, 2, wrappers=Mistaken)
    envs.reset()
    with pytest.raises((TypeError, ValueError), match=complaint):
        envs.step(np.zeros((2, 1)))


def test_a_discrete_entry_is_flattened_for_each_env(make):
    options = {"wrappers": [Declared, "flatten_observation"]}
    envs = make(TASK, 3, seed=3, **options)
    assert on_threads(envs)
    assert_like_singles(envs, TASK, 6, envs.autoreset_mode, **options)


def test_a_partial_of_the_recorder_records_each_env(make, tmp_path):
    envs = make(TASK, 2, time_limit=1, wrappers=functools.partial(envwrap.wrappers.Recorder, folder=tmp_path))
    envs.reset()
    envs.step([[0.25], [0.5]])
    envs.close()
    assert sorted(episode.actions[0][0] for episode in envwrap.load(tmp_path)) == [0.25, 0.5]


def test_the_attribute_means_nothing_on_other_classes(make):
    class Foreign(gymnasium.Wrapper):
        supports_batch = True

    class Own(Drift):
        supports_batch = True

    assert not on_threads(make(TASK, 1, workers=0, wrappers=Foreign))
    env = envwrap.wrap(Own())
    first = env.reset(seed=0)[0]
    assert_same(envwrap.restore(env, envwrap.snapshot(env)), first)


@pytest.mark.parametrize("container", [collections.deque, tuple])
def test_undeclared_state_in_any_container_is_refused_in_another_place(make, container):
    class Delay(Wrapper):
        supports_batch = True

        def __init__(self, env):
            super().__init__(env)
            self.rewards = container([np.zeros(self.env_batch.shape)])

    envs = make(TASK, 2, wrappers=Delay)
    envs.reset()
    with pytest.raises(ValueError, match="state_dict"):
        envwrap.restore(make(TASK, wrappers=Delay), envwrap.snapshot(envs)[1])


def test_it_may_reset_without_seeds(make, tmp_path):
    class ResetsTwice(Wrapper):
        supports_batch = True

        def reset(self, **keywords):
            self.env.reset(**keywords)
            return self.env.reset()

    options = {"wrappers": ResetsTwice, "time_limit": 3}
    envs = make(TASK, 2, seed=3, record=tmp_path, **options)
    assert_like_singles(envs, TASK, 5, envs.autoreset_mode, **options)


@pytest.mark.parametrize(
    "inner",
    [lambda env: envwrap.wrappers.ActionRepeat(env, 2), lambda env: gymnasium.wrappers.TimeLimit(env, 2)],
)
def test_a_wrapper_for_one_env_inside_it_is_refused(make, inner):
    class Nesting(Wrapper):
        supports_batch = True

        def __init__(self, env):
            super().__init__(inner(env))

    with pytest.raises(TypeError, match=r"(ActionRepeat|TimeLimit) does not set supports_batch"):
        make(TASK, 2, wrappers=Nesting)


def test_the_vector_env_still_gives_each_envs_physics(make):
    envs = make(TASK, 2, seed=0, wrappers=Scale, action_repeat=2)
    positions = envs.reset()[0][:, 0]
    assert_same([physics.data.qpos[0] for physics in envs.get_attr("physics")], positions, 1e-7)
