"""RLBench's live demonstrations, on the stand-in."""

import numpy as np
import pytest

import envwrap
from envwrap import registry
from envwrap.core.errors import ActionError, DemonstrationError
from envwrap_tests.support import rlbench_fixtures
from envwrap_tests.support.helpers import arrays_in, assert_same
from envwrap_tests.support.rlbench_fixtures import NAME, both_versions, peract_labels

standin, make = rlbench_fixtures.standin, rlbench_fixtures.make


def demonstrating(make, name=NAME, **options):
    env = make(name, **registry.find_task(name).demonstration_options, **options)
    env.unwrapped.play_demonstrations()
    return env


@both_versions
def test_demonstrations_are_recorded_in_step(make, standin, tmp_path):
    env = demonstrating(make, cameras="wrist", img_size=8, mesh_points=True, record=tmp_path / "demos")
    policy, results = envwrap.expert(env), []
    for seed in (4, 5):  # the second starts with the first one's last command left in the scene
        results.append(env.reset(seed=seed))
        for time in range(1, 7):
            results.append(env.step(policy()))
            assert env.render()[0, 0, 0] == time
    assert len({id(array) for array in arrays_in(results)}) == len(list(arrays_in(results)))
    env.close()
    episodes = envwrap.load(tmp_path / "demos")
    assert len(episodes) == 2
    for episode in episodes:
        seen = episode.observations
        assert episode.meta["recipe"]["action_mode"] == "joint_position" and episode.terminated
        assert_same(seen["wrist_rgb"][:, 0, 0, 0], np.arange(7))
        assert_same(seen["joint_velocities"][:, 0], np.arange(7))
        assert_same(seen["joint_positions"][0], standin.START)
        assert_same(episode.actions[:, :7], seen["joint_positions"][1:] + 0.001, 1e-6)
        assert_same(episode.actions[:, 7], [1, 1, 1, 1, 1, 0])
        assert_same(episode.rewards[:], [0, 0, 0, 0, 0, 1])
        assert_same(episode.infos["success"][:], episode.rewards[:] == 1)
        wrist = episode.infos["wrist_camera_extrinsics"][:, 0, 3]
        assert_same(wrist, 3 + seen["joint_positions"][1:, 0] / 10, 1e-6)
        assert episode.meta["reset_info"]["descriptions"][1] == "get there"
        assert ("ignore_collisions" in episode.infos) == standin.FORK
        assert_same(episode.infos["keyframe"][:], episode.actions[:, 7] == 0)


@pytest.mark.parametrize("standin", ["fork"], indirect=True)
def test_peract_gets_the_forks_ignore_collisions_in_each_frame(standin, tmp_path):
    options = {"variations": "random", "img_size": 4, "workers": 0}
    (report,) = envwrap.collect(NAME, tmp_path / "out", 2, format="peract", **options)
    envwrap.convert(tmp_path / "out", tmp_path / "again", "peract")
    for folder in ("out", "again"):
        assert peract_labels(tmp_path / folder) == [[0, 0, 0, 0, 1, 1, 1]] * 2
    assert not any("ignore_collisions" in note for note in report["notes"])


def test_a_demonstration_takes_only_its_own_actions(make):
    env = demonstrating(make, obs_type="pixels", img_size=8, normalize_actions=True, dtype="float16")
    env.reset(seed=0)
    with pytest.raises(ActionError, match="plays demonstrations back"):
        env.step(np.zeros(8))
    assert env.step(envwrap.expert(env)())[0][0, 0, 0] == 1


def test_only_demonstration_failures_are_worth_another_seed(make, standin, monkeypatch):
    def fail(error):
        def method(*_):
            raise error

        return method

    env = demonstrating(make, obs_type="states")
    for method, replacement, expected in [
        ("waypoint", lambda _: np.ones(3), DemonstrationError),
        ("init_episode", fail(standin.BoundaryError()), DemonstrationError),
        ("waypoint", fail(KeyError("a bug")), KeyError),
    ]:
        with monkeypatch.context() as patch, pytest.raises(expected):
            patch.setattr(standin.Task, method, replacement)
            env.reset(seed=0)
    env.reset(seed=0)
    assert env.step(envwrap.expert(env)())[0][1] == 1


def test_a_reset_makes_one_attempt(make, standin, monkeypatch):
    env, tries = demonstrating(make, obs_type="states"), []
    monkeypatch.setattr(standin.Task, "success", lambda task: tries.append(task) or (False, False))
    with pytest.raises(DemonstrationError):
        env.reset(seed=0)
    assert len(tries) == 1


def test_a_demonstration_is_never_cut_short(make, standin, monkeypatch):
    env = demonstrating(make, obs_type="states")
    limit = envwrap.recipe(env)["time_limit"]

    def lasting(steps):
        def get_demo(scene, callable_each_step):
            for _ in range(steps):
                callable_each_step(scene.get_observation())

        monkeypatch.setattr(standin.Scene, "get_demo", get_demo)

    lasting(limit - 1)
    env.reset()
    policy = envwrap.expert(env)
    assert [env.step(policy())[2:4] for _ in range(limit - 1)][-2:] == [(False, False), (True, False)]
    lasting(limit)
    with pytest.raises(DemonstrationError, match="had not ended"):
        env.reset()


def test_what_demonstrations_need(make):
    env = make(NAME, obs_type="states")
    with pytest.raises(ValueError, match="play_demonstrations"):
        envwrap.expert(env)
    with pytest.raises(ValueError, match='action_mode="joint_position"'):
        env.unwrapped.play_demonstrations()
    env.close()
    with pytest.raises(ValueError, match="action_repeat must be 1"):
        envwrap.expert(demonstrating(make, action_repeat=2))
