"""`collect` when disks, policies, workers and users get in its way."""

import errno
import itertools
import json
import os
import signal
import subprocess
import threading
import tracemalloc
from pathlib import Path

import psutil
import pytest

import envwrap
from envwrap.cli.main import main
from envwrap_tests.support import faulty_envs
from envwrap_tests.support.collect_fixtures import NOISY, collect, lottery  # noqa: F401
from envwrap_tests.support.helpers import assert_same, contents, environment, python_command, wait_for
from envwrap_tests.support.toy_models import Brightness


def test_other_peoples_files_are_safe(in_process, tmp_path):
    (tmp_path / "weights.h5").write_text("mine")
    with pytest.raises(FileExistsError, match="something else"):
        collect(tmp_path, overwrite=True)
    with pytest.raises(FileExistsError, match="it is a file"):
        collect(tmp_path / "weights.h5", overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_text_never_turns_overwriting_on(in_process, tmp_path):
    collect(tmp_path, 2)
    with pytest.raises(ValueError, match="overwrite must be True or False"):
        collect(tmp_path, 1, seed=1, overwrite="false")
    with pytest.raises(ValueError, match="overwrite must be True or False"):
        envwrap.embed_dataset(tmp_path, Brightness(), overwrite="false")
    assert len(envwrap.load(tmp_path)) == 2


def test_a_full_disk_stops_the_run_and_room_resumes_it(in_process, tmp_path, monkeypatch):
    collect(tmp_path / "whole")
    write, calls = Path.write_bytes, itertools.count()

    def fill_up(path, content):
        if next(calls) < 4:
            return write(path, content)
        write(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(Path, "write_bytes", fill_up)
        collect(tmp_path / "out", workers=1)
    assert_same(contents(tmp_path / "out"), contents(tmp_path / "whole")[:2])
    assert not list(tmp_path.rglob("*.partial"))
    collect(tmp_path / "out")
    assert_same(contents(tmp_path / "out"), contents(tmp_path / "whole"))


def test_planning_a_million_episodes_takes_no_memory(in_process, tmp_path):
    tracemalloc.start()
    with pytest.raises(RuntimeError, match="The policy failed"):
        envwrap.collect("varied_*", tmp_path, 1_000_000, policy=faulty_envs.mistaken)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6  # less than one number for each


def test_an_error_in_the_policy_stops_the_run_with_its_traceback(tmp_path, capsys):
    line = f"collect lottery --policy {faulty_envs.__name__}:mistaken --workers 1 --out {tmp_path / 'out'}"
    assert main(line.split()) == 1
    assert 'in mistaken\n    return observation["no such key"]' in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("workers", [0, 1])
def test_an_envs_error_arrives_as_itself_with_its_attempt(tmp_path, workers):
    error = OSError(errno.ENODEV, "No such device")
    envwrap.register("unplugged", lambda: faulty_envs.Raises(error))
    with pytest.raises(OSError) as caught:
        envwrap.collect("unplugged", tmp_path / "out", policy="zero", workers=workers)
    assert (caught.value.errno, str(caught.value)) == (errno.ENODEV, str(error))
    assert (caught.value is error) == (workers == 0)
    attempt, *worker_traceback = caught.value.__notes__
    assert attempt.startswith("In attempt 0 of unplugged, with seed ")
    assert ["in step" in note for note in worker_traceback] == [True] * workers
    assert not list(tmp_path.iterdir())


def test_no_workers_give_the_same_episodes_and_take_no_timeout(in_process, tmp_path):
    assert collect(tmp_path / "here", workers=0) == collect(tmp_path / "there", workers=2)
    assert_same(contents(tmp_path / "here"), contents(tmp_path / "there"))
    with pytest.raises(ValueError, match="workers=0"):
        collect(tmp_path / "timed", workers=0, timeout=5)


def test_a_policys_physics_error_is_not_a_failed_attempt():
    def planner(observation, info):
        raise envwrap.PhysicsError("my own model blew up")

    with pytest.raises(RuntimeError, match="The policy failed") as caught:
        collect(None, dry_run=True, policy=planner, workers=0)
    assert isinstance(caught.value.__cause__, envwrap.PhysicsError)


def test_a_task_that_cannot_be_sent_says_why():
    lock = threading.Lock()
    envwrap.register("locked", lambda: lock and faulty_envs.Lottery(odds=1.0))
    with pytest.raises(TypeError, match=r"'locked' cannot be sent.*_thread.lock.*workers=0"):
        envwrap.collect("locked", dry_run=True, policy="zero", workers=1)
    assert envwrap.collect("locked", dry_run=True, policy="zero", workers=0)[0]["kept"]


@pytest.mark.slow
def test_a_worker_that_dies_or_hangs_costs_nothing_and_one_that_always_dies_its_attempt(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("TROUBLE", str(tmp_path))
    before = set(psutil.Process().children())
    (report,) = collect(tmp_path / "troubled", 5, policy=faulty_envs.unlucky, timeout=2, workers=2)
    assert (tmp_path / "killed").exists() and (tmp_path / "hung").exists() and not report["crashed"]
    monkeypatch.setenv("FATAL_SEED", str(report["kept"][1]))
    (short,) = collect(tmp_path / "fatal", 4, policy=faulty_envs.fatal, workers=1)
    assert short["crashed"] == [report["kept"][1]] and "exit code 7" in short["reasons"][report["kept"][1]]
    troubled = contents(tmp_path / "troubled")
    assert_same(contents(tmp_path / "fatal"), troubled[:1] + troubled[2:])
    assert set(psutil.Process().children()) <= before


@pytest.mark.slow
def test_ctrl_c_and_kills_leave_whole_episodes_and_no_worker(in_process, tmp_path):
    out = tmp_path / "out"
    code = """
        import signal, sys, envwrap, envwrap.cli.main
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
        envwrap.register("lottery", "envwrap_tests.support.faulty_envs:Lottery")
        sys.exit(envwrap.cli.main.main(sys.argv[1:]))
    """
    line = (
        f"collect lottery --pause 0.02 --episodes 9999 --attempts 9 --workers 2 --policy {NOISY} --out {out}"
    )
    for stop, count in ((signal.SIGINT, 3), (signal.SIGKILL, 8)):
        variables = environment(TMPDIR=tmp_path)
        run = subprocess.Popen(python_command(code, *line.split()), env=variables, stderr=subprocess.PIPE)
        wait_for(lambda count=count: len(list(out.glob("*.h5"))) >= count)
        workers = psutil.Process(run.pid).children()
        with pytest.raises(OSError, match="Another run"):
            collect(out, pause=0.02)
        os.kill(run.pid, stop)
        complaint = run.communicate()[1]
        if stop == signal.SIGINT:
            assert (run.returncode, complaint) == (130, b"envwrap: interrupted\n")
            assert [path.name for path in tmp_path.iterdir()] == ["out"]
        wait_for(lambda workers=workers: all(map(has_ended, workers)))
        assert len(workers) == 2 and count <= len(contents(out))
    (report,) = collect(out, len(contents(out)) + 5, pause=0.02)
    collect(tmp_path / "whole", len(report["kept"]))
    assert_same(contents(out), contents(tmp_path / "whole"))
    assert json.loads((out / "collect.json").read_text())["pause"] == 0.02


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
