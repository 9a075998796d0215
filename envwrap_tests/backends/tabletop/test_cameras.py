"""The tabletop's images, against MuJoCo's ray caster and OpenGL."""

import mujoco
import numpy as np
import pytest

import envwrap
from envwrap.backends.mujoco.simulator import MujocoSimulator
from envwrap.backends.rlbench.cameras import CAMERAS
from envwrap_tests.support.helpers import assert_same

VISIBLE = np.array([1, 1, 1, 0, 0, 0], np.uint8)


def mid_task(env, steps=2):
    policy, result = envwrap.expert(env), env.reset(seed=0)
    for _ in range(steps):
        result = env.step(policy())
    return result[0], result[-1]


def rebuilt(observation, info, camera):
    """RLBench's way: the inverse of the whole projection, on (column, row, 1) times metres."""
    extrinsics, intrinsics, near, far = (
        info[f"{camera}_camera_{name}"] for name in ("extrinsics", "intrinsics", "near", "far")
    )
    metres = near + observation[f"{camera}_depth"].astype(float) * (far - near)
    rows, columns = np.indices(metres.shape)
    projection = np.vstack([intrinsics @ np.linalg.inv(extrinsics)[:3], (0, 0, 0, 1)])
    pixels = np.stack([columns * metres, rows * metres, metres, np.ones_like(metres)], axis=-1)
    return (pixels @ np.linalg.inv(projection).T)[..., :3]


def misses(env, observation, info, camera):
    """For each point: how far it is from the surface in its direction, and if the mask agrees."""
    model, data = env.physics.model.ptr, env.physics.data.ptr
    eye, mask = data.camera(camera).xpos, observation[f"{camera}_mask"]
    offsets = (rebuilt(observation, info, camera) - eye)[mask > 0]
    lengths, geom, found = np.linalg.norm(offsets, axis=1), np.zeros(1, np.int32), []
    for offset, length in zip(offsets, lengths, strict=True):
        distance = mujoco.mj_ray(model, data, eye, offset / length, VISIBLE, True, -1, geom)
        found.append((abs(distance - length), model.geom_bodyid[geom[0]]))
    errors, bodies = np.transpose(found)
    return errors, bodies == mask[mask > 0]


@pytest.mark.parametrize(
    ("name", "size"), [("put_rubbish_in_bin", 64), ("open_drawer", (30, 50)), ("turn_tap", (45, 27))]
)
def test_point_clouds_lie_on_the_objects(make, name, size):
    env = make(f"tabletop_{name}", img_size=size, point_cloud=True, action_mode="ee_pose_planning")
    observation, info = mid_task(env)
    for camera in CAMERAS:
        errors, agreed = misses(env, observation, info, camera)
        # A ray that grazes an outline may fall on either side of it.
        assert len(errors) > 1000 and (errors < 2e-4).mean() > 0.998 and agreed.mean() > 0.998
        assert_same(observation[f"{camera}_point_cloud"], rebuilt(observation, info, camera), 1e-5)


def test_the_cameras_are_rlbenchs(make):
    """The expected numbers are what RLBench reports at the start of an episode."""
    _, info = make("tabletop_reach_target", rgb=False, mask=False).reset()
    for camera, position, ahead, up, focal, far in [
        ("front", (1.35, 0, 1.58), (-0.906, 0, -0.423), (-0.423, 0, 0.906), 175.84, 4.5),
        ("left_shoulder", (-0.175, 0.2, 1.98), (0.416, -0.073, -0.906), (0.893, -0.157, 0.423), 175.84, 3.2),
        ("right_shoulder", (-0.175, -0.2, 1.98), (0.416, 0.073, -0.906), (0.893, 0.157, 0.423), 175.84, 3.2),
        ("overhead", (-0.175, 0, 2.43), (0.423, 0, -0.906), (0.906, 0, 0.423), 175.84, 3.3),
        ("wrist", (0.305, -0.006, 1.573), (0.154, 0, -0.988), (0.988, 0, 0.154), 110.85, 3.5),
    ]:
        axes = np.transpose([np.cross(up, ahead), up, ahead, position])
        assert_same(info[f"{camera}_camera_extrinsics"][:3], axes, 2e-3)
        intrinsics = np.array([[-focal, 0, 64], [0, -focal, 64], [0, 0, 1]])
        assert_same(info[f"{camera}_camera_intrinsics"], intrinsics, 0.01)
        assert (info[f"{camera}_camera_near"], info[f"{camera}_camera_far"]) == (0.01, far)


@pytest.mark.slow
@pytest.mark.parametrize("shading", ["opengl3", "opengl"])
def test_opengl_renders_the_same(make, gl, shading):
    options = {"action_mode": "ee_pose_planning", "img_size": (60, 80), "shading": shading}
    envs = [make("tabletop_put_rubbish_in_bin", renderer=kind, **options) for kind in ("fast", "native")]
    (ours, _), (theirs, info) = (mid_task(env, steps=1) for env in envs)
    for camera in CAMERAS:
        assert abs(ours[f"{camera}_rgb"].astype(int) - theirs[f"{camera}_rgb"]).mean() < 3.0
        assert (ours[f"{camera}_mask"] == theirs[f"{camera}_mask"]).mean() > 0.995
        assert (misses(envs[1], theirs, info, camera)[0] < 2e-3).mean() > 0.995


def test_mesh_points_outline_what_the_cameras_see(make):
    env = make(
        "tabletop_lamp_on",
        cameras="front",
        point_cloud=True,
        mesh_points=True,
        action_mode="ee_pose_planning",
    )
    observation, _ = mid_task(env, steps=1)
    handles, shown = env.unwrapped.handles, 0
    for name, vertices in observation["mesh_points"].items():
        seen = observation["front_point_cloud"][observation["front_mask"] == handles[name]]
        assert (seen > vertices.min(0) - 2e-3).all() and (seen < vertices.max(0) + 2e-3).all()
        shown += len(seen) > 0
    assert shown >= 12 and np.ptp(observation["mesh_points"]["bulb"], axis=0) == pytest.approx(
        [0.06] * 3, abs=2e-3
    )
    assert observation["mesh_points"]["diningTable_visible"][:, 2].max() == pytest.approx(0.752)


@pytest.mark.parametrize(
    ("options", "rendered"),
    [
        ({"obs_type": "states"}, []),
        ({"obs_type": "pixels"}, ["render_rgb"]),
        ({"cameras": "wrist", "rgb": False}, ["render_depth_and_segmentation"]),
        ({"cameras": [0, 1], "depth": False, "mask": False}, ["render_rgb"] * 2),
    ],
)
def test_only_what_is_asked_for_is_rendered_once_an_agent_step(make, monkeypatch, options, rendered):
    calls = []
    for name in ("render_rgb", "render_depth_and_segmentation"):
        render = getattr(MujocoSimulator, name)
        monkeypatch.setattr(
            MujocoSimulator, name, lambda *given, f=render: calls.append(f.__name__) or f(*given)
        )
    env = make("tabletop_reach_target", action_repeat=4, img_size=8, **options)
    env.reset()
    for _ in range(10):
        *_, info = env.step(np.zeros(8))
    assert calls == rendered * 11
    assert any("_camera_" in key for key in info) == ("cameras" in options)


def test_a_frame_does_not_depend_on_those_before_it(make):
    used, new = (make("tabletop_pick_and_lift", img_size=48, action_repeat=8) for _ in range(2))
    observation, _ = mid_task(used, steps=7)
    assert_same(envwrap.restore(new, envwrap.snapshot(used)), observation)
