import itertools
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import envwrap
from envwrap.cli.main import main
from envwrap.run import executors, jobs
from envwrap.run.collect.attempts import AttemptHandler, AttemptResult
from envwrap.run.collect.folder import CollectionFolder
from envwrap.run.collect.scheduler import AttemptScheduler
from envwrap.run.scratch import EpisodeFiles
from envwrap_tests.support import faulty_envs
from envwrap_tests.support.collect_fixtures import NOISY, collect, lottery, seeds_in  # noqa: F401
from envwrap_tests.support.helpers import assert_same, contents, mp4_frames
from envwrap_tests.support.rlbench_fixtures import standin  # noqa: F401


def test_the_dataset_is_the_first_successes(in_process, tmp_path):
    (everything,) = collect(tmp_path / "all", 30, keep_failures=True)
    (report,) = collect(tmp_path / "best", 6, workers=3)
    tried = seeds_in(tmp_path / "all")
    assert tried == everything["kept"] and len(set(tried)) == 30
    winners = [seed for seed in tried if faulty_envs.fate(seed)[0]][:6]
    assert seeds_in(tmp_path / "best") == report["kept"] == winners
    assert (
        report["failed"] == [seed for seed in tried[: tried.index(winners[-1])] if seed not in winners] != []
    )
    assert not set(collect(None, 30, seed=1, dry_run=True)[0]["kept"]) & set(tried)

    # A demonstration that raises is one more failure, and leaves nothing of itself.
    (broken,) = collect(tmp_path / "broken", 12, breaks=True)
    assert set(broken["reasons"].values()) == {"no room on the table", "it blew up"}
    assert_same(contents(tmp_path / "broken")[:6], contents(tmp_path / "best"))


@settings(max_examples=60, deadline=None)
@given(st.lists(st.booleans(), min_size=18, max_size=18), st.randoms(use_true_random=False))
def test_no_order_of_finishing_or_dying_changes_the_episodes(tmp_path_factory, wins, random):
    folder = tmp_path_factory.mktemp("run")
    for life in itertools.count():
        scheduler, running = (
            AttemptScheduler("task", None, 6, 18, int, CollectionFolder(folder, {}, False)),
            [],
        )
        scheduler.number_episodes()
        while not scheduler.is_over() and (life > 5 or random.random() < 0.9):
            while len(running) < 4 and scheduler.is_due():
                running.append(scheduler.start())
            attempt = running.pop(random.randrange(len(running)))
            kept = AttemptResult("kept", "", EpisodeFiles(None, b"%d" % attempt.number))
            scheduler.finish(attempt, kept if wins[attempt.number] else AttemptResult("failed", "no"))
            shown = [int(path.read_bytes()) for path in sorted(folder.glob("*.h5"))]
            assert shown == np.flatnonzero(wins)[: len(shown)].tolist()
        if scheduler.is_over():
            break
    assert [int(path.read_bytes()) for path in sorted(folder.glob("*.h5"))] == np.flatnonzero(wins)[
        :6
    ].tolist()


def test_extending_mending_and_overwriting(in_process, tmp_path, monkeypatch):
    out = tmp_path / "out"
    collect(tmp_path / "whole", 7)
    collect(out, 3)
    with (out / ".collect/attempts.jsonl").open("a") as ledger:
        ledger.write('{"variation": nu')
    (out / "episode0000001.h5").unlink()
    collect(out, 7, workers=3)
    assert_same(contents(out), contents(tmp_path / "whole"))

    with monkeypatch.context() as patch:  # a finished run needs no worker, and opens no episode
        patch.setattr(executors, "run_in_workers", None)
        patch.setattr(h5py, "File", None)
        assert len(collect(out, 2)[0]["kept"]) == 7

    (out / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="seed was 0, and is now 1; odds was the default, and is now 0"):
        collect(out, odds=0.9, seed=1)
    with pytest.raises(ValueError, match="policy was"):
        collect(out, policy="random")
    with pytest.raises(TypeError):
        collect(out, odds="high", overwrite=True)
    with pytest.raises(envwrap.ShortfallError):
        collect(out, odds=0.0, overwrite=True)
    assert_same(contents(out), contents(tmp_path / "whole"))
    (report,) = collect(out, 2, seed=1, overwrite=True)
    assert seeds_in(out) == report["kept"] and len(report["kept"]) == 2
    assert (out / "notes.txt").read_text() == "mine"

    shutil.rmtree(out / ".collect")
    with pytest.raises(ValueError, match="hidden files"):
        collect(out, 3, seed=1)


