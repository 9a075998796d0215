"""Each wrapper alone, on envs that envwrap did not build."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envwrap
from envwrap import wrappers
from envwrap_tests.support.helpers import assert_same, random_actions, running_total
from envwrap_tests.support.toys import Assorted, Counter, DmCounter, unchanged

ACTION = np.zeros(2)


def test_a_stack_starts_with_the_first_frame_repeated():
    env = wrappers.FrameStack(Counter(start=5), 3)
    first, second = env.reset()[0], env.step(ACTION)[0]
    assert (first.tolist(), second.tolist(), env.reset()[0].tolist()) == ([5, 5, 5], [5, 5, 6], [5, 5, 5])


@pytest.mark.parametrize(("channels_last", "shape"), [(False, (6, 2, 3)), (True, (2, 3, 6))])
def test_frames_join_along_channels_even_when_tiny(make, channels_last, shape):
    env = make("counter", obs_type="pixels", img_size=(2, 3), frame_stack=2, channels_last=channels_last)
    env.reset()
    pixels = env.step(ACTION)[0]
    assert pixels.shape == env.observation_space.shape == shape
    assert (pixels[0, 0] if channels_last else pixels[:, 0, 0]).tolist() == [0, 0, 0, 20, 20, 20]


def test_stacking_a_dict_leaves_what_is_no_box():
    env = wrappers.FrameStack(Assorted(), 2)
    observation, _ = env.reset(seed=0)
    assert env.observation_space.contains(observation)
    assert [np.shape(observation[key]) for key in ("z/pose", "image", "height", "goal")] == [
        (2, 2, 2),
        (6, 8, 6),
        (2,),
        (),
    ]


def test_frames_are_drawn_once_an_agent_step_and_never_for_states(make):
    for obs_type, frames in (("pixels", 11), ("states", 0)):
        env = make("counter", obs_type=obs_type, action_repeat=4)
        env.reset()
        for _ in range(10):
            env.step(ACTION)
        assert env.unwrapped.frames == frames


def test_repeat_discounts_rewards_and_stops_at_the_end():
    env = wrappers.ActionRepeat(Counter(end=5, discount=0.5), 3)
    env.reset()
    assert env.step(ACTION)[1:] == (1 + 2 / 2 + 3 / 4, False, False, {"success": False, "discount": 0.125})
    assert env.step(ACTION)[1:3] == (4 + 5 / 2, True)
    assert env.metadata["render_fps"] == 20 / 3 and Counter().metadata["render_fps"] == 20


def test_a_time_limit_truncates_and_then_wants_a_reset():
    env = wrappers.TimeLimit(Counter(), 2)
    env.reset()
    assert [env.step(ACTION)[2:4] for _ in range(2)] == [(False, False), (False, True)]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(ACTION)


def test_unbounded_dimensions_pass_through_scaling():
    env = wrappers.NormalizeAction(Counter())
    assert env.action_space == spaces.Box(np.array([-1, -np.inf]), np.array([1, np.inf]), dtype=np.float64)
    env.reset(), env.step(np.array([0.5, 123.0]))
    assert env.unwrapped.actions[0].tolist() == [7.5, 123.0]


def test_clipping_is_to_the_space_and_leaves_the_callers_array():
    env, action = wrappers.ClipAction(Counter()), np.array([12.0, -40.0])
    env.reset(), env.step(action)
    assert (env.unwrapped.actions[0].tolist(), action.tolist()) == ([10, -40], [12, -40])


def test_dtypes_touch_only_floating_entries():
    env = wrappers.ActionDtype(wrappers.ObservationDtype(Assorted()))
    env.reset(seed=0)
    observation = env.step(env.action_space.sample())[0]
    assert env.observation_space.contains(observation) and list(observation)[:2] == ["z/pose", "image"]
    assert (observation["z/pose"].dtype, observation["image"].dtype) == (np.float32, np.uint8)
    assert env.action_space["move"].dtype == np.float32


@pytest.mark.parametrize("name", ["Blackjack-v1", "FrozenLake-v1", "Pendulum-v1"])
def test_flattening_agrees_with_gymnasiums(name):
    ours, theirs = (
        wrappers.FlattenObservation(gymnasium.make(name)),
        gymnasium.wrappers.FlattenObservation(gymnasium.make(name)),
    )
    assert_same(ours.reset(seed=3)[0], theirs.reset(seed=3)[0])


def test_one_hot_actions(make):
    envwrap.register("cartpole", lambda: gymnasium.make("CartPole-v1"))
    env, plain = make("cartpole", wrappers=["one_hot_action"], seed=0), gymnasium.make("CartPole-v1")
    env.reset(), plain.reset(seed=0)
    for action in random_actions(env.action_space, 5):
        assert_same(env.step(action)[0], plain.step(action.argmax())[0])
    with pytest.raises(ValueError, match="one-hot"):
        env.step([0.5, 0.5])
    assert env.step([0, 1])[1] == 1
    batch = make("cartpole", 3, wrappers=["one_hot_action"], workers=0).action_space.sample()
    assert np.sort(batch).tolist() == [[0, 1]] * 3


def test_episode_statistics():
    env = wrappers.EpisodeStatistics(Counter(end=3))
    for _ in range(2):
        env.reset()
        assert [env.step(ACTION)[4].get("episode") for _ in range(3)] == [None, None, {"r": 6.0, "l": 3}]


@pytest.mark.parametrize("count", [(), (3,)])
@pytest.mark.parametrize("between", [[], [unchanged]])
def test_episode_statistics_are_never_normalised(make, count, between):
    options = {"time_limit": 6, "seed": 1, **({"workers": 0} if count else {})}
    plain = make("dmc_cartpole_balance", *count, **options)
    outer = [*between, "episode_statistics"]
    scaled = make("dmc_cartpole_balance", *count, normalize_reward=True, wrappers=outer, **options)
    actions = random_actions(plain.action_space, 6)
    for _ in range(2):
        plain.reset(), scaled.reset()
        total = running_total(plain.step(action)[1] for action in actions)
        results = [scaled.step(action) for action in actions[:3]]
        halfway = envwrap.snapshot(scaled)
        scaled.step(actions[0]), envwrap.restore(scaled, halfway)
        results += [scaled.step(action) for action in actions[3:]]
        assert_same(results[-1][4]["episode"]["r"], total)
        assert np.all(sum(result[1] for result in results) != total)


def test_running_normalisation_agrees_with_gymnasiums():
    ours, theirs = (
        module.NormalizeReward(module.NormalizeObservation(gymnasium.make("Pendulum-v1")))
        for module in (wrappers, gymnasium.wrappers)
    )
    ours.reset(seed=0), theirs.reset(seed=0)
    for action in random_actions(ours.action_space, 100):
        np.testing.assert_allclose(
            np.hstack(ours.step(action)[:2]), np.hstack(theirs.step(action)[:2]), rtol=2e-3, atol=2e-3
        )


def test_statistics_freeze_save_and_load(make, tmp_path):
    trained, fresh = (make("counter", normalize_obs=True, normalize_reward=True) for _ in range(2))
    trained.reset()
    for _ in range(20):
        trained.step(ACTION)
    for name in ("obs_stats", "reward_stats"):
        trained.get_wrapper_attr(name).save(tmp_path / name)
        fresh.get_wrapper_attr(name).load(tmp_path / name)
        trained.get_wrapper_attr(name).freeze(), fresh.get_wrapper_attr(name).freeze()
    runs = [[env.reset()[0], env.step(ACTION)[:2]] for env in (trained, fresh, fresh)]
    assert_same(runs[1], runs[0]), assert_same(runs[2], runs[0])
    assert runs[0][0][0] == pytest.approx(-10 / np.arange(21).std(), rel=1e-4)
    with pytest.raises(ValueError, match="shape"):
        fresh.get_wrapper_attr("obs_stats").load(tmp_path / "reward_stats")


def test_a_datasets_ranges_apply_outside_the_recorder(make, tmp_path):
    file = tmp_path / "normalization.npz"
    np.savez(file, obs_min=[0], obs_max=[4], action_min=[2, 5], action_max=[4, 5])
    env = make("counter", normalize_obs=file, normalize_actions=file, record=tmp_path / "data", time_limit=1)
    assert env.reset()[0].tolist() == [-1] and env.step([3.0, 0.3])[0].tolist() == [-0.5]
    (episode,) = envwrap.load(tmp_path / "data")
    assert episode.actions.tolist() == [[4, 5]] and episode.observations["state"].tolist() == [[0], [1]]
    assert episode.meta["recipe"]["normalize_actions"] is False


@pytest.mark.parametrize(
    ("arrays", "complaint"),
    [
        ({"obs_min": [0]}, "lacks obs_max"),
        ({"obs_min": [0, 0], "obs_max": [1, 1]}, "has 2 values"),
        ({"obs_min": [2], "obs_max": [1]}, "exceeds"),
        ({"obs_min": [np.nan], "obs_max": [1]}, "NaN"),
    ],
)
def test_a_bad_normalisation_file(make, tmp_path, arrays, complaint):
    np.savez(tmp_path / "normalization.npz", **arrays)
    with pytest.raises(ValueError, match=complaint):
        make("counter", normalize_obs=tmp_path)


@pytest.mark.parametrize(
    ("last", "ending"),
    [(0.0, (True, False, {})), (1.0, (False, True, {})), (0.7, (False, True, {"discount": 0.7}))],
)
def test_dm_env_discounts_survive_both_ways(last, ending):
    env = envwrap.wrap(DmCounter([0.0, 0.9, last]), obs_type="states")
    env.reset()
    steps = [env.step(np.zeros(6)) for _ in range(3)]
    assert [step[2:] for step in steps] == [
        (False, False, {"discount": 0}),
        (False, False, {"discount": 0.9}),
        ending,
    ]
    assert steps[0][0].tolist() == [1, -1, -1] and env.action_space.high.tolist() == [1] * 6
    back = envwrap.wrap(DmCounter([0.0, 0.9, last]), api="dm_env")
    assert [back.step(np.zeros(6)).discount for _ in range(5)] == [None, 0.0, 0.9, last, None]


def test_a_dm_env_is_closed_and_the_specs_fit_what_the_stack_makes_of_its_steps():
    source, closed = DmCounter(np.float32([0.5, 1])), []
    source.close = lambda: closed.append(True)
    env = envwrap.wrap(source, api="dm_env")
    env.reset()
    step = env.step(np.zeros(6))
    assert (env.reward_spec().validate(step.reward), env.discount_spec().validate(step.discount)) == (1, 0.5)
    env.close()
    assert closed == [True]


def test_time_steps_unpack_index_and_pickle(make):
    env, action = make("counter", api="dm_env"), np.ones(2, np.float32)
    env.reset()
    step = env.step(action)
    action[:] = 7
    _, reward, _, _ = step
    assert reward == step[1] == step["reward"] == 1
    assert pickle.loads(pickle.dumps(step._replace(reward=2.0)))["action"].tolist() == [1, 1]
