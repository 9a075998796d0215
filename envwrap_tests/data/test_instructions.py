"""Each action has the instruction that the agent saw when it chose that action."""

import json

import h5py
import numpy as np
import pytest
from torch.utils.data import DataLoader

import envwrap
from envwrap.cli.main import main
from envwrap.data import Episode, Windows
from envwrap_tests.support.toy_datasets import TARGETS, counting, record, two_counts

TEXTS = ["open", "open", "lift", "drop"]


def spoken(folder):
    script = counting(4)
    script.infos["lang_goal"] = np.array([*TEXTS, "done"], object)
    return record(folder, [script], {"name": "toy"})


def test_they_are_the_goals_that_an_agent_was_given(make, tmp_path):
    env = make("ravens_stack_block_pyramid_seq_seen_colors", obs_type="states", record=tmp_path)
    expert, (observation, info), seen = envwrap.expert(env), env.reset(seed=0), []
    for _ in range(3):
        seen.append(info["lang_goal"])
        observation, *_, info = env.step(expert(observation, info))
    env.close()
    assert envwrap.load(tmp_path)[0].instructions == seen and len(set(seen)) == 3


def test_slices_and_windows_keep_them_in_line(tmp_path):
    (episode,) = envwrap.load(spoken(tmp_path / "spoken"))
    assert episode.instructions == TEXTS and episode.slice(2, 4).instructions == TEXTS[2:]
    silent = two_counts(tmp_path / "silent")
    assert envwrap.load(silent)[0].instructions is None and "instruction" not in Windows(silent)[0]
    windows = Windows([tmp_path / "spoken", silent], 2, pad_after=1)
    expected = [["open", "open"], ["open", "lift"], ["lift", "drop"], ["drop", "drop"], ["", ""]]
    assert [windows[index]["instruction"] for index in range(5)] == expected
    assert list(next(iter(DataLoader(windows, 3)))["instruction"][0]) == TEXTS[:3]


@pytest.mark.parametrize("texts", [TEXTS, ["push"] * 4, ["", "lift", "", ""]])
@pytest.mark.parametrize("to", TARGETS)
def test_a_format_keeps_them_in_line_or_says_that_it_cannot(to, texts, tmp_path):
    (episode,) = envwrap.load(spoken(tmp_path / "spoken"))
    episode.instructions = texts
    summary = envwrap.convert(episode, tmp_path / "out", to)
    read = envwrap.load(tmp_path / "out")[0].instructions
    is_told = any("lang_goal" in note or "instruction" in note for note in summary["notes"])
    assert read == texts or (is_told and (read is None or "" in texts)), summary["notes"]


@pytest.mark.slow
def test_info_counts_them_and_folds_long_lists(tmp_path, capsys):
    infos = {"objects": {str(n): np.ones(2) for n in range(30)}} | {f"z{n:02}": np.ones(2) for n in range(30)}
    episodes = [
        Episode.from_arrays(np.eye(2), np.eye(2), infos=infos, instructions=[f"take\x1b {n}", "put it down"])
        for n in range(12)
    ]
    envwrap.convert(episodes, tmp_path)

    def printed(*flags):
        assert main(["info", str(tmp_path), *flags]) == 0
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    folded = printed()
    assert {"12 put it down", r"1 take\x1b 0", "... and 4 more, which --all lists"} <= set(folded)
    assert {
        "infos/objects/... 30 arrays, which --all lists",
        "infos/... 23 arrays, which --all lists",
    } <= set(folded)
    assert [sum(line.startswith("infos/") for line in lines) for lines in (folded, printed("--all"))] == [
        10,
        61,
    ]
    assert len(json.loads("".join(printed("--json")))["instructions"]) == 13


@pytest.mark.parametrize("to", TARGETS)
def test_a_text_observation_gives_them_even_after_it_is_left_out(to, tmp_path):
    observations = {"state": np.eye(5), "mission": [*TEXTS, "done"]}
    episode = Episode.from_arrays(observations, np.eye(4), np.ones(4), terminated=True, meta={"fps": 10})
    assert episode.instructions == Windows([episode], 4)[0]["instruction"] == TEXTS
    assert episode.slice(2, 4).instructions == TEXTS[2:]
    for name, keys in (("whole", None), ("state", ["state"])):
        summary = envwrap.convert(episode, tmp_path / name, to, keys=keys)
        read = envwrap.load(tmp_path / name)[0].instructions
        is_told = any("lang_goal" in note or "instruction" in note for note in summary["notes"])
        assert read == TEXTS or (is_told and read is None), summary["notes"]


def test_an_aloha_file_may_have_one_for_the_episode(tmp_path):
    with h5py.File(tmp_path / "episode_0.hdf5", "w") as file:
        file["observations/qpos"], file["action"], file["instruction"] = np.eye(3), np.eye(3), "fold it"
    assert envwrap.load(tmp_path)[0].instructions == ["fold it"] * 3


def test_a_goal_that_the_first_step_reached_is_not_taken_for_its_instruction():
    """So it is in a recording that began at a restore, and has no info of a reset."""
    arrays = {"observations": np.eye(2), "actions": np.eye(1), "infos": {"lang_goal": ["next"]}}
    assert Episode.from_arrays(**arrays, meta={"task": "ravens_block_insertion"}).instructions == [""]
    assert Episode.from_arrays(**arrays, meta={"task": "tabletop_reach_target"}).instructions == ["next"]


def test_a_recording_that_began_at_a_restore_has_its_first_goal(make, tmp_path):
    env = make("ravens_stack_block_pyramid_seq_seen_colors", obs_type="states", record=tmp_path)
    goal = env.reset(seed=0)[1]["lang_goal"]
    envwrap.restore(env, envwrap.snapshot(env))
    assert env.step(envwrap.expert(env)())[4]["lang_goal"] != goal
    env.close()
    assert envwrap.load(tmp_path)[0].instructions == [goal]
