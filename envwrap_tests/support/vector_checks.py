"""Comparing a vector env with single envs side by side."""

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import envwrap
from envwrap_tests.support.helpers import assert_same, random_actions


def in_order(info):
    return {key: in_order(info[key]) for key in sorted(info)} if isinstance(info, dict) else info


def assert_same_results(ours, theirs):
    assert_same(ours[:-1], theirs[:-1])
    assert_same(in_order(ours[-1]), in_order(theirs[-1]))


def assert_like_singles(envs, name, steps, mode=AutoresetMode.NEXT_STEP, **options):
    """Against Gymnasium's own vector env, with partial resets that put the envs out of step."""
    count = envs.num_envs
    singles = SyncVectorEnv([lambda: envwrap.make(name, **options)] * count, autoreset_mode=mode)
    assert_same_results(envs.reset(), singles.reset(seed=3))
    for index, actions in enumerate(random_actions(envs.action_space, steps)):
        result = envs.step(actions)
        assert_same_results(result, singles.step(actions))
        assert envs.observation_space.contains(result[0])
        mask = (result[2] | result[3]) & (mode is AutoresetMode.DISABLED) | (np.arange(count) == index - 1)
        if mask.any():
            assert_same_results(
                envs.reset(options={"reset_mask": mask}), singles.reset(options={"reset_mask": mask})
            )
