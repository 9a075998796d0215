"""`convert`'s options, and what it says of them."""

import inspect
import json
import tracemalloc

import h5py
import numpy as np
import pytest

import envwrap
from envwrap.cli.main import main
from envwrap.data import lazy_arrays
from envwrap.data.conversion.options import OPTIONS
from envwrap.run.convert import check_writable
from envwrap_tests.support.dppo import ARM, USUAL, loaded, states
from envwrap_tests.support.helpers import ROOT, run_python
from envwrap_tests.support.toy_datasets import (
    TARGETS,
    Script,
    assert_identical,
    counting,
    noted,
    record,
    two_counts,
    write_robomimic,
)


@pytest.mark.parametrize("arms", [1, 2])
def test_robomimic_goes_to_dppo_with_no_key_list(arms, tmp_path):
    source = tmp_path / ("transport.hdf5" if arms == 1 else "demo.hdf5")  # the name is no guide
    demos = write_robomimic(source, [3, 5, 4], arms, ["agentview"], first=9)
    summary = envwrap.convert(source, tmp_path, "dppo")
    keys = [*(f"robot{arm}_{part}" for arm in range(arms) for part in ARM), "object"]
    train, val = loaded(tmp_path / "train.npz"), loaded(tmp_path / "val.npz")
    assert_identical(train["states"], states(demos, keys))
    assert_identical(train["rewards"], np.concatenate([demo["rewards"] for demo in demos]))
    assert (train["traj_lengths"].tolist(), len(val["traj_lengths"]), "images" in train) == (
        [3, 5, 4],
        0,
        False,
    )
    assert [entry["key"] for entry in summary["keys"]["observations"]] == keys
    h5py.File(source, "r+").close()  # it was not left open
    assert all(noted(summary, words) for words in ("the final observation", "dones", "agentview_image"))


def test_cameras_and_keys_for_dppo(tmp_path):
    demos = write_robomimic(source := tmp_path / "demo.hdf5", [3, 2], cameras=["agentview", "wrist"])
    summary = envwrap.convert(source, tmp_path / "a", "dppo", cameras=["wrist", "agentview"])
    train = loaded(tmp_path / "a/train.npz")
    assert_identical(train["states"], states(demos, USUAL[:-1]))
    assert_identical(train["images"][:3, :3], demos[0]["wrist_image"][:3].transpose(0, 3, 1, 2))
    assert train["images"].shape == (5, 6, 16, 16) and noted(summary, "keys and cameras): object")
    envwrap.convert(source, tmp_path / "b", "dppo", cameras="wrist", keys=["object", "robot0_joint_pos"])
    assert_identical(
        loaded(tmp_path / "b/train.npz")["states"], states(demos, ["object", "robot0_joint_pos"])
    )


def test_cameras_that_are_joined_along_channels(tmp_path):
    script = counting(2)
    script.observations["pixels"] = np.arange(3 * 6 * 8 * 8, dtype=np.uint8).reshape(3, 6, 8, 8)
    source = record(tmp_path / "source", [script], {"name": "toy", "cameras": ["side", 1]})
    summary = envwrap.convert(source, tmp_path / "out", cameras=[1], rename={"pixels": "rear"})
    (episode,) = envwrap.load(tmp_path / "out")
    assert_identical(episode.observations["rear"], script.observations["pixels"][:, 3:])
    assert (episode.meta["images"], episode.meta["recipe"]) == ({"rear": 0}, None) and noted(
        summary, "recipe"
    )


def test_keys_rename_and_max_episodes_on_the_command_line(tmp_path, capsys):
    demos = write_robomimic(source := tmp_path / "demo.hdf5", [3, 2, 4])
    flags = "--to zarr --keys robot0_eef_pos,object --rename object=state --max-episodes 2 --fps 5"
    assert main(["convert", str(source), str(tmp_path / "out"), *flags.split()]) == 0
    first, second = envwrap.load(tmp_path / "out")
    assert list(first.observations) == ["robot0_eef_pos", "state"] and first.meta["fps"] == 5
    assert_identical(second.observations["state"], demos[1]["object"][:-1])
    printed = capsys.readouterr().out
    assert "cannot hold: the final observation" in printed and "train: 2 episodes, 5 steps" in printed


