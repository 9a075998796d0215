"""The drop-in for GenRL's `make`, with the faults of the original mended."""

import copy
import pickle

import dm_env
import gymnasium
import numpy as np
import pytest

import envwrap
from envwrap import wrappers
from envwrap.compat import genrl
from envwrap_tests.support.helpers import assert_same, random_actions
from envwrap_tests.support.toy_models import Brightness
from envwrap_tests.support.toys import Counter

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
        assert obs["observation"].dtype == (np.uint8 if obs_type == "pixels" else np.float32)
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


def test_only_what_the_manual_lists_is_public():
    def members(*arguments, **options):
        return {name for name in dir(genrl.make(*arguments, 2, 0, **options)) if not name.startswith("_")}

    specs = {f"{kind}_spec" for kind in ("observation", "action", "reward", "discount")}
    plain = {"env", "obs_space", "act_space", "physics", "reset", "step", "render", "close", *specs}
    embedding = {"accumulate", "process_accumulate", "process_episode", "n_frames", "viclip_emb_dim"}
    assert members("cup_catch", "states") == plain
    assert members("kitchen_light", "states", embed=Brightness()) == plain | embedding | {"eval_mode"}


def test_the_specs_describe_what_a_step_gives():
    env = genrl.make("cup_catch", "states", 2, 0)
    env.reset()
    step, _ = env.step(np.ones(2))
    for field in ("observation", "action", "reward", "discount"):
        getattr(env, f"{field}_spec")().validate(step[field])


def test_kitchen_follows_its_seed_and_keeps_its_last_control_steps():
    envs = [genrl.make("kitchen_slide", "states", 3, seed) for seed in (1, 1, 2)]
    first, again, other = (env.reset()[1]["state"] for env in envs)
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert envs[0].env.env.spec.max_episode_steps == 94  # 280 // 3 would be 93


def test_the_rodent_is_seen_from_camera_1():
    env = genrl.make("rodent_two_touch", "pixels", 2, 0, img_size=16)
    seen = env.reset()[1]["observation"].transpose(1, 2, 0)
    images = [env.env.env.unwrapped.draw(camera=camera, size=16) for camera in (0, 1)]
    assert [np.array_equal(seen, image) for image in images] == [False, True]


def test_a_wrapper_lacks_an_attribute_in_the_usual_way():
    assert not hasattr(wrappers.NormalizeAction(Counter()), "eval_mode")


def test_a_time_limit_allows_no_step_after_the_tasks_own_end(make):
    env = make("counter", end=1, time_limit=5, action_repeat=2)
    env.reset()
    assert env.step([0, 0])[2:4] == (True, False)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 0])


def test_one_hot_samples_follow_the_seed_and_reset_keeps_its_arguments(make):
    def samples(seed):
        space = make("cartpole", wrappers=["one_hot_action"], seed=seed).action_space
        return [space.sample().tolist() for _ in range(30)]

    envwrap.register("cartpole", lambda: gymnasium.make("CartPole-v1"))
    assert samples(0) == samples(0) != samples(1)
    ours, plain = wrappers.OneHotAction(gymnasium.make("CartPole-v1")), gymnasium.make("CartPole-v1")
    arguments = {"seed": 3, "options": {"low": 0.1, "high": 0.2}}
    assert_same(ours.reset(**arguments), plain.reset(**arguments))
