"""`Windows` stacks frames exactly as the env does, whatever the space."""

import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import envwrap
from envwrap.core.spaces import channel_axis, with_channel_axis
from envwrap.data import Windows
from envwrap_tests.support.toy_datasets import assert_identical

STEPS = 3


class Noise(gymnasium.Env):
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, space):
        self.observation_space = space
        space.seed(0)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def recorded(folder, space, count):
    """The stacks that the env gave while it recorded one episode."""
    with envwrap.wrap(Noise(space), frame_stack=count, time_limit=STEPS, record=folder) as env:
        return np.stack([env.reset()[0], *(env.step([0.0])[0] for _ in range(STEPS))])


def assert_windows_give(path, count, stacks):
    (window,) = Windows(path, STEPS, frame_stack=count, next_observations=True)
    (now,), (later,) = window["observations"].values(), window["next_observations"].values()
    assert_identical(now.numpy(), stacks[:-1])
    assert_identical(later.numpy(), stacks[1:])


@settings(
    max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
@given(
    shape=st.lists(st.sampled_from([1, 2, 3, 6, 16]), max_size=4).map(tuple),
    dtype=st.sampled_from([np.uint8, np.int32, np.float32]),
    mark=st.sampled_from([None, None, 0, -1]),
    count=st.integers(2, 4),
)
@example((2, 16, 16, 3), np.uint8, None, 3)
@example((2, 16, 16, 3), np.uint8, -1, 3)
@example((1, 16, 16, 3), np.uint8, None, 2)
@example((6, 16), np.float32, -1, 2)
@example((), np.float32, None, 2)
def test_windows_stack_any_array_as_the_env_does(shape, dtype, mark, count):
    space = gymnasium.spaces.Box(0, 255, shape, dtype)
    if mark is not None and shape:
        with_channel_axis(space, mark)
    with tempfile.TemporaryDirectory() as folder:
        assert_windows_give(Path(folder), count, recorded(folder, space, count))


@pytest.mark.parametrize("to", ["envwrap", "robomimic", "tensordict", "npz", "minari", "rlbench", "ravens"])
@pytest.mark.parametrize("mark", [None, -1])
def test_converting_does_not_change_how_cameras_are_stacked(to, mark, tmp_path):
    space = with_channel_axis(gymnasium.spaces.Box(0, 255, (2, 16, 16, 3), np.uint8), mark)
    stacks = recorded(tmp_path / "source", space, 3)
    envwrap.convert(
        tmp_path / "source", tmp_path / "out", to, rename={"pixels" if mark else "state": "views"}
    )
    assert_windows_give(tmp_path / "out", 3, stacks)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((3, 8, 8), 0),
        ((8, 8, 3), -1),
        ((8, 8, 8), -1),
        ((1, 8, 8, 3), -1),
        ((2, 8, 8, 3), None),
        ((1, 8), None),
    ],
)
def test_which_unmarked_spaces_are_images(shape, axis):
    assert channel_axis(gymnasium.spaces.Box(0, 255, shape, np.uint8)) == axis
    assert channel_axis(gymnasium.spaces.Box(0, 255, shape, np.float32)) is None
