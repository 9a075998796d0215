"""Formats that users register, written with public names only."""

import dataclasses
import json
import pickle
import tracemalloc

import numpy as np
import pytest

import envwrap
from envwrap.cli.main import main
from envwrap.data import Dataset, Episode, Format, Windows, lazy_arrays
from envwrap.data.formats import registry
from envwrap_tests.support.helpers import assert_same, play
from envwrap_tests.support.toy_datasets import Script, assert_identical, contents, noted, record, two_counts


def read_episode(folder):
    arrays = {path.stem: np.load(path, mmap_mode="r") for path in sorted(folder.glob("*.npy"))}
    actions, rewards, terminated = arrays.pop("actions"), arrays.pop("rewards"), arrays.pop("terminated")
    return Episode.from_arrays(arrays, actions, rewards, terminated=terminated.item())


def write(episodes, output):
    assert not any(output.path.iterdir())
    for index, episode in enumerate(episodes):
        (folder := output.path / f"run{index:04}").mkdir()
        steps = {"actions": episode.actions, "rewards": episode.rewards, "terminated": episode.terminated}
        for name, values in (episode.observations | steps).items():
            np.save(folder / name, values)
    output.notes.add("Saved with NumPy.")


NPY = Format(
    "npy",
    detect=lambda path: (path / "run0000/actions.npy").is_file(),
    read=lambda path: Dataset.from_sources(sorted(path.glob("run[0-9]*")), read_episode),
    write=write,
    needs=["final_observation", "rewards", "terminated"],
    files=["run[0-9]*"],
)
NOT_A_FORMAT = object()


def register(**changes):
    envwrap.register_format(dataclasses.replace(NPY, **changes))


