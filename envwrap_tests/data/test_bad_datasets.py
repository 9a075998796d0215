"""Damaged sources get a message that names the place, and output never costs anyone their data."""

import collections
import contextlib
import io
import json
import os
import pickle
import shutil
import struct
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest
import zarr

import envwrap
from envwrap.cli.main import main
from envwrap.data.conversion.preparation import Preparer
from envwrap.data.files import MOVING
from envwrap_tests.support.toy_datasets import (
    TARGETS,
    contents,
    counting,
    record,
    two_counts,
    write_robomimic,
)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return two_counts(tmp_path_factory.mktemp("bad") / "source")


def refused(path, words, to="envwrap", **options):
    """Nothing may be left behind, and no memory taken."""
    before = set(path.parent.iterdir())
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=words) as error:
            envwrap.convert(path, path.parent / "refused", to, **options)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert set(path.parent.iterdir()) == before and path.name in str(error.value)


@pytest.mark.parametrize(
    ("to", "victim", "words"),
    [
        ("envwrap", "00000001.h5", r"00000001\.h5 is damaged"),
        ("robomimic", "", "out is damaged"),
        ("dppo", "train.npz", r"train\.npz is damaged"),
        ("dppo-padded", "train.npz", r"train\.npz is damaged"),
        ("zarr", "data/img/0.0.0.0", "Episode 0 in .* is damaged"),
        ("tensordict", "next/reward.memmap", "next/reward claims"),
        ("rlbench", "*/*/*/episode1/pixels_rgb/1.png", r"episode1/pixels_rgb/1\.png is damaged"),
        ("ravens", "reward/000001-*", r"000001-10\.pkl is damaged"),
        ("npz", "1-*.npz", r"Episode 1 in .*/1-.*npz is damaged"),
        ("minari", "data/main_data.hdf5", "is damaged"),
        ("lerobot", "data/*/*.parquet", r"file-000\.parquet is damaged"),
    ],
)
def test_a_truncated_file(to, victim, words, source, tmp_path):
    envwrap.convert(source, path := tmp_path / "out", to)
    (file,) = path.glob(victim) if victim else [path]
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    refused(path, words)


def replace(group, name, values):
    del group[name]
    group[name] = values


@pytest.mark.parametrize(
    ("damage", "options", "words"),
    [
        (lambda demo: demo.attrs.update(num_samples=9), {}, "num_samples is 9, but actions has 4"),
        (lambda demo: replace(demo, "obs/object", np.zeros((3, 5))), {}, r"lengths disagree.*object"),
        (lambda demo: replace(demo, "rewards", np.zeros(5)), {}, "lengths disagree.*rewards"),
        (lambda demo: replace(demo, "obs/object", np.zeros((4, 6))), {}, r"object is float64 \(6,\), not"),
        (lambda demo: demo.pop("obs/robot0_eef_quat"), {}, "no observation 'robot0_eef_quat'"),
        (lambda demo: demo.pop("actions"), {}, "actions cannot be found"),
        (lambda demo: demo.pop("obs/wrist_image"), {"cameras": ["wrist"]}, "no camera 'wrist'"),
        (
            lambda demo: demo["actions"].__setitem__((2, 1), np.nan),
            {"normalize": True},
            "step 2, dimension 1",
        ),
        (lambda demo: replace(demo, "obs/object", h5py.ExternalLink("other.h5", "x")), {}, "another file"),
        (
            lambda demo: (
                demo.pop("obs/object"),
                demo.create_dataset("obs/object", (4, 10**11), "f8", chunks=(1, 9)),
            ),
            {},
            "claims",
        ),
    ],
)
def test_one_bad_demo_is_named(damage, options, words, tmp_path):
    write_robomimic(path := tmp_path / "demo.hdf5", [3, 4], cameras=["wrist"], masks={"valid": [1]})
    with h5py.File(path, "r+") as file:
        damage(file["data/demo_1"])
    refused(path, rf"Episode 1 \(demo_1\) in .*{words}", "dppo", **options)


def test_lengths_that_disagree_elsewhere(source, tmp_path):
    np.savez(
        path := tmp_path / "a.npz", states=np.zeros((4, 1)), actions=np.zeros((4, 1)), traj_lengths=[2, 3]
    )
    refused(path, "lengths disagree")
    np.savez(path, action=np.zeros((4, 1)), reward=np.zeros(3))
    refused(path, "reward has 3 rows")
    envwrap.convert(source, path := tmp_path / "zarr", "zarr")
    zarr.open_array(path / "data/action").resize((4, 2))
    refused(path, "action has shape .* episode 1 ends at row 5")
    envwrap.convert(source, path := tmp_path / "rlbench", "rlbench")
    next(path.glob("*/*/*/episode1/pixels_rgb/2.png")).unlink()
    refused(path, "episode1: lengths disagree")


