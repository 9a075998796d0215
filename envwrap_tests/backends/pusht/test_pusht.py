"""PushT against a real recording, shapely, and numbers from gym-pusht."""

import gc
import itertools
import math
import sys

import numpy as np
import pytest
import shapely
import zarr
from shapely import affinity

import envwrap
from envwrap.backends.pusht.geometry import coverage
from envwrap.cli.main import main
from envwrap_tests.support.helpers import assert_same, play, shared_file
from envwrap_tests.support.toys import Bonus

RECORDED_GOAL = (356, 356, math.pi / 4)

# From gym-pusht 0.1.8 on pymunk 6.11.1: the seed, its start, and the end and return after 60 random shoves.
ORIGINAL = [
    (
        0,
        [390.0, 304.0, 241.542556, 268.516974, 3.399037],
        [501.064239, 39.638429, 536.006724, 73.243675, 1.673448],
        1.405089,
    ),
    (
        1,
        [239.0, 254.0, 290.589155, 457.768184, 4.047374],
        [375.274229, 214.23126, 419.201772, 199.36032, 5.628484],
        0.000000,
    ),
    (
        2,
        [385.0, 154.0, 173.385411, 251.670533, 1.974339],
        [156.055, 421.00737, 82.770317, 434.582457, 2.978963],
        0.122949,
    ),
]


@pytest.fixture(scope="module")
def recording():
    root = zarr.open(shared_file("samples/pusht_zarr/pusht_cchi_v7_replay.zarr"), mode="r")
    arrays = {name: root[f"data/{name}"][:] for name in ("state", "action", "keypoint", "n_contacts")}
    return {**arrays, "ends": root["meta/episode_ends"][:], "img": root["data/img"][:730]}


def test_the_recording_replays(make, recording):
    env, states, faithful = (
        make("pusht", goal=RECORDED_GOAL, time_limit=9999, dtype="float64"),
        recording["state"],
        [],
    )
    for start, end in zip([0, *recording["ends"]], recording["ends"], strict=False):
        env.reset(options={"state": states[start]})
        steps = [env.unwrapped.step(action.astype(float)) for action in recording["action"][start : end - 1]]
        error = np.abs(np.array([step[0] for step in steps]) - states[start + 1 : end])[:, :4].max()
        contacts = [step[4]["n_contacts"] for step in steps] == recording["n_contacts"][start + 1 : end, 0]
        faithful.append(error <= 0.01 and contacts.all())
    assert len(faithful) == 151 and np.mean(faithful) >= 0.85


@pytest.mark.slow
def test_frames_and_keypoints_are_the_recordings(make, recording):
    env = make("pusht", goal=RECORDED_GOAL, obs_type="dict", channels_last=True)
    seen = [env.reset(options={"state": state}) for state in recording["state"][:730]]
    assert np.abs(np.array([each["pixels"] for each, _ in seen], int) - recording["img"]).mean() <= 0.5
    assert_same(np.array([each["keypoints"] for each, _ in seen]), recording["keypoint"][:730], 1e-3)
    assert_same(np.array([each["agent_pos"] for each, _ in seen]), recording["state"][:730, :2])
    assert seen[136][1]["coverage"] == pytest.approx(0.9415, abs=5e-5)


@pytest.mark.parametrize(("seed", "start", "end", "total"), ORIGINAL)
def test_seeds_and_shoves_against_the_walls_are_gym_pushts(make, seed, start, end, total):
    env, rng, rewards = make("pusht", seed=seed, dtype="float64"), np.random.default_rng(seed), 0.0
    state, _ = env.reset()
    assert_same(state, start, 1e-6)
    for _ in range(60):
        state, reward, *_ = env.step(state[2:4] + rng.normal(size=2) * 70)
        rewards += reward
    assert_same([state, rewards], [end, total], 1e-3)


def test_environment_state_has_lerobots_corners(make):
    corners = make("pusht", obs_type="dict").reset(seed=0)[0]["environment_state"].reshape(8, 2)
    assert_same(corners[[0, 1, 4]], [[299.5652, 283.7936], [183.5199, 253.2404], [263.6865, 243.3248]], 1e-3)


def test_coverage_is_shapelys():
    tee = shapely.box(-60, 0, 60, 30) | shapely.box(-15, 30, 15, 120)

    def at(x, y, angle):
        return affinity.translate(affinity.rotate(tee, angle, (0, 0), use_radians=True), x, y)

    rng, goal = np.random.default_rng(0), np.array([200, 300, 2.0])
    offsets = rng.normal(size=(600, 3)) * [1, 1, 0.03] * 10 ** rng.uniform(-4, 2, (600, 1))
    offsets[::3, 2] = rng.integers(0, 4, 200) * math.pi / 2  # edges that run along the goal's
    expected = [(at(*pose) & at(*goal)).area / 6300 for pose in goal + offsets]
    assert_same(coverage((goal + offsets).reshape(2, 300, 3), goal), np.reshape(expected, (2, 300)), 1e-9)
    assert coverage(goal, goal) == 1 and coverage([0, 0, 0], goal) == 0


