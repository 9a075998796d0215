"""`envwrap`: choosing a command, and reporting its failure."""

import argparse
import os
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
    parser = argparse.ArgumentParser(prog="envwrap", description=envwrap.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"envwrap {envwrap.__version__}")
    parser.add_argument("--traceback", action="store_true", help="show where a failure came from")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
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
        expected = isinstance(error, ValueError | OSError | ImportError | RuntimeError)
        print(
            f"envwrap: {error}" if expected else f"envwrap: {type(error).__name__}: {error}", file=sys.stderr
        )
        return 1
