"""`envwrap.replay` in Python, and the rewards of a sibling task."""

import gymnasium
import h5py
import numpy as np
import pytest

import envwrap
from envwrap.cli.main import main
from envwrap_tests.support import toys
from envwrap_tests.support.helpers import assert_same, contents, random_actions


def record(make, name, folder, steps=8, seed=4, episodes=2, **options):
    """A seeded episode and unseeded ones, whose actions are the same in every task."""
    env = make(name, seed=seed, record=folder, time_limit=steps, **options)
    for _ in range(episodes):
        env.reset()
        for action in random_actions(env.action_space, steps):
            if any(env.step(action)[2:4]):
                break
    env.close()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sibling", "options"),
    [
        ("dmc_walker_walk", "dmc_walker_run", {"action_repeat": 2}),
        ("dmc_walker_stand", "tdmpc2_walker_run_backwards", {}),
        ("dmc_reacher_hard", "dmc_reacher_easy", {"obs_type": "both", "img_size": 48}),
        ("dmc_quadruped_walk", "dmc_quadruped_run", {}),
        ("dmc_humanoid_stand", "dmc_humanoid_run_pure_state", {}),
        ("kitchen_kettle", "kitchen_microwave", {}),
    ],
)
def test_episodes_equal_those_that_the_sibling_records_itself(make, tmp_path, name, sibling, options):
    record(make, name, tmp_path / "source", **options), record(make, sibling, tmp_path / "own", **options)
    report = envwrap.replay(tmp_path / "source", tmp_path / "new", task=sibling, workers=0)
    new, own = envwrap.load(tmp_path / "new"), envwrap.load(tmp_path / "own")
    assert_same(contents(tmp_path / "new"), contents(tmp_path / "own"))
    assert [(each.meta["recipe"], each.meta["reset_info"]) for each in new] == [
        (each.meta["recipe"], each.meta["reset_info"]) for each in own
    ]
    assert [row["return"] for row in report] == [each.rewards.sum() for each in own]
    with pytest.raises(AssertionError):
        assert_same(contents(tmp_path / "source"), contents(tmp_path / "own"))
    envwrap.replay(tmp_path / "new", check=True, workers=0)


@pytest.mark.slow
def test_the_recorded_start_and_edits_are_kept_where_the_sibling_would_start_elsewhere(make, tmp_path):
    env = make("dmc_cartpole_balance", record=tmp_path / "source", time_limit=9)
    sibling = make("dmc_cartpole_swingup_sparse")
    for each in (env, sibling):
        each.physics.model.opt.gravity[2] = -30
        each.reset(seed=0)
    with sibling.physics.reset_context():
        sibling.physics.set_state(env.physics.get_state())
    expected = [(env.step([1]), sibling.step([1]))[1][:2] for _ in range(9)]
    envwrap.replay(tmp_path / "source", tmp_path / "new", task="dmc_cartpole_swingup_sparse", workers=0)
    (episode,) = envwrap.load(tmp_path / "new")
    assert_same(list(zip(episode.observations["state"][1:], episode.rewards, strict=True)), expected)


def test_the_sibling_takes_options_and_decides_the_ending(make, tmp_path, capsys):
    record(make, "pusht", tmp_path / "source", episodes=1)
    goal = envwrap.load(tmp_path / "source")[0].observations["state"][1, 2:].tolist()
    flags = ["--task", "pusht", "--goal", str(goal), "--workers", "0", "--out", str(tmp_path / "new")]
    assert main(["replay", str(tmp_path / "source"), *flags]) == 0
    (episode,) = envwrap.load(tmp_path / "new")
    assert (episode.rewards.tolist(), episode.terminated) == ([1], True)
    assert capsys.readouterr().out.splitlines()[1].split()[1:] == ["1", "1.000"]
    envwrap.replay(tmp_path / "new", tmp_path / "back", task="pusht", goal=[99, 99, 0], workers=0)
    assert envwrap.load(tmp_path / "back")[0].truncated


