"""The option `distractions`: only images change, alike in both renderers and in every way of running."""

import copy
import math
import pickle

import mujoco
import numpy as np
import pytest
from PIL import Image

import envwrap
from envwrap.backends.mujoco.distractions import clips
from envwrap.cli.main import main
from envwrap.data.video import write_video
from envwrap_tests.support.helpers import assert_same, contents, play, random_actions, run_python
from envwrap_tests.support.vector_checks import assert_like_singles

ALL = {"color": 0.3, "light": 0.5, "camera": 0.3, "background": True}
SMALL = {"obs_type": "both", "img_size": 32, "channels_last": True}
FAMILIES = [
    "dmc_walker_walk",
    "dmc_manipulation_lift_brick_features",
    "kitchen_kettle",
    "tabletop_push_button",
    "gym:Reacher-v5",
]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "envwrap" / "backgrounds"


def paint(path, color, size=(40, 30)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, color).save(path)
    return path


def corner(env, steps=0, seed=None):
    """The colours that the walker's sky has in one episode."""
    frames = [env.reset(seed=seed)[0], *(env.step(np.zeros(6))[0] for _ in range(steps))]
    return [tuple(frame["pixels"][0, 0].tolist()) for frame in frames]


@pytest.mark.parametrize("name", FAMILIES)
def test_only_the_images_change(make, name):
    plain, distracted = make(name, seed=0, **SMALL), make(name, seed=0, distractions=ALL, **SMALL)
    for _ in range(2):
        steps = [(plain.reset(), distracted.reset())]
        steps += [
            (plain.step(action), distracted.step(action)) for action in random_actions(plain.action_space, 3)
        ]
        for clean, other in steps:
            assert_same((other[0]["state"], *other[1:-1]), (clean[0]["state"], *clean[1:-1]))
            assert np.abs(other[0]["pixels"].astype(int) - clean[0]["pixels"]).mean() > 5


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["dmc_cartpole_swingup", "dmc_walker_walk", "tabletop_push_button", "gym:Ant-v5"]
)
def test_both_renderers_show_the_same(make, gl, name):
    options = SMALL | {"img_size": 64, "distractions": ALL, "image_types": ["rgb", "segmentation"], "seed": 2}
    fast, native = (make(name, renderer=renderer, **options) for renderer in ("fast", "native"))
    action = random_actions(fast.action_space, 1)[0]
    for one, other in (fast.reset(), native.reset()), (fast.step(action), native.step(action)):
        assert np.abs(one[0]["pixels"].astype(int) - other[0]["pixels"]).mean() < 1.5
        assert (one[0]["segmentation"] != other[0]["segmentation"]).mean() < 0.01


@pytest.mark.parametrize("floor", [0, 0.3, 1])
def test_a_background_equals_a_sky_of_its_colour_behind_a_floor_of_that_alpha(make, gl, tmp_path, floor):
    """That is how the Distracting Control Suite shows one, here in dm_control with OpenGL."""
    from dm_control import suite

    settings = {"background": paint(tmp_path / "sky.png", (200, 40, 120)), "floor": floor}
    ours = make("dmc_finger_spin", seed=0, distractions=settings, **SMALL | {"img_size": 64}).reset()[0][
        "pixels"
    ]
    theirs = suite.load("finger", "spin", {"random": 0})
    model = theirs.physics.model.ptr
    (sky,) = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
    texels = model.tex_data[model.tex_adr[sky] :][: 3 * model.tex_width[sky] * model.tex_height[sky]]
    texels.reshape(-1, 3)[:] = 200, 40, 120
    model.material("grid").rgba[3] = floor
    theirs.reset()
    assert np.abs(ours.astype(int) - theirs.physics.render(64, 64, 0)).mean() < 1
    theirs.physics.free()


