import concurrent.futures
import pickle
import threading
import tracemalloc

import numpy as np
import pytest
import torch
from tensordict import TensorDict
from torchrl.data import SamplerWithoutReplacement, TensorDictRoundRobinWriter
from torchrl.envs import RewardScaling

import envwrap
from envwrap.data import ReplayBuffer, Windows
from envwrap.data.training import windows as windows_module
from envwrap_tests.support.helpers import assert_same, play, random_actions
from envwrap_tests.support.toy_datasets import contents, counting, record, two_counts, write_robomimic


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


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    """Episodes of 5, 2 and 4 steps, which count from 0, 10 and 20."""
    folder = tmp_path_factory.mktemp("mapped")
    source = record(folder / "source", [counting(5, terminated=True), counting(2, 10), counting(4, 20)])
    envwrap.convert(source, folder / "out", "tensordict")
    return folder / "out"


STEPS = [0, 1, 2, 3, 4, 10, 11, 20, 21, 22, 23]


def steps(batch):
    return batch["observation", "state"][:, 0].int().tolist()


def slices(batch, length):
    return set(map(tuple, np.reshape(steps(batch), (-1, length)).tolist()))


def test_batch_size_shuffle_and_replacement(mapped):
    torch.manual_seed(0)
    batch = ReplayBuffer(mapped, 300).sample()
    assert len(batch) == 300 and sorted(set(steps(batch))) == STEPS
    assert (batch["next", "reward"][:, 0] - 200).tolist() == steps(batch)
    assert list(map(steps, ReplayBuffer(mapped, 6, shuffle=False))) == [STEPS[:6], STEPS[6:]]
    epoch = [step for batch in ReplayBuffer(mapped, 4, replacement=False) for step in steps(batch)]
    assert epoch != STEPS == sorted(epoch)


@pytest.mark.parametrize("slicing", [{"slice_len": 3}, {"num_slices": 100}])
def test_slices_are_contiguous_and_pass_over_short_episodes(slicing, mapped):
    torch.manual_seed(0)
    assert slices(ReplayBuffer(mapped, 300, **slicing).sample(), 3) == {
        (n, n + 1, n + 2) for n in (0, 1, 2, 20, 21)
    }


def test_slices_of_a_lone_episode_do_not_wrap_round(tmp_path):
    torch.manual_seed(0)
    envwrap.convert(record(tmp_path / "source", [counting(3)]), tmp_path / "out", "tensordict")
    assert slices(ReplayBuffer(tmp_path / "out", 200, slice_len=2).sample(), 2) == {(0, 1), (1, 2)}


def test_an_epoch_has_one_slice_of_each_episode(mapped):
    def episodes(**options):
        return [batch["episode"].tolist() for batch in ReplayBuffer(mapped, 3, slice_len=3, **options)]

    assert episodes(shuffle=False) == [[0] * 3, [2] * 3] == sorted(episodes(replacement=False))
    assert episodes(shuffle=False, strict_length=False) == [[0] * 3, [1] * 2, [2] * 3]


@pytest.mark.parametrize(("pad", "fill"), [(True, 0), (0, 0), (-1.0, -1)])
def test_pad(pad, fill, mapped):
    batch = ReplayBuffer(mapped, 15, num_slices=3, pad=pad, shuffle=False).sample()
    assert steps(batch) == [0, 1, 2, 3, 4, 10, 11, fill, fill, fill, 20, 21, 22, 23, fill]
    assert batch["collector", "mask"].tolist() == [1] * 7 + [0] * 3 + [1] * 4 + [0]
    assert batch["next", "terminated"].ravel().nonzero().tolist() == [[4]]
    assert batch["next", "done"].ravel().nonzero().tolist() == [[4], [6], [13]]
    assert ReplayBuffer(mapped, 4, slice_len=2, pad=pad).sample()["collector", "mask"].tolist() == [1] * 4


def test_sampler_collate_fn_and_transform(mapped):
    buffer = ReplayBuffer(
        mapped,
        4,
        sampler=SamplerWithoutReplacement(shuffle=False),
        collate_fn=lambda batch: batch.exclude("action"),
        transform=RewardScaling(0, 2, in_keys=[("next", "reward")]),
    )
    first = buffer.sample()
    assert "action" not in first and first["next", "reward"].ravel().tolist() == [400, 402, 404, 406]
    assert steps(buffer.sample()) == STEPS[4:8]


@pytest.mark.parametrize(("shuffle", "ahead"), [(True, 3), (False, 1)])
def test_prefetch(shuffle, ahead, mapped):
    """Near an epoch's end, the count would vary: TorchRL's threads lower it while it is being read."""
    in_background = []

    def collate(batch):
        in_background.append(threading.current_thread() is not threading.main_thread())
        return batch

    buffer = ReplayBuffer(mapped, 1, shuffle=shuffle, collate_fn=collate, prefetch=3)
    first = buffer.sample()
    concurrent.futures.wait(buffer._prefetch_queue)
    assert in_background == [False] + [True] * ahead
    if not shuffle:
        assert [step for batch in (first, *buffer) for step in steps(batch)] == STEPS


def test_a_writer_never_changes_the_files(mapped):
    before, frozen = contents(mapped), ReplayBuffer(mapped, 11, shuffle=False)
    with pytest.raises(RuntimeError, match="allow"):
        frozen.extend(frozen[5:7])
    buffer = ReplayBuffer(mapped, 11, shuffle=False, writer=TensorDictRoundRobinWriter())
    buffer.extend(frozen[5:7].clone())
    assert steps(buffer.sample()) == [10, 11, *STEPS[2:]]
    assert steps(frozen.sample()) == STEPS and contents(mapped) == before


def test_pin_memory_reaches_the_batch_if_there_is_an_accelerator(mapped, monkeypatch):
    monkeypatch.setattr(TensorDict, "pin_memory", lambda batch: batch.set("pinned", torch.ones(2)))
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    assert "pinned" in ReplayBuffer(mapped, 2, pin_memory=True).sample()
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)
    with pytest.warns(UserWarning, match="without an accelerator"):
        assert "pinned" not in ReplayBuffer(mapped, 2, pin_memory=True).sample()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"num_slices": 2, "slice_len": 3}, "not both"),
        ({"slice_len": 4}, "not a multiple"),
        ({"shuffle": False, "replacement": True}, "needs replacement=False"),
        ({"pad": True}, "need num_slices or slice_len"),
        ({"sampler": SamplerWithoutReplacement(), "slice_len": 2}, "its own choice"),
    ],
)
def test_options_that_cannot_be_honoured_are_rejected(options, words, mapped):
    with pytest.raises(ValueError, match=words):
        ReplayBuffer(mapped, 6, **options)


def test_the_buffer_says_how_to_convert(mapped):
    with pytest.raises(ValueError, match="--to tensordict"):
        ReplayBuffer(mapped.parent / "source")
