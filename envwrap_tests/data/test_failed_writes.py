"""Every writer on a full disk, killed, and interrupted."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import warnings

import pytest

import envwrap
from envwrap.data import lazy_arrays, moves
from envwrap.data.conversion import preparation
from envwrap.data.files import MOVING
from envwrap.data.formats.envwrap_hdf5 import reader
from envwrap.data.formats.registry import BUILT_IN
from envwrap.data.formats.shared import hdf5_writing
from envwrap_tests.support.helpers import ROOT, environment, lacking, python_command, run_python
from envwrap_tests.support.toy_datasets import contents, counting, record, two_counts

FORMATS = [name for name, format in BUILT_IN.items() if format.write]
OTHER_WRITERS = (
    *("new folder", "new file", "normalised npz", "split", "zip"),
    *("record", "collect", "collect again", "embed", "statistics", "video", "page"),
)


@pytest.fixture(scope="module")
def fault_library(tmp_path_factory):
    if not shutil.which("cc"):
        lacking("there is no C compiler")
    library = tmp_path_factory.mktemp("faults") / "file_faults.so"
    source = ROOT / "envwrap_tests/support/file_faults.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


@pytest.mark.slow
@pytest.mark.parametrize(
    ("writers", "most"),
    [(["normalised npz", "record"], "all"), (FORMATS, 6), (OTHER_WRITERS, 6)],
    ids=["each operation", "formats", "others"],
)
def test_a_fault_at_any_file_operation_leaves_the_old_or_the_new(writers, most, fault_library, tmp_path):
    """With EXHAUSTIVE set, every writer is struck at each of its operations."""
    most = "all" if os.environ.get("EXHAUSTIVE") else most
    command = [sys.executable, "-m", "envwrap_tests.support.file_faults", tmp_path, str(most), *writers]
    done = subprocess.run(command, env=environment(LD_PRELOAD=fault_library), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [line.rpartition(" ")[0] for line in done.stdout.splitlines()] == list(writers)


WRITE_WITHOUT_ROOM = """
    import errno, resource, shutil, sys, warnings
    from pathlib import Path
    import numpy as np, envwrap
    from envwrap.data.loading import open_dataset
    from envwrap.data.video import write_video
    from envwrap.data.viewer.page import write_page
    from envwrap_tests.support.toy_datasets import Script, contents, record

    warnings.simplefilter("ignore")
    root, disk, how = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
    frames = np.random.default_rng(0).integers(0, 256, (9, 64, 64, 3), np.uint8)
    script = Script({"state": np.zeros((9, 2)), "pixels": frames}, np.zeros((8, 1)), np.zeros(8))
    source = record(root / "source", [script])

    def convert(to, path):
        envwrap.convert(source, path, to, overwrite=True, cameras=["pixels"] if "dppo" in to else None)

    writers = {to: lambda path, to=to: convert(to, path) for to in sys.argv[4:]}
    writers |= {name: lambda path: write_video(path, frames, 10) for name in ("a.mp4", "a.gif")}
    writers["a.html"] = lambda path: write_page(open_dataset(source), range(1), path)
    for name, write in writers.items():
        write(disk / name)
        before = contents(disk)
        for room in (0, 8192):
            if how == "full":
                (disk / ".filler").write_bytes(bytes(shutil.disk_usage(disk).free - room))
            else:
                resource.setrlimit(resource.RLIMIT_FSIZE, (room // 4 + 1024, resource.RLIM_INFINITY))
            try:
                write(disk / name)
                sys.exit(f"{name} was written")
            except OSError as error:
                assert error.errno == (errno.ENOSPC if how == "full" else errno.EFBIG), repr(error)
                assert error.strerror.startswith(f"Could not write {disk / name}: "), repr(error)
                assert error.__suppress_context__ or not error.__context__
            resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            (disk / ".filler").unlink(missing_ok=True)
            assert contents(disk) == before, name
"""


def in_own_mount(options, folder, command):
    """Run a command that alone sees a tmpfs at `folder`."""
    folder.mkdir(exist_ok=True)
    mounted = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o {options} tmpfs "$0" && exec "$@"', folder]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("mounting is not allowed here")
    return subprocess.run([*mounted, *command], env=environment(), capture_output=True, text=True)


@pytest.mark.slow
def test_a_full_file_system_gives_one_error_and_keeps_the_old_output(tmp_path):
    command = python_command(WRITE_WITHOUT_ROOM, tmp_path, tmp_path / "disk", "full", *FORMATS)
    done = in_own_mount("size=16m", tmp_path / "disk", command)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
def test_a_limit_on_file_sizes_does_the_same(tmp_path):
    assert run_python(WRITE_WITHOUT_ROOM, tmp_path, tmp_path / "disk", "limit", *FORMATS).stderr == ""


@pytest.mark.slow
def test_a_recording_that_cannot_be_added_to_is_refused_at_make(tmp_path):
    code = """
        import subprocess, sys, envwrap
        from envwrap_tests.support.toys import Counter
        envwrap.wrap(Counter(), record=sys.argv[1]).close()
        subprocess.run(["mount", "-o", "remount,bind,ro", sys.argv[1]], check=True)
        envwrap.wrap(Counter(), record=sys.argv[1])
    """
    done = in_own_mount("size=16m", tmp_path, python_command(code, tmp_path))
    assert done.stderr.endswith(f"Cannot record to {tmp_path}: Read-only file system\n")


@pytest.mark.slow
def test_a_split_on_another_disk_is_replaced(tmp_path):
    code = """
        import sys, envwrap
        for fps in (1, 2):
            summary = envwrap.convert(*sys.argv[1:], "zarr", val_split=0.5, fps=fps, overwrite=True)
        print(envwrap.load(summary["output"][1])[0].meta["fps"])
    """
    (tmp_path / "out").mkdir()
    command = python_command(code, two_counts(tmp_path / "source"), tmp_path / "out")
    done = in_own_mount("size=16m", tmp_path / "out/val", command)
    assert done.returncode == 0 and float(done.stdout) == 2, done.stderr


@pytest.mark.slow
def test_ctrl_c_in_h5pys_finalisers_arrives_while_a_dataset_is_read(tmp_path):
    code = """
        import signal, sys, time, envwrap
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def profile(frame, event, _):
            if event == "call" and frame.f_code.co_qualname.endswith("<locals>.remove"):  # weakref's callback
                sys.setprofile(None)
                signal.raise_signal(signal.SIGINT)

        episodes = envwrap.load(sys.argv[1])
        try:
            sys.setprofile(profile)
            episodes[0].actions, time.sleep(20)
        except KeyboardInterrupt:
            print("arrived")
    """
    assert run_python(code, two_counts(tmp_path)).stdout == "arrived\n"


@pytest.mark.parametrize("to", ["robomimic", "minari", "d4rl", "aloha", "envwrap"])
def test_ctrl_c_does_not_wait_for_a_whole_hdf5_file(to, tmp_path, monkeypatch):
    source, blocks, read = record(tmp_path / "source", [counting(40, side=64)]), [], reader._inflate
    monkeypatch.setattr(lazy_arrays, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(preparation, "_SMALL_BYTES", 0)

    def counted(*arguments):
        if arguments[-1].ndim == 4 and hdf5_writing._current.get(None):
            blocks.append(1)
            if len(blocks) == 3:
                signal.raise_signal(signal.SIGINT)
        read(*arguments)

    monkeypatch.setattr(reader, "_inflate", counted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        envwrap.convert(source, tmp_path / "out", to)
    signal.signal(signal.SIGINT, before)
    assert len(blocks) < 6 and list(tmp_path.iterdir()) == [source]


@pytest.fixture
def killed(tmp_path, monkeypatch):
    """Two episodes in `out`, whose replacement by one was killed just before it became final."""
    source, out = two_counts(tmp_path / "source"), tmp_path / "out"
    envwrap.convert(source, out, "npz")

    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(moves, "_end", die), patch.setattr(moves, "_undo", die)
        envwrap.convert(source, out, "npz", max_episodes=1, overwrite=True)
    assert len(list(out.glob("*.npz"))) == 1
    return out


def test_the_old_dataset_comes_back_in_a_copy_too(killed, tmp_path):
    with pytest.warns(UserWarning, match="what was there before is back"):
        assert len(envwrap.load(shutil.copytree(killed, tmp_path / "copy"))) == 2
    assert not list((tmp_path / "copy").glob(".*"))


def test_what_was_written_after_the_kill_is_not_undone(killed):
    next(killed.glob("*.npz")).write_text("my later work")
    before = contents(killed)
    with pytest.raises(ValueError, match=f"has changed since.*delete .*{MOVING}"):
        envwrap.load(killed)
    assert contents(killed) == before


@pytest.mark.parametrize("place", ["../thesis.tex", "link/thesis.tex", "{root}/thesis.tex", ".."])
def test_a_journal_from_elsewhere_moves_nothing_outside_its_folder(place, killed, tmp_path):
    (thesis := tmp_path / "thesis.tex").write_text("precious")
    (killed / "link").symlink_to(tmp_path)
    entry = {"place": place.format(root=tmp_path), "hidden": "new/taken", "stamp": moves._stamp(thesis)}
    journal = killed / MOVING / "moves.json"
    journal.write_text(json.dumps([*json.loads(journal.read_text()), entry]))
    with pytest.raises(ValueError, match="lies outside"):
        envwrap.load(killed)
    assert thesis.read_text() == "precious"


def test_nor_through_a_link_that_it_moves_into_place_itself(killed, tmp_path):
    (thesis := tmp_path / "thesis.tex").write_text("precious")
    (killed / MOVING / "old/link").symlink_to(tmp_path)
    taking = {"place": "link/thesis.tex", "hidden": "new/taken", "stamp": moves._stamp(thesis)}
    linking = {"place": "link", "hidden": "old/link", "stamp": None}
    (killed / MOVING / "moves.json").write_text(json.dumps([taking, linking]))
    with pytest.raises(ValueError, match="lies outside"):
        envwrap.load(killed)
    assert thesis.read_text() == "precious"


def test_a_reader_waits_for_moves_that_are_under_way(tmp_path, monkeypatch):
    source, out, end, seen = two_counts(tmp_path / "source"), tmp_path / "out", moves._end, []
    envwrap.convert(source, out, "npz")
    reader = threading.Thread(target=lambda: seen.append(len(envwrap.load(out))))

    def slow(*arguments):
        reader.start(), reader.join(0.3)
        assert not seen
        end(*arguments)

    monkeypatch.setattr(moves, "_end", slow)
    envwrap.convert(source, out, "npz", max_episodes=1, overwrite=True)
    reader.join()
    assert seen == [1]


def test_conversions_into_one_folder_take_turns(tmp_path):
    source = two_counts(tmp_path / "source")
    paths = [tmp_path / f"{index}.hdf5" for index in range(6)]
    threads = [threading.Thread(target=envwrap.convert, args=(source, path, "robomimic")) for path in paths]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert [len(envwrap.load(path)) for path in paths] == [2] * 6 and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(("to", "last"), [("envwrap", "*1.h5"), ("npz", "1-*.npz"), ("aloha", "*1.hdf5")])
def test_a_missing_last_episode_is_noticed(to, last, tmp_path):
    envwrap.convert(two_counts(tmp_path / "source"), out := tmp_path / "out", to)
    with warnings.catch_warnings(action="error"):
        envwrap.load(out)
    next(out.glob(last)).unlink()
    with pytest.warns(UserWarning, match=r"it has 1 of the 2 that summary\.json lists"):
        envwrap.load(out)
