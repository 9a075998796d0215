"""Images of Gymnasium's MuJoCo envs, against those that the envs make themselves with OpenGL."""

import copy

import gymnasium
import numpy as np
import pytest

import envwrap
from envwrap.cli.main import main
from envwrap_tests.support import gym_envs
from envwrap_tests.support.gym_envs import toy
from envwrap_tests.support.helpers import assert_same, run_python

PIXELS = {"obs_type": "pixels", "channels_last": True}
OWN_IMAGES = """
    import sys, gymnasium, gymnasium_robotics, numpy as np

    def own_image(env_id):
        env = gymnasium.make(env_id, render_mode="rgb_array", height=96, width=96)
        env.reset(seed=0)
        env.render()
        for _ in range(3):
            env.step(np.full(env.action_space.shape, 0.25))
        image = env.render()
        env.close()
        return image

    np.savez(sys.argv[1], **{env_id: own_image(env_id) for env_id in sys.argv[2:]})
"""
IDS = [
    "HalfCheetah-v5",
    "Reacher-v5",
    "Hopper-v4",
    "AntMaze_UMaze-v5",
    "PointMaze_UMaze-v3",
    "AdroitHandDoor-v1",
]


def assert_alike(image, expected):
    difference = np.abs(image.astype(int) - expected)
    assert difference.mean() < 2.5
    assert (difference.max(-1) > 48).mean() < 0.01


def green(image):
    return (image[..., 1] > image[..., [0, 2]].max(-1).astype(int) + 40).sum()


@pytest.fixture(scope="module")
def own_images(gl, tmp_path_factory):
    """From a process that has not imported envwrap."""
    file = tmp_path_factory.mktemp("images") / "own.npz"
    run_python(OWN_IMAGES, file, *IDS, MUJOCO_GL="egl")
    return np.load(file)


@pytest.mark.slow
@pytest.mark.parametrize("renderer", ["fast", "native"])
@pytest.mark.parametrize("env_id", IDS)
def test_the_default_view_is_the_envs_own(make, own_images, env_id, renderer):
    env = make(f"gym:gymnasium_robotics:{env_id}", renderer=renderer, img_size=96, **PIXELS)
    env.reset(seed=0)
    for _ in range(3):
        image = env.step(np.full(env.action_space.shape, 0.25))[0]
    assert_alike(image, own_images[env_id])
    if renderer == "native":
        assert np.abs(image.astype(int) - own_images[env_id]).mean() < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Puck", "Drawn", "Flipped", "OnPhysics", "Repainted", "Rebuilt"])
@pytest.mark.parametrize("cameras", [None, "side"])
def test_both_renderers_agree_in_each_episode(make, gl, name, cameras):
    fast, native = (make(toy(name), renderer=each, cameras=cameras, **PIXELS) for each in ("fast", "native"))
    for seed in (0, 1):
        images = fast.reset(seed=seed)[0], native.reset(seed=seed)[0]
        assert_alike(*images)
        assert not np.array_equal(*images)
    for kind in ("depth", "segmentation"):
        ours, theirs = (env.unwrapped.draw("side", 48, kind) for env in (fast, native))
        assert np.isclose(ours, theirs, rtol=0.05).mean() > 0.95


def test_every_camera_shows_what_the_envs_render_adds(make):
    image, _ = make(toy("Drawn"), cameras=["side", "top"], **PIXELS).reset(seed=0)
    assert image.shape == (64, 64, 6)
    assert green(image[..., :3]) > 20
    assert green(image[..., 3:]) > 20
    assert green(make(toy("Puck"), **PIXELS).reset(seed=0)[0]) == 0


def test_what_the_env_does_to_its_image_stays_in_the_default_view(make):
    plain, flipped = make(toy("Drawn")), make(toy("Flipped"))
    plain.reset(seed=0), flipped.reset(seed=0)
    assert plain.render().shape == (48, 64, 3)
    assert_same(flipped.render(), plain.render()[:, ::-1])


def test_images_change_nothing_and_do_not_depend_on_earlier_ones(make):
    busy, idle = make("gym:Reacher-v5", seed=0), make("gym:Reacher-v5", seed=0)
    busy.reset(), idle.reset()
    for _ in range(5):
        busy.render(), busy.unwrapped.draw(-1, 32, "depth")
        assert_same(busy.step([1, 1]), idle.step([1, 1]))
    assert_same(busy.render(), idle.render())


def test_an_envs_own_image_observations_come_from_the_chosen_renderer(make, gl):
    images = [make(toy("Visual"), renderer=each).reset(seed=0)[0] for each in ("fast", "native")]
    assert_alike(*images)
    assert not np.array_equal(*images)
    assert_same(envwrap.wrap(gym_envs.Visual(), renderer="fast").reset(seed=0)[0], images[0])


def test_wrap_leaves_an_env_to_draw_for_itself_unless_it_is_told(make):
    class Painted(gym_envs.Puck):
        def render(self):
            return np.full((8, 8, 3), 7, np.uint8)

    assert (envwrap.wrap(Painted("rgb_array"), **PIXELS).reset(seed=0)[0] == 7).all()
    expected = make(toy("Puck"), cameras="top", **PIXELS).reset(seed=0)[0]
    assert_same(envwrap.wrap(Painted("rgb_array"), cameras="top", **PIXELS).reset(seed=0)[0], expected)
    with pytest.warns(UserWarning, match="cannot take over"):
        envwrap.wrap(Painted("rgb_array"), renderer="fast", **PIXELS).reset(seed=0)


