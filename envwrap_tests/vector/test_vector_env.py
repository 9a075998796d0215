"""A vector env is single envs side by side."""

import itertools

import gymnasium
import numpy as np
import pytest
from dm_control import suite
from gymnasium.vector import AutoresetMode

import envwrap
from envwrap.backends.dmc.names import is_compiled
from envwrap_tests.support.helpers import arrays_in, assert_same, random_actions, sampled
from envwrap_tests.support.toys import unchanged
from envwrap_tests.support.vector_checks import assert_like_singles

THREADS = {"workers": 2}
PROCESSES = {"workers": 2, "wrappers": [unchanged]}
BOTH_PATHS = pytest.mark.parametrize(
    "path", [THREADS, pytest.param(PROCESSES, marks=pytest.mark.slow)], ids=["threads", "processes"]
)


@pytest.mark.parametrize("name", sampled(f"dmc_{d}_{t}" for d, t in suite.ALL_TASKS if is_compiled(d, t)))
def test_each_batched_task(make, name):
    options = {"dtype": "float64", "time_limit": 50, "action_repeat": 3}
    envs = make(name, 3, seed=3, **options)
    assert envs._runner.shares_layers
    assert_like_singles(envs, name, 45, **options)


EXTRAS = ["dmc_walker_lunge_pose", "dmc_stickman_run", "dmc_jaco_reach_top_left", "dmc_quadruped_roll"]
EXTRAS += ["dmc_cheetah_flip", "tdmpc2_fish_obstacles", "kitchen_multi"]


@pytest.mark.slow
@pytest.mark.parametrize("name", dict.fromkeys(EXTRAS + sampled(envwrap.names("tdmpc2_"))))
def test_each_other_task_on_threads(make, name):
    options = {"dtype": "float64", "time_limit": 3}
    envs = make(name, 3, seed=3, **options)
    assert envs._runner.shares_layers
    assert_like_singles(envs, name, 9, **options)


@pytest.mark.parametrize("name", ["dmc_quadruped_escape", "dmc_manipulator_insert_peg", "dmc_dog_fetch"])
def test_each_envs_own_scenery_is_rendered(make, name):
    options = {"obs_type": "pixels", "img_size": 24, "time_limit": 2}
    assert_like_singles(make(name, 2, seed=3, **options), name, 4, **options)


@pytest.mark.parametrize("name", ["dmc_rodent_two_touch", "dmc_manipulation_lift_brick_vision"])
@pytest.mark.slow
def test_tasks_that_run_in_workers(make, name):
    options = {"obs_type": "dict", "time_limit": 3}
    assert_like_singles(make(name, 2, seed=3, workers=2, **options), name, 5, **options)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "extra", [[], pytest.param([unchanged], marks=pytest.mark.slow)], ids=["threads", "processes"]
)
def test_a_full_stack_in_each_mode(make, mode, extra):
    options = {
        "obs_type": "both",
        "img_size": (18, 20),
        "cameras": [0, 1],
        "action_repeat": 2,
        "frame_stack": 2,
    }
    options |= {"time_limit": 9, "wrappers": ["episode_statistics", *extra]}
    envs = make("dmc_finger_turn_easy", 3, seed=3, autoreset_mode=mode, **options)
    assert_like_singles(envs, "dmc_finger_turn_easy", 16, mode, **options)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("name", "workers"), [("drift", 0), ("drift", 3), ("assorted", 2)])
@pytest.mark.slow
def test_users_tasks_in_each_mode(make, name, workers, mode):
    options = {"time_limit": 6, "action_repeat": 2}
    assert_like_singles(
        make(name, 5, seed=3, autoreset_mode=mode, workers=workers, **options), name, 25, mode, **options
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("dmc_lqr_lqr_2_1", {"obs_type": "dict"}),
        ("dmc_walker_walk", {"obs_type": "dict", "frame_stack": 2}),
        ("dmc_reacher_hard", {"obs_type": "pixels", "channels_last": True, "frame_stack": 2}),
        (
            "dmc_walker_walk",
            {"obs_type": "dict", "wrappers": ["flatten_observation", ("time_limit", {"limit": 3})]},
        ),
        ("dmc_walker_walk", {"wrappers": [("action_repeat", {"repeat": 3})]}),
    ],
)
def test_other_stacks(make, name, options):
    assert_like_singles(make(name, 2, seed=3, time_limit=5, **options), name, 8, time_limit=5, **options)


@pytest.mark.slow
def test_shared_statistics_do_not_depend_on_the_path_or_the_workers(make):
    def run(**path):
        envs = make(
            "dmc_cartpole_swingup", 5, seed=0, normalize_obs=True, normalize_reward=True, time_limit=4, **path
        )
        results = [envs.reset(), *map(envs.step, random_actions(envs.action_space, 7))]
        learnt = envs.obs_stats.state_dict(), envs.reward_stats.state_dict()
        envs.obs_stats.freeze()
        results.append(envs.step(np.zeros((5, 1))))
        assert envs.obs_stats.count == learnt[0]["count"] == pytest.approx(5 * 8, abs=0.01)
        assert envs.reward_stats.count == pytest.approx(5 * 7, abs=0.01)
        return results, learnt

    expected = run(workers=1)
    for path in (THREADS, PROCESSES, {**PROCESSES, "workers": 3}, {**PROCESSES, "workers": 0}):
        assert_same(run(**path), expected)


