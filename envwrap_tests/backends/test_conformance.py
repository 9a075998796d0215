"""What holds for every task. A family joins by being registered."""

import pytest

import envwrap
from envwrap_tests.support import conformance
from envwrap_tests.support.conformance import SHORT
from envwrap_tests.support.helpers import assert_same, random_actions, sampled
from envwrap_tests.support.vector_checks import assert_like_singles

# rlbench/test_adapter.py runs these on a stand-in for CoppeliaSim.
NAMES = [name for name in envwrap.names() if not name.startswith("rlbench_")]


@pytest.mark.slow
@pytest.mark.parametrize("name", sampled(NAMES, turn=1))
def test_gymnasiums_checker(name):
    conformance.assert_passes_gymnasiums_checker(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", sampled(NAMES, turn=2))
def test_dm_envs_mixin_past_an_episodes_end(make, name):
    conformance.assert_passes_dm_envs_mixin(make(name, api="dm_env", obs_type="dict", **SHORT))


@pytest.mark.parametrize("name", sampled(NAMES, turn=0))
def test_seeds_snapshots_and_ownership(make, name):
    conformance.assert_seeds_snapshots_and_ownership(make, name)


@pytest.mark.slow
@pytest.mark.parametrize("name", sampled(NAMES, turn=3))
def test_a_vector_env_is_single_ones_side_by_side(make, name):
    options = {"obs_type": "both", "img_size": 16, **SHORT}
    envs = make(name, 2, seed=3, workers=0, **options)
    assert_like_singles(envs, name, 7, **options)
    saved, actions = envwrap.snapshot(envs), random_actions(envs.action_space, 1)[0]
    ahead = envs.step(actions)
    envwrap.restore(envs, saved)
    assert_same(envs.step(actions)[:4], ahead[:4])
