import json
import re

import h5py
import numpy as np
import pytest

import envwrap
from envwrap.cli.main import main
from envwrap_tests.support import faulty_envs, toys
from envwrap_tests.support.helpers import assert_same, contents, mp4_frames, play, random_actions

FAMILIES = {
    "dmc_reacher_easy": {"obs_type": "pixels", "img_size": 24, "cameras": [1, 0], "action_repeat": 2},
    "dmc_manipulation_lift_brick_features": {"obs_type": "both", "img_size": 16},
    "kitchen_kettle": {"obs_type": "pixels", "img_size": 16},
    "pusht": {"obs_type": "dict", "img_size": 32},
    "ravens_block_insertion": {"obs_type": "dict", "img_size": (24, 32), "time_limit": 2},
    "tabletop_open_drawer": {"obs_type": "dict", "img_size": 16, "cameras": ["wrist", "front"]},
}


def replay(*words):
    return main(["replay", *map(str, words)])


def record(make, name, folder, steps=6, **options):
    """A seeded episode, an unseeded one, and one that `close` cuts short."""
    env = make(name, seed=3, record=folder, **{"time_limit": 5, **options})
    env.reset(), play(env, random_actions(env.action_space, steps))
    env.reset(), env.step(env.action_space.sample())
    env.close()


@pytest.mark.slow
@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("name", FAMILIES)
def test_frames_drawn_later_equal_those_recorded(make, tmp_path, name):
    options = FAMILIES[name]
    direct, states, later = (tmp_path / folder for folder in ("direct", "states", "later"))
    record(make, name, direct, **options)
    record(make, name, states, **options, record_obs="states", frame_stack=2)
    episodes = envwrap.load(states)
    assert [list(episode.observations) for episode in episodes] == [["state"]] * len(episodes)
    assert [episode.meta["seed"] for episode in episodes][:2] == [3, None]
    assert replay(direct, "--check") == 0
    assert replay(states, "--check", "--out", later, "--obs-type", options["obs_type"]) == 0
    assert_same(contents(later), contents(direct))
    assert [e.meta["reset_info"] for e in envwrap.load(later)] == [
        e.meta["reset_info"] for e in envwrap.load(direct)
    ]


@pytest.mark.slow
def test_other_cameras_and_videos_from_a_vector_envs_states(make, tmp_path):
    seen = {"obs_type": "pixels", "img_size": (16, 24), "cameras": 1}
    for folder, options in (("direct", seen), ("states", {"obs_type": "pixels", "record_obs": "states"})):
        envs = make("dmc_cartpole_swingup", 3, seed=0, time_limit=4, record=tmp_path / folder, **options)
        envs.reset()
        for actions in random_actions(envs.action_space, 7):
            envs.step(actions)
        envs.close()
    flags = f"--obs-type pixels --img-size 16x24 --cameras 1 --video {tmp_path / 'videos'} --render-size 32"
    assert replay(tmp_path / "states", "--out", tmp_path / "later", "--workers", 2, *flags.split()) == 0
    assert_same(contents(tmp_path / "later"), contents(tmp_path / "direct"))
    assert [len(mp4_frames(path)[1]) for path in sorted((tmp_path / "videos").iterdir())] == [5] * 3 + [3] * 3


@pytest.mark.usefixtures("in_process")
def test_tampering_is_found_at_its_step_with_the_versions(make, tmp_path, capsys):
    folder = tmp_path / "run"
    record(make, "pusht", folder, steps=15)
    first, second, third, _ = sorted(folder.glob("*.h5"))
    with h5py.File(first, "r+") as file:
        file["actions"][2, 0] += 0.01
        meta = json.loads(file.attrs["meta"])
        file.attrs["meta"] = json.dumps(meta | {"versions": meta["versions"] | {"pymunk": "6.0"}})
    with h5py.File(second, "r+") as file:
        file["rewards"][3] += 1e-9
    with h5py.File(third, "r+") as file:
        file.attrs["terminated"] = True
    assert replay(folder, "--check") == 1
    printed = capsys.readouterr()
    assert re.search(f"{first.name}: .* at step 3: state is off by up to 0.00", printed.out)
    assert re.search(f"{second.name}: .* at step 4: the reward", printed.out)
    assert re.search(f"{third.name}: .* at step 5: terminated is False, not True", printed.out)
    assert "pymunk was 6.0, and is now 7." in printed.out and "3 of 4 episodes" in printed.err

    # Without --check rounding passes, but a replay that differs gives no frames.
    assert replay(folder, "--out", tmp_path / "out", "--obs-type", "pixels") == 1
    assert len(envwrap.load(tmp_path / "out")) == 2 and not (tmp_path / "out" / first.name).exists()


