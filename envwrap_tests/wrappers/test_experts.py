"""The expert of a registered task, acting through the stack."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envwrap
from envwrap_tests.support.toys import Bonus


class Homing(gymnasium.Env):
    """Steer to a goal that only the info tells. Actions are not in [-1, 1]."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self):
        self.observation_space = spaces.Box(-9, 9, (1,), np.float64)
        self.action_space = spaces.Box(-0.5, 2.0, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = np.zeros(1), self.np_random.uniform(3, 8)
        return self.position, {"goal": self.goal}

    def step(self, action):
        self.position = self.position + action
        home = abs(self.position[0] - self.goal) < 1e-4
        return self.position, -1.0, home, False, {"success": home, "goal": self.goal}

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


def steer(env):
    assert type(env) is Homing
    planned_for = env.goal  # right only if this is called anew after each reset

    def policy(observation, info):
        assert info.get("goal", planned_for) == planned_for
        return [planned_for - observation[0]]

    return policy


@pytest.fixture(autouse=True)
def homing():
    envwrap.register("homing", Homing, time_limit=5, normalize_actions=True, expert=f"{__name__}:steer")


def solves(env, policy):
    for _ in range(5):
        *_, terminated, truncated, info = env.step(policy(None, None))
        if terminated or truncated:
            return info["success"]


def test_it_sees_the_tasks_own_observations_whatever_the_stack_shows(make):
    env = make("homing", obs_type="pixels", frame_stack=2, wrappers=[Bonus])
    policy = envwrap.expert(env)
    for seed in range(3):
        env.reset(seed=seed)
        saved = envwrap.snapshot(env)
        assert env.action_space.contains(policy(None, None)) and solves(env, policy)
    env.reset(seed=9), policy(None, None)
    envwrap.restore(env, saved)
    assert solves(env, policy)


@pytest.mark.slow
def test_collect_and_evaluate_use_it_in_workers(tmp_path):
    envwrap.collect("homing", tmp_path, 3, obs_type="pixels", img_size=8, workers=1)
    assert [episode.terminated for episode in envwrap.load(tmp_path)] == [True] * 3
    assert envwrap.evaluate("expert", "homing", 4, num_envs=2, workers=1)["success"]["mean"] == 1


def test_a_discrete_expert_acts_through_one_hot_actions(make):
    def balance(env):
        return lambda observation, info: int(observation[2] + observation[3] > 0)

    envwrap.register("pole", lambda: gymnasium.make("CartPole-v1"), expert=balance)
    report = envwrap.evaluate("expert", "pole", 2, workers=0, time_limit=100, wrappers="one_hot_action")
    assert report["length"]["mean"] == 100


def test_a_wrapper_that_changes_actions_and_a_task_without_an_expert_are_refused(make):
    class Wider(envwrap.wrappers.Wrapper):
        def __init__(self, env):
            super().__init__(env)
            self.action_space = spaces.Box(-5, 5, (1,))

    with pytest.raises(ValueError, match="cannot act through Wider"):
        envwrap.expert(make("homing", wrappers=Wider))
    with pytest.raises(ValueError, match=r"no expert.*register\(expert="):
        envwrap.expert(make("counter"))


def test_the_expert_of_a_copy_reads_the_copy(make):
    envwrap.register("reads", Homing, expert=lambda env: lambda observation, info: env.position)
    env = make("reads")
    env.reset()
    assert envwrap.expert(env)(None, None) == 0
    twin = copy.deepcopy(env)
    twin.step([1.5])
    assert (envwrap.expert(twin)(None, None), envwrap.expert(env)(None, None)) == (1.5, 0)


def test_the_expert_of_a_dm_env_task_gets_that_env_and_its_observations(make):
    from dm_control import suite

    def lean(env):
        assert env.action_spec().shape == (1,)
        return lambda observation, info: observation["position"][:1] - env.physics.cart_position() + 0.5

    envwrap.register("stock", lambda: suite.load("cartpole", "balance"), expert=lean)
    env = make("stock", obs_type="states", frame_stack=2, api="dm_env")
    env.reset()
    for _ in range(2):
        assert env.step(envwrap.expert(env)(None, None)).action == 0.5
