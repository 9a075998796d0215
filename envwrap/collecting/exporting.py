"""Where a collection's episodes are kept, and how they reach another format."""

from pathlib import Path

from envwrap.collecting.store import SETTINGS
from envwrap.options import Options

NATIVE = "envwrap"


class Destination:
    def __init__(self, out: Path, format: str, one_task: bool, overwrite: bool) -> None:
        self._out, self._format, self._one_task = out.expanduser().absolute(), format, one_task
        self.root = self._out

    def folder_for(self, options: Options) -> Path:
        if not self._one_task and (self.root / SETTINGS).exists():
            raise FileExistsError(f"{self.root} holds one task's episodes, and several need a folder each.")
        return self.root if self._one_task else self.root / options.task.name

    def export(self, options: Options, folder: Path) -> None:
        pass
