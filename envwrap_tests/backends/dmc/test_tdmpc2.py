"""TD-MPC2's tasks, against numbers from its own code."""

import json

import numpy as np
import pytest

import envwrap
from envwrap.backends.dmc.tdmpc2.names import CLASHES
from envwrap_tests.support.helpers import assert_same, random_actions, shared_file

# The mean and the best of TD-MPC2's own rewards over `rewards_at_random_poses`.
FROM_TDMPC2 = {
    "walker_walk_backwards": (0.3428702364, 0.9999994247),
    "walker_run_backwards": (0.2422820647, 0.999998677),
    "walker_arabesque": (0.6042754222, 0.8312273937),
    "walker_lie_down": (0.1165169943, 0.9989922058),
    "walker_legs_up": (0.1568591778, 0.7135658613),
    "walker_headstand": (0.4732339131, 1.0),
    "walker_flip": (0.1441770829, 1.0),
    "walker_backflip": (0.1488620649, 1.0),
    "cheetah_run_backwards": (0.1334921218, 1.0),
    "cheetah_stand_front": (0.2746621335, 1.0),
    "cheetah_stand_back": (0.2732312302, 1.0),
    "cheetah_jump": (0.2739466818, 1.0),
    "cheetah_run_front": (0.0691899608, 1.0),
    "cheetah_run_back": (0.0706743651, 1.0),
    "cheetah_lie_down": (0.3130423562, 1.0),
    "cheetah_legs_up": (0.2050211595, 0.8370724603),
    "cheetah_flip": (0.1923123117, 1.0),
    "cheetah_flip_backwards": (0.2171103797, 1.0),
    "hopper_hop_backwards": (0.2192002334, 1.0),
    "hopper_flip": (0.1911407864, 1.0),
    "hopper_flip_backwards": (0.1667880442, 1.0),
    "ball_in_cup_spin": (0.5986871671, 1.0),
    "fish_obstacles": (0.2793455456, 0.99629832),
    "pendulum_spin": (0.2644026137, 1.0),
    "reacher_three_easy": (0.025, 1.0),
    "reacher_three_hard": (0.0025, 1.0),
    "reacher_four_easy": (0.025, 1.0),
    "reacher_four_hard": (0.0025, 1.0),
}


def rewards_at_random_poses(physics, task, count=400):
    """Random actions seldom earn a reward, but poses and speeds from far and wide reach all of it."""
    random, rewards = np.random.default_rng(0), []
    for _ in range(count):
        physics.data.qpos[:] = random.uniform(-1, 1, physics.model.nq) * random.choice([0.05, 0.3, 1.5, 3])
        physics.data.qvel[:] = random.normal(size=physics.model.nv) * random.choice([0.1, 2, 8])
        if physics.model.njnt < physics.model.nq:  # the fish, which is put near its target
            physics.data.qpos[:3] = physics.named.model.geom_pos["target"] + random.normal(0, 0.06, 3)
        physics.forward()
        rewards.append(task.get_reward(physics))
    return np.array(rewards)


@pytest.fixture(scope="module")
def reference():
    rollouts = json.loads(shared_file("reference/tdmpc2_rollouts.json").read_text())
    assert sorted(f"tdmpc2_{name}" for name in rollouts) == envwrap.names("tdmpc2_") and len(rollouts) == 28
    return rollouts


@pytest.mark.parametrize("name", FROM_TDMPC2)
def test_its_own_rollouts(make, reference, name):
    run = reference[name]
    env = make(f"tdmpc2_{name}", action_repeat=2, seed=run["seed"])
    env.reset()
    actions = np.random.default_rng(run["seed"]).uniform(-1, 1, (25, *env.action_space.shape))
    steps = [env.step(action) for action in actions.astype("float32")]
    assert_same([step[1] for step in steps], run["rewards"], 1e-4)
    assert_same(steps[-1][0], np.array(run["last_state"]), 1e-4)


@pytest.mark.parametrize("name", FROM_TDMPC2)
def test_rewards_where_they_are_high(make, name):
    env = make(f"tdmpc2_{name}", seed=0)
    env.reset()
    rewards = rewards_at_random_poses(env.physics, env.unwrapped.task)
    assert (rewards.mean(), rewards.max()) == pytest.approx(FROM_TDMPC2[name], abs=1e-9)


@pytest.mark.parametrize("name", ["cup_spin", "cheetah_jump", "reacher_four_easy", "fish_obstacles"])
def test_a_batch_on_threads_equals_single_envs(make, name):
    envs, env = make(f"tdmpc2_{name}", 2, seed=0), make(f"tdmpc2_{name}", seed=1)
    assert envs.get_attr("batch")[0].shape == (2,)
    for _ in range(3):
        assert_same(envs.reset()[0][1], env.reset()[0])
        for action in random_actions(env.action_space, 5):
            assert_same(
                [part[1] for part in envs.step(np.stack([action] * 2))[:2]], list(env.step(action)[:2])
            )


@pytest.mark.slow
def test_the_names_that_genrl_has_too(make):
    shared = [name for name in FROM_TDMPC2 if f"dmc_{name}" in envwrap.names("dmc_")]
    different = []
    for name in shared:
        envs = [make(prefix + name) for prefix in ("dmc_", "tdmpc2_")]
        if not np.allclose(*(rewards_at_random_poses(env.physics, env.unwrapped.task, 50) for env in envs)):
            different.append(name)
    assert sorted(different) == sorted(CLASHES) and len(CLASHES) == 8


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("walker-walk-backwards", "dmc_walker_walk_backwards is GenRL's, which has another reward"),
        ("dmc_cheetah_jump", "TD-MPC2's task is tdmpc2_cheetah_jump"),
        ("cup-spin", "TD-MPC2's task is tdmpc2_ball_in_cup_spin"),
        ("tdmpc2_walker_walk", "the stock task, which is dmc_walker_walk"),
    ],
)
def test_an_unknown_name_points_to_the_right_task(name, hint):
    with pytest.raises(ValueError, match=hint):
        envwrap.make(name)
