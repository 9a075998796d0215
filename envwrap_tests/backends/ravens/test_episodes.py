"""Ravens episodes: experts, endings, options, seeds and snapshots."""

import math
import pickle
import random

import numpy as np
import pytest

import envwrap
from envwrap import registry
from envwrap.core.errors import ActionError, ResetNeeded
from envwrap.data.formats.envwrap_hdf5.encoding import pack_state, unpack_state
from envwrap_tests.support.helpers import assert_same, run_python
from envwrap_tests.support.ravens_actions import IDLE, UPRIGHT, demonstrate, digest

TASK_TYPES = [
    name.removeprefix("ravens_")
    for name in envwrap.names("ravens_")
    if "seen_colors" not in name and "_seen_google" not in name and name != "ravens_towers_of_hanoi"
]


def test_names_come_with_either_separator_and_without_the_simulator():
    assert len(envwrap.names("ravens_")) == 39
    assert registry.find_task("ravens_put-block-in-bowl-full").name == "ravens_put_block_in_bowl_full"
    code = """
        import sys, envwrap
        sys.modules["pybullet"] = None
        try:
            envwrap.make(envwrap.names("ravens_")[0])
        except ImportError as error:
            print(error)
    """
    assert 'pip install "pybullet' in run_python(code).stdout


def test_each_modes_seeds_are_cliports():
    task = registry.find_task("ravens_block_insertion")
    train, val, test = (task.episode_seeds({"mode": mode}) for mode in ("train", "val", "test"))
    assert [list(seeds[:2]) for seeds in (train, val, test)] == [[0, 2], [1, 3], [10001, 10003]]
    assert val[-1] < test[0] and task.episode_seeds({}) == train