@pytest.fixture(autouse=True)
def npy(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    register()


@pytest.fixture
def source(tmp_path):
    return two_counts(tmp_path / "source")


@pytest.fixture
def out(source, tmp_path):
    envwrap.convert(source, tmp_path / "out", "npy")
    return tmp_path / "out"


def plug_in(monkeypatch, **values):
    monkeypatch.setattr(registry, "entry_points", lambda kind: values)


def test_it_converts_both_ways_and_says_what_is_lost(source, out, tmp_path):
    assert json.loads((out / "summary.json").read_text())["notes"] == [
        "The npy format cannot hold: seeds.",
        "The npy format cannot hold these infos: success.",
        "Saved with NumPy.",
    ]
    envwrap.convert(out, tmp_path / "back")
    for path in (out, tmp_path / "back"):
        for ours, theirs in zip(envwrap.load(path), envwrap.load(source), strict=True):
            for field in ("observations", "actions", "rewards"):
                assert_identical(getattr(ours, field), getattr(theirs, field))
            assert (ours.terminated, ours.truncated) == (theirs.terminated, theirs.truncated)
            assert ours.meta["images"] == {"pixels": 0}
    assert envwrap.load(out, "npy").format == "npy"


def test_what_it_needs_is_filled_in(source, tmp_path):
    envwrap.convert(source, tmp_path / "zarr", "zarr")
    assert noted(envwrap.convert(tmp_path / "zarr", tmp_path / "out", "npy"), "its last step is left out")
    assert envwrap.load(tmp_path / "out")[0].observations["state"][:, 0].tolist() == [0, 1, 2]


def test_info_view_and_windows_read_it(out, tmp_path, capsys):
    assert main(["info", str(out), "--json"]) == 0
    about = json.loads(capsys.readouterr().out)
    assert (about["format"], about["steps"], about["returns"]["max"]) == ("npy", 5, 603)
    assert main(["view", str(out), "--out", str(tmp_path / "page.html")]) == 0
    assert '"cameras":[["pixels"' in (tmp_path / "page.html").read_text()
    windows = pickle.loads(pickle.dumps(Windows(out, 2, frame_stack=2)))
    assert windows[1]["observations"]["pixels"][:, ::3, 0, 0].tolist() == [[0, 1], [1, 2]]


@pytest.mark.slow
def test_collect_writes_it(tmp_path):
    options = {"policy": "random", "keep_failures": True, "workers": 1, "time_limit": 3, "format": "npy"}
    for episodes in (1, 2):
        envwrap.collect("pusht", tmp_path / "out", episodes, **options)
        assert list(map(len, envwrap.load(tmp_path / "out", "npy"))) == [3] * episodes


@pytest.mark.parametrize("changes", [{}, {"detect": None, "read": None}], ids=["readable", "write-only"])
def test_overwrite_and_splits_replace_its_files_and_no_others(changes, source, out):
    register(**changes)
    (out / "mine.txt").write_text("precious")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        envwrap.convert(source, out, "npy")
    for options, names in [
        ({"max_episodes": 1, "normalize": True}, {"run0000", "normalization.npz"}),
        ({"val_split": 0.5}, {"train", "val"}),
        ({"val_split": 0.5}, {"train", "val"}),
        ({}, {"run0000", "run0001"}),
        ({"to": "dppo"}, {"train.npz", "val.npz"}),
    ]:
        envwrap.convert(source, out, overwrite=True, **{"to": "npy", **options})
        assert {path.name for path in out.iterdir()} == names | {"mine.txt", "summary.json"}


def test_a_summary_that_would_pass_for_its_data_goes_beside_it(source, tmp_path):
    register(files=["*"])
    for _ in range(2):
        summary = envwrap.convert(source, tmp_path / "out", "npy", overwrite=True)
    assert (
        summary["summary"] == str(tmp_path / "out.summary.json") and len(envwrap.load(tmp_path / "out")) == 2
    )


def test_one_file_with_masks(source, tmp_path):
    def write(episodes, output):
        output.path.write_text(json.dumps([[each.actions.tolist(), each.meta["masks"]] for each in episodes]))

    def read(path):
        stored = json.loads(path.read_text())
        valid = [index for index, (_, masks) in enumerate(stored) if "valid" in masks]
        return Dataset.from_sources(stored, lambda item: Episode.from_arrays({}, item[0]), {"valid": valid})

    register(
        detect=lambda path: path.suffix == ".list", read=read, write=write, holds=["splits"], single_file=True
    )
    summary = envwrap.convert(source, tmp_path / "a.list", "npy", val_split=0.5)
    assert envwrap.load(tmp_path / "a.list").masks == {"valid": summary["splits"]["val"]["episodes"]}


def test_read_only_and_write_only_formats_refuse_the_other_way(source, out, tmp_path):
    register(write=None, files=())
    assert envwrap.convert(out, tmp_path / "back")["steps"] == 5
    with pytest.raises(ValueError, match="npy format can be read, but not written"):
        envwrap.convert(source, tmp_path / "new", "npy")
    with pytest.raises(FileExistsError, match="would change the source"):
        envwrap.convert(out, out / "run0000", overwrite=True)
    register(detect=None, read=None)
    with pytest.raises(ValueError, match="npy format can be written, but not read"):
        envwrap.load(out, "npy")


def test_a_long_episode_is_never_whole_in_memory(tmp_path, monkeypatch):
    def write_in_parts(episodes, output):
        for episode in episodes:
            with output.path.open("ab") as file:
                for start in range(0, len(episode), 20):
                    episode.slice(start, start + 20).observations["pixels"].tofile(file)

    frames = np.zeros((641, 128, 128, 3), np.uint8) + np.arange(641).astype(np.uint8)[:, None, None, None]
    source = record(tmp_path / "source", [Script({"pixels": frames}, np.zeros((640, 1)), np.zeros(640))])
    envwrap.convert(source, tmp_path / "npy", "npy")
    envwrap.register_format(Format("raw", write=write_in_parts, single_file=True))
    monkeypatch.setattr(lazy_arrays, "BLOCK_BYTES", 1 << 20)
    tracemalloc.start()
    for to in ("raw", "tensordict"):
        envwrap.convert(tmp_path / "npy", tmp_path / to, to)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frames.nbytes / 2 and (tmp_path / "raw").read_bytes() == frames[:-1].tobytes()


def test_a_slice_is_an_episode(source):
    episode = envwrap.load(source)[0]
    middle, end = episode.slice(1, 2), episode.slice(1, 99)
    assert_same(
        [middle.observations["state"][:, 0], middle.actions[:, 0], middle.rewards], [[1, 2], [101], [201]]
    )
    assert (middle.terminated, middle.truncated, end.terminated, end.truncated) == (False, True, True, False)
    assert end.infos["success"].tolist() == [False, True]
    with pytest.raises(ValueError, match="start must be"):
        episode.slice(3, 4)


class ShortReads:
    shape = (3, 2)

    def __getitem__(self, rows):
        return np.zeros(self.shape)[rows][:2]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"observations": {"x": np.zeros(5)}}, "observations/x has 5 rows, where 3 steps need 4"),
        ({"observations": {"x": np.zeros(4), "y": np.zeros(3)}}, "observations/y has 3 rows"),
        ({"observations": {"x": [[1], [1, 2], [3]]}}, "rows of observations/x differ in shape"),
        ({"observations": {"x": [{}, {}, {}]}}, "observations/x must hold numbers"),
        ({"observations": {"x": np.zeros(3, complex)}}, "observations/x must hold numbers"),
        ({"observations": {"x": ShortReads()}}, r"rows 0 to 3 of observations/x came as float64 \(2, 2\)"),
        ({"actions": None}, "actions must be given"),
        ({"rewards": np.zeros(4)}, "rewards has 4 rows"),
        ({"rewards": np.zeros((3, 2))}, "rewards is not one number a step"),
        ({"rewards": 1.0}, "rewards must have a row for each step"),
        ({"infos": {"a": {"b": [1]}}}, "infos/a/b has 1 rows"),
        ({"infos": [{}, {}, {}]}, "infos must be a dict"),
        ({"terminated": np.zeros(3, bool)}, "terminated must be True or False"),
        ({"start": np.zeros(2)}, "start must be a snapshot"),
        ({"meta": {"fps": 0}}, r"meta\['fps'\] cannot be 0"),
        ({"meta": {"images": {"state": -1}}}, "got -1 for 'state'"),
    ],
)
def test_malformed_arrays_are_refused_by_name(changes, words, out, tmp_path):
    arrays = {"observations": np.zeros((4, 2)), "actions": np.zeros((3, 1)), **changes}
    register(read=lambda path: Dataset.from_sources(["a"], lambda _: Episode.from_arrays(**arrays)))
    with pytest.raises(ValueError, match=rf"Episode 0 \(a\) in .*out \(format 'npy'\): .*{words}"):
        envwrap.convert(out, tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize(
    ("read", "words"),
    [
        (lambda path: iter([]), "read must return a Dataset or a list"),
        (lambda path: [{"actions": [1]}], "expected an Episode"),
        (lambda path: Dataset.from_sources([1], str, {"valid": [1]}), "mask valid must be"),
    ],
)
def test_a_reader_that_returns_something_else_is_refused(read, words, out):
    register(read=read)
    with pytest.raises(ValueError, match=f"format 'npy'.*{words}"):
        list(envwrap.load(out))


@pytest.mark.parametrize(
    "changes",
    [{"write": lambda episodes, output: write([next(episodes)], output)}, {"files": ["other*"]}],
    ids=["stops early", "writes other files"],
)
def test_a_writer_that_breaks_its_word_replaces_nothing(changes, source, tmp_path):
    envwrap.convert(source, out := tmp_path / "out")
    before = contents(out)
    register(**changes)
    with pytest.raises(ValueError, match="npy format's write must write all episodes"):
        envwrap.convert(source, out, "npy", overwrite=True)
    assert contents(out) == before


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"name": "zarr"}, "one of envwrap's own"),
        ({"name": "peract"}, "one of envwrap's own"),
        ({"name": "a b"}, "made of letters"),
        ({"detect": None}, "needs the functions"),
        ({"write": "write"}, "needs the functions"),
        ({"holds": ["reward"]}, "Nearest: rewards"),
        ({"needs": ["infos"]}, "Unknown entry of needs"),
        ({"files": "*.npy"}, "must be a list"),
        ({"files": ["../*"]}, "entries of the folder"),
        ({"files": []}, "must list the files"),
    ],
)
def test_a_wrong_format_is_refused_when_it_is_registered(changes, words):
    with pytest.raises(ValueError, match=words):
        register(**changes)


