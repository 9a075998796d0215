"""Names, options, recipes, snapshots, and bad input to each."""

import gc
import json
import os
import threading

import gymnasium
import numpy as np
import psutil
import pytest

import envwrap
from envwrap_tests.support.helpers import ROOT, arrays_in, assert_same, play, random_actions, run_python
from envwrap_tests.support.toys import Bonus, Counter, Drift


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"name": "dmc_walker_wlak"}, "Unknown task.*dmc_walker_walk"),
        ({"action_repaet": 2}, "Unknown option.*action_repeat"),
        ({"obs_type": "pixel"}, "Unknown obs_type.*pixels"),
        ({"renderer": "egl"}, "fast, native"),
        ({"api": "gym"}, "gymnasium, dm_env"),
        ({"action_repeat": 0}, "action_repeat.*at least 1"),
        ({"frame_stack": 0}, "frame_stack.*at least 1"),
        ({"frame_stack": 1.5}, "frame_stack.*whole"),
        ({"time_limit": -1}, "time_limit"),
        ({"img_size": 4097}, "4096"),
        ({"img_size": (64, 64, 3)}, "height, width"),
        ({"obs_type": "pixels", "cameras": [0, "sdie"]}, "Unknown camera 'sdie'.*side"),
        ({"cameras": 7}, "Unknown camera 7"),
        ({"dtype": "int32"}, "dtype"),
        ({"seed": -1}, "seed"),
        ({"normalize_reward": "yes"}, "True or False"),
        ({"obs_type": "pixels", "normalize_obs": True}, "floating"),
        ({"wrappers": ["frame_stak"]}, "Unknown wrapper.*frame_stack"),
        ({"wrappers": [("frame_stack", {"size": 2})]}, "count"),
    ],
)
def test_bad_options(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        envwrap.make(**{"name": "dmc_walker_walk", **options})


@pytest.mark.parametrize(
    "action", [np.zeros(5), np.zeros((1, 6)), 0.0, [np.nan] * 6, [np.inf] * 6, "left", None, {}]
)
def test_a_bad_action_is_refused_and_leaves_no_trace(make, action):
    env, twin = make("dmc_walker_walk", seed=0), make("dmc_walker_walk", seed=0)
    env.reset(), twin.reset()
    with pytest.raises(ValueError, match="The action"):
        env.step(action)
    assert_same(env.step(np.ones(6)), twin.step(np.ones(6)))


@pytest.mark.parametrize(
    "action", [{"move": [1, 1]}, {"move": [1, 1], "tool": 2}, {"move": [1, 1], "tool": 0.5}, [1, 1]]
)
def test_a_bad_nested_action(make, action):
    env = make("assorted")
    env.reset()
    with pytest.raises(ValueError, match="The action"):
        env.step(action)
    assert env.step({"move": [9, 1], "tool": 1})[1] == 6


def test_nothing_is_shared_with_an_env_that_reuses_its_arrays_and_flips_its_frames(make, tmp_path):
    env, action = make("counter", obs_type="both", end=2, dtype="float64", record=tmp_path), np.ones(2)
    results = [env.reset(), env.step(action)]
    action[:] = 2
    results.append(env.step(action))
    seen = [(result[0]["state"][0], result[-1].get("success")) for result in results]
    assert seen == [(0, None), (1, False), (2, True)]
    assert all(array.flags.c_contiguous for array in (env.render(), *arrays_in(results)))
    assert envwrap.load(tmp_path)[0].actions.tolist() == [[1, 1], [2, 2]]


def test_steps_outside_an_episode(make):
    env = make("counter", end=1)
    for _ in range(2):
        with pytest.raises(gymnasium.error.ResetNeeded, match=r"call reset\(\)"):
            env.step([0, 0])
        env.reset()
        assert env.step([0, 0])[2] is True


def test_the_stack_prints_and_renders(make):
    env = make("dmc_walker_walk", obs_type="pixels", action_repeat=2, frame_stack=3, seed=0)
    assert (
        str(env) == "<ValidateStep<FrameStack<ClipAction<ActionDtype<Pixels<ActionRepeat<TimeLimit"
        "<DMC walker walk>>>>>>>>"
    )
    assert env.reset()[0].shape == (9, 64, 64) and env.render().shape == (240, 320, 3)
    assert env.metadata["render_fps"] == pytest.approx(20)
    assert env.physics.named.data.qpos["rootz"] == 0 and not hasattr(env, "nonsense")


def test_make_seeds_the_action_space_and_takes_large_seeds(make):
    first, second = (make("dmc_cartpole_swingup", seed=2**40) for _ in range(2))
    assert_same([first.reset(), first.action_space.sample()], [second.reset(), second.action_space.sample()])


def test_a_recipe_rebuilds_the_stack(make, tmp_path):
    envwrap.register_wrapper("bonus", Bonus)
    layers = [
        ("bonus", {"size": 2.0}),
        ("recorder", {"folder": tmp_path}),
        envwrap.wrappers.EpisodeStatistics,
    ]
    env = make("counter", end=np.int64(4), dtype=np.float64, frame_stack=2, wrappers=layers, seed=1)
    recipe = json.loads(json.dumps(envwrap.recipe(env)))
    assert recipe["wrappers"] == [["bonus", {"size": 2.0}], ["episode_statistics", {}]]
    assert not {"seed", "record"} & set(recipe)
    twin, actions = make(**recipe), random_actions(env.action_space, 6)
    assert_same([twin.reset(), *play(twin, actions)], [env.reset(), *play(env, actions)])
    (episode,) = envwrap.load(tmp_path)
    assert (
        episode.rewards.tolist() == [3, 6, 9, 12]
        and episode.meta["recipe"]["wrappers"] == recipe["wrappers"][:1]
    )


def test_what_has_no_recipe_says_why(make):
    for env, reason in [
        (make("counter", wrappers=[Bonus]), "unregistered callable"),
        (envwrap.wrap(Counter()), "envwrap.wrap"),
        (Bonus(make("counter")), "outermost layer, Bonus"),
    ]:
        with pytest.raises(ValueError, match=reason):
            envwrap.recipe(env)


def test_registered_tasks_have_defaults_options_and_gymnasium_ids(make):
    envwrap.register(
        "short", "envwrap_tests.support.toys:Counter", time_limit=1, obs_type="dict", normalize_actions=True
    )
    assert envwrap.names("sh") == ["short"]
    env = gymnasium.make("envwrap.gym:short-v0", start=3)
    env.reset()
    assert_same(env.step([0, 0])[:4], ({"state": [4.0]}, 4.0, False, True))
    with pytest.raises(ValueError, match="start"):
        make("short", strat=1)
    with pytest.raises(ValueError, match="envwrap's own"):
        envwrap.register("dmc_walker_walk", Counter)


def test_plug_ins_are_found_by_entry_points(tmp_path):
    record = tmp_path / "plug-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: plug\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(
        "[envwrap.tasks]\nplugged = envwrap_tests.support.toys:Counter\n"
        "[envwrap.wrappers]\nbonus = envwrap_tests.support.toys:Bonus\n"
    )
    code = """
        import envwrap
        env = envwrap.make("plugged", wrappers=["bonus"])
        env.reset()
        print(env.step([0, 0])[1])
    """
    assert run_python(code, PYTHONPATH=f"{tmp_path}{os.pathsep}{ROOT}").stdout == "2.0\n"


