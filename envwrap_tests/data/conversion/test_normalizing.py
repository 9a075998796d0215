"""Normalising in `convert`, and the ranges that it leaves for `make`."""

import h5py
import numpy as np
import pytest

import envwrap
from envwrap_tests.support.dppo import USUAL, loaded, states
from envwrap_tests.support.helpers import assert_same, play, random_actions
from envwrap_tests.support.toy_datasets import (
    assert_identical,
    counting,
    noted,
    record,
    write_robomimic,
)


def test_normalising_takes_the_training_splits_true_range(tmp_path):
    demos = write_robomimic(source := tmp_path / "demo.hdf5", [6, 9, 4], masks={"valid": [1]})
    with h5py.File(source, "r+") as file:
        file["data/demo_1/obs/object"][0, 0] = 50
        for index, demo in enumerate(demos):
            file[f"data/demo_{index}/actions"][:, 6] = demo["actions"][:, 6] = 0.25
    summary = envwrap.convert(source, tmp_path / "out", "dppo", normalize=True)
    train, val, ranges = (loaded(tmp_path / f"out/{name}.npz") for name in ("train", "val", "normalization"))
    raw = states(demos[::2], USUAL)
    assert_identical(ranges["obs_min"], raw.min(0)), assert_identical(ranges["obs_max"], raw.max(0))
    assert ranges["obs_min"].min() >= 0.8 and val["states"].max() > 100
    assert set(train["states"].min(0)) == {-1} and set(train["states"].max(0)) == {1}
    assert_same((train["states"] + 1) / 2 * np.ptp(raw, 0) + raw.min(0), raw, 1e-12)
    assert not train["actions"][:, 6].any() and noted(summary, "actions[6]")
    figures = summary["statistics"]["observations/state"]
    for name in ("mean", "std", "min", "max"):
        assert_same(np.array(figures[name]), getattr(raw, name)(0), 1e-12)
    padded = envwrap.convert(source, tmp_path / "padded", "dppo-padded", normalize=True)
    assert padded["statistics"] == summary["statistics"]
    envwrap.convert(source, tmp_path / "out", "dppo", overwrite=True)
    assert not (tmp_path / "out/normalization.npz").exists()


def test_make_undoes_the_scaling_of_actions_exactly_even_a_constant(make, tmp_path):
    script = counting(3)
    script.actions = np.array([[1.5, 0.25], [2.0, 0.25], [3.5, 0.25]])
    envwrap.convert(record(tmp_path / "source", [script]), tmp_path / "out", "dppo", normalize=True)
    env = make("counter", normalize_actions=tmp_path / "out", dtype="float64", record=tmp_path / "taken")
    env.reset(), play(env, envwrap.load(tmp_path / "out")[0].actions), env.close()
    assert_same(envwrap.load(tmp_path / "taken")[0].actions, script.actions)


@pytest.mark.parametrize("to", ["dppo", "envwrap", "npz"])
def test_make_reads_the_ranges_and_gives_the_datasets_values(to, make, tmp_path):
    options = {"obs_type": "states" if to == "dppo" else "dict", "seed": 4, "time_limit": 12}
    env = make("pusht", record=tmp_path / "source", **options)
    env.reset(), play(env, random_actions(env.action_space, 12)), env.close()
    ranges = envwrap.convert(tmp_path / "source", tmp_path / "out", to, normalize=True)["normalization"]
    (episode,) = envwrap.load(tmp_path / "out")
    env = make("pusht", normalize_obs=ranges, normalize_actions=ranges, **options)
    seen = [env.reset()[0], *(env.step(action)[0] for action in episode.actions)]
    for key, values in episode.observations.items():
        if values.dtype != np.uint8:
            assert_same(
                np.stack([step if to == "dppo" else step[key] for step in seen])[: len(values)], values, 1e-3
            )
    assert abs(episode.actions).max() == 1 and len(list(tmp_path.glob("out/*.npz"))) == {"dppo": 3}.get(to, 1)


@pytest.mark.parametrize(
    ("to", "options", "name"),
    [
        ("envwrap", {}, "out"),
        ("robomimic", {}, "out"),
        ("npz", {}, "out"),
        ("dppo", {"prefix": "a_"}, "out"),
        ("dppo", {"prefix": "a_"}, "out/a_train.npz"),
        ("zarr", {"val_split": 0.5, "prefix": "a_"}, "out/a_val"),
        ("zarr", {"val_split": 0.5}, "out_val.zarr.zip"),
        ("rlbench", {}, "out"),
        ("rlbench", {}, "out/toy"),
    ],
)
def test_a_normalised_source_is_known_by_its_ranges(to, options, name, tmp_path):
    source = record(tmp_path / "source", [counting(3), counting(2, 10)], {"name": "toy"})
    out = tmp_path / ("out.zarr.zip" if name.endswith(".zip") else "out")
    first = envwrap.convert(source, out, to, normalize=True, **options)
    assert first["source_recipe"] == {"name": "toy"}
    assert noted(envwrap.convert(tmp_path / name, tmp_path / "copy"), first["normalization"])
    for path, again in [
        (name, {"normalize": True}),
        (name, {"relabel": "pusht"}),
        ("copy", {"normalize": True}),
    ]:
        with pytest.raises(ValueError, match="is normalised already"):
            envwrap.convert(tmp_path / path, tmp_path / "twice", **again)
    assert not noted(envwrap.convert(source, tmp_path / "plain", normalize=True), "is normalised")


def test_another_datasets_ranges_are_not_taken_for_the_sources(tmp_path):
    write_robomimic(source := tmp_path / "demo.hdf5", [3, 2])
    envwrap.convert(source, tmp_path, "dppo", normalize=True)
    envwrap.convert(source, tmp_path, "dppo", prefix="raw_")
    for index, name in enumerate(("demo.hdf5", "raw_train.npz")):
        assert envwrap.convert(tmp_path / name, tmp_path / str(index), normalize=True)["normalization"]


def test_an_output_with_the_same_stem_never_costs_another_file_its_ranges(make, tmp_path):
    env = make("drift", time_limit=3, record=tmp_path / "source", seed=0)
    env.reset(), env.step([0, 2]), env.close()
    first = tmp_path / "a.h5"
    envwrap.convert(tmp_path / "source", first, "robomimic", normalize=True)
    ranges = (tmp_path / "a.normalization.npz").read_bytes()
    for source in (first, tmp_path / "source"):
        with pytest.raises(FileExistsError, match=r"normalisation of .*a\.h5"):
            envwrap.convert(source, tmp_path / "a.hdf5", "robomimic", overwrite=True)
    assert (tmp_path / "a.normalization.npz").read_bytes() == ranges
    envwrap.convert(tmp_path / "source", first, "robomimic", overwrite=True)
    envwrap.convert(first, tmp_path / "a.hdf5", "robomimic", overwrite=True)
    assert len(envwrap.load(first)) == len(envwrap.load(tmp_path / "a.hdf5")) == 1
