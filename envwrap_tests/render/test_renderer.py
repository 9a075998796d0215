"""The fast renderer without GL: against geometry, MuJoCo's ray caster, and itself."""

import mujoco
import numpy as np
import pytest

import envwrap
from envwrap.render.meshes import Mesh
from envwrap.render.scene import Scene, Shape
from envwrap.render.view import View
from envwrap_tests.support.helpers import assert_same, random_actions
from envwrap_tests.support.scenes import add_mesh


def test_a_plain_scene_needs_no_simulator():
    scene = Scene(2)
    scene.add_geom(Shape.PLANE, (0, 0, 0), (0, 0, 0), rgba=(0, 0, 1, 1))
    scene.add_geom(Shape.BOX, (0.5, 0.5, 0.5), (0, 0, 0.5), rgba=(1, 0, 0, 1))
    scene.add_light((1, 0, -1), diffuse=0.8, casts_shadow=1, shadow_reach=50, position=(-9, 0, 9))
    scene.set_camera((0, 0, 10), (0, 0, -1), (0, 1, 0), (0, 2), orthographic=1)
    view = View(scene, 40, 40)
    image, (depth, segments) = view.rgb(), view.depth_and_segmentation()
    lit = round(255 * 0.8 / np.sqrt(2))
    assert [image[20, x].tolist() for x in (5, 20, 30, 38)] == [
        [0, 0, lit],
        [lit, 0, 0],
        [0, 0, 0],
        [0, 0, lit],
    ]
    assert (segments[..., 0] == 1).sum() == 100
    assert_same(depth, np.where(segments[..., 0] == 1, 9.0, 10.0), 1e-5)


@pytest.mark.parametrize("half_height", [1, 1e17])
def test_no_geom_past_the_count_is_read_however_wide_the_window(half_height):
    scene = Scene(16)
    scene.add_geom(Shape.BOX, (1, 1, 1), (0, 0, 20))  # behind the camera
    scene.add_geom(Shape.PLANE, (0, 0, 0), (0, 0, 0), emission=1)
    scene.header["geom_count"] = 1
    scene.set_camera((0, 0, 10), (0, 0, -1), (0, 1, 0), (0, half_height), orthographic=1)
    view = View(scene, 4, 4)
    assert not view.rgb().any()
    assert (view.depth_and_segmentation()[1] == -1).all()


@pytest.mark.parametrize("faces", [1, 15, 16, 17, 255, 257, 300, 4097])
def test_every_triangle_of_a_mesh_is_found_from_its_front(faces):
    """One triangle around each pixel's centre, in no order and at its own height."""
    side, random = 65, np.random.default_rng(faces)
    pixels, heights = random.permutation(side * side)[:faces], random.uniform(0, 5, faces)
    centers = np.stack([pixels % side - side // 2, side // 2 - pixels // side, heights], axis=1)
    corners = centers[:, None] + [(-0.4, -0.4, 0), (0.4, -0.4, 0), (0, 0.4, 0)]
    expected = np.full(side * side, 100.0)
    for order in ([2, 1, 0], [0, 1, 2]):
        scene = Scene(1)
        add_mesh(
            scene, Mesh(corners[:, order].reshape(-1, 3), np.arange(3 * faces).reshape(-1, 3)), (0, 0, 0)
        )
        scene.set_camera((0, 0, 10), (0, 0, -1), (0, 1, 0), (0, side / 2), orthographic=1)
        assert_same(View(scene, side, side).depth_and_segmentation()[0].ravel(), expected, 1e-4)
        expected[pixels] = 10 - heights


@pytest.mark.parametrize(
    ("name", "camera"),
    [
        ("dmc_walker_walk", 1),
        ("dmc_quadruped_fetch", 1),
        ("dmc_stacker_stack_4", 1),
        ("dmc_fish_swim", 1),
        ("dmc_quadruped_escape", 2),
        ("kitchen_kettle", "overview"),
    ],
)
def test_depth_and_segmentation_agree_with_mujocos_rays(make, name, camera):
    env = make(name, seed=0)
    env.reset()
    model, data, side = env.physics.model.ptr, env.physics.data.ptr, 45
    camera = model.camera(camera).id
    model.site_rgba[:, 3] = 0
    model.site_matid[:] = -1
    depth, segments = (env.unwrapped.draw(camera, side, kind) for kind in ("depth", "segmentation"))
    steps = (np.arange(side) + 0.5 - side / 2) * 2 / side * np.tan(np.radians(model.cam_fovy[camera]) / 2)
    agreeing, hit = [], np.zeros(1, np.int32)
    for row, column in np.ndindex(side, side):
        ray = data.cam_xmat[camera].reshape(3, 3) @ [steps[column], -steps[row], -1]
        distance = mujoco.mj_ray(
            model, data, data.cam_xpos[camera], ray, np.array([1, 1, 1, 0, 0, 0], np.uint8), 1, -1, hit
        )
        if (
            0 < distance < 20
            and model.geom_rgba[hit[0], 3] == 1
            and model.mat_rgba[model.geom_matid[hit[0]], 3] == 1
        ):
            agreeing.append(
                segments[row, column, 0] == hit[0] and abs(depth[row, column] / distance - 1) < 1e-3
            )
    assert len(agreeing) > 50 and np.mean(agreeing) > 0.98


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "cartpole_swingup",
        "cup_catch",
        "finger_turn_hard",
        "pendulum_swingup",
        "reacher_easy",
        "stacker_stack_2",
        "cheetah_run",
        "dog_fetch",
        "quadruped_escape",
    ],
)
def test_an_image_never_depends_on_those_before(make, name):
    env = make(
        f"dmc_{name}", obs_type="pixels", cameras=[0, 1], img_size=(50, 62), action_repeat=3, time_limit=60
    )
    env.reset(seed=0)
    for action in random_actions(env.action_space, 45):
        pixels, _, _, truncated, _ = env.step(action)
        if truncated:
            pixels, _ = env.reset()
        env.unwrapped._renderers = {
            spec: kept for spec, kept in env.unwrapped._renderers.items() if not spec.channels_last
        }
        fresh = np.concatenate([env.unwrapped.draw(camera, (50, 62)) for camera in (0, 1)], axis=-1)
        assert_same(pixels, fresh.transpose(2, 0, 1))