@pytest.mark.parametrize("key", ["color", "light", "camera", "background"])
def test_each_kind_shows_alone_and_moves_only_if_dynamic(make, key):
    def frames(distractions):
        env = make("dmc_point_mass_easy", seed=0, distractions=distractions, **SMALL)
        return (
            env.reset()[0]["pixels"],
            play(env, np.zeros((20, 2)))[-1][0]["pixels"],
            env.reset()[0]["pixels"],
        )

    plain, still, moving = frames(None), frames({key: ALL[key], "dynamic": False}), frames({key: ALL[key]})
    assert_same(plain[0], plain[1])  # nothing moves by itself
    assert_same(still[0], still[1])
    assert_same(still[0], moving[0])
    assert (still[0] != plain[0]).mean() > 0.5 and (still[0] != still[2]).mean() > 0.5
    assert (moving[0] != moving[1]).mean() > 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("level", "scale", "videos"), [("easy", 0.1, 4), ("medium", 0.2, 8), ("hard", 0.3, 60)]
)
def test_the_levels_have_the_published_ranges(make, level, scale, videos):
    env, span = make("dmc_walker_walk", seed=0, distractions=level), scale * math.pi / 2
    physics, base = env.physics, env.unwrapped

    def pose():
        """The camera's azimuth, elevation, distance and roll, about the point that it was aimed at."""
        (matrix, start), home = (
            (base.camera_matrices(0)[1], physics.data.cam_xpos[0]),
            physics.data.cam_xmat[0],
        )
        distance = physics.model.cam_poscom0[0] @ home[2::3]
        offset = matrix[:3, 3] - (start - distance * home[2::3])
        assert np.allclose(-offset / np.linalg.norm(offset), matrix[:3, 2], atol=1e-4)
        rise = math.asin(-matrix[2, 2])
        roll = math.asin(matrix[2, 0] / math.cos(rise))
        return (
            math.atan2(offset[0], -offset[1]),
            rise - math.asin(home[8]),
            np.linalg.norm(offset) / distance,
            roll,
        )

    poses, seen = [], set()
    for _ in range(400):
        env.reset()
        poses.append(pose())
        seen.add(base.distractions.state_of(())["clip"])
    lowest = -min(span, math.asin(physics.data.cam_xmat[0, 8]))
    low, high = np.array([[-span, lowest, 1 - scale / 2, -span], [span, span, 1 + 1.5 * scale, span]])
    assert np.allclose([np.min(poses, 0), np.max(poses, 0)], [low, high], atol=0.04 * scale)
    assert videos - 1 <= len(seen) <= videos
    walk = np.array([(env.step(np.zeros(6)), pose())[1] for _ in range(300)])
    assert (walk > low - 1e-4).all() and (walk < high + 1e-4).all()
    fastest = np.abs(np.diff(walk, axis=0)).max(0)
    top_speeds = scale * np.array([0.4 / 4, 0.4 / 4, 0.4 / 4, math.pi / 50])
    assert (fastest < top_speeds + 1e-4).all() and (fastest > top_speeds / 2).all()


def test_action_repeat_moves_them_at_each_control_step(make):
    once, thrice = (
        make("dmc_walker_walk", seed=0, distractions=ALL, action_repeat=n, **SMALL) for n in (1, 3)
    )
    once.reset(), thrice.reset()
    assert_same(play(once, np.zeros((6, 6)))[-1][0], play(thrice, np.zeros((2, 6)))[-1][0])


def test_images_do_not_depend_on_what_was_rendered_before(make):
    busy, idle = (make("gym:Reacher-v5", seed=0, distractions=ALL) for _ in range(2))
    busy.reset(), idle.reset()
    for action in random_actions(busy.action_space, 3):
        busy.step(action), idle.step(action), busy.render(), busy.unwrapped.draw(kind="depth")
    assert_same(busy.render(), idle.render())


@pytest.mark.parametrize("name", ["dmc_cartpole_swingup", "kitchen_kettle"])
def test_threads_equal_single_envs(make, name):
    options = {
        "obs_type": "pixels",
        "img_size": (16, 20),
        "cameras": [0, 1],
        "distractions": ALL,
        "time_limit": 3,
    }
    envs = make(name, 3, seed=3, workers=2, image_types=["rgb", "depth"], **options)
    assert "on threads" in repr(envs)
    assert_like_singles(envs, name, 5, image_types=["rgb", "depth"], **options)


def test_render_and_an_env_that_leaves_the_threads_show_their_own(make):
    options = SMALL | {"distractions": "hard", "render_size": 24, "image_types": ["rgb", "depth"]}
    envs, single = make("dmc_walker_walk", 2, seed=0, **options), make("dmc_walker_walk", seed=1, **options)
    envs.reset(), single.reset()
    for speed in (1, 3):
        envs.set_attr("task._move_speed", [1, speed])
        observation = envs.step(np.zeros((2, 6)))[0]
        assert_same({key: value[1] for key, value in observation.items()}, single.step(np.zeros(6))[0])
        assert_same(envs.render()[1], single.render())
        assert_same(envs.call("camera_matrices", 0, 32)[1], single.unwrapped.camera_matrices(0, 32))