def test_a_shortfall_is_reported_and_more_attempts_go_on_from_it(in_process, tmp_path, capsys):
    line = f"collect lottery --odds 0.1 --episodes 3 --policy random --out {tmp_path}".split()
    assert main(line) == 1
    printed = capsys.readouterr()
    with pytest.raises(envwrap.ShortfallError) as caught:
        envwrap.collect("lottery", tmp_path, 3, odds=0.1, policy="random")
    (report,) = caught.value.report
    assert len(report["kept"] + report["failed"]) == 9 and "episodes are lacking" in printed.err
    assert f"failed (no success): {', '.join(map(str, report['failed']))}" in printed.out
    assert main([*line, "--attempts", "50"]) == 0 and len(envwrap.load(tmp_path)) == 3


def test_episodes_that_a_wrapper_ends_outside_the_recorder(in_process, tmp_path):
    limit = [("time_limit", {"limit": 2})]
    (report,) = collect(tmp_path / "best", 5, wrappers=limit, workers=1)
    assert seeds_in(tmp_path / "best") == report["kept"]
    assert all(episode.infos["success"][-1] for episode in envwrap.load(tmp_path / "best"))
    (report,) = collect(tmp_path / "all", 8, wrappers=limit, workers=1, keep_failures=True)
    assert seeds_in(tmp_path / "all") == report["kept"]
    assert [e.truncated for e in envwrap.load(tmp_path / "all")] == [
        faulty_envs.fate(s)[1] > 2 for s in report["kept"]
    ]


def test_gymnasium_robotics_name_for_success(in_process):
    assert collect(None, dry_run=True, key="is_success") == collect(None, dry_run=True)


def test_random_actions_do_not_follow_the_starting_state(in_process, tmp_path):
    envwrap.collect("pusht", tmp_path, 40, policy="random", time_limit=1, keep_failures=True)
    pairs = [[*episode.observations["state"][0], *episode.actions[0]] for episode in envwrap.load(tmp_path)]
    assert np.abs(np.corrcoef(pairs, rowvar=False)[:5, 5:]).max() < 0.6


