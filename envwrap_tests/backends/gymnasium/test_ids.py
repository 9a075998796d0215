"""Gymnasium's ids as names of tasks."""

import math
import sys

import gymnasium
import numpy as np
import pytest

import envwrap
from envwrap.cli.main import main
from envwrap_tests.support.gym_envs import toy
from envwrap_tests.support.helpers import assert_same, contents, play, random_actions, run_python


@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        ("Pendulum-v1", {"g": 3.0}),
        ("CartPole-v1", {}),
        ("Blackjack-v1", {}),
        ("Hopper-v5", {"ctrl_cost_weight": 0.5}),
        ("Reacher-v5", {}),
    ],
)
def test_an_id_gives_what_gymnasium_gives(make, env_id, keywords):
    ours, theirs = make(f"gym:{env_id}", dtype="float64", **keywords), gymnasium.make(env_id, **keywords)
    actions = random_actions(theirs.action_space, 220)
    assert_same(ours.reset(seed=5), theirs.reset(seed=5))
    assert_same(play(ours, actions), play(theirs, actions))
    assert (ours.spec.id, ours.spec.max_episode_steps) == (env_id, theirs.spec.max_episode_steps)


@pytest.mark.parametrize(
    ("options", "steps"),
    [({}, 200), ({"time_limit": 230}, 230), ({"max_episode_steps": 7}, 7), ({"time_limit": math.inf}, None)],
)
def test_the_time_limit_is_the_ids_unless_it_is_changed(make, options, steps):
    env = make("gym:Pendulum-v1", seed=0, **options)
    env.reset()
    assert next((count for count in range(1, 300) if env.step([0.0])[3]), None) == steps


def test_names_list_ids_only_by_their_prefix(make):
    assert envwrap.names("gym:Hopper-v5") == ["gym:Hopper-v5"]
    assert not [name for name in envwrap.names() if name.startswith("gym:")]
    assert envwrap.recipe(make("gym:CartPole"))["name"] == "gym:CartPole-v1"


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("gym:Hoper-v5", {}, ValueError, "Hopper-v5"),
        ("Hopper-v5", {}, ValueError, "gym:Hopper-v5"),
        ("gym:", {}, ValueError, "Gymnasium id"),
        ("gym:not a module:x", {}, ValueError, "not of the form"),
        ("gym:no_such_module:x", {}, ImportError, "no_such_module"),
        ("gym:Pendulum-v1", {"gravity": 1}, ValueError, "gravity"),
        ("gym:Hopper-v5", {"framestack": 3}, ValueError, "framestack"),
        ("gym:Hopper-v5", {"cameras": "trak"}, ValueError, "track"),
        ("gym:Pendulum-v1", {"cameras": 0}, ValueError, "no cameras"),
    ],
)
def test_a_mistake_is_named(name, options, error, message):
    with pytest.raises(error, match=message):
        envwrap.make(name, **options)


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_each_env_of_a_vector_env_equals_a_single_one(make, workers):
    options = {"obs_type": "both", "img_size": 24}
    envs = make(toy("Drawn"), 2, workers=workers, seed=3, **options)
    env = make(toy("Drawn"), seed=4, **options)
    envs.reset(), env.reset()
    ours, theirs = envs.step(np.ones((2, 1)))[0], env.step(np.ones(1))[0]
    assert_same({key: rows[1] for key, rows in ours.items()}, theirs)


@pytest.mark.usefixtures("in_process")
def test_collect_takes_a_pattern_and_gives_each_id_a_folder(tmp_path):
    pattern = toy("[DF]*")
    reports = envwrap.collect(pattern, tmp_path, policy="random", keep_failures=True, workers=0)
    assert [report["task"] for report in reports] == [toy("Drawn"), toy("Flipped")]
    folders = sorted(tmp_path.glob("gym*"))
    assert [envwrap.load(each)[0].meta["recipe"]["name"] for each in folders] == [
        toy("Drawn"),
        toy("Flipped"),
    ]


@pytest.mark.parametrize("name", ["gym:Reacher-v5", toy("Careless")])
def test_states_are_replayed_as_the_pixels_that_were_never_recorded(tmp_path, name):
    run = {"policy": "random", "keep_failures": True, "workers": 0, "episodes": 2, "time_limit": 6}
    envwrap.collect(name, tmp_path / "states", **run)
    envwrap.collect(name, tmp_path / "pixels", obs_type="pixels", **run)
    flags = ["--obs-type", "pixels", "--out", str(tmp_path / "replayed"), "--workers", "0"]
    assert main(["replay", str(tmp_path / "states"), *flags]) == 0
    assert_same(contents(tmp_path / "replayed"), contents(tmp_path / "pixels"))


@pytest.mark.parametrize("workers", ["0", pytest.param("1", marks=pytest.mark.slow)])
def test_a_replay_imports_no_module_that_the_user_has_not(tmp_path, monkeypatch, capsys, workers):
    (tmp_path / "suite_of_mine.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    run = {"policy": "random", "keep_failures": True, "workers": 0}
    envwrap.collect("gym:suite_of_mine:CartPole-v1", tmp_path / "run", **run)
    command = ["replay", str(tmp_path / "run"), "--check", "--workers", workers]
    assert main(command) == 0
    del sys.modules["suite_of_mine"]
    assert main(command) == 1
    assert "--import suite_of_mine" in capsys.readouterr().err
    assert "suite_of_mine" not in sys.modules
    assert main([*command, "--import", "suite_of_mine"]) == 0


def test_evaluate_scores_as_a_loop_over_gymnasium_does():
    report = envwrap.evaluate(lambda obs, info: np.zeros(2), "gym:Reacher-v5", 2, workers=0, dtype="float64")
    for episode in report["episodes"]:
        env = gymnasium.make("Reacher-v5")
        env.reset(seed=episode["seed"])
        assert episode["return"] == pytest.approx(sum(env.step(np.zeros(2))[1] for _ in range(50)))


def test_an_env_that_uses_the_global_generator_repeats_itself_and_leaves_that_alone(make):
    env = make(toy("Careless"))
    np.random.seed(0)
    starts = [[env.reset(seed=seed)[0][2], env.reset()[0][2]] for seed in (1, 2, 1)]
    assert starts[0] == starts[2] != starts[1]
    assert starts[0][0] != starts[0][1]
    assert np.random.rand() == np.random.RandomState(0).rand()


@pytest.mark.slow
def test_no_library_is_loaded_that_is_not_needed():
    code = """
        import sys, envwrap

        envwrap.make("gym:CartPole-v1").reset()
        assert "mujoco" not in sys.modules
        env = envwrap.make("gym:Hopper-v5", obs_type="pixels")
        assert env.reset()[0].std() > 10 and env.render().shape == (480, 480, 3)
        assert "dm_control" not in sys.modules
    """
    run_python(code, MUJOCO_GL=None)
