"""Toy tasks for `collect`, and an executor that needs no process."""

import pickle

import pytest

import envwrap
from envwrap import registry
from envwrap.core.task import TaskSpec
from envwrap.workers.commands import CommandServer, pack, result_or_raise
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

    def __init__(self, make_handler, workers):
        self.server, self.workers, self.waiting = CommandServer(make_handler), workers, []

    def has_room(self):
        return len(self.waiting) < self.workers

    def submit(self, job):
        self.waiting.append(job)

    def next_result(self):
        job = self.waiting.pop()
        return job, result_or_raise(pickle.loads(self.server.reply_to(pack((job,)))))

    def close(self):
        self.server.close()


@pytest.fixture(autouse=True)
def lottery():
    envwrap.register("lottery", faulty_envs.Lottery)
    registry.user_tasks.update({"varied_a": Varied("varied_a", 4), "varied_b": Varied("varied_b", 2)})


def collect(out, episodes=4, **options):
    return envwrap.collect("lottery", out, episodes, **{"policy": NOISY, "attempts": 9, **options})


def seeds_in(folder):
    return [episode.meta["seed"] for episode in envwrap.load(folder)]
