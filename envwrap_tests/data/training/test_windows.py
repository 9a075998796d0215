"""Windows of steps from datasets, for torch."""

import pickle
import tracemalloc

import pytest
import torch

import envwrap
from envwrap.data import Windows
from envwrap.data.training import windows as windows_module
from envwrap_tests.support.helpers import assert_same, play, random_actions
from envwrap_tests.support.toy_datasets import counting, record, two_counts, write_robomimic


def counts(window):
    return window["observations"]["state"][..., 0].int().tolist()


def test_windows_stay_within_episodes(tmp_path):
    windows = Windows(two_counts(tmp_path), 2, next_observations=True)
    assert list(map(counts, windows)) == [[0, 1], [1, 2], [10, 11]]
    window = windows[1]
    assert (window["actions"][:, 0].tolist(), window["rewards"].tolist()) == ([101, 102], [201, 202])
    assert window["next_observations"]["pixels"][:, 0, 0, 0].tolist() == [2, 3]
    assert (window["terminated"].tolist(), window["truncated"].tolist()) == ([False, True], [False, False])
    assert (windows[-1]["truncated"].tolist(), windows[-1]["episode"].item()) == ([False, True], 1)
    assert list(map(counts, Windows(tmp_path, 3))) == [[0, 1, 2]]


def test_padding_repeats_the_edge_and_earns_nothing(tmp_path):
    windows = Windows(envwrap.load(two_counts(tmp_path))[1:], 3, pad_before=2, pad_after=1, keys=["state"])
    assert list(map(counts, windows)) == [[10, 10, 10], [10, 10, 11], [10, 11, 11]]
    assert [window["mask"].tolist() for window in windows] == [[0, 0, 1], [0, 1, 1], [1, 1, 0]]
    assert [window["rewards"].tolist() for window in windows] == [[0, 0, 210], [0, 210, 211], [210, 211, 0]]
    assert (windows[2]["actions"][:, 0].tolist(), windows[2]["truncated"].tolist()) == (
        [110, 111, 111],
        [0, 1, 0],
    )
    assert list(windows[0]["observations"]) == ["state"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("counter", {"obs_type": "both"}),
        ("counter", {"obs_type": "both", "channels_last": True}),
        ("assorted", {}),
    ],
)
def test_frames_are_stacked_as_the_env_stacks_them(name, options, make, tmp_path):
    env = make(name, frame_stack=3, record=tmp_path, seed=2, time_limit=4, **options)
    seen = [env.reset()[0], *(step[0] for step in play(env, random_actions(env.action_space, 4)))]
    windows = Windows(envwrap.load(tmp_path)[:1], frame_stack=3, next_observations=True)
    assert len(windows) > 1
    for step, window in enumerate(windows):
        for field, observation in (("observations", seen[step]), ("next_observations", seen[step + 1])):
            ours = torch.utils._pytree.tree_map(lambda values: values[0].numpy(), window[field])
            assert_same(ours, {key: value for key, value in observation.items() if key != "goal"})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "to", ["envwrap", "robomimic", "zarr", "npz", "minari", "lerobot", "rlbench", "dppo"]
)
def test_workers_give_the_same_windows_from_any_format(to, tmp_path, monkeypatch):
    monkeypatch.setattr(windows_module, "_VECTOR_BYTES", 16)
    envwrap.convert(two_counts(tmp_path / "source"), path := tmp_path / "out.zip", to)
    windows = Windows(path, 2, pad_after=1)
    (
        windows[0]["observations"]["pixels"].zero_(),
        windows[0]["actions"].zero_(),
    )  # files are open before the fork
    copied = pickle.loads(pickle.dumps(windows))  # as a spawned worker gets it
    for loader in (
        torch.utils.data.DataLoader(windows, 2, num_workers=2, multiprocessing_context="fork"),
        torch.utils.data.DataLoader(copied, 2),
    ):
        batches = list(loader)
        expected = [[0, 1], [1, 2], [2, 2], [10, 11], [11, 11]]
        assert (
            torch.cat([batch["observations"]["pixels"][:, :, 0, 0, 0] for batch in batches]).tolist()
            == expected
        )
        assert torch.cat([batch["actions"][..., 0] - 100 for batch in batches]).tolist() == expected


def test_frames_that_came_whole_from_a_pickle_are_not_kept(tmp_path):
    source = record(tmp_path / "source", [counting(9, side=128)] * 8)  # 4 MB
    envwrap.convert(source, tmp_path / "out", "ravens")
    windows = Windows(tmp_path / "out", 9)
    tracemalloc.start()
    assert [window["observations"]["pixels"][-1, 0, 0, 0].item() for window in windows] == [8] * 8
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 400_000


def test_a_step_with_no_known_outcome_gives_no_transition(tmp_path):
    envwrap.convert(two_counts(tmp_path / "source"), tmp_path / "out", "dppo")
    windows = Windows(tmp_path / "out", next_observations=True)
    assert [window["next_observations"]["state"][0, 0] for window in windows] == [1, 2, 11]
    assert not any(window["terminated"] for window in windows)
    write_robomimic(tmp_path / "demo.hdf5", [2])
    assert "terminated" not in Windows(tmp_path / "demo.hdf5")[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"length": 4}, "longest episode has 3"),
        ({"pad_after": 1}, "from 0 to 0"),
        ({"keys": ["x"]}, "no observation"),
    ],
)
def test_windows_that_cannot_be(options, words, tmp_path):
    with pytest.raises(ValueError, match=words):
        Windows(two_counts(tmp_path), **options)