@pytest.mark.slow
@pytest.mark.parametrize("name", TASK_TYPES)
def test_the_expert_solves(states, name):
    env = states(name, mode="test")
    first, *steps = demonstrate(env, seed=2)
    assert [step[4]["success"] for step in steps] == [False] * (len(steps) - 1) + [True]
    assert steps[-1][2] and steps[-1][4]["lang_goal"] == "the task is done" != first[1]["lang_goal"]
    assert (
        sum(step[1] for step in steps) == pytest.approx(steps[-1][4]["score"]) == pytest.approx(1, abs=0.01)
    )
    with pytest.raises(ResetNeeded):
        env.step(IDLE)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (None, "dict of pose0, pose1"),
        ({"pose0": IDLE["pose0"]}, "dict of pose0, pose1"),
        ({**IDLE, "pose1": (0.5, 0, 0)}, r"shape \(7,\)"),
        ({**IDLE, "pose1": ((0.5, 0, 0, 0), (0, 0, 1))}, "array of numbers"),
        ({**IDLE, "pose1": (math.nan, 0, 0, *UPRIGHT)}, "NaN"),
        ({**IDLE, "pose1": (0.5, 0, 0, 0, 0, 0, 0)}, "quaternion of pose1 is zero"),
    ],
)
def test_a_malformed_action_is_refused_and_the_episode_goes_on(states, action, message):
    env = states("block_insertion")
    env.reset(seed=0)
    with pytest.raises(ActionError, match=message):
        env.step(action)
    assert env.step(envwrap.expert(env)())[1] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "eval"}, "train, val, test"),
        ({"hz": 0}, "hz must be"),
        ({"heightmap": "yes"}, "fused"),
        ({"cameras": "wrist"}, r"front \(0\), left \(1\), right \(2\), top \(3\)"),
        ({"instructions": "move the {thing}"}, "block, bowl"),
        ({"instructions": "move the {block"}, "not a valid template"),
        ({"instructions": []}, "a template or a list"),
        ({"assets": "."}, "Unknown option"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        envwrap.make("ravens_put_block_in_bowl_full", **options)


def test_the_limit_follows_the_scene_unless_one_is_given(states):
    def flags(env, seed):
        env.reset(seed=seed)
        results = [env.step(IDLE)[2:4]]
        while not any(results[-1]):
            results.append(env.step(IDLE)[2:4])
        return results

    env = states("put_block_in_bowl_full")
    for seed in (0, 2):
        ends, blocks = flags(env, seed), len(env.unwrapped.episode.layout.goals[0].objects)
        assert ends == [(False, False)] * blocks + [(False, True)]
    assert len(flags(states("put_block_in_bowl_full", time_limit=5), 0)) == 5
    assert flags(states("packing_shapes"), 0) == [(False, True)]


@pytest.mark.parametrize("name", ["put_block_in_bowl_full", "packing_shapes"])
def test_a_task_never_truncates_with_an_infinite_time_limit(states, name):
    env = states(name, time_limit=math.inf)
    env.reset(seed=0)
    for each in (env, pickle.loads(pickle.dumps(env))):
        assert not any(each.step(IDLE)[3] for _ in range(env.unwrapped.max_steps + 1))


def test_own_instructions_leave_the_scene_alone(states):
    state, info = states("put_block_in_bowl_full").reset(seed=0)
    _, _, block, _, _, _, bowl, _ = info["lang_goal"].split()
    env = states("put_block_in_bowl_full", instructions=["{block}>{bowl}", "{bowl}<{block}"])
    first = env.reset(seed=0)
    assert np.array_equal(first[0], state) and first[1]["lang_goal"] in (f"{block}>{bowl}", f"{bowl}<{block}")
    assert {">" in env.reset(seed=seed)[1]["lang_goal"] for seed in range(8)} == {True, False}


@pytest.mark.slow
def test_a_seed_gives_one_episode_in_any_process_after_others_and_under_load():
    names = ["ravens_stack_block_pyramid_seq_full", "ravens_align_rope", "ravens_separating_piles_full"]
    code = """
        import sys, threading, numpy
        from envwrap_tests.support.ravens_actions import digest
        def hog():
            while True:
                sum(range(500)), threading.Event().wait(0.0005)
        threading.Thread(target=hog, daemon=True).start()
        numpy.set_printoptions(floatmode="unique")
        print(*[digest(name, 3) for name in sys.argv[1:]])
    """
    elsewhere = run_python(code, *names, PYTHONHASHSEED=123).stdout.split()
    streams = pickle.dumps((random.getstate(), np.random.get_state()))
    with np.printoptions(floatmode="unique"):
        assert [digest(name, 4, 3) for name in names] == elsewhere
    assert pickle.dumps((random.getstate(), np.random.get_state())) == streams


def test_a_replay_needs_no_expert_and_rendering_changes_nothing(make, states):
    env = states("stack_block_pyramid_seq_full", time_limit=3, dtype="float64")
    env.reset()  # unseeded
    start, policy, actions, results = pack_state(env.unwrapped.state_dict()), envwrap.expert(env), [], []
    for _ in range(3):
        actions.append(policy())
        assert_same(policy(), actions[-1])
        results.append(env.step(actions[-1])[1:])
    options = {
        "renderer": "native",
        "segmentation": True,
        "img_size": 16,
        "time_limit": 3,
        "dtype": "float64",
    }
    other = make("ravens_stack_block_pyramid_seq_full", **options)
    other.reset(seed=0)
    other.unwrapped.load_state_dict(unpack_state(start))
    other.unwrapped.frame_callback = lambda: other.unwrapped.episode.world.pose_vectors()
    assert_same([other.step(action)[1:] for action in actions], results)


def test_a_snapshot_and_a_copy_carry_on_exactly(states):
    env = states("towers_of_hanoi", dtype="float64")
    env.reset(seed=0)
    policy = envwrap.expert(env)
    state = env.step(policy())[0]
    saved, twin, action = envwrap.snapshot(env), pickle.loads(pickle.dumps(env)), policy()
    ahead = env.step(action)
    assert ahead[1] == pytest.approx(1 / 7)
    assert_same(envwrap.restore(env, saved), state)
    assert_same(policy(), action)
    assert_same([env.step(action), twin.step(action)], [ahead, ahead])


def test_a_recording_holds_the_demonstration_and_says_what_the_objects_were(make, tmp_path):
    env = make("ravens_packing_seen_google_objects_group", img_size=(24, 32), record=tmp_path)
    first, *steps = demonstrate(env, seed=0)
    env.close()
    (episode,) = envwrap.load(tmp_path)
    assert episode.meta["reset_info"]["assets"] == "generated" and episode.terminated
    assert_same(
        episode.observations["depth"][:], np.array([result[0]["depth"] for result in (first, *steps)])
    )
    assert_same(episode.rewards[:], np.array([step[1] for step in steps]), 1e-6)
    assert episode.actions["pose1"].shape == (len(steps), 7)


@pytest.mark.slow
def test_workers_give_what_single_envs_do(make, states):
    envs = make("ravens_block_insertion", 2, obs_type="states", seed=0, workers=2)
    envs.reset()
    singles = [states("block_insertion", seed=seed) for seed in range(2)]
    actions = [(env.reset(), envwrap.expert(env)())[1] for env in singles]
    state, reward, *_, info = envs.step({key: np.array([each[key] for each in actions]) for key in IDLE})
    assert_same(state, np.array([env.step(action)[0] for env, action in zip(singles, actions, strict=True)]))
    assert reward.tolist() == [1, 1] and info["success"].all()
