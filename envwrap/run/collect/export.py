"""Where a collection's episodes are kept, and how they reach another format."""

import json
from pathlib import Path

from envwrap.options import Options
from envwrap.run.collect.folder import SETTINGS, WORK
from envwrap.run.convert import check_target, convert
from envwrap.run.scratch import write_whole

_NATIVE = "envwrap"
_SHARED_ROOT = ("rlbench", "peract")  # these layouts have a folder for each task themselves


class Destination:
    """Most formats lose what resuming and replay need, so the originals stay in a folder beside `out`."""

    def __init__(self, out: Path, format: str, one_task: bool, overwrite: bool) -> None:
        check_target(format)
        self._out, self._format, self._one_task = out.expanduser().resolve(), format, one_task
        self._overwrite = overwrite
        self._writers: dict[Path, str] = {}
        self.root = self._out if format == _NATIVE else Path(f"{self._out}.envwrap")

    def folder_for(self, options: Options) -> Path:
        """Refuses now what `export` would refuse after all the work."""
        if not self._one_task and (self.root / SETTINGS).exists():
            raise FileExistsError(f"{self.root} holds one task's episodes, and several need a folder each.")
        name = options.task.name
        if (other := self._writers.setdefault(self._written(options), name)) != name:
            raise ValueError(f"{other} and {name} would both be written to {self._written(options)}.")
        own = name if self._format in _SHARED_ROOT else self._target(options).name
        folder = self.root if self._one_task else self.root / own
        if self._format != _NATIVE and not self._overwrite and not (folder / SETTINGS).exists():
            taken = self._written(options)
            if taken.is_file() or (taken.is_dir() and any(taken.iterdir())):
                raise FileExistsError(f"{taken} is in use. Choose another place, or use --overwrite.")
        return folder

    def _target(self, options: Options) -> Path:
        if self._one_task or self._format in _SHARED_ROOT:
            return self._out
        name = options.task.name
        if self._format == "ravens" and name.startswith("ravens_"):
            mode = options.task_options.get("mode") or "train"
            return self._out / f"{name.removeprefix('ravens_').replace('_', '-')}-{mode}"
        return self._out / name

    def _written(self, options: Options) -> Path:
        own = options.task.name.removeprefix("rlbench_").removeprefix("tabletop_")
        return self._target(options) / own if self._format in _SHARED_ROOT else self._target(options)

    def export(self, options: Options, folder: Path) -> list[str]:
        """Gives the notes on what the format cannot hold. An export that is up to date is left alone."""
        count, record = sum(1 for _ in folder.glob("*.h5")), folder / WORK / "exported.json"
        if self._format == _NATIVE or not count:
            return []
        done = json.loads(record.read_bytes()) if record.exists() else {}
        if done.get("episodes") != count or not self._written(options).exists():
            summary = convert(folder, self._target(options), self._format, overwrite=True)
            done = {"episodes": count, "notes": summary["notes"]}
            write_whole(record, json.dumps(done).encode())
        return list(done["notes"])