def test_any_other_task_starts_from_the_seed_and_must_observe_the_same(make, tmp_path):
    envwrap.register("doubled", lambda: gymnasium.wrappers.TransformReward(toys.Drift(), lambda r: 2 * r))
    envwrap.register("pushed", lambda: gymnasium.wrappers.TransformAction(toys.Drift(), np.negative, None))
    record(make, "drift", tmp_path / "source")
    with pytest.raises(ValueError, match=r"1 of 2 episodes .* it has no seed") as caught:
        envwrap.replay(tmp_path / "source", tmp_path / "new", task="doubled", workers=0)
    assert [row["problem"] is None for row in caught.value.report] == [True, False]
    (episode,) = envwrap.load(tmp_path / "new")
    assert_same(episode.rewards, 2 * envwrap.load(tmp_path / "source")[0].rewards)
    with pytest.raises(ValueError, match="at step 1: state is off"):
        envwrap.replay(tmp_path / "source", task="pushed", max_episodes=1, workers=0)


@pytest.mark.parametrize(
    ("name", "sibling", "message"),
    [
        ("dmc_cartpole_balance", "dmc_walker_walk", "it takes Box"),
        ("dmc_cartpole_balance", "dmc_cartpole_two_poles", "other joints"),
        ("dmc_point_mass_easy", "dmc_point_mass_hard", "draws wrap_prm anew"),
        ("dmc_point_mass_hard", "dmc_point_mass_easy", "has other physics, and moves otherwise at step 1"),
        ("dmc_jaco_reach_top_left", "dmc_jaco_reach_top_right", "a brick that lies elsewhere"),
        ("dmc_cartpole_balance", "dmc_cartpole_balanse", "Unknown task"),
    ],
)
def test_a_task_that_is_no_sibling_is_refused(make, tmp_path, name, sibling, message):
    record(make, name, tmp_path / "source", episodes=1)
    with pytest.raises(ValueError, match=message):
        envwrap.replay(tmp_path / "source", tmp_path / "new", task=sibling, workers=0)
    assert not (tmp_path / "new").exists()


def test_the_report(make, tmp_path):
    record(make, "pusht", tmp_path)
    files, episodes = sorted(tmp_path.glob("*.h5")), envwrap.load(tmp_path)
    assert envwrap.replay(str(tmp_path), check=True, workers=0) == [
        {"episode": file.name, "length": 8, "return": each.rewards.sum(), "problem": None, "versions": []}
        | {"pictures": None}
        for file, each in zip(files, episodes, strict=True)
    ]
    del episodes
    with h5py.File(files[1], "r+") as file:
        file["rewards"][2] += 1
    with pytest.raises(ValueError, match=f"The first is {files[1].name}: .* step 3: the reward"):
        envwrap.replay(tmp_path, workers=0)


def test_a_randomized_field_that_the_sibling_sets_otherwise_is_refused(make, tmp_path):
    record(make, "dmc_reacher_hard", tmp_path / "source", episodes=1, randomize={"geom_size": (0.8, 1.2)})
    with pytest.raises(ValueError, match="other values of geom_size, which the episodes have randomized"):
        envwrap.replay(tmp_path / "source", tmp_path / "new", task="dmc_reacher_easy", workers=0)


def test_an_edit_to_the_recorded_tasks_reward_is_dropped(make, tmp_path):
    edited, plain = make("dmc_walker_walk", record=tmp_path, time_limit=5), make("dmc_walker_walk")
    edited.unwrapped.task._move_speed = 0.1
    returns = []
    for env in (edited, plain):
        env.reset(seed=0)
        returns.append(sum(env.step(np.ones(6))[1] for _ in range(5)))
    (row,) = envwrap.replay(tmp_path, task="dmc_walker_walk", workers=0)
    assert row["return"] == pytest.approx(returns[1]) != returns[0]
