"""envwrap's DMC against dm_control itself."""

import copy
import pickle

import numpy as np
import pytest
from dm_control import suite

import envwrap
from envwrap.backends.dmc.extras.rewards import REWARDS
from envwrap.backends.dmc.names import was_compiled_in_0_1
from envwrap_tests.support.helpers import assert_same, play, random_actions, sampled

TOLERANCE = 1e-9
EXACT = {"dtype": "float64", "normalize_actions": False}
TASKS = {f"dmc_{domain}_{task}": (domain, task) for domain, task in suite.ALL_TASKS}


def flat(time_step):
    return np.concatenate(list(time_step.observation.values()), axis=None)


def test_the_suites_names_mean_the_stock_tasks():
    extras = {f"dmc_{domain}_{task}" for domain, tasks in REWARDS.items() for task in tasks}
    assert len(TASKS) == 51 and TASKS.keys() <= set(envwrap.names("dmc_")) - extras


@pytest.mark.parametrize("name", sampled(TASKS))
def test_a_whole_episode_and_the_next_ones(make, name):
    domain, task = TASKS[name]
    ours = make(name, seed=11, **EXACT)
    theirs = suite.load(domain, task, {"random": 11})
    theirs.physics._make_rendering_contexts = lambda: None  # quadruped_escape would need GL
    for length in (1000, 20, 20):
        assert_same(ours.reset()[0], flat(theirs.reset()), TOLERANCE)
        for action in random_actions(ours.action_space, length):
            observation, reward, terminated, truncated, _ = ours.step(action)
            step = theirs.step(action)
            assert np.abs(observation - flat(step)).max() <= TOLERANCE
            assert abs(reward - step.reward) <= TOLERANCE
            assert (terminated, truncated) == (step.discount == 0, step.last() and step.discount == 1)
        assert truncated == (length == 1000 and domain != "lqr")
        assert_same(ours.physics.data.sensordata, theirs.physics.data.sensordata)
    assert ours.unwrapped.uses_kernels()


# The other tasks blow up in such states, or earn nothing there. test_high_rewards.py poses them.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("domain", "task"),
    [pair for pair in suite.ALL_TASKS if was_compiled_in_0_1(*pair)],
)
def test_rewards_in_states_that_random_actions_never_reach(make, domain, task):
    ours, theirs = make(f"dmc_{domain}_{task}", seed=0, **EXACT), suite.load(domain, task, {"random": 0})
    ours.reset(), theirs.reset()
    model, rng, rewards = theirs.physics.model, np.random.default_rng(0), []
    with theirs.physics.model.disable("constraint"), ours.physics.model.disable("constraint"):
        while len(rewards) < 300 or (min(rewards) == max(rewards) and len(rewards) < 20_000):
            position = model.qpos0 + rng.normal(size=model.nq) * 10 ** rng.uniform(-2.5, 0.5)
            velocity = rng.normal(size=model.nv) * 10 ** rng.uniform(-2, 1.3)
            action = rng.uniform(-1, 1, model.nu).clip(ours.action_space.low, ours.action_space.high)
            for physics in (ours.physics, theirs.physics):
                physics.data.qpos[:], physics.data.qvel[:] = position, velocity
                physics.forward()
            step = theirs.step(action)
            observation, reward, _, truncated, _ = ours.step(action)
            assert_same((observation, reward), (flat(step), step.reward), TOLERANCE)
            rewards.append(reward)
            if truncated:
                ours.reset(), theirs.reset()
    assert min(rewards) < max(rewards)


@pytest.mark.parametrize(("repeat", "steps"), [(2, 500), (4, 250), (7, 143)])
def test_repeat_sums_rewards_and_limits_count_control_steps(make, repeat, steps):
    ours = make("dmc_walker_walk", seed=1, action_repeat=repeat, api="dm_env", **EXACT)
    theirs = suite.load("walker", "walk", {"random": 1})
    ours.reset(), theirs.reset()
    for count, action in enumerate(random_actions(ours.env.action_space, steps), 1):
        inner = [theirs.step(action) for _ in range(min(repeat, 1000 - repeat * (count - 1)))]
        step = ours.step(action)
        assert_same(
            (step.observation, step.reward), (flat(inner[-1]), sum(s.reward for s in inner)), TOLERANCE
        )
        assert (step.last(), step.discount) == (count == steps, 1.0)


def test_actions_are_scaled_to_the_bounds(make):
    env = make("dmc_quadruped_walk", dtype="float64")
    low, high = env.physics.model.actuator_ctrlrange.T
    assert env.action_space.low.tolist() == [-1] * 12 and env.action_space.high.tolist() == [1] * 12
    env.reset()
    for action, control in [(-1, low), (1, high), (0, (low + high) / 2), (9, high)]:
        env.step(np.full(12, action))
        assert_same(env.physics.data.ctrl, control, 1e-15)


def test_named_entries(make):
    observation, _ = make("dmc_manipulator_bring_ball", obs_type="dict", seed=2, **EXACT).reset()
    assert_same(observation, suite.load("manipulator", "bring_ball", {"random": 2}).reset().observation)


