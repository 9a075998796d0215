"""`release_0_1/` was written by envwrap 0.1. Every later version must open it, so never write it again.

Beside each snapshot is what that version's env gave from there on.
"""

import hashlib
import json
import pickle

import numpy as np
import pytest

import envwrap
from envwrap_tests.support.helpers import assert_same, play
from envwrap_tests.support.stored_stacks import RANGES, STACKS, STORED


def test_the_files_are_those_of_the_release():
    files = sorted(path for path in STORED.rglob("*") if path.is_file())
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    assert digest[:16] == "f2edbb710e5c571a"


def without_pixels(value):
    """Leave out images, whose last bit may differ between processors."""
    if isinstance(value, dict):
        return {key: without_pixels(part) for key, part in value.items() if key != "pixels"}
    return [without_pixels(part) for part in value] if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("name", STACKS)
def test_a_pickled_snapshot_continues_as_it_did(name, tmp_path, monkeypatch):
    monkeypatch.chdir(STORED)
    stored = pickle.loads((STORED / "snapshots" / f"{name}.pkl").read_bytes())
    with STACKS[name](tmp_path) as env:
        results = [envwrap.restore(env, stored["snapshot"])]
        results += map(env.step, stored["actions"]) if name == "vector" else play(env, stored["actions"])
    if name == "tabletop":
        for result in results[1:]:
            del result[-1]["keyframe"]  # 0.1 did not have this info
    assert_same(without_pixels(results), without_pixels(stored["results"]), tolerance=1e-3)


@pytest.mark.parametrize("name", ["dmc_walker_walk", "dmc_quadruped_fetch"])
def test_frames_are_those_of_the_release(make, name):
    """Another processor may round a pixel the other way, or move a rare sample across an edge."""
    env = make(name, obs_type="pixels", seed=0)
    with np.load(STORED.with_name("release_0_1_frames.npz")) as stored:
        error = np.abs(env.reset()[0].astype(int) - stored[name])
    assert (error > 1).mean() < 0.0005


def test_the_kitchen_differs_from_the_release_only_slightly(make):
    """Its cube maps are filtered as in OpenGL, where the release estimated their mipmap levels."""
    with np.load(STORED.with_name("release_0_1_frames.npz")) as stored:
        error = np.abs(
            make("kitchen_kettle", obs_type="pixels", seed=0).reset()[0].astype(int)
            - stored["kitchen_kettle"]
        )
    assert error.mean() < 0.3 and error.max() <= 32


def test_the_snapshots_hold_every_wrapper():
    held = set()
    for name in STACKS:
        held |= set(pickle.loads((STORED / "snapshots" / f"{name}.pkl").read_bytes())["classes"])
    assert len(held & set(envwrap.wrappers.__all__)) == 17


def test_recipes_are_written_as_they_were(make):
    """A snapshot is refused by an env of another recipe, and a collection by other settings."""
    for given, recipe in json.loads((STORED / "recipes.json").read_text()):
        assert envwrap.recipe(make(**given)) == recipe
        assert envwrap.recipe(make(**recipe)) == recipe


def test_a_recording_of_a_registered_task_replays(make):
    episodes = envwrap.load(STORED / "registered")
    assert [len(episode) for episode in episodes] == [4, 4]
    for episode in episodes:
        assert [name for name, _ in episode.start["layers"]] == ["TimeLimit", "Isolate", "Drift"]
        env = make(**episode.meta["recipe"])
        states = [envwrap.restore(env, episode.start), *(env.step(each)[0] for each in episode.actions)]
        np.testing.assert_array_equal(states, episode.observations["state"])


def test_ranges_map_their_dataset_onto_the_unit_interval(make):
    env, seen = make("drift", time_limit=4, normalize_obs=RANGES), []
    for episode in envwrap.load(STORED / "registered"):
        seen += [env.reset(seed=episode.meta["seed"])[0], *(env.step(each)[0] for each in episode.actions)]
    np.testing.assert_allclose([np.min(seen, 0), np.max(seen, 0)], [[-1, -1], [1, 1]], atol=1e-6)
