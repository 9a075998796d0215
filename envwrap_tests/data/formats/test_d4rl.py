"""D4RL's and d3rlpy's files, read and written with plain h5py."""

import h5py
import numpy as np
import pytest

import envwrap
from envwrap_tests.support.toy_datasets import assert_identical, noted, sample, two_counts

STEPS = np.arange(5, dtype=np.float32)


def flat_file(path, **changes):
    arrays = {"observations": STEPS[:, None], "actions": STEPS[:, None] + 100, "rewards": STEPS + 200}
    with h5py.File(path, "w") as file:
        file.update({name: values for name, values in (arrays | changes).items() if values is not None})
    return path


def everything(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, node: found.update({name: node[()]} if hasattr(node, "shape") else {}))
    return found


def test_the_rows_that_are_written(tmp_path):
    envwrap.convert(two_counts(tmp_path / "source"), tmp_path / "out", "d4rl")
    file = everything(tmp_path / "out")
    assert file["observations"][:, 0].tolist() == [0, 1, 2, 10, 11]
    assert file["next_observations"][:, 0].tolist() == [1, 2, 3, 11, 12]
    assert file["actions"][:, 0].tolist() == [100, 101, 102, 110, 111]
    assert file["rewards"].tolist() == [200, 201, 202, 210, 211]
    flags = [file[name].tolist() for name in ("terminals", "timeouts", "episode_terminals")]
    assert flags == [[0, 0, 1, 0, 0], [0, 0, 0, 0, 1], [0, 0, 1, 0, 1]]


def test_the_maze_sample_is_read_and_written_whole(tmp_path):
    theirs = everything(source := sample("d4rl/maze2d-umaze-v1.hdf5"))
    with pytest.warns(UserWarning, match="no timeouts"):
        episodes = list(envwrap.load(source))
    assert [episode.terminated for episode in episodes] == [True] * 136 + [False]
    assert_identical(
        np.concatenate([each.observations["state"] for each in episodes]), theirs["observations"]
    )
    assert_identical(np.concatenate([each.infos["goal"] for each in episodes]), theirs["infos/goal"])
    envwrap.convert(source, tmp_path / "again", "d4rl")
    again = everything(tmp_path / "again")
    assert_identical({name: again[name] for name in theirs}, theirs)


def test_a_jump_in_next_observations_ends_an_episode(tmp_path):
    later = np.float32([[1], [9], [3], [4], [5]])
    with pytest.warns(UserWarning, match="In 1 rows with no flag"):
        first, second = envwrap.load(flat_file(tmp_path / "a", terminals=STEPS == 4, next_observations=later))
    assert (first.observations["state"].ravel().tolist(), first.truncated) == ([0, 1, 9], True)
    assert (second.observations["state"].ravel().tolist(), second.terminated) == ([2, 3, 4, 5], True)


@pytest.mark.filterwarnings("ignore:.*d3rlpy 1.0 or older")
@pytest.mark.parametrize(("version", "rewards"), [("1.0", [200, 201, 202]), (None, [201, 202])])
def test_d3rlpys_flat_files_by_their_version(version, rewards, tmp_path):
    flags = {"terminals": np.float32(STEPS == 2), "episode_terminals": np.float32([0, 0, 1, 0, 1])}
    first, second = envwrap.load(flat_file(tmp_path / "a", **flags, discrete_action=False, version=version))
    assert (first.rewards.tolist(), first.actions[0, 0], first.terminated) == (rewards, 100, True)
    assert (second.terminated, second.truncated) == (False, True)


def test_d3rlpys_numbered_episodes(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.update(
            columns=["observations", "actions", "rewards", "terminated"], num_episodes=3, version="2.1"
        )
        for index in (0, 2):
            file.update(
                {f"{name}_{index}": STEPS[:, None] + index for name in ("observations", "actions", "rewards")}
            )
            file[f"terminated_{index}"] = index == 0
    with pytest.warns(UserWarning, match="numbers are missing: 1"):
        episodes = envwrap.load(path)
    assert [(each.rewards[0], each.terminated) for each in episodes] == [(0, True), (2, False)]


def test_metadata_returns_to_its_place(tmp_path):
    further = {
        "metadata/algorithm": "SAC",
        "metadata/policy/fc0": np.eye(2),
        "infos/qpos": STEPS,
        "cost": STEPS,
    }
    source = flat_file(tmp_path / "a", terminals=STEPS == 1, timeouts=STEPS == 4, **further)
    assert not noted(envwrap.convert(source, tmp_path / "again", "d4rl"), "cannot hold")
    again = everything(tmp_path / "again")
    assert all(np.array_equal(again[name], values) for name, values in everything(source).items())


def test_columns_with_other_names_are_listed_and_can_be_chosen(tmp_path):
    path = flat_file(
        tmp_path / "a", actions=None, torque=STEPS[:, None], terminals=STEPS == 4, timeouts=STEPS < 0
    )
    with pytest.raises(ValueError, match=r"actions cannot be found.*torque.*actions="):
        envwrap.load(path)
    assert_identical(envwrap.load(path, actions="torque")[0].actions, STEPS[:, None])


def test_observations_in_a_group_do_not_make_it_one_aloha_episode(tmp_path):
    nested = {"observations": None, "observations/qpos": STEPS[:, None]}
    episodes = envwrap.load(flat_file(tmp_path / "a", **nested, terminals=STEPS == 1, timeouts=STEPS == 4))
    assert [each.observations["qpos"].ravel().tolist() for each in episodes] == [[0, 1], [2, 3, 4]]
    assert [(each.terminated, each.truncated) for each in episodes] == [(True, False), (False, True)]


def test_no_final_observation_is_made_up(tmp_path):
    episode = envwrap.data.Episode.from_arrays(STEPS[:, None], STEPS[:, None], STEPS)
    envwrap.convert([episode, episode], tmp_path / "out", "d4rl")
    file = everything(tmp_path / "out")
    assert "next_observations" not in file and not file["terminals"].any()
    assert np.flatnonzero(file["timeouts"]).tolist() == [4, 9]