def test_wrap_changes_nothing_for_an_env_that_is_asked_for_no_images():
    class Old(gym_envs.Puck):
        draw = None

        def render(self):
            return "its own"

    env = envwrap.wrap(Old())
    env.reset(seed=0)
    assert (env.render(), env.render_mode, env.unwrapped.draw) == ("its own", None, None)
    assert env.metadata["render_modes"] == []


def test_a_wrapper_that_changes_the_envs_image_is_kept():
    def image(env):
        return envwrap.wrap(env, renderer="fast", img_size=(48, 64), **PIXELS).reset(seed=0)[0]

    hidden = image(gymnasium.wrappers.ObstructView(gym_envs.Drawn("rgb_array"), 0.5, 8))
    clear = image(gym_envs.Drawn("rgb_array"))
    assert 0.2 < (hidden != clear).any(-1).mean() <= 0.5  # its patches may overlap


def test_a_render_that_fails_once_does_not_cost_later_images_their_goal(make):
    env = make(toy("Drawn"), cameras="top", **PIXELS)
    with pytest.warns(UserWarning, match="lacks what it would add"):
        env.unwrapped.draw("top")  # it has no goal before its first reset
    assert green(env.reset(seed=0)[0]) > 20


@pytest.mark.slow
@pytest.mark.usefixtures("gl")
def test_envs_that_draw_for_themselves_outlive_each_other():
    code = """
        import gc, gymnasium, envwrap

        first, second = (
            envwrap.wrap(gymnasium.make(name, render_mode="rgb_array"), obs_type="pixels")
            for name in ("Reacher-v5", "Hopper-v5")
        )
        expected = first.reset(seed=0)[0]
        second.reset(seed=0)
        assert (first.reset(seed=0)[0] == expected).all()
        for name in ("gym:Hopper-v5", "dmc_cartpole_balance"):
            native = envwrap.make(name, obs_type="pixels", renderer="native")
            image = native.reset(seed=0)[0]
            assert (first.reset(seed=0)[0] == expected).all()
            assert (native.reset(seed=0)[0] == image).all()
        second.close()
        assert (first.reset(seed=0)[0] == expected).all()
        del second
        gc.collect()
        assert (first.reset(seed=0)[0] == expected).all()
        first.close()
    """
    run_python(code, MUJOCO_GL="egl")


@pytest.mark.parametrize("mode", [None, "rgb_array"])
def test_wrap_gives_what_the_id_gives(make, mode):
    env = envwrap.wrap(gymnasium.make("Hopper-v5", render_mode=mode), renderer="fast", **PIXELS)
    assert_same(env.reset(seed=0)[0], make("gym:Hopper-v5", **PIXELS).reset(seed=0)[0])


def test_a_copy_goes_on_as_the_original(make):
    env = make("gym:Hopper-v5", seed=0, **PIXELS)
    env.reset(), env.step(np.ones(3))
    twin = copy.deepcopy(env)
    assert_same(twin.step(np.ones(3)), env.step(np.ones(3)))


def native_cartpole():
    return envwrap.make("dmc_cartpole_balance", renderer="native", render_size=32, time_limit=2)


@pytest.mark.slow
def test_a_registered_stack_keeps_its_renderer_unless_another_is_chosen(make, gl):
    envwrap.register("native_cartpole", native_cartpole)
    for chosen, used in (("fast", "fast"), ("native", "native"), (None, "native")):
        env = make("native_cartpole", renderer=chosen, **PIXELS)
        expected = make("dmc_cartpole_balance", renderer=used, **PIXELS).reset(seed=0)[0]
        assert_same(env.reset(seed=0)[0], expected)
        assert_same(make(**envwrap.recipe(env)).reset(seed=0)[0], expected)
        assert env.render().shape == (32, 32, 3)
    env = make("native_cartpole", render_size=(240, 320))
    env.reset()
    assert env.render().shape == (240, 320, 3)


@pytest.mark.slow
@pytest.mark.usefixtures("gl")
def test_a_collection_keeps_to_one_renderer_and_one_from_the_first_release_replays(tmp_path, monkeypatch):
    envwrap.register("native_cartpole", native_cartpole)
    run = {"policy": "zero", "keep_failures": True, "workers": 0, **PIXELS}
    envwrap.collect("native_cartpole", tmp_path / "new", **run)
    with pytest.raises(ValueError, match="renderer was the default"):
        envwrap.collect("native_cartpole", tmp_path / "new", 2, renderer="fast", **run)

    with monkeypatch.context() as first_release:  # its recipes said "fast" whatever the env did
        first_release.setattr(envwrap, "__version__", "0.1.0")
        first_release.setattr("envwrap.stack._with_rendering_of", lambda env, config: config)
        envwrap.collect("native_cartpole", tmp_path / "old", **run)
    assert envwrap.load(tmp_path / "old")[0].meta["recipe"]["renderer"] == "fast"
    for folder in ("new", "old"):
        assert main(["replay", str(tmp_path / folder), "--check", "--workers", "0"]) == 0


@pytest.mark.slow
def test_closing_an_env_that_drew_before_it_was_wrapped_leaves_other_frames_alone(gl):
    code = f"""
        import gc, gymnasium, envwrap
        drawn = gymnasium.make("Hopper-v5", render_mode="rgb_array", width=32, height=32)
        drawn.reset(), drawn.render()
        env = envwrap.wrap(drawn, renderer="fast")
        env.reset(), env.close()
        other = envwrap.make("dmc_cartpole_balance", renderer="native", **{PIXELS})
        expected = other.reset(seed=0)[0]
        del drawn, env
        with other.physics.contexts.gl.make_current() as context:
            context.call(gc.collect)
        assert (other.reset(seed=0)[0] == expected).all()
        other.close()
    """
    run_python(code, MUJOCO_GL="egl")
