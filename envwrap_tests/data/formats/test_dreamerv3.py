"""DreamerV3's chunks, in which episodes begin and end anywhere."""

import numpy as np
import pytest

import envwrap
from envwrap_tests.support.toy_datasets import noted


def write_stream(folder, letters, lengths, size):
    """One env's steps in chunks of `size` rows. Each action adds to the position, and earns twice itself."""
    step = np.concatenate([np.arange(length + 1) for length in lengths])
    is_last = np.append(step[1:] == 0, True)
    rows = {"position": np.float32(step * (step + 1) / 2)[:, None], "reward": np.float32(2 * step)}
    rows |= {"action": np.float32((step + 1) * ~is_last)[:, None], "log/height": step}
    rows |= {"is_first": step == 0, "is_last": is_last, "is_terminal": is_last & (step == 4)}
    rows |= {"stepid": np.zeros((len(step), 20), np.uint8), "dyn/deter": np.zeros((len(step), 4))}
    paths = []
    for index, start in enumerate(range(0, len(step), size)):
        chunk = {name: values[start : start + size] for name, values in rows.items()}
        ids = "-".join(letter * 22 for letter in f"{letters}0"[index : index + 2])
        paths.append(folder / f"20260101T00000{index}F000001-{ids}-{len(chunk['reward'])}.npz")
        np.savez_compressed(paths[-1], **chunk)
    return paths


def assert_true_transitions(episodes):
    for episode in episodes:
        assert np.array_equal(np.diff(episode.observations["position"], axis=0), episode.actions)
        assert np.array_equal(episode.rewards, 2 * episode.actions[:, 0])
        assert np.array_equal(episode.infos["log/height"], episode.actions[:, 0])


def test_the_chunks_of_two_envs_are_followed_by_their_ids(tmp_path):
    write_stream(tmp_path, "adb", [4, 9], 6), write_stream(tmp_path, "ec", [2, 4], 4)
    episodes = envwrap.load(tmp_path)
    assert [(len(each), each.terminated) for each in episodes] == [
        (4, True),
        (9, False),
        (2, False),
        (4, True),
    ]
    assert_true_transitions(episodes)
    assert (list(episodes[0].observations), set(episodes[0].extras)) == (["position"], {"stepid", "dyn"})


def test_a_missing_chunk_makes_no_false_transition(tmp_path):
    write_stream(tmp_path, "abc", [11], 4)[1].unlink()
    summary = envwrap.convert(tmp_path, tmp_path / "out")
    assert noted(summary, "lack their start") and noted(summary, "cut off")
    episodes = envwrap.load(tmp_path / "out")
    assert list(map(len, episodes)) == [3, 3]
    assert_true_transitions(episodes)


def test_a_renamed_chunk_is_not_taken_for_an_episode(tmp_path):
    (path,) = write_stream(tmp_path, "a", [2, 3], 9)
    episodes = envwrap.load(path.rename(tmp_path / "renamed.npz"))
    assert (episodes.format, list(map(len, episodes))) == ("dreamerv3", [2, 3])
    with pytest.raises(ValueError, match="is_first marks several episodes"):
        envwrap.load(tmp_path, "npz")[0]


def test_of_a_chunk_that_was_saved_twice_only_the_longer_ones_filled_rows_count(tmp_path):
    """The first release saved chunks as they grew, with the rows that it had not yet filled."""
    (path,) = write_stream(tmp_path, "a", [2, 3], 9)
    for length in (2, 5):
        path.with_name(path.name.replace("-7.npz", f"-{length}.npz")).write_bytes(path.read_bytes())
    path.unlink()
    with pytest.warns(UserWarning, match="cut off"):
        episodes = envwrap.load(tmp_path)
    assert list(map(len, episodes)) == [2, 1]
    assert_true_transitions(episodes)


def test_further_actions_can_be_named(tmp_path):
    (path,) = write_stream(tmp_path, "a", [3], 9)
    with np.load(path) as file:
        rows = dict(file)
    np.savez(path, **rows, camera=np.int32([7, 8, 9, 0]))
    (episode,) = envwrap.load(tmp_path, actions=["action", "camera"])
    assert (episode.actions["camera"].tolist(), list(episode.observations)) == ([7, 8, 9], ["position"])
