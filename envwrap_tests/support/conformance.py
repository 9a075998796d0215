"""Checks that every task must pass."""

import itertools
import json
import pickle
import unittest

import gymnasium
import numpy as np
from dm_env import test_utils
from gymnasium.utils.env_checker import check_env

import envwrap
from envwrap_tests.support.helpers import arrays_in, assert_same, play, random_actions

SHORT = {"time_limit": 9, "action_repeat": 2, "render_size": 32}


def assert_passes_gymnasiums_checker(name):
    env = gymnasium.make(f"envwrap.gym:{name}-v0", **SHORT)
    check_env(env)
    assert env.spec.id == f"{name}-v0"


def assert_passes_dm_envs_mixin(env):
    class Case(test_utils.EnvironmentTestMixin, unittest.TestCase):
        def make_object_under_test(self):
            return env

        def make_action_sequence(self):
            return random_actions(env.env.action_space, 14)

    # In name order the test of a fresh env would meet a used one.
    cases = sorted(
        unittest.defaultTestLoader.loadTestsFromTestCase(Case), key=lambda c: "fresh" not in c.id()
    )
    result = unittest.TestSuite(cases).run(unittest.TestResult())
    assert result.testsRun >= 4 and not result.errors + result.failures


def assert_seeds_snapshots_and_ownership(make, name):
    env = make(name, seed=7, frame_stack=2, obs_type="both", img_size=16, **SHORT)
    other = make(**json.loads(json.dumps(envwrap.recipe(env))))
    actions = random_actions(env.action_space, 12)
    first = [env.reset(), *play(env, actions)]

    # A seed gives the same episodes on a used env, and another seed gives others.
    elsewhere = [other.reset(seed=8), *play(other, actions)]
    assert_same([other.reset(seed=7), *play(other, actions)], first)
    if name == "dmc_rodent_run_gaps":  # it always starts alike, and its gaps are out of sight
        other.reset(seed=8), play(other, actions)
        assert not np.array_equal(other.physics.model.geom_pos, env.physics.model.geom_pos)
    else:
        assert pickle.dumps(elsewhere) != pickle.dumps(first)

    arrays = list(arrays_in(first))
    assert all(array.flags.c_contiguous and array.flags.writeable for array in arrays)
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2))
    assert len({id(result[-1]) for result in first}) == len(first)
    assert all(env.observation_space.contains(result[0]) for result in first)

    # Spoiling what was returned changes nothing, and a snapshot carries on elsewhere, across resets.
    last = pickle.loads(pickle.dumps(first[-1][0]))
    for array in arrays:
        array[...] = 1
    saved = pickle.dumps(envwrap.snapshot(env))
    other.reset(seed=99)
    assert_same(envwrap.restore(other, pickle.loads(saved)), last)
    assert_same(play(other, actions), play(env, actions))
