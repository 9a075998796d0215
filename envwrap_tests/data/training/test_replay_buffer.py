"""TorchRL's replay buffer over the tensordict format."""

import concurrent.futures
import threading

import numpy as np
import pytest
import torch
from tensordict import TensorDict
from torchrl.data import SamplerWithoutReplacement, TensorDictRoundRobinWriter
from torchrl.envs import RewardScaling

import envwrap
from envwrap.data import ReplayBuffer
from envwrap_tests.support.toy_datasets import contents, counting, record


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
def test_slices_are_contiguous_and_skip_short_episodes(slicing, mapped):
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
    with pytest.raises(ValueError, match="Convert it to tensordict"):
        ReplayBuffer(mapped.parent / "source")


def test_a_torchrl_without_the_private_methods_is_refused(mapped, monkeypatch):
    monkeypatch.delattr("torchrl.data.SliceSampler._get_stop_and_length")
    with pytest.raises(ImportError, match="lacks _get_stop_and_length"):
        ReplayBuffer(mapped, 3, slice_len=3, shuffle=False)