def test_resuming_tries_a_last_crash_again(in_process, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(envwrap.ShortfallError):
        patch.setattr(AttemptHandler, "__call__", lambda *_: jobs.Crashed("too slow"))
        collect(tmp_path / "out")
    assert collect(tmp_path / "out") == collect(tmp_path / "whole")


def test_workers_that_always_die_are_reported_and_fail_the_command(in_process, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(AttemptHandler, "__call__", lambda *_: jobs.Crashed("exit code 7"))
    assert main(f"collect lottery --policy zero --out {tmp_path}".split()) == 1
    printed = capsys.readouterr()
    assert "crashed (exit code 7): " in printed.out and "1 of 1 episodes are lacking" in printed.err


def test_overwriting_leaves_none_of_cliports_old_files(in_process, tmp_path):
    def names(episodes, **options):
        given = {"format": "ravens", "obs_type": "states", **options}
        envwrap.collect("ravens_block_insertion", tmp_path / "out", episodes, **given)
        return {path.name for path in tmp_path.glob("out/*/*.pkl")}

    assert names(2) == names(2, overwrite=False) == {"000000-0.pkl", "000001-2.pkl"}
    assert names(1, seed=5, overwrite=True) == {"000000-10.pkl"}


def test_a_dry_run_counts_successes_and_saves_nothing(in_process, tmp_path):
    assert collect(tmp_path / "a/b", dry_run=True, video=True, overwrite=True) == collect(tmp_path / "real")
    assert [path.name for path in tmp_path.iterdir()] == ["real"]


def test_videos_are_numbered_as_the_episodes_are(in_process, tmp_path):
    collect(tmp_path, 3, video=True, workers=3)
    videos = sorted((tmp_path / "videos").iterdir())
    assert [path.stem for path in videos] == sorted(path.stem for path in tmp_path.glob("*.h5"))
    for path, episode in zip(videos, envwrap.load(tmp_path), strict=True):
        assert [round(frame.mean() / 40) for frame in mp4_frames(path)[1]] == [*range(len(episode), -1, -1)]


def test_patterns_and_variations(in_process, tmp_path):
    def made(name, out, **options):
        report = envwrap.collect(name, tmp_path / out, 2, policy="zero", **options)
        return {(entry["task"][-1], entry["variation"]): entry["kept"] for entry in report}

    late = made("varied_*", "out", offset=2, variations=5)
    assert list(late) == [("a", 2), ("a", 3)]
    whole = made(["varied_b", "varied_a"], "out")
    assert list(whole) == [("a", 0), ("a", 1), ("a", 2), ("a", 3), ("b", 0), ("b", 1)]
    assert late.items() < whole.items() and len(set(itertools.chain(*whole.values()))) == 12
    episodes = envwrap.load(tmp_path / "out/varied_a")
    assert [episode.meta["recipe"]["variation"] for episode in episodes] == [0, 0, 1, 1, 2, 2, 3, 3]
    assert made("varied_a", "one", variation=1) == {("a", 1): whole["a", 1]}
    assert list(made("varied_a", "drawn", variations="random")) == [("a", None)]
    with pytest.raises(FileExistsError, match="one task's episodes"):
        made("varied_*", "one")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("lotery", {}, "Nearest: lottery"),
        ("nothing_*", {}, "Unknown tasks"),
        ("lottery", {"episodes": 0}, "episodes must be"),
        ("lottery", {"timeout": -1}, "positive number of seconds"),
        ("lottery", {"executor": "slurm"}, "local, ray"),
        ("lottery", {"address": "127.0.0.1:1"}, "needs the executor ray"),
        ("lottery", {"policy": "expert"}, "has no expert"),
        ("lottery", {"policy": "nowhere:act"}, "Cannot load the policy"),
        ("lottery", {"record": "there"}, "takes no record"),
        ("lottery", {"wrappers": [lambda env: env]}, "register_wrapper"),
        ("dmc_lqr_lqr_2_1", {}, "for ever"),
        ("varied_*", {"offset": 4}, "past the last variation"),
        ("varied_a", {"variation": 4}, "from 0 to 3"),
    ],
)
def test_bad_settings_leave_nothing(in_process, tmp_path, name, options, message):
    with pytest.raises(ValueError, match=message):
        envwrap.collect(name, tmp_path / "new/out", **{"policy": "zero", **options})
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_other_formats_are_written_extended_and_never_put_over_other_files(in_process, tmp_path):
    def cliport(episodes, name="ravens_block_?nsertion", **options):
        given = {"format": "ravens", "img_size": (6, 8), "mode": "val", "seed": 3, **options}
        return envwrap.collect(name, tmp_path / "cliport", episodes, **given)

    cliport(1)
    (report,) = cliport(2)
    names = sorted(path.name for path in (tmp_path / "cliport/block-insertion-val/action").iterdir())
    assert names == ["000000-7.pkl", "000001-9.pkl"] and report["notes"]
    assert cliport(1, mode="train")[0]["kept"] == [6]
    assert sorted(path.name[-4:] for path in (tmp_path / "cliport").iterdir()) == ["-val", "rain"]
    with pytest.raises(ValueError, match="before those of the test split"):
        cliport(1700)

    options = {
        "variations": 2,
        "offset": 1,
        "img_size": 8,
        "action_mode": "joint_position",
        "format": "rlbench",
    }
    envwrap.collect(["tabletop_reach_target"], tmp_path / "demos", 1, **options)
    assert sorted(path.name for path in (tmp_path / "demos/reach_target").iterdir()) == [
        "variation1",
        "variation2",
    ]
    originals = envwrap.load(tmp_path / "demos.envwrap/tabletop_reach_target")
    for written, original in zip(envwrap.load(tmp_path / "demos"), originals, strict=True):
        assert_same(written.observations["wrist_rgb"], original.observations["wrist_rgb"])
        assert_same(written.actions, original.actions)

    (tmp_path / "mine.hdf5").write_text("mine")
    with pytest.raises(FileExistsError, match="in use"):
        collect(tmp_path / "mine.hdf5", format="robomimic")
    collect(tmp_path / "new.hdf5", format="robomimic")
    assert len(envwrap.load(tmp_path / "new.hdf5")) == 4 and (tmp_path / "mine.hdf5").read_text() == "mine"


def test_rlbenchs_live_demonstrations(in_process, standin, tmp_path):  # noqa: F811
    report = envwrap.collect(
        "rlbench_reach_target", tmp_path / "out", 2, variations=2, img_size=8, timeout=60
    )
    episodes = envwrap.load(tmp_path / "out")
    assert [episode.meta["reset_info"]["variation_index"] for episode in episodes] == [0, 0, 1, 1]
    assert seeds_in(tmp_path / "out") == report[0]["kept"] + report[1]["kept"]
    with pytest.raises(ValueError, match="would both be written"):
        envwrap.collect("*[hp]_reach_target", tmp_path / "both", format="rlbench")
    for episode in episodes:
        assert episode.meta["recipe"]["action_mode"] == "joint_position" and episode.infos["success"][-1]
