"""Strikes a writer at each of its file operations in turn, in a process that has loaded file_faults.c."""

import ctypes
import errno
import gc
import os
import shutil
import signal
import sys
import warnings
from pathlib import Path

import numpy as np

import envwrap
from envwrap.data.files import MOVING, list_visible
from envwrap.data.formats.envwrap_hdf5 import amending, episode_writer
from envwrap.data.loading import open_dataset
from envwrap.data.normalization import write_arrays
from envwrap.data.video import write_video
from envwrap.data.viewer.page import write_page
from envwrap_tests.support.toy_datasets import counting, record, two_counts
from envwrap_tests.support.toys import Counter

FAULTS = "fail once", "fail from now on", "kill", "interrupt"
SYNC, DELETE = 1, 2


def visible(folder):
    return [path for entry in list_visible(folder) for path in (entry, *visible(entry))]


def files_in(folder):
    """All the bytes in a folder, but for what is still being written."""
    entries = [entry for entry in os.scandir(folder) if not entry.name.endswith(".partial")]
    return {each.name: files_in(each) if each.is_dir() else Path(each).read_bytes() for each in entries}


def loaded(path):
    """Every number of a dataset, or None if there is none."""
    if not (path.is_file() or list_visible(path)) and not list(path.parent.rglob(MOVING)):
        return None
    try:
        episodes = envwrap.load(path)
    except FileNotFoundError:
        return None
    return [
        [
            np.asarray(each).tolist()
            for each in (*episode.observations.values(), episode.actions, episode.rewards)
        ]
        + [episode.terminated]
        for episode in episodes
    ]


class Writer:
    """`prepare` makes the old output in a folder, `write` the new one, and `state` tells them apart."""

    keeps_old_on_error = False

    def __init__(self, sources):
        self.sources = sources

    def prepare(self, folder):
        pass

    def allows(self, state, old, new):
        return state in (old, new)

    def write_again(self, folder):
        self.write(folder)


class Convert(Writer):
    keeps_old_on_error = True

    def __init__(self, sources, to, name="out", fresh=False, **options):
        self.sources, self.to, self.name, self.fresh, self.options = sources, to, name, fresh, options

    def prepare(self, folder):
        if not self.fresh:
            envwrap.convert(self.sources / "old", folder / self.name, self.to, **self.options)
            home = folder / self.name if (folder / self.name).is_dir() else folder
            (home / "README.md").write_text("mine")

    def write(self, folder):
        source = self.sources / ("old" if self.options.get("val_split") else "new")
        options = self.options | ({"seed": 1, "fps": 3} if self.options.get("val_split") else {})
        envwrap.convert(source, folder / self.name, self.to, overwrite=True, **options)

    def state(self, folder):
        parts = ("train", "val") if self.options.get("val_split") else ("",)
        episodes = [loaded(folder / self.name / part) for part in parts]
        files = [path for path in visible(folder) if path.is_file()]
        beside = [path for path in files if path.name.endswith(("summary.json", "normalization.npz", ".md"))]
        return episodes, len(files), [path.read_bytes() for path in beside]


class Record(Writer):
    """Two more episodes, each of which goes to disk in several parts."""

    def prepare(self, folder):
        self.write(folder, lengths=[1])

    def write(self, folder, lengths=(3, 2)):
        held, episode_writer._HELD_BYTES = episode_writer._HELD_BYTES, 200
        try:
            for length in lengths:
                with envwrap.wrappers.Recorder(Counter(end=length), folder / "out") as env:
                    env.reset()
                    while not env.step(np.zeros(2))[2]:
                        pass
        finally:
            episode_writer._HELD_BYTES = held

    def state(self, folder):
        return loaded(folder / "out")

    def allows(self, state, old, new):
        """An interrupt leaves the start of the last episode, as truncated."""
        *whole, (*arrays, terminated) = state
        *expected, _ = new[len(whole)]
        is_start = all(rows == full[: len(rows)] for rows, full in zip(arrays, expected, strict=True))
        return whole == new[: len(whole)] and is_start and terminated == (arrays == expected)

    def write_again(self, folder):
        for path in list_visible(folder / "out", "*.h5")[1:]:
            path.unlink()
        self.write(folder)


class Collect(Writer):
    def __init__(self, sources, overwrite):
        self.overwrite = overwrite
        envwrap.register("counter", Counter)

    def collect(self, folder, episodes, **options):
        envwrap.collect("counter", folder / "out", episodes, policy="random", end=2, workers=0, **options)

    def prepare(self, folder):
        self.collect(folder, 2 if self.overwrite else 1, seed=int(self.overwrite))
        (folder / "out/weights.h5").write_text("mine")

    def write(self, folder):
        self.collect(folder, 2, overwrite=self.overwrite)

    def state(self, folder):
        episodes = loaded(folder / "out")
        assert (folder / "out/weights.h5").read_text() == "mine"
        return episodes

    def allows(self, state, old, new):
        return state == old or (state == new[: len(state)] and (self.overwrite or len(state) > len(old)))

    def write_again(self, folder):
        try:
            self.collect(folder, 2)
        except ValueError as error:
            assert self.overwrite and "other settings" in str(error)
            self.write(folder)


class OneFile(Writer):
    def __init__(self, sources, name, write):
        self.sources, self.name, self._write = sources, name, write

    def prepare(self, folder):
        (folder / self.name).write_text("old")

    def write(self, folder):
        self._write(self.sources, folder / self.name)

    def state(self, folder):
        return [path.read_bytes() for path in visible(folder)]


class Amend(Writer):
    def prepare(self, folder):
        shutil.copytree(self.sources / "new", folder / "out")

    def write(self, folder):
        amending.set_entry(next(folder.glob("out/*.h5")), ("clip_video",), np.ones((2, 4)), {})

    def state(self, folder):
        return loaded(folder / "out")