def test_only_a_format_can_be_registered():
    with pytest.raises(TypeError, match=r"Expected an envwrap\.data\.Format"):
        envwrap.register_format("npy")


def test_a_plug_in_is_found_by_its_entry_point(source, tmp_path, monkeypatch):
    (about := tmp_path / "toy-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Name: toy\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text(f"[envwrap.formats]\nnpy = {__name__}:NPY\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(registry, "entry_points", registry.entry_points.__wrapped__)
    assert main(["convert", str(source), str(tmp_path / "out"), "--to", "npy"]) == 0
    assert envwrap.load(tmp_path / "out").format == "npy"


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("bad", "no_such_module:FORMAT", "No module named"),
        ("bad", f"{__name__}:NOT_A_FORMAT", "Expected an envwrap"),
        ("bad", f"{__name__}:NPY", "another name"),
    ],
)
def test_a_broken_plug_in_is_named_and_other_formats_still_load(name, value, words, source, out, monkeypatch):
    envwrap.convert(source, npz := out.with_name("npz"), "npz")
    plug_in(monkeypatch, **{name: value, "npy": f"{__name__}:NPY"})
    for path, format in ((out, "npy"), (npz, "npz")):
        with pytest.warns(UserWarning, match=f"'bad' is skipped.*{value} is broken.*{words}"):
            assert envwrap.load(path).format == format
    with pytest.raises(ImportError, match=f"plug-in bad = {value} is broken"):
        envwrap.convert(source, out.with_name("new"), "bad")


