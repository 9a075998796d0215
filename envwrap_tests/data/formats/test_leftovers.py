"""What a file holds beyond its format's own arrays is carried along, and is there again in a copy."""

import pickle
import shutil

import numpy as np
import pytest
import torch
import zarr
from tensordict import TensorDict

import envwrap
from envwrap.data import Episode
from envwrap.data.formats.rlbench.layout import Demo, Observation
from envwrap.data.formats.shared.pickling import write_pickle
from envwrap.data.formats.shared.unpickling import read_pickle
from envwrap_tests.support.toy_datasets import (
    assert_identical,
    counting,
    noted,
    record,
    two_counts,
    unpickled,
)

STEPS = np.arange(5.0)[:, None]


def copied(source, to, **options):
    summary = envwrap.convert(source, copy := source.with_name("copy"), to, **options)
    assert not noted(summary, "cannot hold") and not noted(summary, "left out")
    return copy


def assert_holds(copy, original):
    assert_identical(
        {name: np.asarray(copy[name]) for name in original},
        {name: np.asarray(values) for name, values in original.items()},
    )


def test_npz(tmp_path):
    arrays = {"observation": STEPS / 3, "action": STEPS, "reward": STEPS / 7, "age": STEPS + 1}
    arrays |= {"goal": np.eye(2), "level": 3, "robot": "walker"}
    np.savez(source := tmp_path / "a.npz", **arrays)
    with pytest.warns(UserWarning, match="so they are extras: goal"):
        (episode,) = envwrap.load(source, observations="observation")
    assert episode.meta["attributes"] == {"level": 3, "robot": "walker"}
    assert (episode.infos["age"].ravel().tolist(), episode.meta["reset_info"]) == ([2, 3, 4, 5], {"age": [1]})
    with np.load(next(copied(source, "npz", observations="observation").glob("*.npz"))) as copy:
        assert_holds(copy, arrays)


def test_an_npz_file_with_actions_beside_their_observations_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", observation=STEPS, action=STEPS[::-1])
    with pytest.raises(ValueError, match="first row of action is not 0"):
        envwrap.load(tmp_path)[0]


def write_store(path, arrays):
    root = zarr.open_group(path, mode="w", zarr_format=2)
    for name, values in ({"meta/episode_ends": np.array([3, 5])} | arrays).items():
        root.create_array(name, data=np.asarray(values))
    return root


def test_zarr(tmp_path):
    arrays = {"data/action": STEPS, "data/state": -STEPS, "meta/stamp": STEPS + 9, "meta/rate": 10}
    arrays |= {"meta/start": np.eye(2), "meta/limits": np.arange(3)}
    root = write_store(source := tmp_path / "source", arrays)
    root.attrs["robot"], root["data/action"].attrs["unit"] = {"arms": 1}, "mm"
    episode = envwrap.load(source)[1]
    assert (episode.infos["meta"]["stamp"].tolist(), episode.extras["meta"]["start"].tolist()) == (
        [[12], [13]],
        [[0, 1]],
    )
    copy = zarr.open_group(copied(source, "zarr"))
    assert_holds({name: copy[name][()] for name in arrays}, arrays)
    assert (copy.attrs["robot"], copy["data/action"].attrs["unit"]) == ({"arms": 1}, "mm")
    copy = zarr.open_group(copied(source, "zarr", max_episodes=1, overwrite=True))
    assert copy["meta/start"][:].tolist() == [[1, 0]]


def test_a_zarr_store_without_actions_lists_its_columns(tmp_path):
    write_store(tmp_path, {"data/eef_pos": STEPS, "data/width": -STEPS})
    with pytest.raises(ValueError, match=r"actions cannot be found.*eef_pos, width.*actions="):
        envwrap.load(tmp_path)
    episode = envwrap.load(tmp_path, actions="width")[1]
    assert (episode.actions.tolist(), list(episode.observations)) == ([[-3], [-4]], ["eef_pos"])


def test_dppo(tmp_path):
    arrays = {"states": STEPS, "actions": -STEPS, "traj_lengths": [3, 2], "terminals": STEPS[:, 0] == 1}
    arrays |= {"cost": STEPS + 9, "said": list("abcde"), "seeds": [7, 8], "limits": np.eye(3), "env": "can"}
    np.savez(source := tmp_path / "a.npz", **arrays)
    episode = envwrap.load(source)[1]
    assert (episode.infos["said"].tolist(), episode.extras["seeds"].tolist()) == (["d", "e"], [8])
    with np.load(copied(source, "dppo") / "train.npz") as copy:
        assert_holds(copy, arrays)


def test_padded_dppo(tmp_path):
    padded = np.array([[1.0, 2, 3], [4, 5, 0]])[..., None]
    arrays = {"observations": padded, "actions": -padded, "traj_length": [3, 2], "cost": 2 * padded}
    arrays |= {"seeds": [7, 8], "limits": np.eye(4)}
    (source := tmp_path / "a.npz").write_bytes(pickle.dumps(arrays | {"env": {"name": "can"}}))
    assert envwrap.load(source)[1].infos["cost"].tolist() == [[8], [10]]
    assert_holds(copy := unpickled(copied(source, "dppo-padded") / "train.npz"), arrays)
    assert copy["env"] == {"name": "can"}