def test_snapshots_hold_other_peoples_envs_and_wrappers():
    env, other = (
        envwrap.wrap(gymnasium.make("Pendulum-v1", max_episode_steps=5), wrappers=[Bonus]) for _ in range(2)
    )
    actions = random_actions(env.action_space, 12)
    env.reset(seed=0)
    observation = play(env, actions)[-1][0]
    saved = envwrap.snapshot(env)
    expected = play(env, actions)
    for target in (other, env, other):
        assert_same(envwrap.restore(target, saved), observation)
        assert_same(play(target, actions), expected)


def test_a_snapshot_of_an_ended_episode_stays_ended(make):
    env, other = make("counter", end=1), make("counter", end=1)
    env.reset(), env.step([0, 0])
    envwrap.restore(other, envwrap.snapshot(env))
    with pytest.raises(gymnasium.error.ResetNeeded):
        other.step([0, 0])


def test_a_task_option_on_either_side_alone_refuses_a_snapshot(make):
    usual, other = make("counter"), make("counter", end=3)
    usual.reset(), other.reset()
    with pytest.raises(ValueError, match="the default end, not end=3"):
        envwrap.restore(other, envwrap.snapshot(usual))
    with pytest.raises(ValueError, match="end=3, not the default end"):
        envwrap.restore(usual, envwrap.snapshot(other))
    assert envwrap.restore(make("counter", end=None), envwrap.snapshot(usual)) == 0


