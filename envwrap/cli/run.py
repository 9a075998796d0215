"""Run a Python program unchanged, with envwrap's renderer in place of MuJoCo's OpenGL."""

import argparse
import os
import shutil
import subprocess
import sys

from envwrap.render.mujoco.gl import switch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the program and its arguments, which are not parsed."""
    parser.usage = "envwrap run [-m] PROGRAM [ARGUMENTS ...]"
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        help="a script, a module or a command such as torchrun, and then its own arguments",
    )


def _command(arguments: argparse.Namespace) -> list[str]:
    """Return the command line that runs the program."""
    program = arguments.program[1:] if arguments.program[:1] == ["--"] else arguments.program
    if not program:
        raise ValueError("Name the program to run: envwrap run SCRIPT, or envwrap run -m MODULE.")
    name, *rest = program
    if arguments.is_module:
        return [sys.executable, "-m", name, *rest]
    if not name.endswith(".py") and (command := shutil.which(name)):
        return [command, *rest]
    if os.path.exists(name):
        return [sys.executable, "--", name, *rest]
    raise FileNotFoundError(f"There is no script or command {name!r}.")


def run(arguments: argparse.Namespace) -> int:
    """Run the program, and return its exit code.

    On the real command line the program takes this process's place, so that it gets signals itself.
    """
    command = _command(arguments)
    variables = os.environ | {"PYTHONPATH": switch.python_path_with_stand_in()}
    if not switch.is_gl_replaced():
        switch.announce()
    if arguments.owns_process and os.name == "posix":
        os.execve(command[0], command, variables)
    return subprocess.call(command, env=variables)
