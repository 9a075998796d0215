"""A goal env's `compute_reward` gives the rewards of its steps, or building the stack warns."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envwrap


class Reach(gymnasium.Env):
    def __init__(self):
        self.action_space = point = spaces.Box(-9, 9, (2,))
        self.observation_space = spaces.Dict(observation=point, achieved_goal=point, desired_goal=point)

    def reset(self, *, seed=None, options=None):
        return self.step(np.zeros(2, np.float32))[0], {}

    def step(self, action):
        seen = {"observation": action, "achieved_goal": action, "desired_goal": np.float32([3, 4])}
        return seen, self.compute_reward(action, seen["desired_goal"], {}), False, False, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.linalg.norm(achieved_goal - desired_goal, axis=-1)


@pytest.mark.parametrize("option", [{"normalize_obs": True}, {"normalize_reward": True}, {"frame_stack": 2}])
def test_a_stack_that_changes_goals_or_rewards_warns(make, option):
    envwrap.register("reach", Reach)
    for build in (
        lambda: envwrap.wrap(Reach(), **option),
        lambda: make("reach", **option),
        lambda: make("reach", 2, workers=0, **option),
    ):
        with pytest.warns(UserWarning, match=f"{next(iter(option))} changes .*compute_reward") as caught:
            build()
        assert len(caught) == 1


def test_other_stacks_are_right_and_silent():
    with warnings.catch_warnings(action="error"):
        env = envwrap.wrap(Reach(), time_limit=5)
        envwrap.wrap(Reach(), obs_type="states", normalize_obs=True)
    env.reset()
    seen, reward, *_ = env.step(np.float32([0, 0]))
    assert (
        env.get_wrapper_attr("compute_reward")(seen["achieved_goal"], seen["desired_goal"], {})
        == reward
        == -5
    )