class Runs:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_pickles_load_through_an_allow_list(source, tmp_path):
    made = tmp_path / "made"
    envwrap.convert(source, path := tmp_path / "ravens", "ravens")
    for value, name in [
        (Runs(shutil.copytree, (str(source), str(made))), "shutil.copytree"),
        (np.array([collections.Counter()]), "collections.Counter"),
        (Runs(np.load, (str(made),)), "numpy.load"),
    ]:
        (path / "info/000001-10.pkl").write_bytes(pickle.dumps([value]))
        refused(path, f"000001-10.pkl: it holds {name}, which envwrap does not unpickle")
    np.savez(path := tmp_path / "a.npz", action=np.array([Runs(shutil.copytree, (str(source), str(made)))]))
    refused(path, "pickled objects")
    assert not made.exists()


def test_absurd_sizes_are_refused_before_memory_is_taken(source, tmp_path):
    array = pickle.dumps({"traj_length": np.zeros((77, 3))}, 2)
    for content, words in [
        (b"\x80\4" + pickle.BINBYTES8 + struct.pack("<Q", 10**10), "claims 10,000,000,000"),
        (b"\x80\5" + pickle.BYTEARRAY8 + struct.pack("<Q", 10**10), "claims 10,000,000,000"),
        (b"\x80\4" + pickle.FRAME + struct.pack("<Q", 10**10), "claims 10,000,000,000"),
        (array.replace(b"KM", b"J" + struct.pack("<i", 2 * 10**9)), "claims shape"),
    ]:
        (path := tmp_path / "a.pkl").write_bytes(content)
        refused(path, words)
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w") as archive, archive.open("action.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**10,)}
        )
    refused(path, "claims shape")
    for to, header, change in [
        ("zarr", "data/img/.zarray", lambda about: about.update(shape=[5, 10**5, 10**5, 3])),
        ("tensordict", "meta.json", lambda about: about["action"].update(shape=[5, 10**10])),
        ("lerobot", "meta/info.json", lambda about: about["features"]["action"].update(shape=[10**10])),
    ]:
        envwrap.convert(source, path := tmp_path / to, to)
        change(about := json.loads((path / header).read_text()))
        (path / header).write_text(json.dumps(about))
        refused(path, "claims|do not fill")


@pytest.mark.parametrize("to", ["zarr", "tensordict", "rlbench", "ravens", "npz", "lerobot-video"])
def test_a_datasets_text_cannot_steer_a_path(to, tmp_path):
    script, name = counting(2), "up/../../../../escaped"
    script.observations[name] = script.observations.pop("pixels")
    source = record(tmp_path / "source", [script], {"name": "../../escaped"})
    envwrap.convert(source, out := tmp_path / "a/b/c/d/out", to)
    assert all(
        out in path.parents or source in path.parents for path in tmp_path.rglob("*") if path.is_file()
    )
    assert envwrap.load(out)[0].observations[name].shape[1:] == (3, 8, 10)


def test_lerobots_paths_stay_in_its_folder(source, tmp_path):
    envwrap.convert(source, path := tmp_path / "out", "lerobot")
    about = json.loads((path / "meta/info.json").read_text())
    (path / "meta/info.json").write_text(json.dumps(about | {"data_path": "../other.parquet"}))
    refused(path, "outside its folder")


@pytest.mark.parametrize("to", [to for to in TARGETS if to not in ("peract", "dreamerv2", "drqv2")])
def test_overwrite_replaces_the_dataset_and_nothing_else(to, source, tmp_path):
    envwrap.convert(source, out := tmp_path / "out", to, normalize=True)
    mine = (out if out.is_dir() else tmp_path) / "videos" / "mine.mp4"
    mine.parent.mkdir(), mine.write_text("precious")
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        envwrap.convert(source, out, to)
    with pytest.raises(FileExistsError, match="source"):
        envwrap.convert(out, out, to, overwrite=True)
    assert contents(tmp_path) == before
    envwrap.convert(source, out, to, max_episodes=1, overwrite=True)
    assert (len(envwrap.load(out)), mine.read_text()) == (1, "precious")
    assert not [*tmp_path.rglob("*.partial"), *tmp_path.rglob("*normalization.npz")]


