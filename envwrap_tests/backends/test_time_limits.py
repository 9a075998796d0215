"""The dm_control and Kitchen backends leave time limits to the stack."""

import math

import numpy as np
import pytest

from envwrap import registry, wrappers
from envwrap.core.batch import VectorBatch
from envwrap_tests.support.helpers import assert_same, running_total


def load_backend(name):
    return registry.find_task(name).load({})


@pytest.mark.parametrize(
    "name",
    ["dmc_cartpole_balance", "dmc_fish_swim", "dmc_walker_flip", "dmc_jaco_reach_top_left", "kitchen_kettle"],
)
def test_a_backend_steps_past_its_tasks_time_limit(name):
    with load_backend(name) as backend:
        backend.reset(seed=0)
        still = np.zeros(backend.action_space.shape)
        for _ in range(registry.find_task(name).time_limit + 2):
            assert backend.step(still)[2:4] == (False, False)


@pytest.mark.parametrize("name", ["dmc_manipulation_reach_site_features", "dmc_rodent_escape_bowl"])
def test_composer_does_not_end_an_episode_by_its_clock(name):
    with load_backend(name) as backend:
        backend.reset(seed=0)
        backend.physics.data.time = 1e6
        assert backend.step(np.zeros(backend.action_space.shape))[2:4] == (False, False)


def test_action_repeat_directly_over_compiled_backends():
    name, action = "dmc_cartpole_swingup", np.array([0.5])
    plain, single = load_backend(name), wrappers.ActionRepeat(load_backend(name), 3)
    batched = wrappers.ActionRepeat(registry.find_task(name).batch_loader({})(VectorBatch(2), 1), 3)
    plain.reset(seed=0), single.reset(seed=0), batched.reset(seed=[1, 0])
    for _ in range(340):
        steps = [plain.step(action) for _ in range(3)]
        expected = steps[-1][0], running_total(step[1] for step in steps), False, False
        assert_same(single.step(action)[:4], expected)
        assert_same(tuple(rows[1] for rows in batched.step(np.stack([action, action]))[:4]), expected)


def test_a_batch_without_a_time_limit_goes_on(make):
    envs = make("dmc_cartpole_balance", 2, time_limit=math.inf, action_repeat=100, seed=0)
    envs.reset()
    for _ in range(12):
        assert not np.any(envs.step(np.zeros((2, 1), np.float32))[2:4])
