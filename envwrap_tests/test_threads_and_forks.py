"""Several threads on one env or renderer, and what a forked process may do with its parent's."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest

import envwrap
from envwrap.backends.global_random import as_global_random
from envwrap.backends.mujoco import gl_choice
from envwrap.render.mujoco.imports import mujoco
from envwrap_tests.support.helpers import assert_same, lacking, run_python

TASK = "dmc_walker_walk"


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result(timeout=120) for future in [pool.submit(call) for call in calls]]


@pytest.mark.parametrize("count", [(), (3,)])
def test_threads_that_share_an_env_see_only_whole_steps(make, count):
    env, twin = (make(TASK, *count, seed=0, render_size=32) for _ in range(2))
    action = np.full(env.action_space.shape, 0.5)
    env.reset(), twin.reset()
    frames, results = {np.array(twin.render()).tobytes()}, []
    for _ in range(80):
        results.append(twin.step(action)[0].tobytes())
        frames.add(np.array(twin.render()).tobytes())

    def step():
        return [env.step(action)[0].tobytes() for _ in range(40)]

    def watch():
        return {np.array(env.render()).tobytes() for _ in range(60)}

    first, second, *seen = at_once(step, step, watch, watch)
    assert sorted(first + second) == sorted(results)
    assert set.union(*seen) <= frames


CALLS = {
    "render": lambda env, saved: env.render(),
    "draw": lambda env, saved: env.unwrapped.draw(size=8),
    "reset": lambda env, saved: env.reset(),
    "snapshot": lambda env, saved: envwrap.snapshot(env),
    "restore": envwrap.restore,
    "close": lambda env, saved: env.close(),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_call_waits_for_another_threads_step(make, call):
    env = copy.deepcopy(make(TASK, render_size=8))
    env.reset()
    saved, step = envwrap.snapshot(env), env.env.step
    CALLS["draw"](env, saved)
    other = threading.Thread(target=CALLS[call], args=(env, saved))

    def step_while_the_other_tries(action):
        other.start()
        other.join(0.2)
        assert other.is_alive()
        return step(action)

    env.env.step = step_while_the_other_tries
    env.step(np.zeros(6))
    other.join()


class OnAnotherThread(gymnasium.Wrapper):
    def step(self, action):
        at_once(lambda: self.unwrapped.draw(size=8))
        return at_once(lambda: self.env.step(action))[0]


def test_a_wrapper_may_hand_its_call_to_another_thread(make):
    envs = make(TASK), make(TASK, wrappers=[OnAnotherThread]), envwrap.wrap(OnAnotherThread(make(TASK)))
    results = [(env.reset(seed=0)[0], env.step(np.zeros(6))[0]) for env in envs]
    assert_same(results[1:], [results[0]] * 2)


def test_threads_that_share_a_renderer_see_only_whole_scenes(make):
    env = make(TASK)
    model, datas = env.physics.model.ptr, []
    renderer, frames = envwrap.Renderer(model, 24, 24), set()
    for seed in range(2):
        env.reset(seed=seed)
        datas.append(copy.copy(env.physics.data.ptr))
        mujoco.mj_forward(model, datas[-1])

    def use(data, count=300):
        return {(renderer.update_scene(data, 0), renderer.render().tobytes())[1] for _ in range(count)}

    frames = use(datas[0], 1) | use(datas[1], 1)
    assert set.union(*at_once(lambda: use(datas[0]), lambda: use(datas[1]))) <= frames


def test_threads_take_turns_with_numpys_global_generator():
    def draw(seed):
        random, drawn = np.random.RandomState(seed), []
        for _ in range(20):
            with as_global_random(random):
                threading.Event().wait(0.001)
                drawn.append(np.random.random())
        return drawn

    assert at_once(lambda: draw(0), lambda: draw(1)) == [draw(0), draw(1)]


IN_FORK = """
    import gc, multiprocessing, threading, envwrap

    def in_fork(call):
        def report():
            try:
                call()
                print("works", flush=True)
            except RuntimeError as error:
                print(error, flush=True)

        process = multiprocessing.get_context("fork").Process(target=report)
        process.start(), process.join(100)
        code = process.exitcode
        process.kill()
        assert code == 0
"""


@pytest.mark.slow
def test_a_fork_may_drop_a_vector_env_and_never_waits_for_a_thread_that_it_lacks():
    code = """
    env, envs = envwrap.make("dmc_cartpole_swingup"), envwrap.make_vec("dmc_cartpole_swingup", 4, workers=2)
    env.reset(), envs.reset(), envs.step_async(envs.action_space.sample()), envs.step_wait()

    def replace():
        global envs
        envs.close()
        envs = envwrap.make_vec("dmc_cartpole_swingup", 2, workers=2)
        gc.collect(), envs.reset()

    in_fork(replace), in_fork(lambda: env.step([0.0]))
    entered, forked, step = threading.Event(), threading.Event(), env.env.step
    env.env.step = lambda action: (entered.set(), forked.wait(), step(action))[-1]
    threading.Thread(target=env.step, args=([0.0],), daemon=True).start()
    entered.wait(), in_fork(env.reset), forked.set()
    env.reset(), envs.step(envs.action_space.sample())
    """
    replaced, stepped, busy = run_python(IN_FORK + code).stdout.splitlines()
    assert replaced == stepped == "works" and "Another thread was using this env" in busy


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["egl", "osmesa"])
def test_opengl_from_any_thread_but_not_from_a_fork(backend, monkeypatch):
    monkeypatch.delenv("PYOPENGL_PLATFORM", raising=False)  # left by this process's own frames
    if gl_choice.failure_of.__wrapped__(backend):
        lacking(f"{backend} does not work here")
    code = """
    import weakref
    from concurrent.futures import ThreadPoolExecutor

    def make():
        env = envwrap.make("dmc_cartpole_swingup", renderer="native", render_size=32, seed=0)
        return env.reset() and env

    env = make()
    image = env.render()
    with ThreadPoolExecutor(2) as pool:
        images = [*pool.map(lambda _: env.render(), range(6)), env.render(), env.physics.render(32, 32, 0)]
        assert image.any() and all((each == image).all() for each in images)
        in_fork(env.render), in_fork(lambda: make().render()), in_fork(env.close), in_fork(gc.collect)
        assert (env.render() == image).all()
        pool.submit(env.close).result()
    first, env = weakref.ref(env.unwrapped), None
    gc.collect()
    assert first() is None
    """
    done = run_python(IN_FORK + code, MUJOCO_GL=backend, LP_NUM_THREADS=None)
    assert ["cannot work in a fork" in line for line in done.stdout.splitlines()] == [
        True,
        True,
        False,
        False,
    ]
    assert "Traceback" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", [TASK, "gym:Hopper-v5"])
def test_the_first_env_of_a_process_is_freed(gl, name):
    code = """
        import gc, sys, weakref, envwrap
        env = envwrap.make(sys.argv[1], obs_type="pixels")
        env.reset(), env.close()
        first, env = weakref.ref(env.unwrapped), None
        gc.collect()
        assert first() is None
    """
    run_python(code, name, MUJOCO_GL="egl", PYOPENGL_PLATFORM=None)
