"""What the families do alike."""

import gc
import weakref

import imageio_ffmpeg
import numpy as np
import pytest
from numpy.random import mtrand

import envwrap
from envwrap import registry
from envwrap.backends.global_random import as_global_random
from envwrap.cli import main as cli
from envwrap_tests.support.helpers import assert_same

ONE_OF_EACH = [
    "dmc_cartpole_three_poles",
    "kitchen_multi",
    "pusht",
    "ravens_packing_seen_google_objects_seq",
    "tabletop_open_drawer",
]


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_task_option_given_as_none_takes_its_default(make, name):
    nones = dict.fromkeys(registry.find_task(name).option_names())
    assert nones
    given, usual = (make(name, obs_type="states", seed=0, **options) for options in (nones, {}))
    assert_same(given.reset(), usual.reset())


@pytest.mark.parametrize("name", [*ONE_OF_EACH, "dmc_manipulation_reach_site_features"])
def test_a_misspelt_reset_option_is_refused(make, name):
    with pytest.raises(ValueError, match="Unknown reset option 'varation'"):
        make(name, obs_type="states").reset(options={"varation": 1})


def test_a_misspelt_reset_option_is_refused_in_a_batch(make):
    with pytest.raises(ValueError, match="Unknown reset option 'varation'"):
        make("dmc_cartpole_balance", 2).reset(options={"varation": 1})


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_an_unknown_camera_is_refused(name):
    for camera in ("nowhere", 9, ""):
        with pytest.raises(ValueError, match="Unknown camera"):
            envwrap.make(name, obs_type="pixels", cameras=camera)


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("dmc_cartpole_balance", "visualize_reward"),
        ("ravens_block_insertion", "headless"),
        ("tabletop_close_box", "headless"),
    ],
)
def test_text_is_refused_for_a_bool_option(name, option):
    with pytest.raises(ValueError, match=f"{option} must be True or False"):
        envwrap.make(name, **{option: "no"})


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_dropped_env_is_freed_without_the_garbage_collector(name):
    gc.disable()
    try:
        with envwrap.make(name, obs_type="dict", img_size=8) as env:
            env.reset()
            backend = weakref.ref(env.unwrapped)
        del env
        assert backend() is None
    finally:
        gc.enable()


def test_a_global_generator_of_another_kind_is_lent_and_given_back():
    before, users, own = mtrand.get_bit_generator(), np.random.PCG64(1), np.random.RandomState(2)
    mtrand.set_bit_generator(users)
    try:
        with as_global_random(own):
            lent = np.random.normal()  # this leaves a second value waiting
        assert np.random.rand() == np.random.RandomState(np.random.PCG64(1)).rand()
    finally:
        mtrand.set_bit_generator(before)
    assert [lent, own.normal()] == np.random.RandomState(2).normal(size=2).tolist()


@pytest.mark.parametrize(
    "task", ["ravens_block_insertion", "tabletop_stack_blocks --action-mode ee_pose_planning"]
)
def test_a_video_of_whole_motions_keeps_time_under_action_repeat(make, tmp_path, task):
    video = tmp_path / "video.mp4"
    flags = "--obs-type states --policy expert --action-repeat 2 --time-limit 2 --render-size 16 --seed 0"
    assert not cli.main(["rollout", *f"{task} {flags}".split(), "--video", str(video)])

    name, *options = task.split()
    mode = {"action_mode": options[-1]} if options else {}
    env = make(name, obs_type="states", action_repeat=2, time_limit=2, seed=0, **mode)
    backend = env.unwrapped
    clock = (lambda: backend.physics.time()) if options else (lambda: backend.episode.world.ticks / 480)
    env.reset()
    start = clock()
    env.step(envwrap.expert(env)())
    assert clock() - start > 1
    assert imageio_ffmpeg.count_frames_and_secs(video)[1] == pytest.approx(clock() - start, abs=0.25)