def test_a_state_reads_back_and_success_terminates(make):
    env, state = make("pusht", dtype="float64"), [20, 30, 256, 256, math.pi / 4]
    assert env.reset(options={"state": state})[0].tolist() == state
    assert env.step([20, 30])[1:] == (1.0, True, False, {"success": True, "coverage": 1.0, "n_contacts": 0})
    env.reset(options={"state": [20, 30, 260, 256, math.pi / 4]})
    steps = [env.step([20, 30]) for _ in range(300)]
    assert steps[0][1] == steps[0][4]["coverage"] / 0.95 < 1
    assert [step[3] for step in steps] == [False] * 299 + [True] and not any(step[2] for step in steps)


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ([1, 2], "numbers"),
        ("abcde", "numbers"),
        ([9, 9, 9, 9, math.nan], "finite"),
        ([9, 9, 9, 513, 0], "outside"),
    ],
)
def test_bad_states_and_goals_are_refused(make, value, complaint):
    env = make("pusht")
    with pytest.raises(ValueError, match=f"state .*{complaint}"):
        env.reset(options={"state": value})
    with pytest.raises(ValueError, match=f"goal .*{complaint}"):
        make("pusht", goal=value[-3:])
    with pytest.raises(ValueError, match="Choose from: state"):
        env.reset(options={"reset_to_state": [9] * 5})
    assert env.reset()[0].shape == (5,)


def test_without_pymunk_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymunk", None)
    with pytest.raises(ImportError, match="pip install"):
        envwrap.make("pusht")


def succeeds(env, seed):
    policy, (observation, info) = envwrap.expert(env), env.reset(seed=seed)
    while True:
        action = policy(observation, info)
        assert env.action_space.contains(action)
        observation, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            return info["success"]


@pytest.mark.slow
def test_the_expert_succeeds_on_fresh_seeds(make):
    env = make("pusht")
    assert sum(succeeds(env, seed) for seed in range(100_000, 100_100)) >= 80


def test_the_expert_acts_through_any_stack(make, tmp_path):
    np.savez(tmp_path / "normalization.npz", action_min=[-100, 0], action_max=[512, 600])
    for options in (
        {"normalize_actions": True, "obs_type": "pixels", "frame_stack": 2, "wrappers": [Bonus]},
        {"normalize_actions": tmp_path, "normalize_obs": True},
        {"action_repeat": 2, "goal": (150, 330, -2.0)},
    ):
        assert sum(succeeds(make("pusht", **options), seed) for seed in range(5)) >= 4
    with pytest.raises(ValueError, match="no expert"):
        envwrap.expert(make("dmc_cartpole_balance"))


def test_ctrl_c_arrives_wherever_it_strikes_in_a_push(make):
    env = make("pusht").unwrapped

    def push(interrupted_call):
        calls = itertools.count()

        def interrupt(*_):
            if next(calls) == interrupted_call:
                raise KeyboardInterrupt

        env.reset(options={"state": [256, 180, 256, 200, 0.0]})
        gc.disable()  # or the finalisers of earlier episodes would add to the calls
        sys.settrace(interrupt)
        try:
            assert env.step([256, 400])[4]["n_contacts"]
        finally:
            sys.settrace(None)
            gc.enable()
        return next(calls)

    push(None)  # compiles the kernels
    for call in range(push(None)):
        with pytest.raises(KeyboardInterrupt):
            push(call)


def test_a_snapshot_in_mid_push_is_exact(make):
    env, other = make("pusht", seed=3, dtype="float64"), make("pusht", dtype="float64")
    policy, (observation, info) = envwrap.expert(env), env.reset()
    while not info["n_contacts"]:
        observation, *_, info = env.step(policy(observation, info))
    assert_same(envwrap.restore(other, envwrap.snapshot(env)), observation)
    shoves = np.random.default_rng(0).uniform(0, 512, (400, 2))
    assert_same(play(other, shoves), play(env, shoves))


@pytest.mark.slow
def test_experts_in_a_vector_env_record_successes(make, tmp_path):
    envs = make("pusht", 3, seed=0, record=tmp_path, autoreset_mode="same_step")
    policy, (observations, info) = envwrap.expert(envs), envs.reset()
    while len(episodes := envwrap.load(tmp_path)) < 5:
        observations, *_, info = envs.step(policy(observations, info))
    replay = make(**episodes[0].meta["recipe"])
    for episode in episodes:
        envwrap.restore(replay, episode.start)
        assert [replay.step(action)[1] for action in episode.actions] == episode.rewards.tolist()
        assert episode.terminated and episode.infos["success"][-1]


def test_rollout_with_the_expert(capsys):
    assert main(["rollout", "pusht", "--policy", "expert", "--seed", "0", "--goal", "[300, 200, 1]"]) == 0
    assert "terminated" in capsys.readouterr().out
