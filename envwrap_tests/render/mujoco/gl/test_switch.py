"""`replace_gl` cannot be undone, so each test has a process of its own."""

import shutil
import subprocess

import pytest

from envwrap_tests.support.helpers import ROOT, environment, lacking, python_command, run_python
from envwrap_tests.support.opengl import working_gl_backend

pytestmark = pytest.mark.slow

NOTICE = "in place of OpenGL"
DRAW = """
from envwrap_tests.support import gl_programs

def draw(*_):
    image = next(gl_programs.with_renderer())[1]
    print(image.any() and not gl_programs.gl_drivers(), flush=True)
"""


@pytest.mark.parametrize("chosen", [None, "egl", "disable", "nonsense"])
def test_any_mujoco_gl_works_and_is_left_as_it_is(chosen):
    code = """
        import os, sys, envwrap
        envwrap.replace_gl()
        envwrap.replace_gl()
        print({"numpy", "mujoco", "numba"} & set(sys.modules))
        from envwrap_tests.support import gl_programs
        print(all(next(program())[1].any() for program in gl_programs.PROGRAMS), gl_programs.gl_drivers())
        print(os.environ.get("MUJOCO_GL"))
    """
    done = run_python(code, MUJOCO_GL=chosen)
    assert done.stdout == f"set()\nTrue set()\n{chosen}\n"
    assert done.stderr.count(NOTICE) == 1 and "Traceback" not in done.stderr


def test_after_the_imports_new_contexts_are_replaced_and_old_ones_keep_opengl():
    code = """
        import numpy as np, mujoco, dm_control.mujoco, gymnasium.envs.mujoco.mujoco_rendering, envwrap
        from mujoco import GLContext, MjrContext, mjr_maxViewport as largest
        from envwrap_tests.support import gl_programs

        model, data = gl_programs.load()
        old = mujoco.Renderer(model, 32, 32)
        old.update_scene(data, 0)
        before = old.render()
        natively = {"obs_type": "pixels", "renderer": "native"}
        native = envwrap.make("dmc_cartpole_balance", **natively)
        envwrap.replace_gl()
        print(np.array_equal(old.render(), before))
        old.close()

        GLContext(8, 8).make_current()
        print(GLContext.__module__[:7], MjrContext.__module__[:7], largest(MjrContext(model, 100)).width)
        from envwrap.render.mujoco.context import RenderContext
        prepare, frames = RenderContext.prepare, []
        RenderContext.prepare = lambda *arguments: frames.append(1) or prepare(*arguments)
        for program in gl_programs.PROGRAMS:
            print(next(program())[1].any(), len(frames))

        for use in (native.reset, lambda: envwrap.make("dmc_hopper_hop", **natively)):
            try:
                use()
            except RuntimeError as error:
                print('renderer="native" needs OpenGL' in str(error) and "replace_gl" in str(error))
    """
    done = run_python(code, MUJOCO_GL=working_gl_backend(), PYOPENGL_PLATFORM=None)
    assert done.stdout == "True\nenvwrap envwrap 96\nTrue 1\nTrue 2\nTrue 3\nTrue 4\nTrue\nTrue\n"
    assert done.stderr.count("still draws with OpenGL") == 1


def test_children_of_every_kind_draw_without_gl(tmp_path):
    (tmp_path / "drawing.py").write_text(DRAW)
    (tmp_path / "sitecustomize.py").write_text("IS_THE_USERS = True")
    code = """
        import multiprocessing, subprocess, sys, envwrap, drawing
        envwrap.replace_gl()
        drawing.draw()
        for method in ("fork", "spawn", "forkserver"):
            child = multiprocessing.get_context(method).Process(target=drawing.draw)
            child.start()
            child.join()
        grandchild = "import sitecustomize, drawing; drawing.draw(sitecustomize.IS_THE_USERS)"
        child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {grandchild!r}])"
        subprocess.run([sys.executable, "-c", child])
    """
    done = run_python(code, MUJOCO_GL="egl", PYTHONPATH=f"{ROOT}:{tmp_path}")
    assert done.stdout == "True\n" * 5
    assert done.stderr.count(NOTICE) == 1


