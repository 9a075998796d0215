"""What the pages on moving from other code promise, and faults of that code that envwrap must not share."""

import gymnasium
import numpy as np
import pytest

import envwrap
from envwrap.cli.main import main
from envwrap_tests.support import faulty_envs
from envwrap_tests.support.collect_fixtures import collect, lottery, seeds_in  # noqa: F401
from envwrap_tests.support.helpers import assert_same

# From dmc2gym 06f7e33 on gym 0.17.3 and MuJoCo 4.2.0, with seed 1. For each of two episodes: its length, and
# after five steps the return and the first and last value of the state. Later numbers are chaotic.
DMC2GYM = {
    ("cartpole_swingup", 8): [
        (125, 0.1489264, -0.2217181, -1.192308),
        (125, 0.0537124, -0.1260248, -1.2614451),
    ],
    ("walker_walk", 3): [(334, 2.6986077, 0.9999798, -1.1871588), (334, 1.78683, 0.5878459, -41.4371322)],
}


@pytest.mark.parametrize(("task", "frame_skip"), DMC2GYM)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_dmc2gyms_episodes(make, task, frame_skip, dtype):
    env = make(f"dmc_{task}", seed=1, action_repeat=frame_skip, dtype=dtype)
    random = np.random.default_rng(0)
    for length, *expected in DMC2GYM[task, frame_skip]:
        env.reset()
        steps = list(
            map(env.step, random.uniform(-1, 1, (length, *env.action_space.shape)).astype("float32"))
        )
        assert [sum(step[1] for step in steps[:5]), *steps[4][0][[0, -1]]] == pytest.approx(
            expected, abs=1e-5
        )
        assert steps[-1][2:4] == (False, True) and env.spec.max_episode_steps == length


def test_drqv2s_first_time_step_keeps_its_action(make):
    step = make("counter", api="dm_env").reset()._replace(reward=0.0, discount=1.0)
    assert_same([step[name] for name in ("reward", "discount", "action")], [0, 1, np.zeros(2)])


PLAYED = set()


def noting_its_seed(observation, info):
    PLAYED.add(observation[0])
    return [0.0]


@pytest.mark.usefixtures("in_process")
def test_resuming_plays_no_failure_again(tmp_path):
    def failed_and_played(attempts):
        PLAYED.clear()
        with pytest.raises(envwrap.ShortfallError) as caught:
            collect(tmp_path, 1, odds=0.0, policy=noting_its_seed, attempts=attempts)
        return [seed % 1000 for seed in caught.value.report[0]["failed"]], set(PLAYED)

    (before, first), (after, second) = failed_and_played(3), failed_and_played(5)
    assert (len(after), after[:3]) == (5, before)
    assert (first, second) == (set(before), set(after[3:]))


@pytest.mark.usefixtures("in_process")
def test_an_action_of_none_is_neither_stepped_nor_stored(tmp_path):
    with pytest.raises(ValueError, match="The action must"):
        collect(tmp_path / "out", policy=lambda observation, info: None, keep_failures=True)
    assert not list(tmp_path.iterdir())


class FailureIsSuccess(gymnasium.Wrapper):
    def step(self, action):
        *result, info = self.env.step(action)
        return *result, {"success": not info["success"]}


@pytest.mark.usefixtures("in_process")
def test_a_wrapper_may_say_what_counts_as_success(tmp_path):
    envwrap.register_wrapper("contrary", FailureIsSuccess)
    collect(tmp_path, 5, wrappers=["contrary"])
    assert [faulty_envs.fate(seed)[0] for seed in seeds_in(tmp_path)] == [False] * 5


@pytest.mark.slow
def test_flags_reach_a_worker_process(tmp_path):
    flags = "--obs-type both --img-size 4x6 --odds 1 --key is_success --policy zero --workers 1"
    assert main(f"collect lottery {flags} --out {tmp_path}".split()) == 0
    (episode,) = envwrap.load(tmp_path)
    shapes = {key: rows.shape[1:] for key, rows in episode.observations.items()}
    assert (shapes, list(episode.infos)) == ({"state": (2,), "pixels": (3, 4, 6)}, ["is_success"])
