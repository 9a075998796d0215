"""RLDS's files, beside protobuf's own parser and a file that TensorFlow Datasets wrote."""

import io
import json
import shutil
import struct

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory
from PIL import Image

import envwrap
from envwrap_tests.support.toy_datasets import assert_identical, noted, sample, two_counts

BRIDGE = "rlds/bridge_dataset"
pytestmark = pytest.mark.filterwarnings("ignore:.*25 episodes are missing")


def example_class():
    """A protobuf class with the field numbers of tf.train.Example."""
    file = descriptor_pb2.FileDescriptorProto(name="test_example.proto", syntax="proto3")
    messages = {
        "Bytes": ["bytes*"],
        "Floats": ["float*"],
        "Ints": ["int64*"],
        "Feature": ["Bytes", "Floats", "Ints"],
        "Entry": ["string", "Feature"],
        "Features": ["Entry*"],
        "Example": ["Features"],
    }
    for name, kinds in messages.items():
        fields = file.message_type.add(name=name).field
        for number, kind in enumerate(kinds, 1):
            plain, label = kind.rstrip("*"), "LABEL_REPEATED" if "*" in kind else "LABEL_OPTIONAL"
            typed = {"type_name": plain} if plain in messages else {"type": f"TYPE_{plain.upper()}"}
            fields.add(name=f"f{number}", number=number, label=label, **typed)
    return message_factory.GetMessages([file])["Example"]


def examples(folder, split="train"):
    """Each episode's lists, by name."""
    content, example = next(folder.glob(f"*/*-{split}.tfrecord-*")).read_bytes(), example_class()
    while content:
        (size,) = struct.unpack("<Q", content[:8])
        entries, content = example.FromString(content[12 : 12 + size]).f1.f1, content[16 + size :]
        yield {entry.f1: [*entry.f2.f1.f1, *entry.f2.f2.f1, *entry.f2.f3.f1] for entry in entries}


def frames(contents):
    return np.array([Image.open(io.BytesIO(content)) for content in contents])


def test_the_rows_that_are_written(tmp_path):
    envwrap.convert(two_counts(tmp_path / "source"), tmp_path / "out", "rlds")
    first, second = examples(tmp_path / "out")
    assert first["steps/observation/state"] == [0, 0, 1, -1, 2, -2, 3, -3]
    assert (first["steps/action"][::2], first["steps/reward"]) == ([100, 101, 102, 0], [200, 201, 202, 0])
    flags = [first[f"steps/is_{name}"] for name in ("first", "last", "terminal")]
    assert flags == [[1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 0, 1]]
    assert (second["steps/is_last"], second["steps/is_terminal"]) == ([0, 0, 1], [0, 0, 0])
    assert frames(second["steps/observation/image"])[1, 0, -1].tolist() == [11, 255, 11]


def test_splits_become_masks(tmp_path):
    envwrap.convert(two_counts(tmp_path / "source"), tmp_path / "out", "rlds", val_split=0.5)
    info = json.loads((tmp_path / "out/1.0.0/dataset_info.json").read_text())
    assert {split["name"]: split["shardLengths"] for split in info["splits"]} == {
        "train": ["1"],
        "val": ["1"],
    }
    assert envwrap.load(tmp_path / "out").masks == {"train": [0], "valid": [1]}


def test_the_bridge_sample_is_read_as_protobuf_reads_it():
    for episode, theirs in zip(envwrap.load(sample(BRIDGE)), examples(sample(BRIDGE)), strict=True):
        assert episode.actions.ravel().tolist() == theirs["steps/action"]
        assert episode.observations["state"].ravel().tolist() == theirs["steps/observation/state"]
        assert_identical(episode.observations["image_0"], frames(theirs["steps/observation/image_0"]))
        texts = [text.decode() for text in theirs["steps/language_instruction"]]
        assert episode.instructions == (texts if any(texts) else None)


def test_converted_to_itself_it_keeps_every_feature(tmp_path):
    summary = envwrap.convert(sample(BRIDGE), tmp_path / "again", "rlds", max_episodes=3)
    assert not noted(summary, "cannot hold")
    for ours, theirs in zip(examples(tmp_path / "again"), examples(sample(BRIDGE)), strict=False):
        for name, values in theirs.items():
            decode = frames if "observation/image" in name else np.array
            assert np.array_equal(decode(ours[name]), decode(values)), name


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda content: content[:-9], "claims .* bytes"),
        (lambda content: content[:99] + b"?" + content[100:], "wrong checksum"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_bad_shard_is_named(damage, words, tmp_path):
    envwrap.convert(two_counts(tmp_path / "source"), tmp_path / "out", "rlds")
    (shard,) = tmp_path.glob("out/*/*.tfrecord-*")
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.raises(ValueError, match=f"tfrecord-00000-of-00001.*{words}"):
        envwrap.convert(tmp_path / "out", tmp_path / "again")


def test_the_newest_version_is_read(tmp_path):
    envwrap.convert(two_counts(tmp_path / "source"), tmp_path / "out", "rlds")
    shutil.copytree(tmp_path / "out/1.0.0", tmp_path / "out/1.0.10")
    with pytest.warns(UserWarning, match=r"version 1\.0\.10 is newer: 1\.0\.0"):
        assert len(envwrap.load(tmp_path / "out")) == 2


def foreign(tmp_path, *episodes):
    """A dataset without envwrap's own feature, so that only its rows say how it is to be read."""
    summary = envwrap.convert(episodes, tmp_path / "out", "rlds")
    path = tmp_path / "out/1.0.0/features.json"
    del (features := json.loads(path.read_text()))["featuresDict"]["features"]["envwrap"]
    path.write_text(json.dumps(features))
    return summary, envwrap.load(tmp_path / "out")


def walk(rows, actions, terminated):
    positions, actions = np.float32(range(rows))[:, None], np.float32(actions)
    return envwrap.data.Episode.from_arrays(positions, actions[:, None], actions, terminated=terminated)


@pytest.mark.filterwarnings("ignore:.*lacks them")
def test_a_blank_last_row_is_the_final_observation(tmp_path):
    summary, (first, second) = foreign(tmp_path, walk(3, [5, 6], True), walk(3, [7, 0], False))
    assert noted(summary, "must leave out those with is_last")
    assert (first.observations["state"].ravel().tolist(), first.rewards.tolist()) == ([0, 1, 2], [5, 6])
    assert (first.terminated, first.discounts.tolist()) == (True, [1, 0])
    assert (second.actions.ravel().tolist(), second.terminated, second.truncated) == ([7, 0], False, True)


@pytest.mark.filterwarnings("ignore:.*lacks them")
def test_where_last_rows_are_steps_one_that_happens_to_be_0_is_a_step_too(tmp_path):
    summary, episodes = foreign(tmp_path, walk(2, [5, 6], True), walk(2, [7, 0], False))
    assert noted(summary, "the last row of an episode is a step")
    assert [each.actions.ravel().tolist() for each in episodes] == [[5, 6], [7, 0]]
    assert [len(each.observations["state"]) for each in episodes] == [2, 2]