def test_overwrite_across_formats_and_splits(source, tmp_path):
    out = tmp_path / "out"
    for index, (to, share) in enumerate(
        [("zarr", 0), ("minari", 0.5), ("dppo", 0), ("ravens", 0.5), ("npz", 0)]
    ):
        envwrap.convert(source, out, to, val_split=share, overwrite=True)
        envwrap.convert(source, fresh := tmp_path / str(index), to, val_split=share)
        assert len(list(out.rglob("*"))) == len(list(fresh.rglob("*")))


def test_the_source_and_other_files_are_never_replaced(source, tmp_path):
    envwrap.convert(source, tmp_path / "dppo", "dppo")
    envwrap.convert(source, tmp_path / "zarr", "zarr")
    shutil.copytree(source, inner := tmp_path / "zarr/data/inner")
    (tmp_path / "link").symlink_to(tmp_path / "dppo")
    (tmp_path / "home/data").mkdir(parents=True), (tmp_path / "home/data/thesis.tex").write_text("precious")
    (tmp_path / "notes").mkdir(), (tmp_path / "notes/summary.json").write_text("{}")
    before = contents(tmp_path)
    for src, dst, to, words in [
        (tmp_path / "dppo/train.npz", "link", "dppo-padded", "source"),
        (tmp_path / "dppo", "dppo/val.npz", "robomimic", "source"),
        (tmp_path / "zarr", "zarr/data/new", "npz", "source"),
        (inner, "zarr", "zarr", "source"),
        (source, "home", "minari", "Refusing to overwrite .*data: it is not part"),
        (source, "home", "zarr", "Refusing to overwrite .*data: it is not part"),
        (source, "notes", "dppo", r"Refusing to overwrite .*summary\.json"),
        (source, "home", "robomimic", "is a folder"),
        (source, "home/data/thesis.tex", "zarr", "is a file"),
    ]:
        with pytest.raises(OSError, match=words):
            envwrap.convert(src, tmp_path / dst, to, overwrite=True)
        assert contents(tmp_path) == before


def test_overwrite_spares_what_only_looks_like_part_of_the_output(source, tmp_path):
    shutil.copytree(source, tmp_path / "dppo/train")
    for to, name in [
        ("envwrap", "model.h5"),
        ("npz", "weights.npz"),
        ("rlbench", "task/notes.txt"),
        ("dppo", "a"),
    ]:
        envwrap.convert(source, tmp_path / to, to)
        (mine := tmp_path / to / name).write_text("precious")
        with contextlib.nullcontext() if to in ("rlbench", "dppo") else pytest.raises(OSError, match=name):
            envwrap.convert(source, tmp_path / to, to, overwrite=True)
        assert mine.read_text() == "precious"
    assert contents(tmp_path / "dppo/train") == contents(source)


def test_a_zarr_codec_that_is_missing_or_unpickles(source, tmp_path):
    envwrap.convert(source, path := tmp_path / "out", "zarr")
    header = path / "data/img/.zarray"
    for codec, words in [("imagecodecs_jpeg2k", "needs the codec .*jpeg2k"), ("pickle", "'pickle'")]:
        header.write_text(json.dumps(json.loads(header.read_text()) | {"compressor": {"id": codec}}))
        refused(path, words)