def test_shared_statistics_are_those_of_everything_seen(make):
    plain, normalised = (make("dmc_cartpole_swingup", 4, seed=0, normalize_obs=on) for on in (False, True))
    seen = [plain.reset()[0]]
    normalised.reset()
    for actions in random_actions(plain.action_space, 50):
        seen.append(plain.step(actions)[0])
        normalised.step(actions)
    stats, seen = normalised.obs_stats, np.concatenate(seen)
    assert_same((stats.mean, stats.var), (seen.mean(0), seen.var(0)), 1e-4)


@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled"])
@pytest.mark.parametrize("ending", ["end", "time_limit"])
def test_autoreset_records_no_false_transition_and_reports_success(make, tmp_path, mode, ending):
    envs = make("counter", 2, record=tmp_path, autoreset_mode=mode, workers=0, **{ending: 3})
    envs.reset()
    lasts, won = [], ending == "end"
    for _ in range(7 if mode == "next_step" else 6):
        seen, _, terminated, truncated, info = envs.step(np.ones((2, 2)))
        if (ended := terminated | truncated).any():
            success = info.get("final_info", info)["success"]
            lasts.append([np.stack(info.get("final_obs", seen)).ravel().tolist(), success.tolist()])
            if mode == "disabled":
                envs.reset(options={"reset_mask": ended})
    envs.close()
    assert lasts == [[[3, 3], [won, won]]] * 2
    assert [
        (e.observations["state"].ravel().tolist(), len(e.actions), e.terminated, e.truncated)
        for e in envwrap.load(tmp_path)
    ] == [([0, 1, 2, 3], 3, won, not won)] * 4


@BOTH_PATHS
def test_what_a_vector_env_returns_is_the_callers_own(make, path):
    options = {"obs_type": "both", "img_size": 8, "time_limit": 2, "autoreset_mode": "same_step"}
    envs = make("dmc_cartpole_swingup", 2, **options, **path)
    results = [envs.reset(), *map(envs.step, random_actions(envs.action_space, 4))]
    finals = [list(result[-1].get("final_obs", ())) for result in results]
    arrays = list(arrays_in([results, finals]))
    assert all(array.flags.c_contiguous and array.flags.writeable for array in arrays)
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2))


@BOTH_PATHS
@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_recorded_episodes_replay_in_a_single_env(make, tmp_path, path, mode):
    options = {"obs_type": "both", "img_size": 16, "time_limit": 4, "autoreset_mode": mode}
    envs = make("dmc_reacher_easy", 3, seed=10, record=tmp_path, **options, **path)
    envs.reset(), envs.step(envs.action_space.sample()), envs.reset(options={"reset_mask": np.arange(3) == 1})
    for actions in random_actions(envs.action_space, 8):
        envs.step(actions)
    envs.close()
    episodes = envwrap.load(tmp_path)
    assert {episode.meta["seed"] for episode in episodes} == {10, 11, 12, None}
    assert sum(map(len, episodes)) == (27 if mode == "same_step" else 24)
    replay = make(**episodes[0].meta["recipe"])
    for episode in episodes:
        seen = [
            envwrap.restore(replay, episode.start),
            *(replay.step(action)[0] for action in episode.actions),
        ]
        assert_same(episode.observations, {key: [each[key] for each in seen] for key in ("state", "pixels")})


@BOTH_PATHS
def test_snapshots_move_between_vector_and_single_envs(make, path):
    options = {
        "frame_stack": 2,
        "time_limit": 4,
        "normalize_reward": True,
        "normalize_obs": True,
        "wrappers": path.get("wrappers"),
    }
    envs, others = (make("dmc_point_mass_hard", 3, seed=seed, **options) for seed in (0, 50))
    actions = random_actions(envs.action_space, 10)
    envs.reset(), envs.step(actions[0]), envs.reset(options={"reset_mask": np.arange(3) == 0})
    observations = [envs.step(each)[0] for each in actions[:3]][-1]
    saved = envwrap.snapshot(envs)
    assert_same(envwrap.restore(others, saved), observations)
    expected = [envs.step(each) for each in actions]
    assert_same([others.step(each) for each in actions], expected)

    single = make("dmc_point_mass_hard", **options)
    envwrap.restore(single, saved[0])
    assert_same(single.step(actions[0][0])[:2], (expected[0][0][0], expected[0][1][0]))
    assert_same(envwrap.restore(others, saved[0]), np.stack([observations[0]] * 3))
    assert envwrap.recipe(make("dmc_point_mass_hard", 2)) == envwrap.recipe(make("dmc_point_mass_hard"))


