"""The `envwrap` command: choosing a subcommand, and reporting its failure."""

import argparse
import os
import re
import sys
from collections.abc import Sequence

import envwrap
from envwrap.cli import collect, convert, doctor, embed, evaluate, info, list_tasks, replay, rollout, view

_COMMANDS = {
    "list": list_tasks,
    "rollout": rollout,
    "evaluate": evaluate,
    "collect": collect,
    "replay": replay,
    "convert": convert,
    "info": info,
    "view": view,
    "embed": embed,
    "doctor": doctor,
}
_INTERRUPTED = 130


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    parser = argparse.ArgumentParser(prog="envwrap", description=envwrap.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"envwrap {envwrap.__version__}")
    parser.add_argument("--traceback", action="store_true", help="on a failure, show the whole traceback")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code. A failure is printed as one message."""
    parser = build_parser()
    arguments, further = parser.parse_known_args(argv)
    if further and "task_flags" not in arguments:
        parser.error(f"unrecognized arguments: {' '.join(further)}")
    arguments.task_flags = further
    try:
        return int(_COMMANDS[arguments.command].run(arguments))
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
