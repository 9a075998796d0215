"""Worker processes: what they see, how they fail, and that they never stay behind."""

import os
import re
import signal
import subprocess
import sys
import threading
import time

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.envs.registration import EnvSpec

import envwrap
from envwrap.vector.vector_env import runner_of
from envwrap_tests.support.faulty_envs import Jammed, Raises
from envwrap_tests.support.helpers import environment, python_command, run_python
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


def only(env_id, action):
    return np.outer(np.arange(4) == env_id, [action, 0])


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


@pytest.mark.slow
def test_an_info_is_not_rounded_to_the_first_envs_type(envs):
    assert envs.step([[0, 0], [0, 0.5], [0, 0], [0, 0]])[4]["reward"].tolist() == [0, 0.5, 0, 0]


def test_an_exception_brings_its_env_and_traceback(envs):
    with pytest.raises(ZeroDivisionError) as caught:
        envs.step(only(3, 1))
    env_note, traceback_note = caught.value.__notes__
    assert (str(caught.value), env_note) == ("the gripper fell off", "In env 3.")
    assert re.search(r"test_processes.py.*in step", traceback_note)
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


@pytest.mark.slow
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


def test_without_workers_the_very_exception_is_raised_from_the_env(make):
    error = Jammed("elbow", 3)
    envwrap.register("jammed", lambda: Raises(error))
    envs = make("jammed", 2, workers=0)
    for _ in range(2):
        with pytest.raises(Jammed) as caught:
            envs.reset(seed=0), envs.step(np.zeros((2, 1)))
        assert caught.value is error and error.__notes__ == ["In env 0."]
        assert caught.traceback[-1].name == "step" and caught.traceback[-1].path.name == "faulty_envs.py"


def test_an_exception_of_the_users_script_is_caught_as_its_own_class():
    run_python("""
        import envwrap
        from envwrap_tests.support.faulty_envs import Raises

        class Mine(Exception):
            def __init__(self, code):
                super().__init__(f"code {code}")

        envwrap.register("mine", lambda: Raises(lambda: Mine(4)))
        with envwrap.make_vec("mine", 1, workers=1) as envs:
            try:
                envs.reset(seed=0), envs.step([[0]])
            except Mine as error:
                assert str(error) == "code 4"
            else:
                raise SystemExit("nothing was raised")
    """)


def test_a_registration_that_cannot_be_sent_says_why_when_it_is_used(make, monkeypatch):
    lock = threading.Lock()
    envwrap.register("locked", lambda: lock and Counter())
    envwrap.register_wrapper("locking", lambda env: lock and env)
    monkeypatch.setitem(gymnasium.registry, "Locked-v0", EnvSpec("Locked-v0", lambda: lock and Counter()))
    envs = make("counter", 1, workers=1)

    def in_worker(function):
        return runner_of(envs).apply(lambda env: str(function()), {0: ()})[0]

    assert "counter" in in_worker(envwrap.names)
    assert "CartPole" in in_worker(lambda: gymnasium.make("CartPole-v1"))
    for name, use in {
        "locked": lambda: envwrap.make("locked"),
        "locking": lambda: envwrap.make("counter", wrappers=["locking"]),
        "Locked-v0": lambda: gymnasium.make("Locked-v0"),
    }.items():
        with pytest.raises(TypeError, match=f"registered as '{name}' cannot be sent.*_thread.lock"):
            in_worker(use)


@pytest.mark.slow
def test_workers_find_modules_in_a_folder_with_a_colon(tmp_path, monkeypatch):
    (folder := tmp_path / "run 12:30").mkdir()
    (folder / "in_colon_folder.py").write_text(
        "from envwrap_tests.support.toys import Counter\nclass Mine(Counter):\n    where = __file__"
    )
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend("")
    envwrap.register("mine", "in_colon_folder:Mine")
    with envwrap.make_vec("mine", 1, workers=1) as envs:
        assert envs.get_attr("where") == (str(folder / "in_colon_folder.py"),)
