"""Small envs whose right answers are plain. Like many real ones, they reuse their arrays."""

import dm_env
import gymnasium
import numpy as np
from dm_env import specs
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Observes its count and earns it. It terminates, with success, on reaching `end`."""

    def __init__(self, start=0, end=None, discount=None):
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 20}
        self.render_mode = "rgb_array"
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.action_space = spaces.Box(np.array([0.0, -np.inf]), np.array([10.0, np.inf]), dtype=np.float64)
        self.start, self.end, self.discount = start, end, discount
        self.count, self.info, self.actions, self.frames = np.zeros(1), {}, [], 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[0] = (options or {}).get("start", self.start)
        return self.count, {}

    def step(self, action):
        self.actions.append(action)
        self.count += 1
        self.info["success"] = done = bool(self.count[0] == self.end)
        if self.discount is not None:
            self.info["discount"] = self.discount
        return self.count, self.count[0], done, False, self.info

    def render(self):
        self.frames += 1
        return np.full((16, 24, 3), 20 * self.count[0] % 256, np.uint8)[::-1]


class Drift(gymnasium.Env):
    """A random walk that the action pushes, with episodes of random length."""

    def __init__(self):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = spaces.Box(np.array([-2.0, 1.0]), np.array([6.0, 3.0]), dtype=np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.normal(size=2)
        return self.position, {"began": float(self.position[0])}

    def step(self, action):
        self.position += 0.1 * action + self.np_random.normal(size=2)
        done = self.np_random.random() < 0.12
        info = {"success": True} if done else {"discount": 0.5} if self.np_random.random() < 0.3 else {}
        return self.position, self.position.sum(), done, False, info

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


class Assorted(gymnasium.Env):
    """Nested spaces of every kind, in an order that is not alphabetical."""

    def __init__(self):
        entries = {
            "z/pose": spaces.Box(-1, 1, (2, 2), np.float64),
            "image": spaces.Box(0, 255, (6, 8, 3), np.uint8),
            "arm": spaces.Dict({"grip": spaces.Discrete(3, start=1), "bits": spaces.MultiBinary(2)}),
            "goal": spaces.Text(9),
            "height": spaces.Box(0, 1, (), np.float64),
        }
        self.observation_space = spaces.Dict(entries, sort_keys=False)
        self.action_space = spaces.Dict(
            {"move": spaces.Box(0, 4, (2,), np.float64), "tool": spaces.Discrete(2)}
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {"lang_goal": "stack the blöcks"}

    def step(self, action):
        assert self.action_space.contains(action)
        return (
            self._observe(),
            action["move"].sum() + action["tool"],
            self.np_random.random() < 0.2,
            False,
            {},
        )

    def _observe(self):
        self.observation_space.seed(int(self.np_random.integers(1 << 30)))
        return self.observation_space.sample()


class DmCounter(dm_env.Environment):
    def __init__(self, discounts):
        self.discounts = discounts

    def reset(self):
        self.count = 0
        return dm_env.restart(self._observe())

    def step(self, action):
        self.count += 1
        kind = dm_env.StepType.LAST if self.count == len(self.discounts) else dm_env.StepType.MID
        return dm_env.TimeStep(kind, 1.0, self.discounts[self.count - 1], self._observe())

    def _observe(self):
        return {"z": np.float64(self.count), "a": np.full(2, -self.count, float)}

    def observation_spec(self):
        return {"z": specs.Array((), float), "a": specs.Array((2,), float)}

    def action_spec(self):
        return specs.BoundedArray((6,), float, -1, 1)


class Bonus(gymnasium.Wrapper):
    """Someone else's wrapper, with state of its own."""

    def __init__(self, env, size=1.0):
        super().__init__(env)
        self.size, self.paid = size, 0.0

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.paid += self.size
        return observation, reward + self.paid, *rest


def unchanged(env):
    """As a wrapper, it sends a vector env down the path with worker processes."""
    return env
