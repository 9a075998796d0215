"""GenRL's and URLB's tasks."""

import json
import math

import numpy as np
import pytest
from dm_control import composer, manipulation, suite
from dm_control.composer.variation import distributions

from envwrap.backends.dmc.extras.rewards import BRICK_POSITIONS, REWARDS
from envwrap_tests.support.helpers import assert_same, random_actions, shared_file

EXACT = {"dtype": "float64", "normalize_actions": False}
EXTRAS = [(domain, task) for domain, tasks in REWARDS.items() for task in tasks]
GENRLS = [f"dmc_{domain}_{task}" for domain, task in EXTRAS if domain != "hopper"]
GENRLS += [f"dmc_jaco_{task}" for task in BRICK_POSITIONS]


@pytest.fixture(scope="module")
def reference():
    rollouts = json.loads(shared_file("reference/genrl_rollouts.json").read_text())
    assert sorted(rollouts) == sorted(GENRLS) and len(rollouts) == 47
    return rollouts


@pytest.mark.slow
@pytest.mark.parametrize("name", GENRLS)
def test_genrls_own_rollouts(make, reference, name):
    env = make(name, action_repeat=2)
    for run in reference[name]:
        assert_same(env.reset(seed=run["seed"])[0], np.array(run["first_observation"]), 1e-3)
        actions = np.random.default_rng(run["seed"]).uniform(-1, 1, (12, *env.action_space.shape))
        steps = [env.step(action) for action in actions.astype("float32")]
        assert_same([step[1] for step in steps], run["rewards"], 1e-3)
        assert_same(steps[-1][0], np.array(run["last_observation"]), 1e-3)


def pose(height=None, speed=0.0, spin=0.0, **degrees):
    """A joint's name without a side means both sides."""
    return height, speed, spin, degrees


def moving(share):
    return (5 * share + 1) / 6


LYING, INVERTED = {"height": 0.07, "rooty": 90}, {"height": 0.8, "rooty": 180}
BIPED = {
    "arabesque": [(pose(left_hip=-100), 1), (pose(right_hip=-100), 1), (pose(right_hip=100), 0.1)],
    "lying_down": [(pose(**LYING), 1), (pose(9, rooty=90), 1 / 7), (pose(9), 0)],
    "legs_up": [(pose(0.07, rooty=-90, hip=90), 1), (pose(9, rooty=90), 1 / 4)],
    "high_kick": [(pose(left_hip=180), 1), (pose(9), 3 / 4)],
    "one_foot": [(pose(right_hip=90), 1), (pose(), 0.1 ** (1.8**2))],
    "lunge_pose": [
        (pose(0.8, left_hip=90, knee=-90), 1),
        (pose(0.8, right_hip=90, knee=-90), 1),
        (pose(9), 1 / 4),
    ],
    "sit_knees": [(pose(0.55, hip=60, knee=-150), math.exp(0.45 * math.sqrt(3) / 2 - 0.4)), (pose(9), 0)],
    "headstand": [(pose(**INVERTED), 1)],
    "flip": [(pose(spin=99, **INVERTED), 1), (pose(spin=-99, **INVERTED), 1 / 6)],
    "backflip": [(pose(spin=99, **INVERTED), 1 / 6), (pose(spin=-99, **INVERTED), 1)],
    "flipping": [(pose(spin=spin, **INVERTED), 1 if spin else 1 / 6) for spin in (99, 0, -99)],
    "urlb_flip": [(pose(spin=99), 1), (pose(spin=-99), 1 / 6), (pose(9, spin=99, rooty=180), 3 / 4)],
}
FORWARDS = [(pose(spin=99), 1), (pose(spin=-99), 0)]
BACKWARDS = [(pose(spin=99), 0), (pose(spin=-99), 1)]
KNOWN = {
    "walker": {
        **BIPED,
        "walk_backwards": [(pose(1.0, speed=-0.5), moving(0.5)), (pose(speed=1), 1 / 6)],
        "run_backwards": [(pose(speed=-2), moving(0.25)), (pose(0.5, speed=-9), 1.3 / 4)],
    },
    "stickman": {
        **BIPED,
        "stand": [(pose(1.15), 1), (pose(speed=-1e-6), 1 / 6), (pose(0.575), 1.3 / 4)],
        "walk": [(pose(speed=0.5), moving(0.5))],
        "run": [(pose(speed=2), moving(0.25))],
        "hands_up": [(pose(shoulder=180), 1), (pose(1.275), 0.1)],
        "boxing": [(pose(speed=-2.5), 0.5), (pose(), 0)],
    },
    "cheetah": {
        "run_backward": [(pose(speed=-4), 0.4), (pose(speed=4), 0)],
        "flip": FORWARDS,
        "flip_backward": BACKWARDS,
        "flipping": FORWARDS,
        "standing": [(pose(0.6, rooty=-90), 1), (pose(9), 0)],
        "lying_down": [(pose(0.1, rooty=180), 1), (pose(0.375, rooty=180), 1.1 / 2)],
    },
    "hopper": {
        "hop_backward": [(pose(speed=-0.5), 0.25), (pose(speed=-0.5, rooty=90), 0)],
        "flip": [*FORWARDS, (pose(spin=99, rooty=180), 0)],
        "flip_backward": BACKWARDS,
    },
    "quadruped": {
        "stand": [(pose(), 1), (pose(rooty=90), 0.5), (pose(rooty=180), 0)],
        "jump": [(pose(9), 1), (pose(9, rooty=90), 0.5), (pose(-9), 0)],
        "roll": [(pose(), 0.5), (pose(speed=-0.25), 0.75), (pose(speed=1, rooty=90), 0.5)],
        "roll_fast": [(pose(speed=2.5), 0.75)],
        "lie_down": [(pose(0.2), 1), (pose(0.5), 0.1)],
        "two_legs": [(pose(0.5, rooty=90), 1), (pose(0.0, rooty=90), 0)],
    },
}


