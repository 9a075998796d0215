"""Random stacks against a plain model of what they should do."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import envwrap
from envwrap_tests.support.helpers import assert_same
from envwrap_tests.support.toys import Drift

OPTIONS = st.fixed_dictionaries(
    {
        "action_repeat": st.integers(1, 4),
        "frame_stack": st.integers(1, 4),
        "time_limit": st.integers(1, 14),
        "normalize_actions": st.booleans(),
        "normalize_obs": st.booleans(),
        "normalize_reward": st.booleans(),
        "dtype": st.sampled_from(["float32", "float64"]),
        "seed": st.integers(0, 1000),
    }
)
SEEDED = settings(
    max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def moments(samples):
    """Of all samples so far, with a faint prior of mean 0 and variance 1."""
    total = len(samples) + 1e-4
    mean = np.sum(samples, axis=0) / total
    return mean, (np.sum((np.array(samples) - mean) ** 2, axis=0) + 1e-4 * (1 + mean**2)) / total


class Model:
    def __init__(self, **options):
        vars(self).update(options)
        self.env, self.seen, self.returns, self.episodes = Drift(), [], [], []

    def reset(self):
        raw, _ = self.env.reset(seed=None if self.episodes else self.seed)
        self.steps, self.running = 0, 0.0
        self.episodes.append(
            {"state": [], "actions": [], "rewards": [], "discounts": [], "ends": (False, True)}
        )
        self.frames = [self.observe(raw)] * self.frame_stack
        return np.concatenate(self.frames)

    def observe(self, raw):
        raw = raw.astype(self.dtype)
        self.episodes[-1]["state"].append(raw)
        self.seen.append(raw.astype(float))
        mean, var = moments(self.seen)
        return (raw - mean) / np.sqrt(var + 1e-8) if self.normalize_obs else raw

    def step(self, action):
        action = action.astype(self.dtype)
        low, high = self.env.action_space.low, self.env.action_space.high
        native = low + (action.astype(float) + 1) / 2 * (high - low) if self.normalize_actions else action
        reward, discount = 0.0, 1.0
        for _ in range(self.action_repeat):
            raw, gain, terminated, _, info = self.env.step(native.clip(low, high))
            reward += discount * gain
            discount *= 0.0 if terminated else info.get("discount", 1.0)
            self.steps += 1
            if terminated or self.steps == self.time_limit:
                break
        ends = terminated, self.steps == self.time_limit
        episode = self.episodes[-1]
        for key, value in {"actions": action, "rewards": reward, "discounts": discount}.items():
            episode[key].append(value)
        episode["ends"] = ends if any(ends) else episode["ends"]
        self.frames = [*self.frames[1:], self.observe(raw)]
        self.running = 0.99 * self.running + reward
        self.returns.append(self.running)
        scale = np.sqrt(moments(self.returns)[1] + 1e-8) if self.normalize_reward else 1.0
        return np.concatenate(self.frames), reward / scale, *ends, discount


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-4)


@SEEDED
@given(options=OPTIONS, hand_over=st.integers(0, 29))
def test_gymnasium_api_with_a_hand_over_by_snapshot(options, hand_over):
    env, model = envwrap.make("drift", **options), Model(**options)
    close(env.reset()[0], model.reset())
    for index, action in enumerate(np.random.default_rng(options["seed"]).normal(size=(30, 2)) * 2):
        if index == hand_over:
            saved, env = envwrap.snapshot(env), envwrap.make(**envwrap.recipe(env))
            close(envwrap.restore(env, saved), np.concatenate(model.frames))
        observation, reward, terminated, truncated, info = env.step(action)
        expected = model.step(action)
        close(observation, expected[0]), close(reward, expected[1])
        assert (terminated, truncated, info.get("discount", 0.0 if terminated else 1.0)) == expected[2:]
        assert observation.dtype == options["dtype"] and type(reward) is float and type(truncated) is bool
        if terminated or truncated:
            close(env.reset()[0], model.reset())


@pytest.mark.slow
@SEEDED
@given(options=OPTIONS)
def test_dm_env_api_and_its_recording(tmp_path_factory, options):
    folder = tmp_path_factory.mktemp("model")
    env, model, ended = envwrap.make("drift", api="dm_env", record=folder, **options), Model(**options), True
    for action in np.random.default_rng(options["seed"]).normal(size=(14, 2)) * 2:
        step = env.step(action)
        if ended:
            assert step.first() and step.reward is None and step.discount is None and not step.action.any()
            close(step.observation, model.reset())
            ended = False
            continue
        observation, reward, terminated, truncated, discount = model.step(action)
        ended = terminated or truncated
        close(step.observation, observation), close(step.reward, reward), close(step.action, action)
        assert (step.last(), step.discount) == (ended, discount)
    env.close()

    expected = [episode for episode in model.episodes if episode["actions"]]
    for stored, episode in zip(envwrap.load(folder), expected, strict=True):
        close(stored.observations["state"], episode["state"]), close(stored.rewards, episode["rewards"])
        assert_same((stored.actions, stored.discounts), (episode["actions"], episode["discounts"]))
        assert (stored.terminated, stored.truncated) == episode["ends"]
