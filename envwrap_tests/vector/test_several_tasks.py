"""One vector env holds several tasks, and each env equals its single env."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envwrap
from benchmarks.vector import MT30
from envwrap_tests.support.helpers import assert_same, random_actions
from envwrap_tests.support.toys import Counter, unchanged
from envwrap_tests.support.vector_checks import assert_like_own_singles, padded

THREE = ["dmc_cartpole_swingup", "dmc_walker_walk", "dmc_reacher_easy"]


def singles_of(make, names, count, **options):
    return [make(names[env_id % len(names)], seed=3 + env_id, **options) for env_id in range(count)]


@pytest.mark.slow
def test_mt30(make):
    options = {"action_repeat": 2, "time_limit": 6}
    envs = make(MT30, 30, seed=3, **options)
    assert str(envs) == "<VectorEnv of 30 envs of 30 tasks, on threads>"
    assert (envs.observation_space.shape, envs.action_space.shape) == ((30, 24), (30, 6))
    assert_like_own_singles(envs, singles_of(make, MT30, 30, **options), 6)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled"])
@pytest.mark.parametrize("workers", [0, 2])
def test_a_full_stack_on_shared_threads(make, mode, workers):
    options = {"obs_type": "both", "img_size": 16, "frame_stack": 2, "action_repeat": 2, "time_limit": 7}
    envs = make(THREE, 5, seed=3, autoreset_mode=mode, workers=workers, **options)
    assert "on threads" in str(envs)
    assert_like_own_singles(envs, singles_of(make, THREE, 5, **options), 10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "workers"),
    [({"obs_type": "states"}, 0), ({"obs_type": "pixels", "img_size": 24}, 2)],
    ids=["states", "pixels"],
)
def test_families_on_threads_and_in_workers_mix(make, options, workers):
    names, options = ["pusht", "dmc_cheetah_run", "counter"], {"time_limit": 3, **options}
    envs = make(names, 5, seed=3, workers=workers, **options)
    assert "some on threads" in str(envs)
    assert_like_own_singles(envs, singles_of(make, names, 5, **options), 9)


def test_indices_masks_and_spaces(make):
    envs = make([*THREE, THREE[0]], 5)
    assert envs.task_indices.tolist() == [0, 1, 2, 3, 0]
    assert_same(envs.observation_masks, np.arange(24) < np.c_[[5, 24, 6, 5, 5]])
    assert_same(envs.action_masks, np.arange(6) < np.c_[[1, 6, 2, 1, 1]])
    assert envs.single_action_space == spaces.Box(-1, 1, (6,))
    with pytest.raises(ValueError, match="differ in their tasks"):
        envwrap.recipe(envs)
    one = make(THREE[0], 2)
    assert one.task_indices.tolist() == [0, 0] and one.action_masks.all() and one.observation_masks.all()


def test_each_task_has_its_own_statistics_on_every_path(make):
    def run(names, count, seed, rows=slice(None), **path):
        envs = make(names, count, normalize_obs=True, normalize_reward=True, time_limit=3, **path)
        actions = np.random.default_rng(0).uniform(-1, 1, (6, 6, 6))[:, rows, : envs.action_space.shape[1]]
        results = [envs.reset(seed=seed)[:1], *(envs.step(each)[:2] for each in actions)]
        return envs, results, [stats.state_dict() for stats in envs.get_attr("obs_stats")]

    envs, results, stats = run(THREE, 6, 0)
    assert_same(run(THREE, 6, 0, wrappers=[unchanged], workers=0)[1:], (results, stats))
    _, alone, own_stats = run(THREE[2], 2, [2, 5], slice(2, None, 3))
    assert_same([step[0][2::3, :6] for step in results], [step[0] for step in alone])
    assert_same([step[1][2::3] for step in results[1:]], [step[1] for step in alone[1:]])
    assert_same(stats[2::3], own_stats)
    with pytest.raises(AttributeError, match="Each task has its own"):
        _ = envs.obs_stats


@pytest.mark.parametrize("through_wrappers", [False, True])
def test_recordings_go_to_a_folder_for_each_task_without_padding(make, tmp_path, through_wrappers):
    names = ["dmc_cartpole_swingup", "drift", "dmc_reacher_easy"]
    recording = (
        {"wrappers": [("recorder", {"folder": tmp_path})]} if through_wrappers else {"record": tmp_path}
    )
    with make(names, 4, seed=0, time_limit=2, workers=0, **recording) as envs:
        envs.reset()
        for actions in random_actions(envs.action_space, 2):
            envs.step(actions)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(names)
    assert [len(envwrap.load(tmp_path / name)) for name in names] == [2, 1, 1]
    for name in names:
        for episode in envwrap.load(tmp_path / name):
            env = make(**episode.meta["recipe"])
            seen = [envwrap.restore(env, episode.start), *(env.step(action)[0] for action in episode.actions)]
            assert_same(episode.observations["state"], np.array(seen))


def test_snapshots_are_those_of_the_single_envs(make):
    envs, actions = make(THREE, 3, seed=0), np.ones((3, 6))
    first, saved = envs.reset()[0], envwrap.snapshot(envs)
    expected = envs.step(actions)
    single = make(THREE[2])
    assert_same(padded(envwrap.restore(single, saved[2]), first[2]), first[2])
    with pytest.raises(ValueError) as failure:
        envwrap.restore(envs, saved[0])
    assert failure.value.__notes__[0] == "In env 1."
    assert_same(envwrap.restore(envs, saved), first)
    assert_same(envs.step(actions), expected)


def test_a_blow_up_names_its_place_in_the_whole(make):
    envs = make(["dmc_cartpole_swingup", "dmc_cheetah_run"], 4)
    first, saved = envs.reset(seed=0), envwrap.snapshot(envs)
    saved[3]["layers"][-1][1]["integration"][10:19] = 1e30
    envwrap.restore(envs, saved)
    with pytest.raises(envwrap.PhysicsError, match="in env 3 "):
        envs.step(np.zeros((4, 6)))
    assert_same(envs.reset(seed=0), first)


def test_experts_act_in_their_own_tasks(make):
    envwrap.register("led", Counter, expert=lambda env: lambda *_: np.array([3.0, 4.0]))
    envwrap.register("swing", lambda: gymnasium.make("Pendulum-v1"), expert=lambda env: lambda *_: np.ones(1))
    envs = make(["led", "swing"], 2, workers=0)
    assert envwrap.expert(envs)(*envs.reset()).tolist() == [[3, 4], [1, 0]]


def test_time_steps_of_several_tasks(make):
    envs = make(THREE, 3, api="dm_env", render_size=8)
    assert envs.task_indices.tolist() == [0, 1, 2] and envs.action_masks.sum(1).tolist() == [1, 6, 2]
    assert not envs.reset().observation[~envs.observation_masks].any()
    assert_same(envs.render([1]), envs.render()[1:2])


@pytest.mark.parametrize(
    ("names", "options", "reason"),
    [
        ([THREE[0], "pusht"], {"obs_type": "pixels"}, r"env 1 \(pusht\).* shapes .*one img_size"),
        (THREE[:2], {"obs_type": "dict"}, 'have the entries .*obs_type="states"'),
        (["drift", "assorted"], {}, "observations are a Box and a Dict"),
        (["drift", "assorted"], {"obs_type": "states"}, "actions are a Box and a Dict"),
        (THREE, {}, "from 1 to 2 tasks for 2 envs; got 3"),
        ([], {}, "got 0"),
        ([THREE[0], "dmc_walker_wlak"], {}, "dmc_walker_walk"),
    ],
)
def test_tasks_that_do_not_fit_together_are_refused_with_the_reason(names, options, reason):
    with pytest.raises(ValueError, match=reason):
        envwrap.make_vec(names, 2, workers=0, **options)
