"""Stacks around real Gymnasium and dm_control envs, and with wrappers as users write them."""

import multiprocessing

import gymnasium
import numpy as np
import pytest
from dm_control import manipulation, suite
from gymnasium import wrappers as theirs

import envwrap
from envwrap_tests.support.helpers import assert_same, play, random_actions
from envwrap_tests.support.toys import Counter


@pytest.mark.parametrize(
    ("obs_type", "change", "complaint"),
    [
        ("pixels", lambda pixels: pixels / 255.0, "float64, but its space says uint8"),
        ("dict", lambda entries: {**entries, "is_first": True}, "is_first"),
        ("states", lambda state: state[:2], "shape"),
    ],
)
def test_an_observation_that_its_space_does_not_declare(make, obs_type, change, complaint):
    env = make(
        "dmc_cartpole_swingup",
        obs_type=obs_type,
        wrappers=lambda e: theirs.TransformObservation(e, change, None),
    )
    with pytest.raises(ValueError, match=complaint):
        env.reset()


class Noise:
    level = 0.0

    def __call__(self):
        self.level += 1
        return self.level


class Entangled(gymnasium.Wrapper):
    """It holds on to the stack in every usual way."""

    paid = False

    def __init__(self, env):
        super().__init__(env)
        self.physics, self.data, self.qpos = env.physics, env.physics.named.data, env.physics.data.qpos
        self.terms, self.noise, self.steps = [self.count], Noise(), 0

    def count(self):
        self.steps += 1
        return self.steps

    def reset(self, **arguments):
        result = self.env.reset(**arguments)
        self.rng = self.np_random
        return result

    def step(self, action):
        observation, _, *rest = self.env.step(self.action_space.sample())
        reward = self.physics.data.qpos[0] + self.data.qvel["slider"][0] + self.qpos[1]
        reward += self.terms[0]() + self.noise() + self.rng.random() + 10 * (not self.paid)
        self.paid = True
        return observation, reward, *rest


def test_a_snapshot_of_a_wrapper_that_reaches_into_the_stack(make, tmp_path):
    env, other = (
        make("dmc_cartpole_swingup", wrappers=Entangled, time_limit=3, record=r) for r in (None, tmp_path)
    )
    env.reset(seed=0)
    saved, actions = envwrap.snapshot(env), np.zeros((7, 1))
    expected = play(env, actions)
    for target in (env, other):
        envwrap.restore(target, saved)
        assert_same(play(target, actions), expected)
        assert target.physics is target.unwrapped.physics


def test_time_limits_show_in_the_spec_and_cannot_be_lifted(make):
    env = make("dmc_walker_walk", action_repeat=3, wrappers=[theirs.TimeAwareObservation])
    assert (env.spec.id, env.spec.max_episode_steps, env.observation_space.high[-1]) == (
        "dmc_walker_walk-v0",
        334,
        334,
    )
    assert envwrap.wrap(gymnasium.make("CartPole-v1"), action_repeat=2).spec.max_episode_steps == 250
    for source, limit in [(gymnasium.make("Pendulum-v1"), 200), (suite.load("cartpole", "balance"), 1000)]:
        with pytest.raises(ValueError, match=f"own limit of {limit}"):
            envwrap.wrap(source, time_limit=5000)


def test_rendering_options_reach_a_wrapped_stack_or_are_refused(make):
    env = envwrap.wrap(make("dmc_cartpole_swingup"), render_size=32)
    env.reset()
    assert env.render().shape == (32, 32, 3)
    with pytest.raises(ValueError, match="no cameras"):
        envwrap.wrap(Counter(), cameras="top")


@pytest.mark.slow
def test_a_composer_env_draws_and_records_across_new_models(gl, tmp_path):
    source = manipulation.load("reach_site_vision")
    env = envwrap.wrap(source, renderer="native", render_size=20, time_limit=1, record=tmp_path, seed=0)
    env.reset(), play(env, random_actions(env.action_space, 2))
    assert env.render().any()
    env.close()
    assert [episode.meta["images"] for episode in envwrap.load(tmp_path)] == [{"front_close": -1}] * 2


def test_grey_images_stack_along_a_new_axis(make):
    options = {"obs_type": "pixels", "channels_last": True, "img_size": (8, 10)}
    env = make("counter", wrappers=[theirs.GrayscaleObservation, ("frame_stack", {"count": 4})], **options)
    assert env.reset()[0].shape == env.step([0, 0])[0].shape == (4, 8, 10)


def test_workers_see_a_gymnasium_id_that_was_registered_again(make, monkeypatch):
    shorter = gymnasium.envs.registration.EnvSpec(
        "Pendulum-v1", gymnasium.spec("Pendulum-v1").entry_point, max_episode_steps=1
    )
    monkeypatch.setitem(gymnasium.registry, "Pendulum-v1", shorter)
    envwrap.register("pendulum", lambda: gymnasium.make("Pendulum-v1"))
    envs = make("pendulum", 1, workers=1, normalize_obs=True)
    envs.reset()
    assert envs.step([[0]])[3].all() and envs.get_attr("obs_stats") == (envs.obs_stats,)


def test_a_bad_one_hot_action_moves_no_env(make):
    envwrap.register("cartpole", lambda: gymnasium.make("CartPole-v1"))
    envs = make("cartpole", 2, workers=0, wrappers=["one_hot_action", "episode_statistics"])
    envs.reset()
    with pytest.raises(ValueError, match="one-hot"):
        envs.step([[1, 0], [0.5, 0.5]])
    assert envs.step([[1, 0], [0, 1]])[1].tolist() == [1, 1]


def test_a_fork_records_episodes_of_its_own_and_is_refused_a_vector_env(make, tmp_path):
    env, envs = make("counter", obs_type="pixels", end=50, record=tmp_path), make("dmc_cartpole_swingup", 2)
    env.reset(), envs.reset(), play(env, np.zeros((30, 2)))

    def child():
        env.reset(), play(env, np.zeros((50, 2)))
        with pytest.raises(RuntimeError, match="fork"):
            envs.step(np.zeros((2, 1)))

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start(), process.join(60)
    play(env, np.zeros((20, 2)))
    assert process.exitcode == 0 and [len(episode) for episode in envwrap.load(tmp_path)] == [50, 50]


@pytest.mark.parametrize("option", ["wrappers", "inner_wrappers"])
@pytest.mark.parametrize(
    "resize",
    [(theirs.ResizeObservation, {"shape": (32, 32)}), lambda env: theirs.ResizeObservation(env, (32, 32))],
    ids=["class", "function"],
)
def test_gymnasiums_resize_gets_its_channels_last_or_is_refused(make, option, resize):
    options = {"obs_type": "pixels", "seed": 0}
    with pytest.raises(ValueError, match=r"shape \(3, 64, 64\)\. Give channels_last=True"):
        make("dmc_walker_walk", **options, **{option: [resize]})
    small = make("dmc_walker_walk", channels_last=True, **options, **{option: [resize]}).reset()[0]
    whole = make("dmc_walker_walk", channels_last=True, **options).reset()[0]
    np.testing.assert_allclose(small, whole.reshape(32, 2, 32, 2, 3).mean((1, 3)), atol=0.5)
