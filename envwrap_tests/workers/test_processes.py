"""Worker processes: what they see, how they fail, and that they never stay behind."""

import os
import signal
import subprocess
import sys
import threading
import time

import gymnasium
import numpy as np
import psutil
import pytest

import envwrap
from envwrap_tests.support.helpers import environment, python_command
from envwrap_tests.support.toys import Counter


class Fragile(Counter):
    def step(self, action):
        if action[0] == 1:
            raise ZeroDivisionError("the gripper fell off")
        if action[0] == 2:
            os._exit(7)
        if action[0] == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        if action[0] == 4:
            time.sleep(600)
        self.info["reward"] = action[1].item() or 0
        return super().step(action)

    def process(self):
        return os.getpid(), os.environ.get("OMP_NUM_THREADS")


@pytest.fixture
def envs(make):
    envwrap.register("fragile", Fragile)
    envs = make("fragile", 4, workers=2)
    envs.reset()
    return envs


def only(row, action):
    return np.outer(np.arange(4) == row, [action, 0])


def gone(pids, seconds=20):
    def running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + seconds
    while any(map(running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not any(map(running, pids))


def test_several_envs_a_worker_and_close_ends_them(envs):
    pids, threads = zip(*envs.call("process"), strict=True)
    assert pids[0] == pids[1] != pids[2] == pids[3] != os.getpid()
    assert set(threads) == {os.environ.get("OMP_NUM_THREADS", "1")}
    envs.set_attr("end", [1, 2, 3, 4])
    assert envs.get_attr("end") == (1, 2, 3, 4)
    envs.close()
    assert gone(pids, seconds=0)
    with pytest.raises(gymnasium.error.ClosedEnvironmentError):
        envs.step(only(0, 0))


def test_an_info_is_not_rounded_to_the_first_envs_type(envs):
    assert envs.step([[0, 0], [0, 0.5], [0, 0], [0, 0]])[4]["reward"].tolist() == [0, 0.5, 0, 0]


def test_an_exception_brings_its_env_and_traceback(envs):
    with pytest.raises(
        ZeroDivisionError, match=r"(?s)In env 3: the gripper fell off.*test_processes.py.*in step"
    ):
        envs.step(only(3, 1))
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step(only(0, 0))
    envs.reset()
    assert envs.step(only(0, 0))[1].tolist() == [1] * 4


@pytest.mark.parametrize(("action", "code"), [(2, 7), (3, -9)])
@pytest.mark.slow
def test_a_death_brings_its_env_and_exit_code_even_beside_a_stuck_worker(envs, action, code):
    pids = [pid for pid, _ in envs.call("process")]
    with pytest.raises(RuntimeError, match=f"env 3 died with exit code {code}"):
        envs.step(only(3, action) + only(0, 4))
    assert gone(pids, seconds=0)
    with pytest.raises(RuntimeError, match="workers have stopped"):
        envs.reset()


def test_a_failure_to_build_leaves_no_child(make):
    children = psutil.Process().children()
    with pytest.raises(ValueError, match="no cameras"):
        make("counter", 2, obs_type="pixels", cameras=1)
    assert psutil.Process().children() == children


def test_what_cannot_be_pickled_runs_without_workers(make):
    lock = threading.Lock()
    envwrap.register("locked", lambda: lock and Counter())
    with pytest.raises(TypeError, match="workers=0"):
        make("locked", 2)
    assert make("locked", 2, workers=0).reset()[0].shape == (2, 1)


def test_a_script_with_no_main_guard_and_its_own_registrations(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import gymnasium, envwrap\n"
        "from envwrap_tests.support.toys import Counter\n"
        "class Mine(Counter): pass\n"
        "gymnasium.register('Mine-v0', '__main__:Mine')\n"
        "envwrap.register('inner', lambda: gymnasium.make('Mine-v0', start=4, disable_env_checker=True))\n"
        "envwrap.register('outer', lambda: envwrap.make('inner'))\n"
        "double = lambda env: gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)\n"
        "envwrap.register_wrapper('double', double)\n"
        "envs = envwrap.make_vec('outer', 2, workers=2, wrappers=['double'])\n"
        "envs.reset()\n"
        "print(envs.step([[0, 0]] * 2)[1])\n"
    )
    done = subprocess.run(
        [sys.executable, script], env=environment(), capture_output=True, text=True, timeout=120
    )
    assert (done.stdout, done.stderr) == ("[10. 10.]\n", "")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_the_parents_end_leaves_no_child_and_no_shared_memory(ending):
    code = """
        import signal, envwrap
        signal.signal(signal.SIGINT, signal.default_int_handler)
        envwrap.register("fragile", "envwrap_tests.workers.test_processes:Fragile")
        envs = envwrap.make_vec("fragile", 2, workers=2)
        envs.reset()
        print(*(pid for pid, _ in envs.call("process")), flush=True)
        envs.step([[4, 0], [0, 0]])
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(python_command(code), env=environment(), start_new_session=True, **pipes) as parent:
        pids = [int(pid) for pid in parent.stdout.readline().split()]
        mapped = [region.path for region in psutil.Process(pids[0]).memory_maps()]
        time.sleep(0.3)
        os.killpg(parent.pid, ending)
        assert len(pids) == 2 and gone(pids)
        assert parent.stderr.read().count("Traceback") == (ending == signal.SIGINT)
    assert not [path for path in mapped if path.startswith("/dev/shm") and os.path.exists(path)]
