"""Demonstrations with noise on the actions, and at other speeds."""

import numpy as np
import pytest

import envwrap
from envwrap.cli.main import main
from envwrap.data import Windows
from envwrap_tests.support import toys
from envwrap_tests.support.helpers import assert_same, contents


def counting(observation, info):
    return np.array([5.0, observation[0]])


def collect(folder, policy=counting, episodes=2, **options):
    envwrap.collect("counter", folder, episodes, policy=policy, workers=0, **{"end": 300, **options})
    return envwrap.load(folder)


def test_the_noisy_action_is_taken_and_the_clean_one_is_its_rows_label(tmp_path):
    first, second = collect(tmp_path / "noisy", expert_noise=[0.5, 2])
    clean = first.infos["expert_action"]
    assert_same(clean, np.float32([counting(state, {}) for state in first.observations["state"][:-1]]))
    noise = first.actions - clean
    assert noise.std(axis=0) == pytest.approx([0.5, 2], rel=0.15) and abs(noise.mean()) < 0.2
    assert not np.isclose(first.actions, second.actions).all(axis=1).any()

    collect(tmp_path / "clean", episodes=1)
    windows = Windows([tmp_path / "noisy", tmp_path / "clean"], 300)
    assert_same([windows[0][key].numpy() for key in ("actions", "expert_actions")], [first.actions, clean])
    assert_same(windows[2]["expert_actions"].numpy(), clean)
    assert "expert_actions" not in Windows(tmp_path / "clean")[0]


def test_it_follows_from_the_seed_and_is_a_setting_of_the_collection(tmp_path):
    options = {"end": 9, "expert_noise": 30}
    collect(tmp_path / "resumed", episodes=1, **options), collect(tmp_path / "resumed", **options)
    episodes = collect(tmp_path / "whole", **options)
    assert_same(contents(tmp_path / "resumed"), contents(tmp_path / "whole"))
    assert (episodes[0].actions[:, 0].min(), episodes[0].actions[:, 0].max()) == (0, 10)  # the bounds
    with pytest.raises(ValueError, match=r"expert_noise was 30\.0, and is now the default"):
        collect(tmp_path / "whole", end=9)


def test_normalising_scales_the_labels_as_it_does_the_actions(tmp_path):
    collect(tmp_path / "raw", end=9, expert_noise=[1, 0])
    envwrap.convert(tmp_path / "raw", tmp_path / "scaled", normalize=True)
    window = Windows(tmp_path / "scaled", 9)[0]
    assert (
        window["expert_actions"][:, 1].tolist()
        == window["actions"][:, 1].tolist()
        == list(np.linspace(-1, 1, 9))
    )


def test_each_action_of_a_chunk_gets_its_own(tmp_path):
    chunk, wrappers = np.arange(6.0).reshape(3, 2), [("action_chunk", {"action_steps": 3})]
    (episode,) = collect(tmp_path, lambda *_: chunk, 1, end=6, wrappers=wrappers, expert_noise=[0, 1])
    assert episode.infos["expert_action"].tolist() == 2 * chunk.tolist()
    assert len(set(episode.actions[:, 1] - episode.infos["expert_action"][:, 1])) == 6


@pytest.mark.parametrize(
    ("name", "noise"),
    [("pusht", "8"), ("ravens_block_insertion", '{"pose1": [0.001, 0.001, 0, 0, 0, 0, 0]}')],
)
def test_experts_succeed_with_it_and_replays_keep_the_labels(name, noise, tmp_path):
    flags = f"--episodes 2 --attempts 1 --workers 0 --obs-type states --out {tmp_path / 'noisy'}"
    assert main(["collect", name, "--expert-noise", noise, *flags.split()]) == 0
    envwrap.replay(tmp_path / "noisy", tmp_path / "again", check=True, workers=0)
    for before, after in zip(envwrap.load(tmp_path / "noisy"), envwrap.load(tmp_path / "again"), strict=True):
        assert_same(after.infos["expert_action"], clean := before.infos["expert_action"])
    if name != "pusht":
        assert_same(clean["pose0"], before.actions["pose0"])
        assert (clean["pose1"] != before.actions["pose1"]).any(axis=0).tolist() == [True] * 2 + [False] * 5


@pytest.mark.parametrize(
    ("name", "noise", "message"),
    [
        ("counter", -1, "expert_noise must be from 0"),
        ("counter", "much", "finite number"),
        ("counter", [1, 2, 3], r"the shape \(2,\)"),
        ("assorted", {"tol": 1}, "Unknown key of expert_noise 'tol'"),
        ("assorted", 0.1, "only be added to floating actions"),
    ],
)
def test_noise_that_does_not_fit_is_refused(name, noise, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        envwrap.collect(name, tmp_path / "out", policy="zero", time_limit=2, workers=0, expert_noise=noise)
    assert not (tmp_path / "out").exists()


def test_a_task_with_a_keyword_of_that_name_gets_it(tmp_path):
    envwrap.register("own", lambda expert_noise: toys.Counter(end=expert_noise))
    envwrap.collect("own", tmp_path, policy="zero", workers=0, expert_noise=4)
    (episode,) = envwrap.load(tmp_path)
    assert len(episode) == 4 and not episode.actions.any() and "expert_action" not in episode.infos


def test_pushts_expert_takes_a_speed():
    fast, slow = (envwrap.evaluate("expert", "pusht", 4, workers=0, expert_speed=each) for each in (1, 0.4))
    assert fast["success"]["mean"] == slow["success"]["mean"] == 1
    assert 1.8 < slow["length"]["mean"] / fast["length"]["mean"] < 3
    with pytest.raises(ValueError, match=r"expert_speed must be from 0\.1 to 2"):
        envwrap.make("pusht", expert_speed=0)
