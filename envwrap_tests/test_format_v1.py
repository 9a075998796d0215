"""`format_v1/` was written by the first release. Every later one must open it, so never write it again.

`seen.json` holds what the envs returned while they were recorded, and never passed through the reader.
"""

import hashlib
import json
import shutil

import numpy as np
import pytest

import envwrap
from envwrap_tests.support.helpers import ROOT

STORED = ROOT / "envwrap_tests" / "format_v1"
SEEN = json.loads((STORED / "seen.json").read_text())
FAMILIES = ["dmc", "kitchen", "pusht", "ravens", "tabletop"]


def columns(arrays):
    if isinstance(arrays, dict):
        return {key: columns(part) for key, part in arrays.items()}
    return {"dtype": "str" if arrays.dtype == object else arrays.dtype.name, "rows": arrays.tolist()}


def as_seen(episode):
    return {
        "seed": episode.meta["seed"],
        **{field: columns(getattr(episode, field)) for field in ("observations", "actions", "infos")},
        "rewards": episode.rewards.tolist(),
        "terminated": episode.terminated,
        "truncated": episode.truncated,
    }


def test_the_files_are_those_of_the_release():
    files = sorted(path for path in STORED.rglob("*") if path.is_file())
    assert (
        hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16] == "f3adcbba01a2e5d6"
    )


@pytest.mark.parametrize("name", [*FAMILIES, "assorted"])
def test_a_recording_opens_whole(name):
    dataset = envwrap.load(STORED / name)
    assert [as_seen(episode) for episode in dataset] == SEEN[name]
    for episode in dataset:
        assert episode.discounts.tolist() == [1.0] * (len(episode) - 1) + [float(not episode.terminated)]


def test_a_converted_dataset_opens_whole():
    dataset = envwrap.load(STORED / "converted")
    assert [as_seen(episode) for episode in dataset] == SEEN["dmc"]
    assert dataset.masks == {"train": [0], "valid": [1]}


@pytest.mark.parametrize("name", FAMILIES)
def test_its_recipe_and_start_still_replay(name, make):
    """To within another processor's rounding."""
    episode = envwrap.load(STORED / name)[0]
    env = make(**episode.meta["recipe"])
    seen, rewards = [envwrap.restore(env, episode.start)], []
    for step in range(len(episode)):
        actions = episode.actions
        action = (
            {key: rows[step] for key, rows in actions.items()} if isinstance(actions, dict) else actions[step]
        )
        observation, reward, terminated, _, _ = env.step(action)
        seen.append(observation)
        rewards.append(reward)
    states = [each["state"] if isinstance(each, dict) else each for each in seen]
    np.testing.assert_allclose(states, episode.observations["state"], atol=1e-3)
    np.testing.assert_allclose(rewards, episode.rewards, atol=1e-5)
    assert terminated == episode.terminated


def test_a_recording_can_be_added_to(tmp_path):
    folder = shutil.copytree(STORED / "pusht", tmp_path / "pusht")
    with envwrap.make("pusht", obs_type="states", record=folder) as env:
        env.reset(seed=7)
        env.step(env.action_space.sample())
    assert sorted(episode.meta["seed"] for episode in envwrap.load(folder)) == [1, 7]


def test_a_collection_resumes(tmp_path, in_process):
    folder = shutil.copytree(STORED / "collected", tmp_path / "collected")
    (report,) = envwrap.collect("dmc_cartpole_swingup", folder, 2, policy="random", time_limit=2)
    assert report["kept"][0] == 253955945
    assert [episode.meta["seed"] for episode in envwrap.load(folder)] == report["kept"]
    assert len(set(report["kept"])) == 2


def test_saved_statistics_load():
    stats = envwrap.wrappers.RunningStats((5,))
    stats.load(STORED / "obs_stats.npz")
    assert {key: np.asarray(getattr(stats, key)).tolist() for key in SEEN["obs_stats"]} == SEEN["obs_stats"]