def test_it_is_quiet_and_says_all_that_is_lost(tmp_path, capfd):
    script = counting(2, terminated=True)
    script.infos |= {"discount": np.full(3, 0.5), "lang_goal": np.array(["go"] * 3, object)}
    script.observations["word"] = np.array(["a", "b", "c"], object)
    summary = envwrap.convert(
        record(tmp_path / "source", [script], {"name": "toy"}), tmp_path / "out", "zarr"
    )
    lost = (
        "final observation",
        "word",
        "discounts",
        "how episodes ended",
        "success",
        "instructions",
        "seeds",
        "recipe",
    )
    assert [words for words in lost if not noted(summary, words)] == []
    assert capfd.readouterr() == ("", "")
    assert json.loads((tmp_path / "out/summary.json").read_text()) == summary


def test_what_a_format_needs_is_filled_in_by_rule_and_said(tmp_path):
    envwrap.convert(two_counts(tmp_path / "source"), tmp_path / "dppo", "dppo")
    summary = envwrap.convert(tmp_path / "dppo", tmp_path / "dropped", "minari")
    episode = envwrap.load(tmp_path / "dropped")[0]
    assert (episode.observations["state"][:, 0].tolist(), episode.rewards.tolist()) == ([0, 1, 2], [200, 201])
    assert (episode.terminated, episode.truncated) == (False, True)
    assert noted(summary, "its last step is left out") and noted(summary, "with a reward")

    summary = envwrap.convert(tmp_path / "dppo", tmp_path / "repeated", "minari", final_obs="repeat")
    episode = envwrap.load(tmp_path / "repeated")[0]
    assert (episode.observations["state"][:, 0].tolist(), episode.rewards[-1]) == ([0, 1, 2, 2], 202)
    assert episode.terminated and noted(summary, "a copy of the one before")

    envwrap.convert(tmp_path / "source", tmp_path / "rlbench", "rlbench")
    summary = envwrap.convert(tmp_path / "rlbench", tmp_path / "npz", "npz")
    assert noted(summary, "so they are 0") and noted(summary, "marked as truncated")


def test_one_step_episodes_without_a_final_observation(tmp_path):
    envwrap.convert(record(tmp_path / "source", [counting(1), counting(3, 10)]), tmp_path / "zarr", "zarr")
    summary = envwrap.convert(tmp_path / "zarr", tmp_path / "out", "tensordict")
    assert (summary["splits"]["train"], noted(summary, "no steps left")) == (
        {"episodes": [1], "steps": 2},
        True,
    )
    with pytest.raises(ValueError, match=r"final_obs=\.\.\. to repeat"):
        envwrap.convert(tmp_path / "zarr", tmp_path / "none", "tensordict", max_episodes=1)


def test_masks(tmp_path):
    masks = {"train": [0, 1, 3], "valid": [2, 4], "better": [1, 2, 3], "better_valid": [3]}
    write_robomimic(source := tmp_path / "demo.hdf5", [1, 2, 3, 4, 5], masks=masks)

    def lengths(**options):
        envwrap.convert(source, tmp_path / "out", "dppo", overwrite=True, **options)
        return [loaded(tmp_path / f"out/{split}.npz")["traj_lengths"].tolist() for split in ("train", "val")]

    assert lengths(mask="better") == [[2, 3], [4]]
    assert lengths(mask="valid") == [[3, 5], []]
    assert lengths(mask="train", max_episodes=2) == [[1, 2], []]
    assert lengths(val_split=0) == [[1, 2, 3, 4, 5], []]
    assert lengths() == [[1, 2, 4], [3, 5]]
    assert list(envwrap.load(tmp_path / "out").masks["valid"]) == [3, 4]
    envwrap.convert(source, tmp_path / "ours")
    envwrap.convert(tmp_path / "ours", tmp_path / "again.hdf5", "robomimic")
    assert envwrap.load(tmp_path / "again.hdf5").masks == masks
    assert noted(envwrap.convert(source, tmp_path / "zarr", "zarr"), "cannot hold these masks")


