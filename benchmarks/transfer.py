"""Train pixel agents on one renderer's frames and score them on both. It takes about an hour of two cores.

Each job's result is kept in `--out`, so a second run goes on where the first stopped.
"""

import argparse
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

os.environ.setdefault("MUJOCO_GL", "osmesa")
os.environ["LP_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # the jobs fill the cores

import numpy as np
import torch
from scipy import stats

import envwrap
from benchmarks import report, students
from benchmarks.students import Lesson

_LESSONS = {
    "dmc_cartpole_swingup": Lesson(teacher_steps=240_000, envs=32, steps=100, updates=400, episodes=5),
    "dmc_finger_spin": Lesson(teacher_steps=300_000, envs=8, steps=60, updates=200, episodes=5),
    "dmc_cheetah_run": Lesson(teacher_steps=600_000, envs=32, steps=100, updates=400, episodes=12),
    "mw_drawer-open-v3": Lesson(teacher_steps=0, envs=4, steps=155, updates=200, episodes=12),
    "mw_door-open-v3": Lesson(teacher_steps=0, envs=4, steps=155, updates=200, episodes=12),
}
_OTHER_WAY, _DISTRACTED = "dmc_finger_spin", "dmc_cheetah_run"
_SEEDS, _FAST_EPISODES = range(3), 20
_IMAGES = {
    "fast": {},
    "native": {"renderer": "native"},
    "generated": {"distractions": {"background": True}},
}


class Job(NamedTuple):
    """One student, and the images that it is trained on and scored on."""

    task: str
    trained: str
    seed: int
    scored: str
    episodes: int


def _teacher_path(task: str, out: Path) -> Path:
    return out / f"{task}.zip"


def _train_teacher(task: str, out: Path) -> None:
    if _LESSONS[task].teacher_steps and not _teacher_path(task, out).exists():
        students.train_teacher(task, _LESSONS[task].teacher_steps, _teacher_path(task, out))


def _student(task: str, trained: str, seed: int, out: Path) -> students.Student:
    path = out / f"{task}.{trained}.{seed}.pt"
    if not path.exists():
        teacher = students.load_teacher(task, _teacher_path(task, out))
        student = students.train_student(task, _LESSONS[task], teacher, seed, **_IMAGES[trained])
        torch.save(student.state_dict(), path)
    weights = torch.load(path)
    student = students.Student(len(next(reversed(weights.values()))))
    student.load_state_dict(weights)
    return student


def _returns(job: Job, images: dict[str, Any], out: Path) -> list[float]:
    """Return a student's returns on seeds of its own, which no training has used."""
    path = out / f"{'.'.join(map(str, job))}.json"
    if not path.exists():
        test = {"episodes": job.episodes, "seed": 100_000 + 1000 * job.seed, **students.env_options(job.task)}
        if job.trained == "random":
            scores = envwrap.evaluate("random", job.task, **test)
        else:
            policy = _student(*job[:3], out).act
            test |= {"batched": True, "num_envs": 1, "obs_type": "pixels", **images[job.scored]}
            scores = envwrap.evaluate(policy, job.task, **test)
        path.write_text(json.dumps(scores))
    return [episode["return"] for episode in json.loads(path.read_text())["episodes"]]


def _with_interval(values: np.ndarray, form: str) -> str:
    radius = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{values.mean():{form}} ({values.mean() - radius:{form}} to {values.mean() + radius:{form}})"


class Study:
    """Runs jobs on all cores."""

    def __init__(self, pool: ProcessPoolExecutor, images: dict[str, Any], out: Path) -> None:
        self._pool, self._images, self._out = pool, images, out

    def returns(self, tasks: list[tuple[str, str, int]], scored: list[str]) -> list[np.ndarray]:
        """For each (task, trained, episodes), return an array by scored images, student and episode."""
        trained = [(task, kind, seed) for task, kind, _ in tasks if kind != "random" for seed in _SEEDS]
        for future in [self._pool.submit(_student, *each, self._out) for each in trained]:
            future.result()
        futures = [
            [
                self._pool.submit(_returns, Job(task, kind, seed, images, count), self._images, self._out)
                for images in scored
                for seed in _SEEDS
            ]
            for task, kind, count in tasks
        ]
        return [
            np.reshape([each.result() for each in own], (len(scored), len(_SEEDS), -1)) for own in futures
        ]


def _renderers(study: Study, tasks: list[str]) -> str:
    cases = [(task, "fast", _LESSONS[task].episodes) for task in tasks]
    cases += [(task, "native", count) for task, _, count in cases if task == _OTHER_WAY]
    random = study.returns([(task, "random", count) for task, _, count in cases], ["fast"])
    rows = []
    for case, chance, (fast, gl) in zip(cases, random, study.returns(cases, ["fast", "native"]), strict=True):
        means = [", ".join(f"{mean:.0f}" for mean in side.mean(1)) for side in (fast, gl)]
        change = _with_interval(100 * (gl - fast).ravel() / fast.mean(), "+.1f")
        rows.append([f"`{case[0]}`", case[1], fast.size, f"{chance.mean():.0f}", *means, change])
    header = ["Task", "Trained on", "Pairs", "Random", "On fast frames", "On OpenGL's", "Difference, %"]
    return report.table("Each student's mean return", header, rows)


def _backgrounds(study: Study) -> str:
    cases = [(_DISTRACTED, kind, _FAST_EPISODES) for kind in ("fast", "generated")]
    rows = [
        [case[1], *(", ".join(f"{mean:.0f}" for mean in side.mean(1)) for side in returns)]
        for case, returns in zip(cases, study.returns(cases, ["fast", "generated", "unseen"]), strict=True)
    ]
    return report.table("Backgrounds", ["Trained on", "No background", "Generated", "Unseen"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.transfer", description=__doc__)
    parser.add_argument("--tasks", nargs="*", choices=_LESSONS, default=list(_LESSONS))
    parser.add_argument("--backgrounds", help="a folder of videos that no student is trained on")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/transfer"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    images = _IMAGES | {"unseen": {"distractions": {"background": arguments.backgrounds}}}
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        taught = {*arguments.tasks, *([_DISTRACTED] if arguments.backgrounds else [])}
        list(pool.map(_train_teacher, taught, [arguments.out] * len(taught)))
        study = Study(pool, images, arguments.out)
        print(_renderers(study, arguments.tasks), flush=True)
        if arguments.backgrounds:
            print(_backgrounds(study))


if __name__ == "__main__":
    main()
