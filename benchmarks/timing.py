"""Timing contenders in turn, so that the machine's drift falls on all alike."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.contenders import Work, variables

ROOT = Path(__file__).parent.parent
ROUNDS = 5
_EPISODE = 1000  # control steps
_MOST_SECONDS = 6.0  # for a turn of whole episodes
_SHORT_TURN = 1.0
_PEERS = ("envpool", "shimmy", "dm_control", "gymnasium[mujoco]", "gym-pusht", "pymunk<7")


def peers_python(folder: Path) -> Path:
    python = folder.absolute() / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    pins = [
        line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("pymunk")
    ]
    (folder / "constraints.txt").write_text("\n".join(pins))  # gym-pusht needs an older pymunk
    subprocess.run(
        [python, "-m", "pip", "install", "-q", "-c", folder / "constraints.txt", *_PEERS], check=True
    )
    return python


def unpacked(commit: str) -> str:
    """Return a folder with the package as it was at a commit. It stays, and so does what it compiles."""
    folder = (
        ROOT
        / "runs"
        / "commits"
        / subprocess.check_output(["git", "rev-parse", commit], cwd=ROOT, text=True).strip()
    )
    folder.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit, "envwrap"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return str(folder)


class TimedProcess:
    """A process that answers each line on its stdin with the seconds that the work took."""

    def __init__(self, command: Sequence[str | Path], environment: dict[str, str]) -> None:
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            command,
            cwd=ROOT,
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )

    def _answer(self) -> float:
        for line in self.process.stdout:
            if line.startswith("took "):
                return float(line.split()[1])
        self._log.seek(0)
        raise RuntimeError(f"{self.process.args} failed:\n{self._log.read()}")

    def seconds(self, line: object) -> float:
        print(line, file=self.process.stdin, flush=True)
        return self._answer()

    def close(self) -> None:
        self.process.communicate()
        self._log.close()


class Trial(TimedProcess):
    def __init__(self, contender: str, work: Work, peers: Path) -> None:
        self.work = work
        python = sys.executable if contender.startswith("envwrap") else peers
        super().__init__(
            [python, "-m", "benchmarks.trial", contender, json.dumps(work)], variables(contender, work)
        )
        self._answer()
        # Whole episodes, with their resets, where those are quick enough.
        each, episode = self.seconds(5) / 5, _EPISODE // work.repeat
        whole = episode * max(int(_SHORT_TURN / (each * episode)), 1)
        self._steps = whole if each * episode < _MOST_SECONDS else max(int(_SHORT_TURN / each), 3)

    def microseconds_an_env_step(self) -> float:
        return self.seconds(self._steps) / self._steps / self.work.envs * 1e6


@contextlib.contextmanager
def trials(entries: Sequence[tuple[str, Work]], peers: Path) -> Iterator[list[Trial]]:
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(contextlib.closing(Trial(*entry, peers))) for entry in entries]


def race(entries: Sequence[tuple[str, Work]], peers: Path) -> list[float]:
    """Each entry's median, in microseconds of wall time for one step of one env."""
    print("timing", *(f"{contender} {tuple(work)}" for contender, work in entries), file=sys.stderr)
    with trials(entries, peers) as running:
        rounds = [[trial.microseconds_an_env_step() for trial in running] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
