"""A batch resets its envs with less physics than dm_control, and must reach the same states."""

import numpy as np
import pytest
from dm_control import suite

from envwrap_tests.support.helpers import assert_same, sampled

TASKS = {f"dmc_{domain}_{task}": (domain, task) for domain, task in suite.ALL_TASKS}
FIELDS = ("qpos", "qvel", "act", "qacc", "qacc_warmstart", "sensordata", "geom_xpos", "time")


@pytest.mark.slow
@pytest.mark.parametrize("name", sampled(TASKS))
def test_resets_reach_dm_controls_states(make, name):
    envs, resets = make(name, 2, seed=7), []
    for _ in range(4):
        envs.reset()
        resets.append([envs.get_attr(f"physics.data.{field}") for field in FIELDS])
        envs.step(np.ones(envs.action_space.shape))
    for env_id in range(2):
        theirs = suite.load(*TASKS[name], {"random": 7 + env_id})
        theirs.physics._make_rendering_contexts = lambda: None  # quadruped_escape would need GL
        for fields in resets:
            theirs.reset()
            expected = [getattr(theirs.physics.data, field) for field in FIELDS]
            assert_same([each[env_id] for each in fields], expected)
