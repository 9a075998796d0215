"""The drop-in for GenRL's `make`, with the faults of the original mended."""

import copy
import pickle

import dm_env
import numpy as np
import pytest

import envwrap
from envwrap.compat import genrl
from envwrap_tests.helpers import assert_same, random_actions

KEYS = {"observation", "reward", "discount", "action", "is_first", "is_last", "is_terminal"}


@pytest.mark.parametrize(
    ("name", "obs_type", "shape"),
    [
        ("walker_walk", "pixels", (3, 32, 32)),
        ("stickman_boxing", "states", (44,)),
        ("cup_catch", "states", (8,)),
        ("point_mass_easy", "states", (4,)),
        ("jaco_reach_top_left", "states", (55,)),
        ("kitchen_kettle", "states", (60,)),
        ("kitchen_light", "pixels", (3, 32, 32)),
    ],
)
def test_an_episode_fits_its_spaces(name, obs_type, shape):
    env = genrl.make(name, obs_type, 2, 0, img_size=32, time_limit=5)
    space = env.act_space["action"]
    assert (space.low == -1).all() and (space.high == 1).all() and space.dtype == np.float32
    actions = random_actions(space, 3)
    results = [env.reset(), *map(env.step, actions)]
    for index, (step, obs) in enumerate(results):
        assert set(obs) == KEYS | ({"state"} if "kitchen" in name else set())
        assert (obs["observation"].shape, obs["observation"].dtype) == (shape, env.observation_spec().dtype)
        assert all(space.contains(np.asarray(obs[key])) for key, space in env.obs_space.items())
        assert (obs["is_first"], obs["is_last"], obs["is_terminal"]) == (index == 0, index == 3, False)
        assert (step.first(), step.mid(), step.last()) == (index == 0, index in (1, 2), index == 3)
        assert_same(obs["action"], actions[index - 1] if index else np.zeros(space.shape))
        for key in ("observation", "reward", "discount", "action"):
            assert_same(step[key], obs[key])
        assert obs["discount"] == 1
    assert results[0][1]["reward"] == 0 and hasattr(env, "eval_mode") == ("kitchen" in name)


def test_the_numbers_are_makes_and_actions_are_clipped_copies(make):
    env, plain = genrl.make("quadruped_jump", "states", 2, 7), make("dmc_quadruped_jump", action_repeat=2)
    assert_same(env.reset()[1]["observation"], plain.reset(seed=7)[0])
    action = np.linspace(-2, 2, 12)
    (step, obs), (observation, reward, *_) = env.step(action), plain.step(action)
    assert_same((obs["observation"], obs["reward"]), (observation, reward))
    assert_same(step.action, action.clip(-1, 1).astype("float32"))
    assert not np.shares_memory(obs["action"], action)
    assert (step[0], step[1], step["reward"]) == (dm_env.StepType.MID, reward, reward)
    assert_same(env.physics.data.qpos, plain.physics.data.qpos)


def test_a_real_end_is_terminal():
    env = genrl.make("lqr_lqr_2_1", "states", 1, 0)
    env.reset()
    with env.physics.reset_context():
        pass
    step, obs = env.step([0.0])
    assert (step.last(), obs["is_terminal"], obs["discount"]) == (True, True, 0)
    assert env.step([0.0])[1]["is_first"]


def test_kitchens_evaluation_ends_on_success():
    env = genrl.make("kitchen_slide", "states", 2, 0)
    first = env.reset()[1]["state"]
    assert env.step(np.zeros(9))[1]["reward"] == pytest.approx(-0.74, abs=0.01)
    env.eval_mode()
    assert_same(env.reset()[1]["state"], first)
    assert env.step(np.zeros(9))[1]["reward"] == 0
    env.physics.data.qpos[19] = 0.37
    step, obs = env.step(np.zeros(9))
    assert (obs["reward"], obs["is_last"], obs["is_terminal"], step.last()) == (1, True, True, True)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copies(clone):
    env = genrl.make("cheetah_flip", "states", 2, 0)
    env.reset()
    assert_same(clone(env).step(np.ones(6))[1], env.step(np.ones(6))[1])


def test_options_reach_make_and_close_saves_the_recording(tmp_path):
    env = genrl.make("walker_flip", "pixels", 2, 0, frame_stack=3, record=tmp_path)
    assert env.reset()[1]["observation"].shape == (9, 64, 64)
    env.step(np.zeros(6)), env.close()
    assert [len(episode) for episode in envwrap.load(tmp_path)] == [1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("walker_flop", "states", 2, 0), "Nearest: walker_flip"),
        (("walker_walk", "both", 2, 0), "states, pixels"),
        (("walker_walk", "states", 0, 0), "action_repeat"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        genrl.make(*arguments)