@pytest.mark.slow
def test_workers_share_one_decoded_file(make, tmp_path, cache):
    paint(tmp_path / "walls" / "a.png", "red"), paint(tmp_path / "walls" / "b.png", "blue")
    options = SMALL | {"distractions": ALL | {"background": tmp_path / "walls"}, "time_limit": 3}
    options["randomize"] = {"body_mass": (0.5, 2)}
    assert_like_singles(
        make("gym:Reacher-v5", 2, seed=3, workers=2, **options), "gym:Reacher-v5", 5, **options
    )
    assert len(list(cache.glob("*.frames"))) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_snapshots_copies_and_recordings(make, tmp_path, in_process, name):
    env = make(name, seed=0, record=tmp_path / "run", distractions=ALL, time_limit=4, **SMALL)
    actions = random_actions(env.action_space, 2)

    def go_on(env):
        return play(env, actions), env.reset(), play(env, actions)

    env.reset(), env.step(actions[0])
    saved, expected = pickle.loads(pickle.dumps(envwrap.snapshot(env))), go_on(env)
    other = make(**envwrap.recipe(env))
    envwrap.restore(other, saved)
    copied = copy.deepcopy(other)
    assert_same(go_on(other), expected)
    assert_same(go_on(copied), expected)
    env.close()
    assert main(["replay", str(tmp_path / "run"), "--check"]) == 0


@pytest.mark.slow
def test_a_replay_adds_distractions_or_keeps_the_recorded_ones(make, tmp_path, in_process):
    def record(folder, **options):
        env = make("dmc_walker_walk", seed=3, record=tmp_path / folder, time_limit=3, **SMALL, **options)
        for _ in range(3):
            env.reset(), play(env, random_actions(env.action_space, 3))
        env.close()

    def replay(source, out, *flags):
        assert main(["replay", str(tmp_path / source), "--check", "--out", str(tmp_path / out), *flags]) == 0
        return envwrap.load(tmp_path / out)

    (
        record("clean"),
        record("direct", distractions="hard"),
        record("states", distractions="hard", record_obs="states"),
    )
    added, clean = replay("clean", "added", "--distractions", "hard"), envwrap.load(tmp_path / "clean")
    for before, after in zip(clean, added, strict=True):
        assert_same(
            (after.observations["state"], after.rewards), (before.observations["state"], before.rewards)
        )
        assert (after.observations["pixels"] != before.observations["pixels"]).mean() > 0.5
    assert_same(added[0].observations["pixels"], envwrap.load(tmp_path / "direct")[0].observations["pixels"])
    assert (added[1].observations["pixels"][0, 0] != added[2].observations["pixels"][0, 0]).any()
    replay("clean", "again", "--distractions", "hard")
    assert_same(contents(tmp_path / "again"), contents(tmp_path / "added"))
    replay("states", "later", "--obs-type", "both")
    assert_same(contents(tmp_path / "later"), contents(tmp_path / "direct"))
    replay("added", "removed", "--distractions", "{}")
    assert_same(contents(tmp_path / "removed"), contents(tmp_path / "clean"))


