"""Toy tasks for `collect`, and an executor that needs no process."""

import pytest

import envwrap
from envwrap import registry
from envwrap.core.task import TaskSpec
from envwrap.run import jobs
from envwrap_tests.support import faulty_envs

NOISY = "envwrap_tests.support.faulty_envs:noisy"


class Varied(TaskSpec):
    def __init__(self, name, count):
        self.name, self.count = name, count

    def option_names(self):
        return ["variation"]

    def load(self, options):
        return faulty_envs.Lottery(odds=1.0)

    def variation_count(self, options):
        return self.count


class InProcess:
    """An executor without the seconds that a worker takes to start. It finishes the newest job first."""

    def __init__(self, work, workers):
        self.work, self.workers, self.waiting = work, workers, []

    def has_room(self):
        return len(self.waiting) < self.workers

    def submit(self, job):
        self.waiting.append(job)

    def next_result(self):
        job = self.waiting.pop()
        return job, jobs.unwrapped(jobs.perform(self.work, job))

    def close(self):
        jobs.close_envs()
        jobs._Bench.packed = b""


@pytest.fixture(autouse=True)
def lottery():
    envwrap.register("lottery", faulty_envs.Lottery)
    registry.user_tasks.update({"varied_a": Varied("varied_a", 4), "varied_b": Varied("varied_b", 2)})


def collect(out, episodes=4, **options):
    return envwrap.collect("lottery", out, episodes, **{"policy": NOISY, "attempts": 9, **options})


def seeds_in(folder):
    return [episode.meta["seed"] for episode in envwrap.load(folder)]
