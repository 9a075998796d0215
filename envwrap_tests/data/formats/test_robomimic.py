"""robomimic's layout, as Isaac Lab, MimicGen, LIBERO, RoboCasa and robosuite write it."""

import json

import h5py
import numpy as np
import pytest

import envwrap
from envwrap_tests.support.toy_datasets import (
    assert_identical,
    counting,
    noted,
    record,
    sample,
    write_robomimic,
)

ISAAC_LAB, ROBOSUITE = "isaac_lab/generated_dataset_small.hdf5", "robosuite/lift_panda_demo.hdf5"


def everything(path):
    """Each array and attribute of a file by its path, as h5py gives it."""
    found = {}

    def add(name, node):
        found.update({f"{name}@{label}": value for label, value in node.attrs.items()})
        if isinstance(node, h5py.Dataset):
            found[name] = node[()]

    with h5py.File(path) as file:
        add("", file), file.visititems(add)
    return found


def assert_nothing_lost(source, copy, renamed=("", "")):
    written = everything(copy)
    for name, values in everything(source).items():
        kept = written[name.replace(*renamed)]
        if name.endswith("@env_args"):
            values, kept = json.loads(values), json.loads(kept)
        assert np.array_equal(kept, values), name
        assert "@" in name or kept.dtype == values.dtype, name


@pytest.fixture
def path(tmp_path):
    write_robomimic(tmp_path / "demo.hdf5", [4, 2])
    return tmp_path / "demo.hdf5"


def test_isaac_labs_file(tmp_path):
    episode, stored = envwrap.load(sample(ISAAC_LAB))[0], everything(sample(ISAAC_LAB))
    joints = "articulation/robot/joint_position"
    assert_identical(episode.actions, stored["data/demo_0/actions"])
    assert_identical(episode.observations["eef_pos"], stored["data/demo_0/obs/eef_pos"])
    for field, name in ((episode.infos, "states"), (episode.extras, "initial_state")):
        values = field[name]["articulation"]["robot"]["joint_position"]
        assert_identical(values, stored[f"data/demo_0/{name}/{joints}"])
    assert np.flatnonzero(episode.infos["success"]).tolist() == [217]
    envwrap.convert(sample(ISAAC_LAB), tmp_path / "copy.hdf5", "robomimic")
    assert_nothing_lost(sample(ISAAC_LAB), tmp_path / "copy.hdf5")
    assert "data/demo_0/success" not in everything(tmp_path / "copy.hdf5")


def test_robosuites_file(tmp_path):
    (episode,) = envwrap.load(sample(ROBOSUITE))
    about = episode.meta["env_args"]
    assert (about["env_name"], about["type"], about["env_version"]) == ("Lift", 1, "1.0.0")
    assert about["env_kwargs"]["controller_configs"]["type"] == "OSC_POSE"
    assert episode.meta["robot_type"] == "Panda" and episode.observations["state"].shape == (412, 32)
    envwrap.convert(sample(ROBOSUITE), tmp_path / "copy.hdf5", "robomimic")
    assert_nothing_lost(sample(ROBOSUITE), tmp_path / "copy.hdf5", ("demo_1", "demo_0"))


