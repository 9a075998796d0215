"""The `envwrap` command: choosing a subcommand, and reporting its failure."""

import argparse
import importlib
import os
import re
import sys
from collections.abc import Iterable, Sequence
from types import ModuleType

import envwrap
from envwrap.core.extras import FULL_INSTALL_NEEDED, is_light_install

# Each command's module in this package. They are imported when needed, since most need the full install.
_COMMANDS = {
    "list": "list_tasks",
    "rollout": "rollout",
    "evaluate": "evaluate",
    "collect": "collect",
    "replay": "replay",
    "convert": "convert",
    "info": "info",
    "view": "view",
    "embed": "embed",
    "run": "run",
    "doctor": "doctor",
}
_LIGHT_COMMANDS = ("run", "doctor")
_INTERRUPTED = 130


def _module_of(command: str) -> ModuleType:
    return importlib.import_module(f"envwrap.cli.{_COMMANDS[command]}")


def build_parser(names: Iterable[str] = _COMMANDS) -> argparse.ArgumentParser:
    """Return the parser of the command line, with all commands or with those named."""
    parser = argparse.ArgumentParser(prog="envwrap", description=envwrap.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"envwrap {envwrap.__version__}")
    parser.add_argument("--traceback", action="store_true", help="on a failure, show the whole traceback")
    commands = parser.add_subparsers(dest="command", required=True)
    for name in names:
        module = _module_of(name)
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code. A failure is printed as one message."""
    words = sys.argv[1:] if argv is None else argv
    command = next((word for word in words if not word.startswith("-")), None)
    light = is_light_install()
    if light and command in _COMMANDS and command not in _LIGHT_COMMANDS:
        print(f"envwrap: {FULL_INSTALL_NEEDED}", file=sys.stderr)
        return 1
    parser = build_parser(_LIGHT_COMMANDS if light or words[:1] == ["run"] else _COMMANDS)
    arguments, further = parser.parse_known_args(argv)
    if further and "task_flags" not in arguments:
        parser.error(f"unrecognized arguments: {' '.join(further)}")
    arguments.task_flags, arguments.owns_process = further, argv is None
    try:
        return int(_module_of(arguments.command).run(arguments))
    except KeyboardInterrupt:
        print("envwrap: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:  # as in `envwrap list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if arguments.traceback:
            raise
        print(f"envwrap: {_describe(error, arguments)}", file=sys.stderr)
        return 1


def _describe(error: Exception, arguments: argparse.Namespace) -> str:
    """Return an error's message with its first note. `overwrite=True` or `time_limit=...` become flags."""

    def as_flag(keyword: re.Match[str]) -> str:
        return "--" + keyword[1].replace("_", "-") if keyword[1] in arguments else keyword[0]

    expected = isinstance(error, ValueError | OSError | ImportError | RuntimeError)
    message = str(error) if expected else f"{type(error).__name__}: {error}"
    notes = "".join(f" ({note})" for note in getattr(error, "__notes__", [])[:1] if "\n" not in note)
    return re.sub(r"(?<= )(\w+)=(?:True\b(?!/)|\.\.\.)", as_flag, message) + notes