def write_tensordict(path, **changes):
    steps = torch.arange(5.0)[:, None]
    later = {"observation": steps + 1, "reward": steps, "done": steps == 4, "cost": 2 * steps}
    content = {"observation": steps, "action": -steps, "log_prob": steps / 3, "next": later} | changes
    TensorDict({key: part for key, part in content.items() if part is not None}, [5]).memmap(path)
    return path


def test_tensordict(tmp_path):
    source = write_tensordict(tmp_path / "source", robot="walker")
    theirs, ours = (
        TensorDict.load_memmap(source),
        TensorDict.load_memmap(copy := copied(source, "tensordict")),
    )
    assert all(torch.equal(ours[key], theirs[key]) for key in ("log_prob", ("next", "cost"), "action"))
    assert envwrap.load(copy)[0].meta["dataset_attributes"] == {"robot": "walker"}
    (source / "stray.memmap").write_bytes(b"1234")
    with pytest.warns(UserWarning, match="left out.*stray"):
        envwrap.load(source)


def test_a_tensordict_whose_rows_do_not_follow_or_have_other_names(tmp_path):
    with pytest.warns(UserWarning, match="next/observation differs from the following row"):
        envwrap.load(write_tensordict(tmp_path / "shuffled", observation=torch.zeros(5, 1)))[0]
    source = write_tensordict(tmp_path / "renamed", observation=None, obs=torch.ones(5, 1))
    with pytest.raises(ValueError, match=r"observations cannot be found.*obs.*observations="):
        envwrap.load(source)
    assert envwrap.load(source, observations="obs")[0].observations["obs"].shape == (5, 1)


def test_ravens(tmp_path):
    envwrap.convert(two_counts(tmp_path / "recorded"), source := tmp_path / "source", "ravens")
    further = {"bounds": np.eye(7), "oracle": {"noise": 0.5}}
    for field, values in further.items():
        (
            write_pickle(source / field / "000000-0.pkl", values),
            write_pickle(source / field / "000001-10.pkl", values),
        )
    copy = copied(source, "ravens")
    assert_identical(unpickled(copy / "bounds/000001-10.pkl"), further["bounds"])
    assert unpickled(copy / "oracle/000001-10.pkl") == further["oracle"]
    (source / "pixels/000001-10.pkl").unlink()
    with pytest.warns(UserWarning, match="files are missing: pixels|extras: bounds"):
        assert list(envwrap.load(source)[1].observations) == ["state"]


def test_rlbench(tmp_path):
    envwrap.convert(record(tmp_path / "recorded", [counting(2)]), source := tmp_path / "source", "peract")
    (path,) = source.rglob("low_dim_obs.pkl")
    demo = read_pickle(path, Demo, Observation)
    demo.keypoints, demo.num_reset_attempts, demo._observations[2].grasped = [1, 2], 4, 1.5
    write_pickle(path, demo)
    (copy,) = copied(source, "peract").rglob("low_dim_obs.pkl")
    demo = read_pickle(copy, Demo, Observation)
    assert (demo.keypoints, demo.num_reset_attempts, demo._observations[2].misc["grasped"]) == (
        [1, 2],
        4,
        1.5,
    )
    path.with_name("waypoints.json").write_text("[]")
    with pytest.warns(UserWarning, match=r"left out.*waypoints\.json"):
        envwrap.load(source)[0]


@pytest.mark.parametrize(
    ("to", "pattern"),
    [("npz", "1-*"), ("drqv2", "*_1_*"), ("ravens", "action/000001-*"), ("rlbench", "*/*/*/episode1")],
)
def test_a_missing_episode_is_reported(to, pattern, tmp_path):
    envwrap.convert(record(tmp_path / "recorded", [counting(2)] * 3), tmp_path / "out", to)
    (path,) = (tmp_path / "out").glob(pattern)
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.warns(UserWarning, match="numbers are missing: 1"):
        assert len(envwrap.load(tmp_path / "out")) == 2


@pytest.mark.parametrize("to", ["npz", "zarr", "tensordict", "ravens", "rlbench", "rlds", "d4rl", "aloha"])
def test_facts_are_kept_and_never_given_to_another_episode(to, tmp_path):
    facts = {"robot_type": "panda", "names": {"actions": ["x"]}, "env_args": {"env_name": "Lift"}}
    episodes = [Episode.from_arrays(STEPS, STEPS[1:], meta=facts | {"task": task}) for task in "ab"]
    envwrap.convert(episodes, tmp_path / "out", to)
    meta = envwrap.load(tmp_path / "out")[1].meta
    assert {name: meta[name] for name in facts} == facts and meta.get("task") in ("b", None)
