"""Where a collection's episodes are recorded, and their export to another format."""

import json
import urllib.parse
from pathlib import Path

from envwrap.config import EnvConfig
from envwrap.data.formats.envwrap_hdf5.listing import episode_files
from envwrap.data.formats.registry import RECORDING_FORMAT
from envwrap.run.collect.folder import HIDDEN_FOLDER, SETTINGS_FILE
from envwrap.run.convert import check_writable, convert
from envwrap.run.scratch import write_atomically


def _folder_name(task: str) -> str:
    """Return a task's name as one part of a path. A Gymnasium id may have a slash."""
    return urllib.parse.quote(task, safe=":")


class Destination:
    """The output of `collect`, in any format.

    Most formats lose what resuming and replay need, so the recordings then stay in a folder beside `out`.
    """

    def __init__(self, out: Path, format: str, one_task: bool, overwrite: bool) -> None:
        self._format_name, self._format = format, check_writable(format)
        self._out, self._one_task, self._overwrite = out.expanduser().resolve(), one_task, overwrite
        self._exports = format != RECORDING_FORMAT.name
        self._task_by_path: dict[Path, str] = {}
        self.root = Path(f"{self._out}.envwrap") if self._exports else self._out

    def folder_for(self, options: EnvConfig) -> Path:
        """Return the folder to record a task in. Refuse now what `export` would refuse after all the work."""
        if not self._one_task and (self.root / SETTINGS_FILE).exists():
            raise FileExistsError(f"{self.root} holds one task's episodes, and several need a folder each.")
        name, (destination, written) = options.task.name, self._paths(options)
        if (other := self._task_by_path.setdefault(written, name)) != name:
            raise ValueError(f"{other} and {name} would both be written to {written}.")
        subfolder = _folder_name(name) if self._format.task_folder else destination.name
        folder = self.root if self._one_task else self.root / subfolder
        in_use = written.is_file() or (written.is_dir() and any(written.iterdir()))
        if self._exports and in_use and not self._overwrite and not (folder / SETTINGS_FILE).exists():
            raise FileExistsError(f"{written} is in use. Choose another place, or use overwrite=True.")
        return folder

    def _paths(self, options: EnvConfig) -> tuple[Path, Path]:
        """Return the destination to give to `convert`, and the part of it that is this task's alone."""
        name = _folder_name(options.task.name)
        if self._format.task_folder:
            return self._out, self._out / self._format.task_folder(name)
        subfolder = self._format.collection_folder(name, options.task_options)
        destination = self._out if self._one_task else self._out / subfolder
        return destination, destination

    def export(self, options: EnvConfig, folder: Path) -> list[str]:
        """Convert a task's recordings, unless that is up to date. Return the notes on what was lost."""
        count, record = len(episode_files(folder)), folder / HIDDEN_FOLDER / "exported.json"
        if not self._exports or not count:
            return []
        destination, written = self._paths(options)
        done = json.loads(record.read_bytes()) if record.exists() else {}
        if done.get("episodes") != count or not written.exists():
            summary = convert(folder, destination, self._format_name, overwrite=True)
            done = {"episodes": count, "notes": summary["notes"]}
            write_atomically(record, json.dumps(done).encode())
        return list(done["notes"])
