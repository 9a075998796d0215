"""Toy tasks for `collect`, and an executor that needs no process."""

import contextlib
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


def run_in_process(make_handler, next_job, workers):
    """An executor without the seconds that a worker takes to start. It finishes the newest job first."""
    with contextlib.closing(CommandServer(make_handler)) as server:
        waiting = []
        while True:
            while len(waiting) < workers and (job := next_job()) is not None:
                waiting.append(job)
            if not waiting:
                return
            job = waiting.pop()
            yield job, result_or_raise(pickle.loads(server.reply_to(pack((job,)))))


@pytest.fixture(autouse=True)
def lottery():
    envwrap.register("lottery", faulty_envs.Lottery)
    registry.user_tasks.update({"varied_a": Varied("varied_a", 4), "varied_b": Varied("varied_b", 2)})


def collect(out, episodes=4, **options):
    return envwrap.collect("lottery", out, episodes, **{"policy": NOISY, "attempts": 9, **options})


def seeds_in(folder):
    return [episode.meta["seed"] for episode in envwrap.load(folder)]