def test_a_plug_in_cannot_take_a_built_in_name(source, tmp_path, monkeypatch):
    plug_in(monkeypatch, npz=f"{__name__}:NPY")
    with pytest.warns(UserWarning, match="'npz' is skipped"):
        envwrap.convert(source, tmp_path / "out", "npz")
        assert envwrap.load(tmp_path / "out").format == "npz"


def test_two_formats_that_claim_a_path_are_both_named(source, tmp_path):
    envwrap.convert(source, tmp_path / "npz", "npz")
    register(detect=lambda path: True)
    assert envwrap.load(source).format == "envwrap" and len(envwrap.load(tmp_path / "npz", "npz")) == 2
    with pytest.warns(UserWarning, match="taken as the format 'npy', but also looks like 'npz'"):
        envwrap.load(tmp_path / "npz")


def test_a_users_pickle_is_not_refused_by_a_built_in_format(tmp_path):
    (path := tmp_path / "demo.pkl").write_bytes(pickle.dumps(range(3)))
    episodes = [Episode.from_arrays([0, 1], [5], truncated=False)]
    register(detect=lambda path: path.suffix == ".pkl", read=lambda path: episodes)
    (episode,) = envwrap.load(path)
    assert (episode.observations["state"].tolist(), episode.terminated) == ([0, 1], True)


@pytest.mark.slow
def test_starting_states_come_back_and_replay(make, tmp_path):
    env = make("dmc_cartpole_swingup", time_limit=3, record=tmp_path / "recorded")
    for _ in range(2):  # with no seed, only its starting state can reproduce an episode
        env.reset()
        play(env, np.ones((3, 1)))

    def write(episodes, output):
        fields = ("observations", "actions", "rewards", "discounts", "terminated", "meta", "start")
        output.path.write_bytes(pickle.dumps([{name: getattr(e, name) for name in fields} for e in episodes]))

    register(
        detect=lambda path: path.suffix == ".starts",
        read=lambda path: [Episode.from_arrays(**fields) for fields in pickle.loads(path.read_bytes())],
        write=write,
        holds=["discounts", "recipe", "start"],
        single_file=True,
    )
    envwrap.convert(tmp_path / "recorded", tmp_path / "a.starts", "npy")
    envwrap.convert(tmp_path / "a.starts", tmp_path / "back")
    assert_same(envwrap.load(tmp_path / "back")[1].start, envwrap.load(tmp_path / "recorded")[1].start)
    assert main(["replay", str(tmp_path / "back"), "--check", "--workers", "1"]) == 0


@pytest.mark.parametrize("as_list", [False, True])
def test_what_a_reader_changes_in_its_episode_counts(as_list, out):
    def read_one(_):
        episode = Episode.from_arrays({"x": np.zeros(3)}, np.zeros((2, 1)), [1.0, 2.0], terminated=False)
        episode.rewards *= 2
        episode.observations["y"] = [1, 2, 3]
        episode.meta["fps"] = 30
        episode.terminated, episode.truncated = True, False
        episode.start = {"layers": []}
        return episode

    register(read=lambda path: [read_one(0)] if as_list else Dataset.from_sources([0], read_one))
    (episode,) = envwrap.load(out)
    assert episode.rewards.tolist() == [2, 4] and episode.actions.tolist() == [[0], [0]]
    assert {key: rows.tolist() for key, rows in episode.observations.items()} == {
        "x": [0] * 3,
        "y": [1, 2, 3],
    }
    assert (episode.meta["fps"], episode.terminated, episode.truncated) == (30, True, False)
    assert episode.start == {"layers": []}


def test_a_readers_change_is_checked_and_leaves_other_arrays_unread(out):
    def read_one(rewards):
        episode = Episode.from_arrays({"x": ShortReads()}, np.zeros((3, 1)))  # reading x would raise
        episode.rewards = rewards
        return episode

    register(read=lambda path: Dataset.from_sources([[1, 2, 3], [1]], read_one))
    assert envwrap.load(out)[0].rewards.tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="rewards has 1 rows"):
        envwrap.load(out)[1]