def test_envwraps_own_workers_and_tasks_go_along():
    code = """
        import gymnasium, envwrap
        envwrap.replace_gl()
        from envwrap_tests.support import gl_programs

        class Drawing(gymnasium.Wrapper):
            def reset(self, **keywords):
                image = self.env.unwrapped.physics.render(8, 8)
                return self.env.reset(**keywords)[0], {"fine": image.any() and not gl_programs.gl_drivers()}

        with envwrap.make_vec("dmc_cartpole_balance", 1, wrappers=[Drawing], workers=1) as envs:
            print(envs.reset()[1]["fine"].all())
    """
    assert run_python(code, MUJOCO_GL=None).stdout == "True\n"


def test_a_python_without_envwrap_runs_and_says_that_it_uses_opengl(tmp_path):
    (tmp_path / "mujoco.py").touch()
    code = """
        import os, subprocess, sys, venv, envwrap
        venv.create(sys.argv[1] + "/venv")
        os.environ["PYTHONPATH"] = sys.argv[1]
        envwrap.replace_gl()
        subprocess.run([sys.argv[1] + "/venv/bin/python", "-c", "print('ran')"], cwd=sys.argv[1])
    """
    done = run_python(code, tmp_path)
    assert done.stdout == "ran\n" and "cannot import envwrap, so it uses OpenGL" in done.stderr


def test_robosuites_modules_of_contexts_are_not_run(tmp_path):
    folder = tmp_path / "robosuite/renderers/context"
    folder.mkdir(parents=True)
    (folder / "egl_context.py").write_text("raise ImportError('this would load EGL')")
    code = """
        import envwrap
        envwrap.replace_gl()
        from robosuite.renderers.context.egl_context import EGLGLContext
        print(EGLGLContext(max_width=8, max_height=8, device_id=-1).make_current())
    """
    assert run_python(code, PYTHONPATH=f"{ROOT}:{tmp_path}").stdout == "None\n"


def test_windows_keep_opengl_or_are_refused():
    if not shutil.which("xvfb-run"):
        lacking("Xvfb is not installed")
    code = """
        import sys, envwrap
        envwrap.replace_gl()
        import glfw, gymnasium, mujoco
        from OpenGL import GL
        from envwrap_tests.support import gl_programs

        def kind():
            return type(mujoco.MjrContext(model, 100)).__module__.partition(".")[0]

        model, data = gl_programs.load()
        glfw.init()
        glfw.window_hint(glfw.VISIBLE, False)
        glfw.make_context_current(glfw.create_window(32, 32, "hidden", None, None))
        print(kind())

        env = gymnasium.make("InvertedPendulum-v5", render_mode="human", height=64, width=64)
        env.reset(seed=0)
        GL.glReadBuffer(GL.GL_BACK)  # Xvfb gives an empty front buffer, with or without envwrap
        print(len(set(GL.glReadPixels(0, 0, 64, 64, GL.GL_RGB, GL.GL_UNSIGNED_BYTE))) > 20)
        print(type(mujoco.Renderer(model, 8, 8)._mjr_context).__module__[:7], kind())
        del sys.modules["glfw"]  # as if the window were another toolkit's
        print(kind())
        sys.modules["glfw"] = glfw
        env.close()

        from dm_control import viewer
        try:
            viewer.launch(None)
        except RuntimeError as error:
            print("viewer needs OpenGL" in str(error))
    """
    command = ["xvfb-run", "--auto-servernum", *python_command(code)]
    variables = environment(MUJOCO_GL=None, PYOPENGL_PLATFORM=None, WAYLAND_DISPLAY=None)
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
    assert done.stdout == "envwrap\nTrue\nenvwrap mujoco\nmujoco\nTrue\n", done.stderr