def test_a_picture_is_stretched_over_the_image_upright(make, tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
    upright = Image.fromarray(picture).resize((400, 300), Image.Resampling.BICUBIC)
    exif = Image.Exif()
    exif[0x0112] = 6  # as a phone saves it
    upright.rotate(90, expand=True).save(tmp_path / "photo.JPG", exif=exif, quality=98)
    settings = {"background": tmp_path / "photo.JPG", "floor": 0}
    options = {"img_size": (48, 64), "image_types": ["rgb", "segmentation"], "channels_last": True}
    seen = make("dmc_walker_walk", distractions=settings, seed=0, **options).reset()[0]
    error = np.abs(seen["pixels"].astype(int) - upright.resize((64, 48))).max(-1)
    assert np.quantile(error[seen["segmentation"][..., 0] <= 0], 0.9) <= 4


def test_davis_plays_to_and_fro_without_its_masks(make, tmp_path):
    for clip, blue in (("bear", 0), ("bus", 240)):
        for index in range(4):
            paint(tmp_path / "DAVIS/JPEGImages/480p" / clip / f"{index:05}.jpg", (80 * index, 0, blue))
            paint(tmp_path / "DAVIS/Annotations/480p" / clip / f"{index:05}.png", (0, 255, 0))
    (tmp_path / "DAVIS/JPEGImages/480p/bear/._00000.jpg").write_text("macOS")
    env, clips_seen = make("dmc_walker_walk", distractions={"background": tmp_path / "DAVIS"}, **SMALL), set()
    for seed in range(8):
        red, green, blue = np.rint(np.array(corner(env, 12, seed)) / 80).T
        assert set(np.abs(np.diff(red))) == {1} and set(red) == {0, 1, 2, 3} and not green.any()
        clips_seen.add(tuple(set(blue)))
    assert clips_seen == {(0,), (3,)}


@pytest.mark.slow
def test_a_folder_of_videos_and_pictures_is_decoded_once(make, tmp_path, monkeypatch, caplog):
    folder = tmp_path / "my clips: 'new'"
    write_video(folder / "video0.mp4", [np.full((32, 48, 3), (60 * n, 0, 0), np.uint8) for n in range(5)], 30)
    paint(folder / "wall1.png", (0, 240, 0)), paint(folder / "wall2.png", (0, 0, 240))
    (folder / "README.txt").write_text("not a clip")

    def episodes():
        env = make("dmc_walker_walk", distractions={"background": folder}, **SMALL)
        return {frozenset(map(tuple, np.rint(np.array(corner(env, 9, seed)) / 60))) for seed in range(12)}

    video = frozenset((n, 0, 0) for n in range(5))
    assert episodes() == {video, frozenset([(0, 4, 0)]), frozenset([(0, 0, 4)])}
    with monkeypatch.context() as patch:
        patch.setattr(clips, "decode", None)
        assert len(episodes()) == 3
    paint(folder / "wall2.png", (240, 240, 240), (9, 9))
    assert frozenset([(4, 4, 4)]) in episodes()
    assert "frame size" not in caplog.text


@pytest.mark.parametrize(("frames", "side", "lengths"), [(100, 140, [3, 33]), (12, 84, [3, 9])])
def test_decoded_frames_stay_within_the_bound(tmp_path, monkeypatch, cache, frames, side, lengths):
    monkeypatch.setattr(clips, "MOST_BYTES", frames * 3 * 84 * 84)
    for clip, count in (("a", 3), ("b", 33)):
        for index in range(count):
            paint(tmp_path / "clips" / clip / f"frame_{index:03}.png", "red")
    decoded = clips.DecodedClips(str(tmp_path / "clips"))
    assert (len(decoded.frame(0, 0)[0]), decoded.lengths) == (side, lengths)
    assert next(cache.glob("*.frames")).stat().st_size <= clips.MOST_BYTES + 24


@pytest.mark.slow
def test_old_files_leave_the_cache_but_their_envs_go_on(make, tmp_path, cache):
    pictures = [paint(tmp_path / f"{shade}.png", (shade, 0, 0)) for shade in range(6)]
    envs = [make("dmc_walker_walk", distractions={"background": each}, **SMALL) for each in pictures]
    assert len(list(cache.glob("*.frames"))) == 4
    assert [corner(env, seed=0) for env in envs] == [[(shade, 0, 0)] for shade in range(6)]


@pytest.mark.parametrize("name", ["broken.mp4", "broken.jpg", "notes.txt"])
def test_a_bad_file_is_named(make, tmp_path, cache, name):
    (tmp_path / name).write_text("not a picture")
    with pytest.raises(ValueError, match=name):
        make("dmc_walker_walk", distractions={"background": tmp_path / name})
    assert not list(cache.glob("*.frames"))


def test_refusals(make, tmp_path):
    for value, message in [
        ("hrad", "Choose from: easy, medium, hard"),
        ({"colour": 0.1}, "Choose from: color"),
        ({"camera": 2}, "from 0 to 1"),
        ({"dynamic": "no"}, "True or False"),
        ({"background": tmp_path}, "no picture or video"),
        (True, "or a dict"),
    ]:
        with pytest.raises(ValueError, match=message):
            make("dmc_walker_walk", distractions=value)
    with pytest.raises(FileNotFoundError, match="no background"):
        make("dmc_walker_walk", distractions={"background": tmp_path / "absent"})
    with pytest.raises(ValueError, match="distractions needs a task on MuJoCo"):
        make("pusht", distractions="easy")


def test_the_tabletops_point_clouds_follow_the_moved_camera(make):
    options = {"obs_type": "dict", "cameras": "front", "img_size": 48, "point_cloud": True, "seed": 0}
    heights = []
    for distractions in (None, {"camera": 0.3}):
        env = make("tabletop_push_button", distractions=distractions, **options)
        seen = env.reset()[0]
        heights.append(
            np.median(
                seen["front_point_cloud"][seen["front_mask"] == env.unwrapped.handles["diningTable_visible"]][
                    :, 2
                ]
            )
        )
    assert heights[1] == pytest.approx(heights[0], abs=1e-3)


@pytest.mark.slow
def test_an_envs_own_images_show_them_too(gl):
    code = f"""
        import gymnasium, numpy as np, envwrap
        def pixels():
            env = gymnasium.make("Hopper-v5", render_mode="rgb_array", width=32, height=32)
            return gymnasium.wrappers.AddRenderObservation(env)
        envwrap.register("own_pixels", pixels)
        with envwrap.make("own_pixels", distractions={ALL}, renderer="fast", seed=0) as own:
            ours = envwrap.make("gym:Hopper-v5", distractions={ALL}, seed=0, **{SMALL})
            assert np.array_equal(own.reset()[0], ours.reset()[0]["pixels"])
            assert np.array_equal(own.step(np.zeros(3))[0], ours.step(np.zeros(3))[0]["pixels"])
    """
    run_python(code, MUJOCO_GL="egl")
