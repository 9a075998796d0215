import json
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import stats

import envwrap
from envwrap.cli.main import main
from envwrap_tests.support import faulty_envs, toys
from envwrap_tests.support.helpers import assert_same, mp4_frames, play, random_actions, running_total


def steer(observation, info):
    return np.tanh(observation[..., :1] * 3)


class Ramp:
    """A policy with a memory."""

    def reset(self):
        self.time = 0

    def __call__(self, observation, info):
        self.time += 1
        return np.array([self.time, 2.0])


class Ramps:
    time = np.zeros(3)

    def reset(self, mask):
        self.time = np.where(mask, 0, self.time)

    def __call__(self, observations, infos):
        self.time += 1
        return np.stack([self.time, np.full(len(observations), 2.0)], axis=1)


def by_hand(env, policy, seeds):
    found = []
    for seed in seeds:
        (observation, info), rewards, ended = env.reset(seed=seed), [], False
        getattr(policy, "reset", int)()
        while not ended:
            observation, reward, terminated, truncated, info = env.step(policy(observation, info))
            ended = terminated or truncated
            rewards.append(reward)
        earned = running_total(rewards)
        found.append({"seed": seed, "return": earned, "length": len(rewards), "success": info.get("success")})
        found[-1]["max_reward"] = max(rewards)
    return found


def test_episodes_of_any_length_count_alike_for_any_number_of_envs(make, tmp_path):
    expected = by_hand(make("drift"), Ramp(), range(5, 16))
    assert len({episode["length"] for episode in expected}) > 4
    for count in (1, 4, 50):
        assert (
            envwrap.evaluate(Ramp(), "drift", 11, seed=5, num_envs=count, workers=0)["episodes"] == expected
        )
    ramp = Ramp()

    def function(observation, info):
        return ramp(observation, info)

    function.reset = ramp.reset
    assert envwrap.evaluate(function, "drift", 11, seed=5, num_envs=3, workers=0)["episodes"] == expected
    options = {"seed": 5, "num_envs": 3, "workers": 0, "normalize_reward": True, "record": tmp_path}
    assert envwrap.evaluate(Ramps(), "drift", 11, batched=True, **options)["episodes"] == expected
    assert sorted(episode.meta["seed"] for episode in envwrap.load(tmp_path)) == [*range(5, 16)]
    random = [envwrap.evaluate("random", "drift", 6, num_envs=count, workers=0) for count in (1, 4)]
    assert random[0] == random[1]


def test_statistics_are_frozen_on_the_threaded_path(make, tmp_path):
    options = {"time_limit": 20, "normalize_obs": True}
    env = make("dmc_cartpole_swingup", seed=0, **options)
    env.reset(), play(env, random_actions(env.action_space, 50))
    learnt = env.get_wrapper_attr("obs_stats")
    learnt.save(tmp_path / "stats.npz")
    live = envwrap.evaluate(steer, "dmc_cartpole_swingup", 5, num_envs=2, obs_stats=learnt, **options)
    assert not learnt.frozen
    learnt.freeze()
    assert live["episodes"] == by_hand(env, steer, range(5)) and live["success"] is None
    saved = {"obs_stats": tmp_path / "stats.npz", "batched": True, **options}
    assert envwrap.evaluate(steer, "dmc_cartpole_swingup", 5, num_envs=4, **saved) == live
    with pytest.raises(ValueError, match="would see raw observations"):
        envwrap.evaluate(steer, "dmc_cartpole_swingup", 1, **options)
    with pytest.raises(ValueError, match="holds running statistics"):
        envwrap.evaluate(steer, "dmc_cartpole_swingup", 1, normalize_obs=tmp_path / "stats.npz")
    with pytest.raises(ValueError, match="normalize_obs=True"):
        envwrap.evaluate(steer, "dmc_cartpole_swingup", 1, obs_stats=learnt)


@pytest.mark.parametrize("odds", [0.0, 0.4, 1.0])
def test_intervals_are_scipys(odds):
    envwrap.register("lottery", faulty_envs.Lottery)
    report = envwrap.evaluate("zero", "lottery", 17, odds=odds, workers=0)
    wins, lengths = zip(*(faulty_envs.fate(seed, odds) for seed in range(17)), strict=True)
    wilson = stats.binomtest(sum(wins), 17).proportion_ci(method="wilson")
    student = stats.ttest_1samp(lengths, 0).confidence_interval()
    assert list(report["success"].values()) == pytest.approx([np.mean(wins), *wilson])
    assert list(report["length"].values()) == pytest.approx([np.mean(lengths), *student])
    assert envwrap.evaluate("zero", "lottery", 1, workers=0)["return"]["low"] is None


@pytest.mark.slow
def test_the_command_with_the_expert_in_workers_and_with_videos(make, tmp_path, capsys):
    line = f"evaluate pusht --policy expert --episodes 3 --num-envs 2 --render-size 32 --video {tmp_path}"
    assert main([*line.split(), "--json"]) == 0
    report, env = json.loads(capsys.readouterr().out), make("pusht")
    assert report["episodes"] == by_hand(env, envwrap.expert(env), range(3))
    frames = [len(mp4_frames(path)[1]) for path in sorted(tmp_path.iterdir())]
    assert frames == [episode["length"] + 1 for episode in report["episodes"]]
    line = "evaluate counter --end 3 --policy zero --episodes 2 --workers 0"
    assert main(line.split()) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["1", "1", "6.000", "3", "yes", "3.000"] in lines and [
        "success",
        "1.000",
        "0.342",
        "1.000",
    ] in lines


