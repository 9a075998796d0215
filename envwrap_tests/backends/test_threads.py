"""Episodes that end by themselves on threads, and states that version 0.1 stepped in dm_control's code."""

import numpy as np
import pytest
from dm_control import suite
from gymnasium.vector import AutoresetMode

import envwrap
from envwrap.backends.kitchen.goals import GOALS
from envwrap_tests.support.helpers import assert_same, random_actions
from envwrap_tests.support.vector_checks import assert_like_singles


def on_threads(envs):
    return envs.get_attr("batch")[0].shape == (envs.num_envs,) and not envs.get_attr("_detached")[0]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_kitchens_are_single_ones_side_by_side(make, mode):
    options = {"obs_type": "dict", "action_repeat": 2, "time_limit": 3, "dtype": "float64"}
    envs = make("kitchen_multi", 2, seed=3, autoreset_mode=mode, **options)
    assert_like_singles(envs, "kitchen_multi", 4, mode, **options)
    assert on_threads(envs)


def reach_the_goal(physics):
    first, wanted, _ = GOALS["slide"]
    physics.data.qpos[first] = wanted[0]


def come_to_rest(physics):
    physics.data.qpos[:] = 0


@pytest.mark.parametrize(
    ("name", "options", "finish"),
    [("kitchen_slide", {"mode": "eval"}, reach_the_goal), ("dmc_lqr_lqr_6_2", {}, come_to_rest)],
)
def test_one_env_terminates_in_the_middle_of_a_repeat(make, name, options, finish):
    options = {"action_repeat": 3, "time_limit": 3, "dtype": "float64", **options}
    envs, singles = make(name, 2, **options), [make(name, seed=seed, **options) for seed in range(2)]
    for env in singles:
        env.reset()
    finish(singles[1].physics)
    envwrap.restore(envs, [envwrap.snapshot(env) for env in singles])
    still = np.zeros(envs.action_space.shape)
    results = envs.step(still)[:4]
    for env_id, env in enumerate(singles):
        assert_same([part[env_id] for part in results], env.step(still[0])[:4])
    assert_same(results[2:], ([False, True], [True, False]))
    assert on_threads(envs)


@pytest.mark.slow
@pytest.mark.parametrize("num_envs", [(), (2,)], ids=["single", "vector"])
@pytest.mark.parametrize("name", ["fish_swim", "stacker_stack_2", "quadruped_fetch", "lqr_lqr_6_2"])
def test_a_state_of_0_1_goes_on_in_dm_controls_code_until_a_seed(make, name, num_envs):
    exact = {"dtype": "float64", "normalize_actions": False}
    source, theirs = make(f"dmc_{name}", seed=0, **exact), suite.load(*name.split("_", 1), {"random": 0})
    source.reset(), theirs.reset()
    saved = envwrap.snapshot(source)
    del saved["layers"][-1][1]["kernels"]  # 0.1 did not write it
    env = make(f"dmc_{name}", *num_envs, **exact)
    envwrap.restore(env, saved)
    for action in random_actions(source.action_space, 10):
        step = theirs.step(action.clip(-1, 1))
        observation, reward, *_ = env.step(np.tile(action.clip(-1, 1), (*num_envs, 1)))
        state = np.concatenate(list(step.observation.values()), axis=None)
        assert (observation == state).all() and np.all(reward == step.reward)
    env.reset(seed=1)
    assert on_threads(env) if num_envs else env.unwrapped.uses_kernels()