def test_old_output_stays_until_the_new_is_whole(source, tmp_path, monkeypatch):
    envwrap.convert(source, out := tmp_path / "out")
    shutil.copytree(source, damaged := tmp_path / "damaged")
    max(damaged.glob("*.h5")).write_text("cut short")
    before, move, moves = contents(tmp_path), os.rename, []
    with pytest.raises(ValueError, match="damaged"):
        envwrap.convert(damaged, out, overwrite=True)

    def interrupted(*paths):
        moves.append(paths)
        if len(moves) == 6:
            raise KeyboardInterrupt
        move(*paths)

    monkeypatch.setattr(os, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        envwrap.convert(source, out, "npz", overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("count", [1, 2, 6])
def test_an_interrupt_just_after_a_move_loses_nothing(count, source, tmp_path, monkeypatch):
    """That is where Python raises one that arrives during the system call."""
    envwrap.convert(source, out := tmp_path / "out")
    before, move, recognised = contents(tmp_path), os.rename, []

    def interrupted(*paths):
        move(*paths)
        if paths[1].name == MOVING:  # the moves are about to begin
            return
        recognised.append((out / "envwrap.json").exists())
        if len(recognised) == count:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        envwrap.convert(source, out, overwrite=True, max_episodes=1)
    assert contents(tmp_path) == before
    # Had it been killed there, the episodes that were left would not have passed for the dataset.
    assert not recognised[min(count, 3) - 1]


@pytest.mark.parametrize("to", ["rlbench", "ravens", "tensordict"])
def test_nothing_shows_until_all_is_written(to, source, tmp_path, monkeypatch):
    """An interrupt in the second episode finds only hidden files, and leaves none."""
    prepare, seen = Preparer.prepare, []

    def interrupted(preparer, episode, number):
        if number:
            seen.extend(path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file())
            raise KeyboardInterrupt
        return prepare(preparer, episode, number)

    monkeypatch.setattr(Preparer, "prepare", interrupted)
    with pytest.raises(KeyboardInterrupt):
        envwrap.convert(source, tmp_path / "out", to)
    assert seen and all(path.parts[0].endswith(".partial") for path in seen) and not contents(tmp_path)


def test_a_collectors_folders(source, tmp_path):
    for task in ("push", "reach"):
        shutil.copytree(source, folder := tmp_path / "all" / task)
        for index, path in enumerate(sorted(folder.glob("*.h5"))):
            path.rename(folder / f"episode-{1 - index:06}.h5")
        (folder / "videos").mkdir(), (folder / "collect.json").write_text("{}"), (folder / ".next.h5").touch()
    assert list(map(len, envwrap.load(folder))) == [2, 3]
    with pytest.raises(ValueError, match=r"a folder of them\. Name one: push, reach"):
        envwrap.load(tmp_path / "all")
    with pytest.raises(ValueError, match=r"not in the zarr format\. It is envwrap"):
        envwrap.load(folder, "zarr")
    envwrap.convert(folder, folder / "zarr", "zarr", overwrite=True)
    assert envwrap.load(folder).format == "envwrap" and len(envwrap.load(folder / "zarr")) == 2


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--to zar", "Nearest: zarr"),
        ("--keys stat", "It has state, pixels"),
        ("--cameras top", "no camera 'top'"),
        ("--rename state=pixels", "two observations the name"),
        ("--rename state", "OLD=NEW"),
        ("--mask train", "has no mask 'train'"),
        ("--val-split 20", "less than 1"),
        ("--max-episodes 0", "at least 1"),
        ("--to dppo --prefix ../", "prefix must be"),
        ("--prefix a_", "here there are none"),
        ("--goal 1 2 3", "only with relabel"),
        ("--relabel pusht --goal 1 2", "3 numbers"),
        ("--relabel pusht", "needs PushT's state"),
        ("--final-obs zero", "drop, repeat"),
    ],
)
def test_a_bad_option_is_one_message(flags, words, source, tmp_path, capsys):
    assert main(["convert", str(source), str(tmp_path / "a/out"), *flags.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line and not list(tmp_path.iterdir())


def test_the_command_line_names_flags_where_python_names_keywords(source, tmp_path, capsys):
    envwrap.convert(record(tmp_path / "short", [counting(1)]), tmp_path / "zarr", "zarr")
    assert main(["convert", str(source), str(tmp_path / "zarr")]) == 1
    assert main(["convert", str(tmp_path / "zarr"), str(tmp_path / "out"), "--to", "npz"]) == 1
    printed = capsys.readouterr().err
    assert "Use --overwrite to" in printed and "set --final-obs to repeat" in printed


@pytest.mark.parametrize("option", ["overwrite", "normalize"])
def test_text_is_no_switch(option, source, tmp_path):
    envwrap.convert(source, out := tmp_path / "out")
    with pytest.raises(ValueError, match=f"{option} must be True or False"):
        envwrap.convert(source, out, max_episodes=1, **{option: "false"})
    assert len(envwrap.load(out)) == 2


def test_a_python_whose_pickle_has_changed_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    (path := tmp_path / "a.pkl").write_bytes(pickle.dumps({"traj_length": bytes(300)}, 3))
    monkeypatch.setattr(
        pickle._Unpickler, "_unframer", property(lambda _: Changed(), lambda *_: None), raising=False
    )

    class Changed:
        def __init__(self, file=io.BytesIO(path.read_bytes())):  # noqa: B008
            self.read, self.readinto, self.readline = file.read, file.readinto, file.readline

    with pytest.raises(ImportError, match="pickle lacks _unframer"):
        envwrap.load(path)
