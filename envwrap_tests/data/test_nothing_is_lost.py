"""Whatever is added to a file of any format is in the output of a conversion, or in its notes."""

import shutil
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import envwrap
from envwrap.data.formats.registry import BUILT_IN
from envwrap_tests.support.additions import places
from envwrap_tests.support.helpers import arrays_in, assert_same, contents
from envwrap_tests.support.toy_datasets import counting, record

STEPS = 3
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:" + "0" * 64 + "\nsize 12345\n"
SEEDED = settings(
    max_examples=8, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def write_dreamerv3(folder):
    step, ends = np.arange(STEPS + 1), np.arange(STEPS + 1) == STEPS
    rows = dict.fromkeys(("state", "action"), np.float32(step)[:, None]) | {"reward": np.float32(step)}
    rows |= {"is_first": step == 0, "is_last": ends, "is_terminal": ends}
    folder.mkdir()
    name = f"20260101T000000F000001-{'a' * 22}-{'0' * 22}-{STEPS + 1}"
    np.savez_compressed(folder / name, **rows, stepid=np.zeros((STEPS + 1, 20), np.uint8))


def written(folder, format, episodes=1):
    """A dataset in a format, without the summary."""
    if format == "dreamerv3":
        write_dreamerv3(folder / "data")
    else:
        scripts = [counting(STEPS, terminated=True, side=16)] * episodes
        summary = envwrap.convert(
            record(folder / "recorded", scripts, {"name": "toy"}), folder / "data", format
        )
        Path(summary["summary"]).unlink()
    return folder / "data"


def copy_of(source, folder):
    return Path((shutil.copy if source.is_file() else shutil.copytree)(source, folder / "copy"))


def holds(path, number):
    (episode,) = envwrap.load(path)
    arrays = arrays_in([episode.observations, episode.actions, episode.infos, episode.extras])
    return str(number) in repr(episode.meta) or any(str(number) in repr(array.tolist()) for array in arrays)


def lost_of(chosen, source, to):
    """Add something at each chosen place of a copy, convert it, and return the places that left no trace."""
    added = {f"unknown{index}x": (place, 7654300 + index) for index, place in enumerate(chosen)}
    with tempfile.TemporaryDirectory() as name:
        copy, out = copy_of(source, Path(name)), Path(name) / "out"
        for name, (place, number) in added.items():
            place.add(copy, name, number)
        try:
            notes = " ".join(envwrap.convert(copy, out, to)["notes"])
        except ValueError as error:
            if any(place.may_be_refused and name in str(error) for name, (place, _) in added.items()):
                return []
            raise
        return [
            place.label
            for name, (place, number) in added.items()
            if not (name in notes or holds(out, number))
        ]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", BUILT_IN)
def test_unknown_arrays_and_attributes_are_in_the_output_or_the_notes(format, tmp_path):
    source = written(tmp_path, format)
    found = list(places(source, STEPS + 1))
    allowed = [place for place in found if not place.may_be_refused]
    targets = [name for name, each in BUILT_IN.items() if each.write]
    assert allowed
    for to in {"envwrap", format} & set(targets):
        assert lost_of(allowed, source, to) == [], to

    @SEEDED
    @given(st.lists(st.sampled_from(found), min_size=1, max_size=4), st.sampled_from(targets))
    def check(chosen, to):
        assert lost_of(chosen, source, to) == []

    check()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", BUILT_IN)
def test_a_git_lfs_pointer_is_called_one(format, tmp_path):
    source = written(tmp_path, format)
    files = [source] if source.is_file() else sorted(filter(Path.is_file, source.rglob("*")))
    binary = [
        path.relative_to(source) for path in files if b"\0" in path.read_bytes() and path.name != "val.npz"
    ]
    assert binary
    for index, replaced in enumerate([binary, *([file] for file in binary)]):
        (folder := tmp_path / str(index)).mkdir()
        copy = copy_of(source, folder)
        for file in replaced:
            (copy / file).write_text(LFS_POINTER)
        try:
            told = " ".join(envwrap.convert(copy, folder / "out")["notes"])
        except ValueError as error:
            told = str(error)
        else:
            if "Git LFS pointer" not in told:  # then the file was not needed
                assert_same(contents(copy), contents(source))
                continue
        assert "Git LFS pointer" in told and "damaged" not in told, replaced


def test_only_what_is_damaged_is_called_so(tmp_path):
    with h5py.File(tmp_path / "own.h5", "w") as file:
        file["joints"] = np.zeros((500, 2))
    np.savez(tmp_path / "own.npz", joints=np.zeros(3))
    for path in (tmp_path / "own.h5", tmp_path / "own.npz"):
        with pytest.raises(ValueError, match=r"layout .* joints") as caught:
            envwrap.load(path)
        assert "damaged" not in str(caught.value).replace(str(path), "")
        path.write_bytes(path.read_bytes()[:-40])
        with pytest.raises(ValueError, match="is damaged"):
            envwrap.load(path)


@pytest.mark.parametrize(
    ("format", "middle"),
    [
        ("envwrap", "00000001.h5"),
        ("aloha", "episode_1.hdf5"),
        ("ravens", "*/000001-*.pkl"),
        ("rlbench", "*/*/episodes/episode1"),
        ("peract", "*/*/episodes/episode1"),
        ("lerobot-v2", "data/*/episode_000001.parquet"),
    ],
)
def test_a_missing_episode_in_a_numbered_set_is_told(format, middle, tmp_path):
    source = written(tmp_path, format, episodes=3)
    for path in list(source.glob(middle)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.warns(UserWarning, match=r"missing: 1\b"):
        assert len(envwrap.load(source)) == 2
