"""The same arrays from one worker, two, a real Ray cluster, and a run that is killed."""

import contextlib
import importlib.util
import json
import os
import secrets
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

import envwrap
from envwrap.config import resolve
from envwrap.registry import find_task
from envwrap.run.ray_executor import private_cluster_variables
from envwrap.run.seeds import attempt_seeds
from envwrap_tests.support.helpers import (
    assert_same,
    contents,
    environment,
    lacking,
    python_command,
    run_python,
    wait_for,
)

pytestmark = pytest.mark.slow

TASKS = ["pusht", "ravens_block_insertion", "tabletop_reach_target"]
OPTIONS = {"episodes": 2, "variations": 2, "obs_type": "both", "img_size": 16}
COLLECT = """
    import json, sys, envwrap
    report = envwrap.collect(**json.loads(sys.argv[1]))
    assert not any(entry["crashed"] for entry in report), report
"""


def start(out, variables=None, **options):
    arguments = json.dumps({"name": TASKS, "out": str(out), **OPTIONS, **options})
    return subprocess.Popen(python_command(COLLECT, arguments), env=environment(**variables or {}))


def saved(out):
    return len(list(out.glob("*/*.h5")))


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    out = tmp_path_factory.mktemp("one_worker")
    envwrap.collect(TASKS, out, workers=1, **OPTIONS)
    return {task: contents(out / task) for task in TASKS}


def assert_as_expected(out, expected):
    assert_same({task: contents(out / task) for task in TASKS}, expected)
    assert all(episode["infos"]["success"][-1] for episodes in expected.values() for episode in episodes)


def test_two_workers_killed_and_resumed(tmp_path, expected):
    out = tmp_path / "out"
    for count in (1, sum(map(len, expected.values())) // 2):
        run = start(out, {"TMPDIR": tmp_path}, workers=2)
        wait_for(lambda count=count: saved(out) >= count)
        run.kill(), run.wait()
    envwrap.collect(TASKS, out, workers=2, **OPTIONS)
    assert_as_expected(out, expected)


@pytest.fixture
def ray():
    if not importlib.util.find_spec("ray"):
        lacking("Ray is not installed")


@pytest.fixture
def cluster(ray):
    """A head with no cores, so all the work is done on the second node. It ends when its input does."""
    code = """
        import sys
        from ray.cluster_utils import Cluster
        cluster, small = Cluster(), {"object_store_memory": 100_000_000, "node_ip_address": "127.0.0.1"}
        cluster.add_node(num_cpus=0, include_dashboard=False, **small)
        cluster.add_node(num_cpus=2, **small)
        print("address", cluster.address, flush=True)
        sys.stdin.read()
        cluster.shutdown()
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:  # short enough for a Unix socket
        variables = {**private_cluster_variables(Path(home)), "RAY_TMPDIR": home}
        variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(python_command(code), env=environment(**variables), **pipes) as nodes:
            address = next(line.split()[1] for line in nodes.stdout if line.startswith("address"))
            yield address, variables, psutil.Process(nodes.pid)


def busy_workers(node):
    found = []
    for process in node.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [process] * "".join(process.cmdline()).startswith("ray::_run_job")
    return found


def test_a_ray_cluster_whose_worker_is_killed(tmp_path, expected, cluster):
    address, variables, nodes = cluster
    out = tmp_path / "out"
    run = start(out, variables, executor="ray", address=address, workers=2)
    try:
        wait_for(lambda: run.poll() is not None or (saved(out) and kill_one(busy_workers(nodes))))
        assert run.poll() is None
        assert listening(nodes.children(recursive=True)) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
        assert run.wait(300) == 0
    finally:
        run.kill()
    assert_as_expected(out, expected)


def kill_one(processes):
    for process in processes[:1]:
        process.kill()
    return bool(processes)


def listening(processes):
    ours = {process.pid for process in processes}
    return {
        each.laddr.ip for each in psutil.net_connections() if each.pid in ours and each.status == "LISTEN"
    }


def test_ray_starts_its_own_cluster_and_gives_up_on_an_attempt_that_always_hangs(tmp_path, ray):
    code = """
        import os, sys, time, envwrap
        from envwrap_tests.support import faulty_envs

        def policy(observation, info):
            assert os.environ["HOME"] == home
            time.sleep(600 * (observation[0] == first % 1000))
            return [0.0]

        envwrap.register("lottery", faulty_envs.Lottery)
        home, first = sys.argv[2], int(sys.argv[3])
        options = {"executor": "ray", "workers": 1, "timeout": 0.5, "keep_failures": True}
        (report,) = envwrap.collect("lottery", sys.argv[1], 2, policy=policy, **options)
        assert report["crashed"] == [first] and len(envwrap.load(sys.argv[1])) == 2, report
        assert os.environ["HOME"] == home

        # A second cluster in this process, on which an env raises.
        envwrap.register("jammed", lambda: faulty_envs.Raises(faulty_envs.Jammed("elbow", 3)))
        try:
            envwrap.collect("jammed", dry_run=True, policy="zero", executor="ray", workers=1)
        except faulty_envs.Jammed as error:
            assert (str(error), error.joint) == ("elbow jammed at 3", "elbow")
            assert error.__notes__[0].startswith("In attempt 0 of jammed")
        else:
            sys.exit("nothing was raised")
    """
    envwrap.register("lottery", "envwrap_tests.support.faulty_envs:Lottery")
    first = attempt_seeds(resolve(find_task("lottery"), {}), 0, None, 1)(0)
    run_python(code, tmp_path / "out", os.environ["HOME"], first)


def test_a_replay_on_a_ray_cluster_needs_no_shared_disk(tmp_path, cluster):
    code = """
        import sys, envwrap
        from envwrap.run.replay import dataset

        def then_delete(file, read=dataset._job_with_contents):
            job = read(file)
            file.unlink()
            return job

        dataset._job_with_contents = then_delete
        source, out, address = sys.argv[1:]
        envwrap.replay(source, out, task="pusht", goal=[200, 200, 1], executor="ray", address=address)
    """
    envwrap.collect("pusht", tmp_path / "source", 3, workers=0)
    envwrap.replay(tmp_path / "source", tmp_path / "here", task="pusht", goal=[200, 200, 1], workers=0)
    command = python_command(code, tmp_path / "source", tmp_path / "there", cluster[0])
    subprocess.run(command, env=environment(**cluster[1]), check=True, timeout=300)
    assert_same(contents(tmp_path / "there"), contents(tmp_path / "here"))