@pytest.mark.slow
def test_unknown_arrays_and_attributes_stay_where_they_were(path, tmp_path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"], file["calibration/table"], file["data/scale"] = 1, np.eye(3), [1, 2]
        file["calibration"].attrs["unit"], file["data"].attrs["author"] = "m", "lab"
        for demo in file["data/demo_0"], file["data/demo_1"]:
            length = len(demo["actions"])
            demo["src_demo_inds"], demo["src_demo_labels"] = [3, 5], np.ones((length, 1), int)
            demo["obs/datagen_info/pose"] = demo["next_obs/datagen_info/pose"] = np.ones((length, 4, 4))
            demo.attrs.update(init_state=np.arange(3.0), seed=7)
        file["data/demo_1/obs/object"].attrs["frame"] = "world"
    envwrap.convert(path, tmp_path / "recording")
    for source in (path, tmp_path / "recording"):
        episode = envwrap.load(source)[1]  # which has as many steps as subtasks
        assert episode.extras["src_demo_inds"].tolist() == [3, 5] and "src_demo_labels" in episode.infos
        assert (episode.meta["seed"], episode.meta["attributes"]["obs/object/frame"]) == (7, "world")
        envwrap.convert(source, tmp_path / "copy.hdf5", "robomimic", overwrite=True)
        assert_nothing_lost(path, tmp_path / "copy.hdf5")
        assert "src_demo_inds" in envwrap.load(tmp_path / "copy.hdf5")[1].extras


def test_what_cannot_be_read_is_named(path, tmp_path):
    with h5py.File(path, "r+") as file:
        file["data/demo_1/events"] = np.zeros(4, [("time", "f4"), ("kind", "i4")])
        file.move("data/demo_1", "data/demo_3")
    summary = envwrap.convert(path, tmp_path / "out")
    assert noted(summary, "neither numbers nor text: events") and noted(summary, "are missing: 1 to 2")


def test_isaac_labs_demo_without_steps_and_its_frame_rate(path, tmp_path):
    with h5py.File(path, "r+") as file:
        file.move("data/demo_0", "data/demo_2")
        file["data/demo_0/initial_state/pose"], file["data/demo_0"].attrs["num_samples"] = np.ones((1, 7)), 0
        file["data"].attrs["env_args"] = json.dumps({"type": 2, "sim_args": {"dt": 0.01, "decimation": 5}})
    assert [(len(episode), episode.meta["fps"]) for episode in envwrap.load(path)] == [
        (0, 20),
        (2, 20),
        (4, 20),
    ]
    assert envwrap.convert(path, tmp_path / "out.hdf5", "robomimic")["episodes"] == 2


@pytest.mark.parametrize("stored", ["open the drawer", ['"open the drawer"']])
def test_liberos_instruction_and_conventions(stored, path, tmp_path):
    with h5py.File(path, "r+") as file:
        problem = json.dumps({"language_instruction": stored})
        file["data"].attrs.update(problem_info=problem, macros_image_convention="opengl", num_demos=2)
    summary = envwrap.convert(path, tmp_path / "one.hdf5", "robomimic", max_episodes=1)
    assert noted(summary, "after its row's action") and noted(summary, "upside down")
    assert everything(tmp_path / "one.hdf5")["data@num_demos"] == 1
    assert envwrap.load(tmp_path / "one.hdf5")[0].instructions == ["open the drawer"] * 4


def test_robocasas_instructions(path):
    with h5py.File(path, "r+") as file:
        for index in range(2):
            file[f"data/demo_{index}"].attrs["ep_meta"] = json.dumps(
                {"lang": f"pick {index}", "layout_id": 3}
            )
    assert [episode.instructions[0] for episode in envwrap.load(path)] == ["pick 0", "pick 1"]


def test_choosing_the_columns(path):
    with h5py.File(path, "r+") as file:
        for demo in file["data"].values():
            demo.move("actions", "actions_abs")
        actions = file["data/demo_0/actions_abs"][()]
    with pytest.raises(ValueError, match=r"actions cannot be found.*actions_abs.*actions=\[...\]"):
        envwrap.load(path)
    episode = envwrap.load(path, actions="actions_abs", observations=["obs/object"])[0]
    assert_identical(episode.actions, actions)
    assert {key: len(rows) for key, rows in episode.observations.items()} == {"object": 5}
    assert "robot0_eef_pos" in episode.infos["obs"]


def test_depth_and_masks_are_compressed(tmp_path):
    script = counting(20)
    script.observations = {
        "depth": np.ones((21, 64, 64), np.float32),
        "mask": np.ones((21, 64, 64), np.int32),
    }
    envwrap.convert(record(tmp_path / "source", [script]), path := tmp_path / "out.hdf5", "robomimic")
    assert path.stat().st_size < sum(values.nbytes for values in script.observations.values()) / 10
    assert_identical(envwrap.load(path)[0].observations, script.observations)
