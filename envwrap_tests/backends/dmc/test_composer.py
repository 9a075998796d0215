"""The manipulation and rodent tasks, against dm_control's own environments."""

import numpy as np
import pytest
from dm_control import manipulation, mjcf
from dm_control.composer.observation import observable
from dm_control.locomotion.examples import basic_rodent_2020

import envwrap
from envwrap_tests.support.helpers import assert_same, play, random_actions, run_python, sampled

RODENT = envwrap.names("dmc_rodent_")


def load_theirs(name, seed):
    if name in RODENT:
        np.random.seed(seed)
        return getattr(basic_rodent_2020, name.removeprefix("dmc_"))(np.random.RandomState(seed))
    return manipulation.load(name.removeprefix("dmc_manipulation_"), seed)


@pytest.fixture
def without_gl(monkeypatch):
    """dm_control's environments, without the OpenGL that their cameras and terrain ask for."""

    def black(camera, physics):
        return lambda: np.zeros((camera.height, camera.width, 3), np.uint8)

    monkeypatch.setattr(observable.MJCFCamera, "_callable", black)
    monkeypatch.setattr(mjcf.Physics, "_make_rendering_contexts", lambda physics: None)


def test_every_manipulation_task_has_a_name():
    assert set(envwrap.names("dmc_manipulation_")) == {
        f"dmc_manipulation_{name}" for name in manipulation.ALL
    }


@pytest.mark.parametrize("name", sampled([*envwrap.names("dmc_manipulation_"), *RODENT]))
def test_equal_to_dm_control(without_gl, make, name):
    ours, theirs = make(name, dtype="float64", normalize_actions=False, seed=4), load_theirs(name, 4)
    assert_same(ours.action_space.high, theirs.action_spec().maximum)
    assert envwrap.recipe(ours)["time_limit"] == round(theirs._time_limit / theirs.control_timestep())

    def flat(step):
        return np.concatenate([value for value in step.observation.values() if value.dtype != np.uint8], None)

    for _ in range(1 if "maze" in name else 2):  # later mazes are other draws from the same distribution
        assert_same(ours.reset()[0], flat(theirs.reset()))
        for action in random_actions(ours.action_space, 6):
            step = theirs.step(action)
            assert_same(ours.step(action)[:4], (flat(step), step.reward, False, False))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dmc_manipulation_lift_brick_vision", *RODENT])
def test_the_tasks_own_cameras(gl, make, name):
    ours, theirs = make(name, obs_type="dict", seed=1).reset()[0], load_theirs(name, 1).reset().observation
    assert set(ours) == {key for key, value in theirs.items() if value.size}
    (key,) = (key for key in ours if ours[key].dtype == np.uint8)
    assert np.abs(ours[key].astype(int) - theirs[key].reshape(ours[key].shape)).mean() <= 3.0


def test_named_entries_lose_their_first_axis_alone(without_gl, make):
    name = "dmc_manipulation_reach_site_features"
    ours, theirs = make(name, obs_type="dict", seed=0).reset()[0], load_theirs(name, 0).reset().observation
    assert_same(ours, {key: value[0].astype(np.float32) for key, value in theirs.items()})


def test_a_fall_terminates(make):
    env = make("dmc_rodent_run_gaps", api="dm_env", seed=0)
    env.reset()
    env.physics.data.qpos[2] = -2.0
    step = env.step(np.zeros(38, np.float32))
    assert step.last() and step.discount == 0


@pytest.mark.slow
def test_a_restored_maze_remembers_which_targets_have_paid(make):
    env, other = make("dmc_rodent_maze_forage", seed=0), make("dmc_rodent_maze_forage", seed=1)
    env.reset(), other.reset()
    root = env.physics.bind(mjcf.get_frame_freejoint(env.unwrapped.task._walker.mjcf_model))
    root.qpos[:3] = env.physics.bind(env.unwrapped.task._active_targets[0][0].geom).xpos
    still, before = np.zeros(38, np.float32), envwrap.snapshot(env)
    assert env.step(still)[1] == 50
    after = envwrap.snapshot(env)
    for restored in (env, other):
        for snapshot, reward in [(before, 50), (after, 0), (before, 50)]:
            envwrap.restore(restored, snapshot)
            assert restored.step(still)[1] == reward


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dmc_manipulation_reassemble_5_bricks_random_order_features", RODENT[-1]])
def test_a_recorded_episode_replays_from_its_state(make, tmp_path, name):
    """Each depends on the episodes before it: the bricks are shuffled in place, and the orb stays put."""
    env = make(name, seed=0, time_limit=2, record=tmp_path)
    env.reset()
    play(env, random_actions(env.action_space, 6))
    episode = envwrap.load(tmp_path)[2]
    other = make(**episode.meta["recipe"])
    assert_same(envwrap.restore(other, episode.start), episode.observations["state"][0])
    assert_same([other.step(action)[0] for action in episode.actions], episode.observations["state"][1:])


@pytest.mark.slow
def test_no_gl_no_notices_and_the_users_generator_is_left_alone():
    code = """
        import envwrap, numpy as np
        np.random.seed(0)
        for name in ("dmc_rodent_escape_bowl", "dmc_rodent_two_touch", "dmc_manipulation_reach_site_vision"):
            env = envwrap.make(name, obs_type="dict")
            # With this seed, the arm's first try at inverse kinematics fails.
            env.reset(seed=61), env.step(env.action_space.sample()), env.close()
        print(np.random.rand() == np.random.RandomState(0).rand())
    """
    done = run_python(code, MUJOCO_GL="disable")
    assert done.stdout == "True\n"
    assert [line for line in done.stderr.splitlines() if not line.startswith("envwrap: compiling")] == []