@pytest.mark.parametrize("name", ["kitchen_kettle", "dmc_jaco_reach_top_left"])
def test_an_image_of_meshes_from_a_fixed_camera_never_depends_on_those_before(make, name):
    env, fresh = (make(name, obs_type="pixels", action_repeat=2, seed=0) for _ in range(2))
    env.reset()
    for action in random_actions(env.action_space, 20):
        pixels = env.step(action)[0]
        fresh.unwrapped._renderers.clear()
        assert_same(envwrap.restore(fresh, envwrap.snapshot(env)), pixels)


def test_changes_to_the_model_show_at_once(make):
    env = make("dmc_cartpole_balance", img_size=48, seed=0)
    env.reset()
    before = env.render()
    env.physics.named.model.mat_rgba["self"] = (0, 1, 0, 1)
    green = env.render()
    assert ((green[..., 1] > 200) & (green[..., 0] < 60)).sum() > 10 and not (before[..., 1] > 200).any()
    env.physics.model.light_active[:] = 0
    assert env.render().mean() < green.mean()


@pytest.mark.parametrize("size", [(1, 1), (3, 130), (1080, 1920)])
def test_every_pixel_is_rendered_at_any_size(make, size):
    pixels, _ = make("dmc_walker_walk", obs_type="pixels", img_size=size, channels_last=True).reset(seed=0)
    assert pixels.shape == (*size, 3) and pixels.max(axis=-1).min() > 0


def test_cameras_by_name_and_the_quadrupeds_default(make):
    def first_frame(**options):
        return make("dmc_quadruped_walk", obs_type="pixels", seed=0, **options).reset()[0]

    assert_same(first_frame(cameras=["global", "y"]), np.concatenate([first_frame(cameras=0), first_frame()]))


@pytest.mark.parametrize(("name", "camera"), [("dog_fetch", "y-axis"), ("rodent_run_gaps", 1)])
def test_the_default_camera_shows_the_animal(make, name, camera):
    env = make(f"dmc_{name}", seed=0)
    env.reset()
    segments, model = env.unwrapped.draw(size=32, kind="segmentation"), env.physics.model
    assert_same(segments, env.unwrapped.draw(camera, 32, "segmentation"))
    geom, on_skin = (
        segments[..., 1] == int(mujoco.mjtObj.mjOBJ_GEOM),
        segments[..., 1] == int(mujoco.mjtObj.mjOBJ_SKIN),
    )
    assert on_skin.sum() + model.body_weldid[model.geom_bodyid[segments[geom, 0]]].astype(bool).sum() > 10
