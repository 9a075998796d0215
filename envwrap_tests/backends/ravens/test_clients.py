"""Ravens' connections to PyBullet: giving them back, the window, and a shared server."""

import functools
import gc
import os
import shutil
import subprocess
import sys

import psutil
import pytest

import envwrap
from envwrap.backends.ravens.client import pybullet
from envwrap_tests.support.helpers import assert_same, environment, python_command


@pytest.mark.slow
def test_memory_stays_flat_and_clients_are_given_back(make):
    env, process = make("ravens_packing_shapes", img_size=16), psutil.Process()
    usage = []
    for count in (20, 60):
        for seed in range(count):
            env.reset(seed=seed)
        usage.append((process.memory_info().rss, process.num_fds()))
    assert usage[1][0] - usage[0][0] < 5e6 and usage[1][1] == usage[0][1]
    dropped = envwrap.make("ravens_block_insertion", obs_type="states")
    numbers = [env.unwrapped.client_id, dropped.unwrapped.client_id]
    env.close()
    del dropped
    gc.collect()
    assert numbers[0] != numbers[1] and not any(map(pybullet.isConnected, numbers))


@pytest.mark.parametrize(("renderer", "most"), [("fast", 100), ("native", 2000)])
def test_pybullet_does_not_hoard_meshes(make, renderer, most):
    """Given new lists, it would keep about 1,000 or 200,000 objects at each reset."""
    env, counts = make("ravens_assembling_kits", obs_type="states", renderer=renderer), []
    for resets in (2, 5):
        for _ in range(resets):
            env.reset(seed=0)
        gc.collect()
        counts.append(sys.getallocatedblocks())
    assert (counts[1] - counts[0]) / 5 < most, counts


def test_a_window_needs_a_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(RuntimeError, match="headless=False needs an X server"):
        envwrap.make("ravens_block_insertion", headless=False)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="there is no virtual display")
def test_the_window_opens(gl):
    code = """
        import gymnasium, pybullet
        env = gymnasium.make("envwrap.gym:ravens_block_insertion-v0", obs_type="states", headless=False)
        method = pybullet.getConnectionInfo(env.unwrapped.client_id)["connectionMethod"]
        assert method == pybullet.GUI and len(env.reset(seed=0)[1]["objects"]) == 2
        assert env.render().std() > 5
        env.close()
    """
    done = subprocess.run(
        ["xvfb-run", "-a", *python_command(code)], env=environment(), capture_output=True, timeout=200
    )
    assert done.returncode == 0, done.stderr


def test_joining_a_server(make):
    states = functools.partial(make, "ravens_block_insertion", obs_type="states")
    key = 20000 + os.getpid()
    with pytest.raises(ConnectionError, match="no running PyBullet server"):
        states(shared_memory=key)
    code = """
        import pybullet, select, sys
        pybullet.connect(pybullet.SHARED_MEMORY_SERVER, int(sys.argv[1]))
        print("ready", flush=True)
        while not select.select([sys.stdin], [], [], 0.0002)[0]:
            pybullet.getKeyboardEvents()  # it serves its clients during any call
        pybullet.disconnect()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(python_command(code, key), **pipes) as server:
        assert any("ready" in line for line in server.stdout)
        env = states(shared_memory=key)
        joined = env.reset(seed=0)
        assert (
            pybullet.getConnectionInfo(env.unwrapped.client_id)["connectionMethod"] == pybullet.SHARED_MEMORY
        )
        env.close()
    assert_same(joined, states().reset(seed=0))
