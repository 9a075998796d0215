"""Comparing a vector env with single envs side by side."""

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import envwrap
from envwrap.vector.batches import take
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


def padded(value, like):
    """A single env's observation, with zeros after it up to the size of `like`."""
    if isinstance(value, dict):
        return {key: padded(part, like[key]) for key, part in value.items()}
    return np.pad(value, [(0, whole - own) for whole, own in zip(like.shape, value.shape, strict=True)])


def assert_like_own_singles(envs, singles, steps):
    """Against a seeded single env for each row, with partial resets that put the envs out of step."""
    mode, space = envs.autoreset_mode, envs.single_observation_space

    def check(observation, expected):
        assert_same(observation, padded(expected, observation))

    def reset(mask):
        observations = envs.reset(options={"reset_mask": mask})[0]
        for row in np.flatnonzero(mask):
            check(take(space, observations, row), singles[row].reset()[0])

    reset(np.ones(envs.num_envs, bool))
    ended = np.zeros(envs.num_envs, bool)
    for index, actions in enumerate(random_actions(envs.action_space, steps)):
        observations, rewards, terminated, truncated, info = envs.step(actions)
        assert envs.observation_space.contains(observations)
        for row, single in enumerate(singles):
            own_action = actions[row, : single.action_space.shape[0]]
            expected = (single.reset()[0], 0.0, False, False) if ended[row] else single.step(own_action)
            assert (rewards[row], terminated[row], truncated[row]) == expected[1:4]
            if mode is AutoresetMode.SAME_STEP and any(expected[2:4]):
                check(info["final_obs"][row], expected[0])
                expected = single.reset()
            check(take(space, observations, row), expected[0])
        ended = (terminated | truncated) & (mode is not AutoresetMode.SAME_STEP)
        mask = ended & (mode is AutoresetMode.DISABLED) | (np.arange(envs.num_envs) == index - 1)
        reset(mask)
        ended &= ~mask
