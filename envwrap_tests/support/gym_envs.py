"""Small Gymnasium envs that use MuJoCo as other people's suites do. Importing registers them."""

import gymnasium
import numpy as np

from envwrap.backends.mujoco.imports import dm_control_module, mujoco

XML = """<mujoco><asset><texture name="t" type="2d" builtin="checker" width="8" height="8" rgb2="0 0 1"/>
<material name="m" texture="t"/></asset><worldbody><light pos="0 0 3"/>
<camera name="side" pos="0 -2 .6" xyaxes="1 0 0 0 .2 1"/><camera name="top" pos="0 0 2.5"/>
<geom type="plane" size="2 2 .1" material="m"/><site name="goal" size=".15" rgba="0 1 0 1" pos="0 0 -1"/>
<body pos="0 0 .2"><joint name="x" type="slide" axis="1 0 0"/><joint type="slide"/>
<geom name="puck" size=".2" rgba="1 0 0 1"/></body></worldbody>
<actuator><motor joint="x" gear="500"/></actuator></mujoco>"""


class Puck(gymnasium.Env):
    """It has no `render`. A reset changes its model, and it keeps a view of its data."""

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), float)
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,))
        self.build()

    def build(self):
        self.model = mujoco.MjModel.from_xml_string(XML)
        self.data = mujoco.MjData(self.model)
        self.position = self.data.qpos[:1]

    def draw_goal(self):
        return self.np_random.uniform(-0.8, 0.8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.draw_goal()
        self.model.body_mass[1] = 20 + 10 * self.goal
        mujoco.mj_resetData(self.model, self.data)
        mujoco.mj_forward(self.model, self.data)
        return self.observe(), {}

    def observe(self):
        return np.array([self.position[0], self.data.xpos[1, 0], self.goal])  # xpos is one substep old

    def step(self, action):
        before = self.data.xpos[1, 0]
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, 10)
        return self.observe(), self.data.xpos[1, 0] - before, False, False, {}


class Drawn(Puck):
    """It draws through `mujoco.Renderer`, and shows its goal only there."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012
    renderer = None

    def render(self):
        self.renderer = self.renderer or mujoco.Renderer(self.model, 48, 64)
        self.data.site_xpos[0] = self.goal, 0, 0.6
        self.renderer.update_scene(self.data, "top")
        return self.renderer.render()


class Flipped(Drawn):
    def render(self):
        return super().render()[:, ::-1]


class Visual(Drawn):
    """It observes its own images, and renders one whenever its space is read, as OGBench does."""

    goal = 0.0

    @property
    def observation_space(self):
        mujoco.mj_forward(self.model, self.data)
        return gymnasium.spaces.Box(0, 255, self.render().shape, np.uint8)

    @observation_space.setter
    def observation_space(self, space):
        pass

    def observe(self):
        return self.render()


class Repainted(Drawn):
    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.model.tex_data[:] = self.np_random.integers(256)
        return result


class Rebuilt(Puck):
    def reset(self, *, seed=None, options=None):
        self.build()
        return super().reset(seed=seed)


class Careless(Puck):
    def draw_goal(self):
        return np.random.uniform(-0.8, 0.8)


class OnPhysics(Puck):
    """It draws through dm_control, as gym-aloha does."""

    metadata = Drawn.metadata

    def build(self):
        self.physics = dm_control_module("mujoco").Physics.from_xml_string(XML)
        self.model, self.data = self.physics.model.ptr, self.physics.data.ptr
        self.position = self.data.qpos[:1]

    def render(self):
        return self.physics.render(48, 64, "top")


for kind in (Puck, Drawn, Flipped, Visual, Repainted, Rebuilt, Careless, OnPhysics):
    gymnasium.register(f"Toys/{kind.__name__}-v0", f"{__name__}:{kind.__name__}", max_episode_steps=8)


def toy(name):
    """The task's name for one of these classes."""
    return f"gym:{__name__}:Toys/{name}-v0"
