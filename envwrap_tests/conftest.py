import os
import warnings

import pytest

import envwrap
from envwrap import registry
from envwrap.backends.mujoco import gl_choice, imports  # noqa: F401  (before any test imports dm_control)
from envwrap_tests.support.collect_fixtures import run_in_process
from envwrap_tests.support.helpers import lacking


def pytest_collection_modifyitems(config, items):
    if not os.environ.get("CI") and not os.environ.get("ALL_TASKS"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(scope="session")
def gl():
    chosen = os.environ.get("MUJOCO_GL")
    if all(gl_choice.failure_of(backend) for backend in ([chosen] if chosen else ["egl", "osmesa"])):
        lacking("no OpenGL backend works here")


@pytest.fixture
def make():
    """`envwrap.make`, or `make_vec` if given a number, with the envs closed afterwards."""
    made = []

    def build(name, *count, **options):
        made.append((envwrap.make_vec if count else envwrap.make)(name, *count, **options))
        return made[-1]

    yield build
    for env in made:
        env.close()


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr("envwrap.run.executors.run_in_workers", run_in_process)


@pytest.fixture(autouse=True)
def toys_registered():
    from envwrap_tests.support import toys

    envwrap.register("counter", toys.Counter)
    envwrap.register("drift", toys.Drift)
    envwrap.register("assorted", toys.Assorted)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="gymnasium")
        yield
    registry.user_tasks.clear()
    registry.user_wrappers.clear()