@pytest.mark.parametrize(("domain", "task"), [("manipulator", "insert_peg"), ("stacker", "stack_2")])
def test_an_arm_that_is_not_fully_observable(make, domain, task):
    ours = make(f"dmc_{domain}_{task}", fully_observable=False, seed=2, **EXACT)
    theirs = suite.load(domain, task, {"random": 2, "fully_observable": False})
    ours.reset(), theirs.reset()
    assert_same(ours.step(np.ones(5))[0], flat(theirs.step(np.ones(5))), TOLERANCE)


def test_task_options(make):
    assert make("dmc_cartpole_three_poles", num_poles=4).observation_space.shape == (14,)
    ours = make("dmc_cartpole_balance", visualize_reward=True, seed=0)
    theirs = suite.load("cartpole", "balance", {"random": 0}, visualize_reward=True)
    ours.reset(), theirs.reset(), ours.step([0.5]), theirs.step([0.5])
    assert_same(ours.physics.model.mat_rgba, theirs.physics.model.mat_rgba)


def test_lqr_is_unbounded_and_terminates_at_rest(make):
    env = make("dmc_lqr_lqr_2_1", seed=0)
    assert np.isinf([env.action_space.low, env.action_space.high]).all()
    env.reset(), env.step([37.0])
    assert env.physics.data.ctrl[0] == 37.0
    with env.physics.reset_context():
        pass
    assert env.step([0.0])[2:4] == (True, False)


def test_short_names(make):
    assert envwrap.recipe(make("dmc_cup_catch"))["name"] == "dmc_ball_in_cup_catch"
    assert envwrap.recipe(make("dmc_point_easy"))["name"] == "dmc_point_mass_easy"


@pytest.mark.parametrize("integrator", [1, 2, 3])
def test_a_model_changed_through_physics_is_honoured(make, integrator):
    ours, theirs = make("dmc_hopper_hop", seed=0, **EXACT), suite.load("hopper", "hop", {"random": 0})
    for physics in (ours.physics, theirs.physics):
        physics.model.opt.gravity[2], physics.model.opt.integrator = -3.0, integrator
        physics.model.body_mass[1] *= 2
    ours.reset(), theirs.reset()
    for action in random_actions(ours.action_space, 50):
        assert_same(ours.step(action)[0], flat(theirs.step(action)), TOLERANCE)
    other = make("dmc_hopper_hop", **EXACT)
    envwrap.restore(other, envwrap.snapshot(ours))
    assert_same(other.step(action), ours.step(action))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_is_an_env_of_its_own(make, clone):
    env = make("dmc_reacher_easy", obs_type="both", action_repeat=2, frame_stack=2, time_limit=8, seed=0)
    env.reset()
    twin, actions = clone(env), random_actions(env.action_space, 6)
    assert_same(play(twin, actions), play(env, actions))


def test_a_restored_simulation_does_not_drift(make):
    """The solver starts from its last answer, if the action has not changed so much that this is no help."""
    env, other = (make("dmc_walker_walk", seed=seed, **EXACT) for seed in (0, 1))
    actions = random_actions(env.action_space, 1) * 20
    env.reset(), other.reset()
    for _ in range(4):
        play(env, actions)
        envwrap.restore(other, envwrap.snapshot(env))
        assert_same(play(other, actions), play(env, actions))


def test_lqrs_model_follows_a_new_seed_and_a_snapshot(make):
    env, other = (make("dmc_lqr_lqr_6_2", seed=seed) for seed in (0, 1))
    env.reset(seed=2), other.reset()
    stiffness = suite.load("lqr", "lqr_6_2", {"random": 2}).physics.model.jnt_stiffness
    assert not np.array_equal(other.physics.model.jnt_stiffness, stiffness)
    envwrap.restore(other, envwrap.snapshot(env))
    assert_same([each.physics.model.jnt_stiffness for each in (env, other)], [stiffness] * 2)


def test_wrapping_dm_controls_own_env_gives_the_same(make):
    options = {"obs_type": "both", "action_repeat": 2, "seed": 4, "time_limit": 10}
    wrapped, made = (
        envwrap.wrap(suite.load("reacher", "easy"), **options),
        make("dmc_reacher_easy", **options),
    )
    assert_same(wrapped.reset(), made.reset())
    actions, saved = random_actions(made.action_space, 8), envwrap.snapshot(wrapped)
    expected = play(made, actions)
    assert_same(play(wrapped, actions), expected)
    other = envwrap.wrap(suite.load("reacher", "easy"), **options)
    envwrap.restore(other, saved)
    assert_same(play(other, actions), expected)


@pytest.mark.parametrize(("name", "tinted"), [("dmc_cheetah_run", False), ("dmc_fish_swim", True)])
def test_a_blow_up_is_reported_and_a_reset_recovers(make, name, tinted):
    env = make(name, seed=0, visualize_reward=tinted)
    env.reset()
    env.physics.data.qvel[:] = 1e30
    with pytest.raises(envwrap.PhysicsError, match=r"blew up.*mjWARN_BADQ"):
        env.step(env.action_space.sample())
    with pytest.raises(RuntimeError, match="reset"):
        env.step(env.action_space.sample())
    assert_same(env.reset(seed=3), make(name).reset(seed=3))