def test_a_failing_policy_shows_its_traceback_and_leaves_no_video(tmp_path):
    with pytest.raises(RuntimeError, match="in mistaken"):
        envwrap.evaluate(faulty_envs.mistaken, "counter", 2, end=3, workers=0, video=tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match=r"must have shape \(2,\)"):
        envwrap.evaluate(steer, "counter", 2, end=3, workers=0)


def test_the_working_folder_is_on_the_path_only_during_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    (tmp_path / "late_helper.py").write_text("ACTION = [0, 0]\n")
    (tmp_path / "local_agent.py").write_text(
        "import envwrap\n"
        "from envwrap_tests.support.toys import Counter\n"
        "class Mine(Counter): pass\n"
        "envwrap.register('mine', Mine)\n"
        "def act(obs, info):\n"
        "    import late_helper\n"
        "    return late_helper.ACTION\n"
    )
    before = list(sys.path)
    assert envwrap.evaluate("local_agent:act", "mine", 1, end=3, workers=1)["length"]["mean"] == 3
    with pytest.raises(ValueError, match="Cannot load the policy"):
        envwrap.evaluate("local_agent:absent", "mine", 1)
    assert sys.path == before


def chunks(obs_steps, action_steps):
    return [("action_chunk", {"obs_steps": obs_steps, "action_steps": action_steps})]


def test_a_chunk_takes_its_actions_in_turn_and_stops_at_the_end(make, tmp_path):
    env = make("counter", start=5, end=11, discount=0.5, wrappers=chunks(3, 4), record=tmp_path)
    assert env.reset()[0].tolist() == [[5], [5], [5]]
    actions = np.arange(8.0).reshape(4, 2)
    observation, reward, terminated, _, info = env.step(actions)
    assert observation.tolist() == [[7], [8], [9]] and not terminated
    assert (reward, info["discount"]) == (6 + 7 / 2 + 8 / 4 + 9 / 8, 1 / 16)
    observation, reward, terminated, _, info = env.step(actions + 1)
    assert observation.tolist() == [[9], [10], [11]] and terminated and info["success"]
    assert_same(envwrap.load(tmp_path)[0].actions, np.concatenate([actions, actions[:2] + 1]))
    assert env.reset()[0].tolist() == [[5], [5], [5]]


def test_chunks_of_nested_spaces_snapshots_and_videos(make, tmp_path):
    check_env(
        envwrap.wrappers.ActionChunk(gymnasium.make("CartPole-v1"), 2, 3),
        skip_render_check=True,
        skip_close_check=True,
    )
    env = make("assorted", wrappers=chunks(2, 3), seed=0)
    results = [env.reset(), *play(env, random_actions(env.action_space, 4))]
    assert all(env.observation_space.contains(result[0]) for result in results)
    assert results[0][0]["image"].shape == (2, 6, 8, 3) and env.action_space["tool"].shape == (3,)

    env = make("pusht", wrappers=chunks(2, 8), time_limit=20, seed=0)
    assert env.spec.max_episode_steps == 3
    actions = random_actions(env.action_space, 2)
    env.reset()
    seen, saved, ahead = env.step(actions[0])[0], envwrap.snapshot(env), env.step(actions[1])
    assert_same([envwrap.restore(env, saved), env.step(actions[1])], [seen, ahead])
    with pytest.raises(ValueError, match="one action at a time"):
        envwrap.expert(env)()
    options = {"time_limit": 20, "render_size": 32, "workers": 0, "video": tmp_path}
    assert envwrap.evaluate("random", "pusht", 1, wrappers=chunks(2, 8), **options)["length"]["mean"] == 3
    assert len(mp4_frames(tmp_path / "episode0000000.mp4")[1]) == 21


def test_the_best_reward_is_that_of_one_action_even_in_chunks():
    plain, chunked = (
        envwrap.evaluate("zero", "counter", 3, end=7, num_envs=2, workers=0, wrappers=wrappers)
        for wrappers in ([], chunks(2, 5))
    )
    assert plain["max_reward"] == chunked["max_reward"] == {"mean": 7, "low": 7, "high": 7}


def test_several_tasks_have_a_row_each_and_a_mean(tmp_path, capsys):
    names, options = ["dmc_pendulum_swingup", "dmc_cartpole_balance*"], {"time_limit": 6, "workers": 0}
    report = envwrap.evaluate("random", names, 4, record=tmp_path, **options)
    rows = [names[0], "dmc_cartpole_balance", "dmc_cartpole_balance_sparse"]
    assert report["tasks"] == [envwrap.evaluate("random", name, 4, **options) for name in rows]
    assert [len(envwrap.load(tmp_path / name)) for name in rows] == [4] * 3
    returns = np.array([[each["return"] for each in task["episodes"]] for task in report["tasks"]])
    student = stats.ttest_1samp(returns.mean(axis=0), 0).confidence_interval()
    assert list(report["return"].values()) == pytest.approx([returns.mean(), *student])
    assert report["success"] is None

    envwrap.register("short", lambda: toys.Counter(end=2), time_limit=4)
    envwrap.register("long", lambda: toys.Counter(end=9), time_limit=4)
    assert (
        main(f"evaluate short long --policy zero --episodes 2 --workers 0 --video {tmp_path}/v".split()) == 0
    )
    assert [line.split() for line in capsys.readouterr().out.splitlines()[1:4]] == [
        ["short", "3.000", "2.000", "1.000", "2.000"],
        ["long", "10.000", "4.000", "0.000", "4.000"],
        ["mean", "6.500", "3.000", "0.500", "3.000"],
    ]
    assert len(list(tmp_path.glob("v/*/*.mp4"))) == 4
    with pytest.raises(ValueError, match="Unknown option 'end'"):  # before the first task is played
        envwrap.evaluate(faulty_envs.mistaken, ["counter", "drift"], end=3)