@pytest.mark.usefixtures("in_process")
def test_other_peoples_envs_and_episodes_that_began_at_a_restore(make, tmp_path, capsys):
    record(make, "assorted", tmp_path / "undeclared")
    assert replay(tmp_path / "undeclared", "--check", "--max-episodes", 1) == 0
    assert replay(tmp_path / "undeclared", "--check") == 1
    assert "neither a starting state nor a seed" in capsys.readouterr().out

    env = make("drift", seed=1, time_limit=6, record=tmp_path / "all/drift")
    env.reset(), env.step(np.ones(2))
    envwrap.restore(env, envwrap.snapshot(env)), play(env, random_actions(env.action_space, 9))
    env.close()
    record(make, "pusht", tmp_path / "all/pusht")
    assert replay(tmp_path / "all", "--check", "--out", tmp_path / "copy") == 0
    for task in ("drift", "pusht"):
        assert_same(contents(tmp_path / "copy" / task), contents(tmp_path / "all" / task))

    nameless = envwrap.wrap(toys.Drift(), time_limit=1, record=tmp_path / "nameless")
    nameless.reset(), nameless.step(np.ones(2))
    assert replay(tmp_path / "nameless") == 1 and "no recipe" in capsys.readouterr().out


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--img-size 8", "no effect without --out"),
        ("--out new --action-repeat 2", "replay takes no --action-repeat"),
        ("--out new --goal [1,2,3]", "only what is observed, and so not goal"),
        ("--out run", "in use"),
    ],
)
def test_refusals(make, tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    record(make, "pusht", "run")
    assert replay("run", *flags.split()) == 1 and message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("workers", [0, 1])
def test_an_envs_error_arrives_as_itself_with_its_episode(make, tmp_path, workers):
    envwrap.register("lottery", faulty_envs.Lottery)
    env = make("lottery", seed=0, record=tmp_path)
    env.reset(), env.step([0.0]), env.close()
    envwrap.register("lottery", lambda: faulty_envs.Raises(lambda: faulty_envs.Jammed("elbow", 3)))
    with pytest.raises(faulty_envs.Jammed) as caught:
        main(["--traceback", "replay", str(tmp_path), "--workers", str(workers)])
    assert str(caught.value) == "elbow jammed at 3"
    assert caught.value.__notes__[0] == f"In the replay of {next(tmp_path.glob('*.h5'))}."


def restamp(folder, version, key, change):
    """Make a recording look as if another version had drawn its pictures."""
    for path in folder.glob("*.h5"):
        with h5py.File(path, "r+") as file:
            meta = json.loads(file.attrs["meta"])
            meta["versions"]["envwrap"] = version
            file.attrs["meta"] = json.dumps(meta)
            file["observations"][key][:] = change(file["observations"][key][:])


@pytest.mark.usefixtures("in_process")
def test_pictures_of_another_version_are_named_and_drawn_again(make, tmp_path, capsys):
    record(make, "dmc_walker_walk", tmp_path / "old", obs_type="both", img_size=32)
    as_drawn_now = contents(tmp_path / "old")
    restamp(tmp_path / "old", envwrap.__version__, "pixels", lambda frames: frames // 2)
    assert replay(tmp_path / "old") == 1
    restamp(tmp_path / "old", "0.1.0", "pixels", lambda frames: frames)
    capsys.readouterr()
    assert replay(tmp_path / "old", "--check", "--out", tmp_path / "new") == 0
    said = capsys.readouterr().out
    assert "pictures: envwrap 0.1.0 drew the recorded ones" in said and "except in their pictures" in said
    assert_same(contents(tmp_path / "new"), as_drawn_now)


@pytest.mark.parametrize(
    ("key", "change"),
    [("pixels", lambda rows: np.concatenate([rows[:1], rows[1:] // 2])), ("state", lambda rows: rows + 1e-3)],
)
def test_another_version_excuses_neither_a_state_nor_pictures_that_stray(make, tmp_path, key, change):
    record(make, "dmc_walker_walk", tmp_path, obs_type="both", img_size=32)
    restamp(tmp_path, "0.1.0", key, change)
    with pytest.raises(ValueError, match=f"{key} is off by"):
        envwrap.replay(tmp_path, workers=0)