def test_a_split_depends_on_the_seed_alone(tmp_path):
    write_robomimic(source := tmp_path / "demo.hdf5", range(1, 11))

    def validation(share, seed):
        summary = envwrap.convert(
            source, tmp_path, "dppo", val_split=share, seed=seed, prefix="a_", overwrite=True
        )
        splits = [summary["splits"][split]["episodes"] for split in ("train", "val")]
        assert sorted(splits[0] + splits[1]) == list(range(10))
        assert (loaded(tmp_path / "a_val.npz")["traj_lengths"] - 1).tolist() == splits[1]
        return splits[1]

    assert validation(0.3, 0) == validation(0.3, 0) != validation(0.3, 1)
    assert [len(validation(share, 0)) for share in (0.01, 0.3, 0.9)] == [1, 3, 9]
    with pytest.raises(ValueError, match="leaves none for training"):
        validation(0.97, 0)


@pytest.mark.parametrize(
    ("name", "parts"), [("out", "out/train out/val"), ("a.zarr.zip", "a_train.zarr.zip a_val.zarr.zip")]
)
def test_a_format_without_masks_gets_a_dataset_for_each_split(name, parts, tmp_path):
    summary = envwrap.convert(two_counts(tmp_path / "source"), tmp_path / name, "zarr", val_split=0.5)
    lengths = [len(envwrap.load(tmp_path / part)[0]) for part in parts.split()]
    assert lengths == [summary["splits"][split]["steps"] for split in ("train", "val")] and sum(lengths) == 5


@pytest.mark.slow
def test_a_long_episode_is_never_whole_in_memory(tmp_path, monkeypatch):
    frames = np.zeros((641, 128, 128, 3), np.uint8)  # 32 MB
    source = record(tmp_path / "source", [Script({"pixels": frames}, np.zeros((640, 1)), np.zeros(640))])
    monkeypatch.setattr(lazy_arrays, "BLOCK_BYTES", 1 << 20)
    for to in (
        "robomimic",
        "npz",
        "tensordict",
        "ravens",
        "minari",
        "dppo",
        "dppo-padded",
        "zarr",
        "envwrap",
    ):
        envwrap.convert(two_counts(tmp_path / f"small {to}"), tmp_path / f"imports {to}", to)
        tracemalloc.start()
        envwrap.convert(source, source := tmp_path / to, to)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < frames.nbytes / 2, to


def test_a_heavy_library_is_imported_only_for_its_own_format(tmp_path):
    code = """
        import sys, envwrap
        from envwrap.run.convert import check_writable
        check_writable("minari"), envwrap.convert(sys.argv[1], sys.argv[2], "tensordict")
        print({"torch", "zarr", "minari", "pyarrow", "av", "numba", "mujoco"} & set(sys.modules))
    """
    assert run_python(code, two_counts(tmp_path / "source"), tmp_path / "out").stdout == "set()\n"


def test_a_target_is_checked_before_any_work(monkeypatch):
    with pytest.raises(ValueError, match="Nearest: robomimic"):
        check_writable("robomimc")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"the extra 'lerobot'. Run: pip install"):
        check_writable("lerobot-video")
    check_writable("peract")


def test_help_the_flags_and_the_manual_have_every_option(capsys):
    parameters, manual = (
        inspect.signature(envwrap.convert).parameters,
        (ROOT / "docs/datasets/converting.md").read_text(),
    )
    with pytest.raises(SystemExit):
        main(["convert", "--help"])
    printed = "".join(capsys.readouterr().out.split())
    for name, field in OPTIONS.items():
        flag, meaning = f"--{name.replace('_', '-')}", field.metadata["meaning"]
        assert (parameters[name].default, parameters[name].annotation) == (field.default, field.type)
        assert f"{name}: {meaning}.".lower() in " ".join(envwrap.convert.__doc__.lower().split())
        assert flag in printed and "".join(meaning.split()) in printed and f"`{flag}" in manual
    assert all(name in printed for name in TARGETS)


def test_the_command_line_builds_converts_flags_without_importing_formats():
    code = "import sys, argparse; from envwrap.cli import convert"
    code += "; convert.add_arguments(argparse.ArgumentParser())"
    assert run_python(f"{code}; print('h5py' in sys.modules)").stdout == "False\n"


def test_nothing_posix_only_runs_at_import(tmp_path):
    code = """
        import mmap, os, sys
        import asyncio, h5py, numpy
        del os.sysconf, os.pread, mmap.MAP_PRIVATE
        import envwrap
        print(envwrap.load(sys.argv[1])[0].observations["pixels"][:, 0, 0, 0])
    """
    assert run_python(code, two_counts(tmp_path)).stdout == "[0 1 2 3]\n"