@BOTH_PATHS
def test_call_get_attr_and_render(make, path):
    envs = make("dmc_reacher_easy", 3, seed=5, render_size=20, **path)
    singles = [make("dmc_reacher_easy", seed=5 + env_id, render_size=20) for env_id in range(3)]
    envs.reset(), [env.reset() for env in singles]
    assert_same(envs.render(), [env.render() for env in singles])
    assert_same(envs.call("draw", 1, 8, kind="depth"), [env.unwrapped.draw(1, 8, "depth") for env in singles])
    assert_same(
        [p.model.geom_pos for p in envs.get_attr("physics")], [env.physics.model.geom_pos for env in singles]
    )
    assert envs.get_attr("np_random_seed") == (5, 6, 7)
    envs.set_attr("limit", 1)
    assert envs.step(np.zeros((3, 2)))[3].all()
    with pytest.raises(AttributeError, match="nonsense"):
        envs.get_attr("nonsense")


@BOTH_PATHS
def test_bad_input_leaves_the_envs_usable(make, path):
    envs, twins = (
        make("dmc_cartpole_swingup", 3, seed=0, time_limit=1, autoreset_mode="disabled", **p)
        for p in (path, {})
    )
    mask, actions = np.arange(3) == 0, np.zeros((3, 1))
    for early in (lambda: envs.step(actions), lambda: envs.reset(options={"reset_mask": mask})):
        with pytest.raises(gymnasium.error.ResetNeeded):
            early()
    envs.reset(), twins.reset()
    for bad, complaint in [(np.zeros(3), r"shape \(3, 1\)"), ([[0], [0], [np.nan]], "env 2 holds NaN")]:
        with pytest.raises(ValueError, match=complaint):
            envs.step(bad)
    with pytest.raises(ValueError, match="reset_mask"):
        envs.reset(options={"reset_mask": [0, 2]})
    assert_same(envs.step(actions), twins.step(actions))
    options = {"reset_mask": mask}
    envs.reset(options=options)
    assert "reset_mask" in options
    with pytest.raises(gymnasium.error.ResetNeeded, match=r"\[1, 2\]"):
        envs.step(actions)


@BOTH_PATHS
def test_a_snapshot_that_does_not_fit_names_its_env(make, path):
    envs, other = make("dmc_cheetah_run", 3, **path), make("dmc_cartpole_swingup")
    envs.reset(), other.reset()
    saved = envwrap.snapshot(envs)
    saved[1] = envwrap.snapshot(other)
    with pytest.raises(ValueError) as failure:
        envwrap.restore(envs, saved)
    assert failure.value.__notes__[0] == "In env 1."


@BOTH_PATHS
def test_a_blow_up_names_its_env(make, path):
    envs = make("dmc_cheetah_run", 4, seed=0, **path)
    first = envs.reset()
    saved = envwrap.snapshot(envs)
    saved[2]["layers"][-1][1]["integration"][10:19] = 1e30
    envwrap.restore(envs, saved)
    with pytest.raises(envwrap.PhysicsError, match="env 2") as failure:
        envs.step(np.zeros((4, 6)))
    assert "env 1" not in str(failure.value)
    assert_same(envs.reset(seed=0), first)


def test_batched_time_steps_are_single_ones_side_by_side(make):
    envs = make("drift", 3, api="dm_env", seed=0, time_limit=4, workers=0)
    singles = [make("drift", api="dm_env", seed=env_id, time_limit=4) for env_id in range(3)]
    assert envs.observation_spec() == singles[0].observation_spec()
    for actions in random_actions(envs.env.action_space, 30):
        batch = envs.step(actions)
        for env_id, step in enumerate(env.step(action) for env, action in zip(singles, actions, strict=True)):
            expected = step._replace(reward=0.0, discount=1.0) if step.first() else step
            assert_same([field[env_id] for field in (*batch, batch.action)], [*expected, expected.action])
    with pytest.raises(ValueError, match="next_step"):
        make("drift", 3, api="dm_env", autoreset_mode="same_step")


def test_a_with_block_closes_it_and_saves_its_episodes(tmp_path):
    with pytest.raises(KeyError), envwrap.make_vec("drift", 2, workers=0, seed=0, record=tmp_path) as envs:
        envs.reset(), envs.step(envs.action_space.sample())
        raise KeyError
    assert envs.closed and list(map(len, envwrap.load(tmp_path))) == [1, 1]


def test_gymnasiums_own_tools_take_it():
    envs = gymnasium.make_vec("envwrap.gym:dmc_cartpole_balance-v0", 2, time_limit=3)
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)
    envs.reset(seed=0)
    assert [envs.step(np.zeros((2, 1)))[4] for _ in range(3)][-1]["episode"]["l"].tolist() == [3, 3]