def arrange(physics, height, speed, spin, degrees):
    physics.reset()
    qpos, qvel = physics.named.data.qpos, physics.named.data.qvel
    if "root" in qpos.axes.row.names:
        half = math.radians(degrees.get("rooty", 0)) / 2
        qpos["root"] = 0, 0, height or 0, math.cos(half), 0, math.sin(half), 0
        qvel["root"][0] = speed
    else:
        qpos["rootz"] = 0 if height is None else height - physics.named.data.xpos["torso", "z"]
        qvel["rootx"], qvel["rooty"] = speed, spin
        for name, angle in degrees.items():
            joints = [joint for joint in qpos.axes.row.names if joint.endswith(name)]
            qpos[joints] = math.radians(angle)
    physics.forward()


@pytest.mark.parametrize(("domain", "task"), EXTRAS)
def test_rewards_at_known_poses(make, domain, task):
    env = make(f"dmc_{domain}_{task}", seed=0)
    env.reset()
    for posed, expected in KNOWN[domain][task]:
        arrange(env.physics, *posed)
        assert env.unwrapped.task.get_reward(env.physics) == pytest.approx(expected, abs=1e-6), posed
    env.reset()
    assert env.step(env.action_space.sample())[1] == env.unwrapped.task.get_reward(env.physics)


@pytest.mark.parametrize(("domain", "task", "goal"), [("walker", "urlb_flip", 5), ("hopper", "flip", 5)])
def test_spin_is_angular_momentum(make, domain, task, goal):
    env = make(f"dmc_{domain}_{task}")
    arrange(env.physics, *pose(spin=0.1))
    share = env.physics.named.data.subtree_angmom["torso"][1] / goal
    assert 0 < share < 1
    expected = moving(share) if domain == "walker" else share
    assert env.unwrapped.task.get_reward(env.physics) == pytest.approx(expected)


def test_the_hopper_moves_as_the_stock_one(make):
    ours, theirs = make("dmc_hopper_flip", seed=3, **EXACT), suite.load("hopper", "hop", {"random": 3})
    ours.reset(), theirs.reset()
    for action in random_actions(ours.action_space, 100):
        expected = np.concatenate(list(theirs.step(action).observation.values()))
        assert_same(ours.step(action)[0], expected, 1e-9)
    assert ours.physics.named.model.geom_size["floor", 0] == 100


def test_the_stickmans_body(make):
    model = make("dmc_stickman_walk").physics.model
    assert (model.nq, model.nu, model.nbody) == (13, 10, 16)
    assert model.body_mass.sum() == pytest.approx(34.8939, abs=1e-4)


@pytest.mark.slow
def test_jaco_is_composers_reach_with_a_fixed_brick(make):
    task = manipulation.reach.reach_duplo_features()
    task._prop_placer._position = distributions.Uniform((0.09, -0.09, 0.001), (0.09, -0.09, 0.001))
    theirs = composer.Environment(task, time_limit=10, random_state=5)
    ours = make("dmc_jaco_reach_bottom_right", obs_type="dict", seed=5, **EXACT)
    for length in (250, 5):
        expected = theirs.reset().observation
        assert_same(ours.reset()[0], {key: value[0] for key, value in expected.items()}, 1e-9)
        for action in random_actions(ours.action_space, length):
            step, (observation, reward, _, truncated, _) = theirs.step(action), ours.step(action)
            assert_same(observation, {key: value[0] for key, value in step.observation.items()}, 1e-9)
            assert (reward, truncated) == (pytest.approx(step.reward, abs=1e-9), step.last())


@pytest.mark.parametrize(("distance", "expected"), [(0.0, 1), (0.05, 1), (0.1, 0.1), (0.15, 1e-4)])
def test_jacos_reward_at_known_distances(make, distance, expected):
    env = make("dmc_jaco_reach_top_left", seed=0)
    env.reset()
    physics = env.physics
    physics.model.opt.timestep = 1e-12  # nothing moves in the step
    physics.data.qpos[-7:-4] = physics.named.data.site_xpos["jaco_arm/jaco_hand/pinchsite"] + (distance, 0, 0)
    physics.forward()
    assert env.step(np.zeros(9))[1] == pytest.approx(expected, abs=1e-6)
