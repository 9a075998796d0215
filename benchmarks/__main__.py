"""Time envwrap beside its peers, and write a table and a plot. Run nothing else meanwhile."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import overheads, report
from benchmarks.contenders import Work
from benchmarks.timing import ROOT, peers_python, race

_STATE_TASKS = ("walker_walk", "cheetah_run", "cartpole_swingup", "humanoid_walk")
_PIXEL_TASKS = ("walker_walk", "cheetah_run", "cartpole_swingup", "quadruped_walk")
_MESH_TASKS = ("kitchen_kettle", "jaco_reach_top_left", "dog_walk", "quadruped_escape", "rodent_two_touch")

# A title, the tasks, the work, and the contenders beside envwrap, of which the first is the rival.
_RACES = (
    ("1 env, 64x64 pixels, repeat 2", _PIXEL_TASKS, {"side": 64, "repeat": 2}, ["dm_control"]),
    (
        "16 envs, 64x64 pixels",
        _PIXEL_TASKS[:2],
        {"envs": 16, "side": 64},
        ["envpool", "shimmy_sync", "shimmy_async"],
    ),
    ("1 env, states", _STATE_TASKS, {}, ["dm_control", "physics"]),
    ("64 envs, states", _STATE_TASKS, {"envs": 64}, ["envpool", "shimmy_sync", "shimmy_async", "physics"]),
)


def _peers(peers: Path, out: Path) -> Iterator[str]:
    panels = {}
    for title, tasks, work, others in _RACES:
        names = ["envwrap", *others]
        races = {task: race([(name, Work(task, **work)) for name in names], peers) for task in tasks}
        panels[title] = {task: dict(zip(names, times, strict=True)) for task, times in races.items()}
        yield report.comparison(title, panels[title], rival=others[0])
    report.plot(panels, out / "speed.png")


def _scaling(peers: Path, out: Path) -> Iterator[str]:
    counts = (1, 4, 16, 64, 640)
    kinds = (("envwrap", 0), ("envpool", 0), ("envwrap", 64))
    columns = [
        race([(name, Work("walker_walk", count, side)) for count in counts], peers) for name, side in kinds
    ]
    header = ["Envs", "envwrap, states", "EnvPool, states", "envwrap, 64x64 pixels"]
    yield report.table("Walker, by env count", header, zip(counts, *columns, strict=True))

    def sized(side: int) -> list[object]:
        ours, theirs = race(
            [(name, Work("walker_walk", 1, side, 2)) for name in ("envwrap", "dm_control")], peers
        )
        return [f"{side}x{side}", ours, theirs, f"{theirs / ours:.0f}x"]

    header = ["Size", "envwrap", "dm_control", "Against dm_control"]
    yield report.table("Walker, 1 env, repeat 2, by image size", header, map(sized, (84, 128, 256)))


def _meshes(peers: Path, out: Path) -> Iterator[str]:
    def row(task: str) -> list[object]:
        entries = [("envwrap", 0), ("envwrap", 64), ("envwrap_native", 64)]
        states, fast, native = race([(name, Work(task, 1, side)) for name, side in entries], peers)
        return [task, states, fast, native, f"{native / fast:.0f}x"]

    header = ["Task", "States", "Fast pixels", "Native pixels", "Against native"]
    yield report.table("Meshes: 1 env, 64x64 pixels", header, map(row, _MESH_TASKS))


def _recording(peers: Path, out: Path) -> Iterator[str]:
    def row(task: str) -> list[object]:
        plain, recorded = race(
            [(name, Work(task, 1, 64, 2)) for name in ("envwrap", "envwrap_recording")], peers
        )
        return [task, plain, recorded, f"{recorded / plain - 1:+.0%}"]

    header = ["Task", "Not recording", "Recording", "Change"]
    yield report.table("Recording: 1 env, 64x64 pixels, repeat 2", header, map(row, _PIXEL_TASKS))


def _own_wrapper(peers: Path, out: Path) -> Iterator[str]:
    def row(task: str, side: int) -> list[object]:
        names = ("envwrap", "envwrap_batch_wrapper", "envwrap_own_wrapper")
        plain, *wrapped = race([(name, Work(task, 64, side)) for name in names], peers)
        label = f"{task}, {'64x64 pixels' if side else 'states'}"
        return [label, plain, *(f"{time / plain:.2f}x" for time in wrapped)]

    rows = [
        row(task, side) for side in (0, 64) for task in ("cartpole_swingup", "cheetah_run", "walker_walk")
    ]
    header = ["Task", "No wrapper", "With `supports_batch`", "Without it"]
    yield report.table("A wrapper of your own: 64 envs", header, rows)


def _pusht(peers: Path, out: Path) -> Iterator[str]:
    def row(label: str, side: int) -> list[object]:
        ours, theirs = race([(name, Work("pusht", 1, side)) for name in ("envwrap", "gym_pusht")], peers)
        return [label, ours, theirs, f"{theirs / ours:.1f}x"]

    rows = [row("States", 0), row("96x96 pixels", 96)]
    yield report.table("PushT, 1 env", ["", "envwrap", "gym-pusht", "Against gym-pusht"], rows)
    yield report.table(
        "PushT's expert, on 100 seeds",
        ["Successes", "Steps to succeed", "Seconds an episode"],
        [overheads.pusht_expert()],
    )


def _overheads(peers: Path, out: Path) -> Iterator[str]:
    yield report.table(
        "Each wrapper's own cost", ["Wrapper", "envwrap", "Gymnasium"], overheads.wrapper_costs()
    )
    counts = {"envwrap": (64, 640), "envpool": (4, 16), "shimmy_sync": (4, 16)}
    rows = [
        [report.LABELS[name], *(overheads.megabytes_an_env(name, side, between, peers) for side in (0, 64))]
        for name, between in counts.items()
    ]
    yield report.table(
        "Walker: MB of resident memory for each further env", ["", "States", "64x64 pixels"], rows
    )
    yield report.table("Start-up", ["", "Time"], overheads.start_up())


_PARTS = {
    "peers": _peers,
    "scaling": _scaling,
    "meshes": _meshes,
    "recording": _recording,
    "wrapper": _own_wrapper,
    "pusht": _pusht,
    "overheads": _overheads,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument(
        "--peers", type=Path, default=ROOT / ".venv-peers", help="the peers' virtual environment"
    )
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    arguments = parser.parse_args(argv)
    needs_peers = set(arguments.only) - {"meshes", "recording", "wrapper"}
    peers = peers_python(arguments.peers) if needs_peers else arguments.peers
    arguments.out.mkdir(parents=True, exist_ok=True)
    with (arguments.out / "speed.md").open("w") as file:
        for part in arguments.only:
            for table in _PARTS[part](peers, arguments.out):
                print(table, flush=True)
                print(table, file=file, flush=True)


main()