def writer_named(name, sources):
    frames = np.zeros((2, 8, 8, 3), np.uint8)
    others = {
        "new folder": lambda: Convert(sources, "envwrap", "a/b", fresh=True),
        "new file": lambda: Convert(sources, "robomimic", fresh=True, normalize=True),
        "normalised npz": lambda: Convert(sources, "npz", normalize=True),
        "split": lambda: Convert(sources, "npz", val_split=0.5),
        "zip": lambda: Convert(sources, "zarr", "out.zarr.zip"),
        "record": lambda: Record(sources),
        "collect": lambda: Collect(sources, overwrite=False),
        "collect again": lambda: Collect(sources, overwrite=True),
        "embed": lambda: Amend(sources),
        "statistics": lambda: OneFile(sources, "a.npz", lambda _, path: write_arrays(path, {"a": frames})),
        "video": lambda: OneFile(sources, "a.mp4", lambda _, path: write_video(path, frames, 10)),
        "page": lambda: OneFile(
            sources, "a.html", lambda sources, path: write_page(open_dataset(sources / "new"), range(1), path)
        ),
    }
    return others[name]() if name in others else Convert(sources, name)


class Trial:
    """One writer, in a folder that begins as its old output each time."""

    def __init__(self, writer, root):
        self.writer, self.library = writer, ctypes.CDLL(os.environ["LD_PRELOAD"])
        self.folder, self.template = root / "struck", root / "template"
        self.folder.mkdir(parents=True)
        writer.prepare(self.folder)
        shutil.copytree(self.folder, self.template)
        self.old, self.old_files = writer.state(self.folder), files_in(self.folder)
        assert self.run(1 << 30, "fail once") is None
        self.count, self.new = self.operations(), writer.state(self.folder)
        assert self.new != self.old and self.count > 2
        self.check_all_is_synced()

    def operations(self):
        return ctypes.c_int.in_dll(self.library, "operations").value

    def logged(self, name):
        """The "kinds" or the "inodes" of the latest run's operations."""
        return list((ctypes.c_long * self.operations()).in_dll(self.library, name))

    def check_all_is_synced(self):
        """Each file and folder of the output was synced after its last change, so it outlives a power cut."""
        kinds, inodes = self.logged("kinds"), self.logged("inodes")
        last = {inode: kind for kind, inode in zip(kinds, inodes, strict=True) if kind != DELETE}
        paths = self.folder, *visible(self.folder)
        assert not (left := [path for path in paths if last.get(path.stat().st_ino, SYNC) != SYNC]), left

    def run(self, number, fault):
        """Write, with a fault at one operation. Return what was raised."""
        self.library.arm(bytes(self.folder), number, FAULTS.index(fault))
        try:
            self.writer.write(self.folder)
        except (OSError, KeyboardInterrupt) as error:
            return error
        finally:
            self.library.arm(b"", 0, 0)

    def begin_again(self):
        if files_in(self.folder) != self.old_files:
            shutil.rmtree(self.folder)
            shutil.copytree(self.template, self.folder)
        for path in self.unfinished():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def unfinished(self):
        folders = self.folder, self.folder / "out/.collect", *visible(self.folder)
        return [path for folder in folders for path in folder.glob(".*.partial")]

    def kill(self, number):
        self.begin_again()
        if not (child := os.fork()):
            try:
                self.run(number, "kill")
            finally:
                os._exit(0)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL

    def strike(self, number, fault):
        writer = self.writer
        if fault == "kill":
            struck = self.kill(number)
            error, was_moving = SystemExit(), any(self.folder.rglob(MOVING))
        else:
            self.begin_again()
            error, was_moving = self.run(number, fault), False
            struck = self.operations() > number
        if not struck:  # Zarr's threads may both make one folder, so a run can have a few operations fewer
            assert number > self.count - 10 and writer.state(self.folder) == self.new
            return
        state = self.old if files_in(self.folder) == self.old_files else writer.state(self.folder)
        assert writer.allows(state, self.old, self.new) if error else state == self.new
        if fault == "interrupt":
            assert isinstance(error, KeyboardInterrupt)
        elif isinstance(error, OSError):
            assert error.errno == errno.ENOSPC and ".partial" not in str(error), repr(error)
            assert state == self.old or not writer.keeps_old_on_error
        if error and fault in ("fail once", "interrupt") and self.logged("kinds")[number] != DELETE:
            assert not self.unfinished()
        if was_moving:  # the same command works too, when no `load` has come first
            self.kill(number)
        if was_moving or (fault == "kill" and not writer.keeps_old_on_error):
            writer.write_again(self.folder)
            assert writer.state(self.folder) == self.new


def main(root, most, *names):
    """Strike each writer with each fault, at "all" of its operations or at up to `most`, evenly spread."""
    root, swallowed = Path(root), []
    signal.signal(signal.SIGINT, signal.default_int_handler)
    warnings.simplefilter("ignore")
    sys.unraisablehook = lambda event: swallowed.append(repr(event.exc_value))
    two_counts(root / "old"), record(root / "new", [counting(1, 50, terminated=True)])
    for name in names:
        trial = Trial(writer_named(name, root), root / "trials" / name)
        gc.freeze()  # so that forks are cheap
        for turn, fault in enumerate(FAULTS):
            stride = 1 if most == "all" else -(-trial.count // int(most))
            for number in range(turn * stride // len(FAULTS), trial.count, stride):
                try:
                    trial.strike(number, fault)
                    assert not swallowed, swallowed
                except BaseException as error:
                    error.add_note(f"{name}: {fault} at operation {number} of {trial.count}")
                    raise
        print(name, trial.count, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
