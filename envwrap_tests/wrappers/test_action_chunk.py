"""Predicting more actions than are taken, and averaging the predictions."""

import gymnasium
import numpy as np
import pytest

import envwrap
from envwrap_tests.support.helpers import assert_same, random_actions


def chunks(**arguments):
    return [("action_chunk", arguments)]


def taken(env, predictions):
    env.reset()
    env.unwrapped.actions.clear()
    for prediction in predictions:
        env.step(prediction)
    return np.array(env.unwrapped.actions)


def test_only_the_first_actions_of_a_prediction_are_taken(make):
    env = make("counter", wrappers=chunks(action_steps=2, predict_steps=5), time_limit=7, dtype="float64")
    assert env.action_space.shape == (5, 2) and env.spec.max_episode_steps == 4
    predictions = np.random.default_rng(0).uniform(0, 9, (4, 5, 2))
    assert_same(taken(env, predictions), predictions[:, :2].reshape(8, 2)[:7])


@pytest.mark.parametrize("decay", [0.01, 0, -0.7])
@pytest.mark.parametrize(("steps", "horizon"), [(1, 6), (2, 6), (4, 6), (3, 3)])
def test_an_ensemble_weighs_the_predictions_for_a_step_by_their_age(steps, horizon, decay, make):
    wrappers = chunks(action_steps=steps, predict_steps=horizon, ensemble=decay)
    env = make("counter", wrappers=wrappers, dtype="float64")
    predictions = np.random.default_rng(0).uniform(0, 9, (9, horizon, 2))
    expected = []
    for time in range(9 * steps):
        made = [
            rows[time - i * steps] for i, rows in enumerate(predictions) if 0 <= time - i * steps < horizon
        ]
        weights = np.exp(-decay * np.arange(len(made)))
        expected.append(weights @ made / weights.sum())
    for _ in range(2):  # a reset forgets the predictions
        np.testing.assert_allclose(taken(env, predictions), expected, rtol=1e-12)


def test_an_ensemble_copies_its_predictions_and_counts_zeros(make):
    env = envwrap.wrappers.ActionChunk(make("counter"), 1, 1, predict_steps=2, ensemble=0)
    env.reset()
    env.step(buffer := np.zeros((2, 2)))
    buffer += 4
    env.step(buffer)
    assert env.unwrapped.actions[-1].tolist() == [2, 2]


def test_an_ensemble_is_part_of_a_snapshot_and_of_a_recording(make, tmp_path):
    wrappers = chunks(action_steps=2, predict_steps=7, ensemble=0.1)
    env = make("pusht", wrappers=[*wrappers, ("recorder", {"folder": tmp_path})], seed=0)
    actions = random_actions(env.action_space, 3)
    env.reset(), env.step(actions[0]), env.step(actions[1])
    saved, ahead = envwrap.snapshot(env), env.step(actions[2])
    envwrap.restore(env, saved)
    assert_same(env.step(actions[2]), ahead)
    env.close()
    (episode,) = (each for each in envwrap.load(tmp_path) if len(each) == 1)
    other = make(**episode.meta["recipe"])
    envwrap.restore(other, episode.start)
    assert_same(other.step(actions[2]), ahead)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Pendulum-v1", {"action_steps": 4, "predict_steps": 3}, "predict_steps must be .* at least 4"),
        ("Pendulum-v1", {"ensemble": 0.01}, "needs predict_steps"),
        ("Pendulum-v1", {"predict_steps": 9, "ensemble": True}, "ensemble must be a finite number"),
        ("CartPole-v1", {"predict_steps": 9, "ensemble": 0.01}, "only average floating actions"),
    ],
)
def test_what_cannot_be_done_is_refused(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        envwrap.wrappers.ActionChunk(gymnasium.make(name), **arguments)