def test_a_window_is_no_part_of_a_snapshot_or_a_recording(make, tmp_path):
    envwrap.register("shown", lambda headless=True: Drift())
    env = make("shown", headless=False, record=tmp_path)
    first = env.reset(seed=0)[0]
    assert_same(envwrap.restore(make("shown", headless=True), envwrap.snapshot(env)), first)
    env.step([0, 2]), env.close()
    assert envwrap.recipe(env)["headless"] is False
    assert "headless" not in envwrap.load(tmp_path)[0].meta["recipe"]


def test_bad_snapshots(make):
    env = make("dmc_walker_walk")
    with pytest.raises(RuntimeError, match="before reset"):
        envwrap.snapshot(env)
    env.reset()
    with pytest.raises(ValueError, match=r"another recipe.*dmc_walker_walk"):
        envwrap.restore(make("dmc_walker_run"), envwrap.snapshot(env))
    with pytest.raises(TypeError, match=r"envwrap\.snapshot"):
        envwrap.restore(env, np.zeros(3))
    locked = envwrap.wrap(Counter())
    locked.reset()
    locked.unwrapped.lock = threading.Lock()
    with pytest.raises(TypeError, match="state_dict"):
        envwrap.snapshot(locked)


@pytest.mark.slow
def test_memory_and_descriptors_stay_flat(tmp_path):

    def cycle(count):
        for _ in range(count):
            env = envwrap.make("dmc_cartpole_swingup", obs_type="pixels", time_limit=20, record=tmp_path)
            env.reset(), play(env, random_actions(env.action_space, 50)), env.close()
            gc.collect()
        return psutil.Process().memory_info().rss, psutil.Process().num_fds(), threading.active_count()

    before, after = cycle(6), cycle(15)
    assert after[0] - before[0] < 60e6  # one model alone is 12 MB
    assert after[1] <= before[1] and after[2] <= before[2]


def test_random_actions_do_not_repeat_the_draws_of_the_starting_state(make):
    starts, actions = [], []
    for seed in range(40):
        env = envwrap.wrap(gymnasium.make("Pendulum-v1"), seed=seed)
        cosine, sine, _ = env.reset()[0]
        starts.append(np.arctan2(sine, cosine))
        actions.append(env.action_space.sample()[0])
    assert abs(np.corrcoef(starts, actions)[0, 1]) < 0.5


def test_a_users_attributes_are_not_hidden_by_the_stacks(make):
    names = ("batch", "ended", "resume", "shot", "group")

    def build():
        env = Counter()
        vars(env).update(dict.fromkeys(names, "mine"))
        return env

    envwrap.register("mine", build)
    env = make("mine", frame_stack=2, time_limit=5, action_repeat=2)
    assert {env.get_wrapper_attr(name) for name in names} == {"mine"}
