"""Datasets whose every value is known, made without the writers under test."""

import dataclasses
import json
import pickle

import gymnasium
import h5py
import numpy as np
from gymnasium import spaces

import envwrap
from envwrap.core.spaces import with_channel_axis
from envwrap_tests.support.helpers import assert_same, shared_file

TARGETS = (
    *("envwrap", "robomimic", "dppo", "dppo-padded", "zarr", "tensordict", "rlbench", "peract", "ravens"),
    *("npz", "dreamerv2", "drqv2", "minari", "lerobot"),
    *("rlds", "d4rl", "aloha"),
)
ARM = {"eef_pos": 3, "eef_quat": 4, "gripper_qpos": 2, "joint_pos": 7}


def sample(name):
    return shared_file(f"samples/{name}")


def each(function, tree):
    return (
        {key: each(function, part) for key, part in tree.items()}
        if isinstance(tree, dict)
        else function(tree)
    )


def assert_identical(actual, expected):
    """Values, shapes and types, with keys in any order."""
    if isinstance(expected, dict):
        assert set(actual) == set(expected)
        for key in expected:
            assert_identical(actual[key], expected[key])
    else:
        assert_same(actual, expected)
        assert actual.dtype == expected.dtype


def noted(summary, words):
    return any(words in note for note in summary["notes"])


def unpickled(path):
    return pickle.loads(path.read_bytes())


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@dataclasses.dataclass
class Script:
    """Infos have T+1 rows, as observations do."""

    observations: dict
    actions: object
    rewards: np.ndarray
    terminated: bool = False
    truncated: bool = True
    infos: dict = dataclasses.field(default_factory=dict)
    reset_info: dict = dataclasses.field(default_factory=dict)
    seed: int | None = None


def _space(values):
    if isinstance(values, dict):
        return spaces.Dict({key: _space(part) for key, part in values.items()}, sort_keys=False)
    if values.dtype == object:
        return spaces.Text(99)
    limits = (
        (-np.inf, np.inf) if values.dtype.kind == "f" else (0, 255 if values.dtype == np.uint8 else 1 << 30)
    )
    box = spaces.Box(*limits, values.shape[1:], values.dtype)
    if values.dtype == np.uint8 and values.ndim == 4:
        with_channel_axis(box, -1 if values.shape[-1] == 3 else 0)
    return box


class _Player(gymnasium.Env):
    def __init__(self, scripts):
        self.metadata = {"render_fps": 10}
        self.observation_space, self.action_space = (
            _space(scripts[0].observations),
            _space(scripts[0].actions),
        )
        self._scripts = iter(scripts)

    def _now(self, tree):
        return each(lambda values: values[self._step], tree)

    def reset(self, *, seed=None, options=None):
        self._script, self._step = next(self._scripts), 0
        return self._now(self._script.observations), self._now(self._script.infos) | self._script.reset_info

    def step(self, action):
        script, self._step = self._script, self._step + 1
        last = self._step == len(script.rewards)
        ends = last and script.terminated, last and script.truncated
        return self._now(script.observations), script.rewards[self._step - 1], *ends, self._now(script.infos)


def record(folder, scripts, recipe=None):
    env = envwrap.wrappers.Recorder(_Player(scripts), folder)
    for script in scripts:
        env.reset(seed=script.seed)
        for step in range(len(script.rewards)):
            env.step(each(lambda values: values[step], script.actions))  # noqa: B023
    env.close()
    for path in folder.glob("*.h5") if recipe else ():
        with h5py.File(path, "r+") as file:
            file.attrs["meta"] = json.dumps(json.loads(file.attrs["meta"]) | {"recipe": recipe})
    return folder


def counting(length, first=0, terminated=False, side=8):
    """Observation t is `first` + t, action t is 100 more, and reward t is 200 more."""
    steps = first + np.arange(length + 1)
    pixels = np.broadcast_to(
        steps.astype(np.uint8)[:, None, None, None], (length + 1, 3, side, side + 2)
    ).copy()
    pixels[:, 1, 0, -1] = 255  # so that a flip or a turn shows
    return Script(
        {"state": np.stack([steps, -steps], 1).astype(np.float32), "pixels": pixels},
        np.stack([steps + 100, steps], 1)[:-1].astype(np.float32),
        steps[:-1] + 200.0,
        terminated,
        not terminated,
        {"success": terminated & (steps == steps[-1])},
        seed=first,
    )


def two_counts(folder):
    """Three steps from 0 that terminate, then two from 10 that are truncated."""
    return record(folder, [counting(3, terminated=True), counting(2, 10)])


def write_robomimic(path, lengths, arms=1, cameras=(), masks=None, first=0):
    """As robomimic's own scripts leave one. Returns each demo's arrays, with T+1 rows of observations."""
    random, demos = np.random.default_rng(0), []
    widths = {f"robot{arm}_{name}": width for arm in range(arms) for name, width in ARM.items()} | {
        "object": 5
    }
    with h5py.File(path, "w") as file:
        for index, length in enumerate(lengths):
            demo = {name: random.uniform(0.8, 1.1, (length + 1, width)) for name, width in widths.items()}
            demo |= {
                f"{name}_image": random.integers(0, 256, (length + 1, 16, 16, 3), np.uint8)
                for name in cameras
            }
            group = file.create_group(f"data/demo_{first + index}")
            for name, values in demo.items():
                group[f"obs/{name}"], group[f"next_obs/{name}"] = values[:-1], values[1:]
            demo |= {"actions": random.uniform(-0.5, 1, (length, 7)), "rewards": random.random(length)}
            group.update(actions=demo["actions"], rewards=demo["rewards"], states=np.zeros((length, 9)))
            group["dones"] = (np.arange(length) >= length - 2).astype(int)
            group.attrs.update(num_samples=length, model_file="<mujoco/>")
            demos.append(demo)
        about = {"env_name": "Can", "type": 1, "env_kwargs": {"control_freq": 20}}
        file["data"].attrs.update(total=sum(lengths), env_args=json.dumps(about))
        for name, members in (masks or {}).items():
            file[f"mask/{name}"] = np.array([f"demo_{index}" for index in members], "S")
    return demos
