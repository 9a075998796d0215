"""`envwrap run` beside `python`."""

import signal
import subprocess
import sys

import pytest

from envwrap.cli.main import main
from envwrap_tests.support.helpers import environment

pytestmark = pytest.mark.slow

RUN = [sys.executable, "-m", "envwrap", "run"]
REPORT = """
import os, sys
print(__name__, __file__, sys.argv, sys.path[0], input(), "numpy" in sys.modules)
from envwrap.render.mujoco.gl.switch import is_gl_replaced
print(is_gl_replaced(), file=sys.stderr)
sys.exit(7)
"""
ARGUMENTS = ["--help", "-m", "x", "--", "--version", "two words", "", "$HOME", "--traceback"]


def run(command, folder):
    options = {"cwd": folder, "env": environment(), "capture_output": True, "text": True}
    return subprocess.run(command, input="typed\n", **options)


@pytest.mark.parametrize(
    "program", [["my tools/train.py"], ["my tools/train"], ["-m", "job"], ["--", "-.py"]]
)
def test_a_program_sees_what_it_sees_under_python(tmp_path, program):
    (tmp_path / "my tools").mkdir()
    for name in ("my tools/train.py", "my tools/train", "job.py", "-.py"):
        (tmp_path / name).write_text(REPORT)
    plain, ours = (run([*launcher, *program, *ARGUMENTS], tmp_path) for launcher in ([sys.executable], RUN))
    assert (ours.stdout, ours.returncode) == (plain.stdout, 7)
    assert plain.stderr == "False\n"
    assert ours.stderr == "envwrap: MuJoCo draws with envwrap's renderer, in place of OpenGL.\nTrue\n"


def test_a_command_can_be_run_too(tmp_path):
    done = run([*RUN, sys.executable, "-u", "-c", REPORT.replace("__file__, ", "")], tmp_path)
    assert done.returncode == 7 and done.stderr.endswith("True\n")


def test_a_signal_reaches_the_program(tmp_path):
    code = "import signal, time; signal.signal(15, lambda *_: exit(9)); print(flush=True); time.sleep(99)"
    (tmp_path / "wait.py").write_text(code)
    with subprocess.Popen([*RUN, tmp_path / "wait.py"], env=environment(), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 9


def test_called_from_python_it_returns(tmp_path, capsys):
    (tmp_path / "fail.py").write_text("raise SystemExit(3)")
    assert main(["run", str(tmp_path / "fail.py")]) == 3
    assert main(["run", "absent.py"]) == main(["run"]) == 1
    said = capsys.readouterr().err
    assert "no script or command 'absent.py'" in said and "Name the program" in said
