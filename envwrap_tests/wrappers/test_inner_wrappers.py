"""The option `inner_wrappers`: it sees single frames, and its result is embedded, recorded and stacked."""

import gymnasium
import numpy as np
import pytest

import envwrap
from envwrap.cli.main import main
from envwrap_tests.support.helpers import assert_same, random_actions
from envwrap_tests.support.vector_checks import assert_like_singles

PIXELS = {"obs_type": "pixels", "img_size": 16, "channels_last": True, "time_limit": 4}


class Invert(envwrap.wrappers.Wrapper):
    supports_batch = True

    def reset(self, **keywords):
        observation, info = self.env.reset(**keywords)
        return 255 - observation, info

    def step(self, action):
        observation, *rest = self.env.step(action)
        return 255 - observation, *rest


class FirstPixel:
    """A video model whose vector is its latest frame's first pixel."""

    num_frames, embedding_size = 1, 3

    def embed_clips(self, clips):
        pixels = np.asarray(clips)[:, -1, :, 0, 0].astype(np.float32)
        return pixels

    embed_texts = None


def episode(env):
    return np.stack(
        [env.reset()[0], *(env.step(action)[0] for action in random_actions(env.action_space, 4))]
    )


def test_gymnasiums_wrapper_acts_on_single_frames_and_is_recorded(make, tmp_path, in_process):
    envwrap.register_wrapper("grey", gymnasium.wrappers.GrayscaleObservation)
    inner = [("grey", {"keep_dim": True})]
    env = make(
        "dmc_walker_walk", seed=0, inner_wrappers=inner, frame_stack=3, record=tmp_path / "run", **PIXELS
    )
    stacks, grey = episode(env), episode(make("dmc_walker_walk", seed=0, wrappers=inner, **PIXELS))
    assert_same(stacks[-1], np.concatenate(grey[-3:], -1))
    env.close()
    assert_same(envwrap.load(tmp_path / "run")[0].observations["pixels"][:], grey)
    assert (
        main(
            ["replay", str(tmp_path / "run"), "--check", "--out", str(tmp_path / "large"), "--img-size", "24"]
        )
        == 0
    )
    assert envwrap.load(tmp_path / "large")[0].observations["pixels"].shape == (5, 24, 24, 1)


def test_a_recording_of_states_lies_inside_them(make, tmp_path, in_process):
    envwrap.register_wrapper("invert", Invert)
    env = make(
        "dmc_walker_walk",
        seed=0,
        inner_wrappers="invert",
        record=tmp_path / "run",
        record_obs="states",
        **PIXELS,
    )
    seen = episode(env)
    env.close()
    flags = "--obs-type", "pixels", "--inner-wrappers", "invert"
    assert main(["replay", str(tmp_path / "run"), "--check", "--out", str(tmp_path / "out"), *flags]) == 0
    assert_same(envwrap.load(tmp_path / "out")[0].observations["pixels"][:], seen)


def test_the_embedding_sees_what_they_return(make):
    seen = make("dmc_walker_walk", seed=0, inner_wrappers=Invert, embed=FirstPixel(), **PIXELS).reset()[0]
    corner = 255.0 - make("dmc_walker_walk", seed=0, **PIXELS).reset()[0][0, 0]
    np.testing.assert_allclose(seen["clip_video"], corner / np.linalg.norm(corner), 1e-5)


def test_threads_and_snapshots(make):
    options = PIXELS | {"inner_wrappers": [Invert], "frame_stack": 2}
    envs = make("dmc_walker_walk", 3, seed=3, **options)
    assert "on threads" in repr(envs)
    assert_like_singles(envs, "dmc_walker_walk", 6, **options)
    saved, actions = envwrap.snapshot(envs), random_actions(envs.action_space, 1)[0]
    expected = envs.step(actions)
    envwrap.restore(envs, saved)
    assert_same(envs.step(actions), expected)


def test_one_for_a_single_env_takes_a_vector_env_off_its_threads(make):
    options = PIXELS | {"inner_wrappers": gymnasium.wrappers.GrayscaleObservation, "frame_stack": 2}
    envs = make("dmc_walker_walk", 2, seed=3, workers=0, **options)
    assert envs.observation_space.shape == (2, 2, 16, 16)
    assert_like_singles(envs, "dmc_walker_walk", 3, **options)


def test_the_recipe_has_them_by_name(make, tmp_path):
    assert "inner_wrappers" not in envwrap.recipe(make("dmc_walker_walk"))
    with pytest.raises(ValueError, match="register_wrapper"):
        envwrap.recipe(make("dmc_walker_walk", inner_wrappers=Invert, **PIXELS))
    envwrap.register_wrapper("invert", Invert)
    assert envwrap.recipe(make("dmc_walker_walk", inner_wrappers=Invert, **PIXELS))["inner_wrappers"] == [
        ["invert", {}]
    ]
    with pytest.raises(ValueError, match="cannot hold a recorder"):
        make("dmc_walker_walk", inner_wrappers=[("recorder", {"folder": tmp_path})])


def record_two_episodes(env):
    """Only the first has a seed."""
    episode(env), episode(env)
    env.close()


@pytest.mark.parametrize(
    ("wrapper", "arguments"),
    [
        (gymnasium.wrappers.GrayscaleObservation, {"keep_dim": True}),
        (gymnasium.wrappers.ClipReward, {"max_reward": 0.01}),
        (gymnasium.wrappers.RescaleAction, {"min_action": -2.0, "max_action": 2.0}),
    ],
)
def test_episodes_without_a_seed_replay_through_a_stateless_wrapper(make, tmp_path, wrapper, arguments):
    envwrap.register_wrapper("plain", wrapper)
    inner = [("plain", arguments)]
    record_two_episodes(
        make("dmc_walker_walk", seed=0, inner_wrappers=inner, record=tmp_path / "a", **PIXELS)
    )
    for source, out in ("ab", "bc"):
        envwrap.replay(tmp_path / source, tmp_path / out, check=True, workers=0)
    for first, last in zip(envwrap.load(tmp_path / "a"), envwrap.load(tmp_path / "c"), strict=True):
        assert_same(last.observations["pixels"][:], first.observations["pixels"][:])


def test_a_recorded_wrapper_that_declares_no_state_is_warned_of(make, tmp_path):
    with pytest.warns(UserWarning, match="Invert.*replays only if its reset had a seed"):
        make("dmc_walker_walk", inner_wrappers=Invert, record=tmp_path, **PIXELS)


def test_a_recording_of_chunks_has_their_rate(make, tmp_path):
    inner = [("action_chunk", {"action_steps": 4})]
    with make("dmc_walker_walk", inner_wrappers=inner, record=tmp_path, time_limit=12) as env:
        env.reset()
        env.step(env.action_space.sample())
        seconds = env.physics.data.time
    assert envwrap.load(tmp_path)[0].meta["fps"] == pytest.approx(1 / seconds)
