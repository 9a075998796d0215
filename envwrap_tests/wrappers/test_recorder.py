import errno
import json
import shutil
import subprocess
import time
import tracemalloc
import types

import h5py
import numpy as np
import pytest

import envwrap
from envwrap.data.formats.envwrap_hdf5 import columns, episode_writer
from envwrap_tests.support.helpers import (
    assert_same,
    environment,
    play,
    python_command,
    random_actions,
    run_python,
)
from envwrap_tests.support.toys import Counter

ACTION = np.zeros(2)


def test_an_episode_replays_exactly_from_its_recipe_and_start(make, tmp_path):
    options = {
        "obs_type": "both",
        "action_repeat": 2,
        "frame_stack": 3,
        "normalize_obs": True,
        "time_limit": 500,
    }
    env = make("dmc_reacher_easy", record=tmp_path, seed=5, **options)
    env.reset()
    play(env, np.random.default_rng(0).normal(size=(500, 2)))
    first, second = envwrap.load(tmp_path)
    assert (len(second), second.terminated, second.truncated) == (250, False, True)
    assert second.observations["pixels"].shape == (251, 3, 64, 64)
    assert (first.meta["seed"], second.meta["seed"], first.meta["fps"]) == (5, None, 25)
    assert first.meta["images"] == {"pixels": 0} and {"envwrap", "mujoco"} <= set(first.meta["versions"])

    replay = make(**second.meta["recipe"])
    steps = [(envwrap.restore(replay, second.start),), *(replay.step(action) for action in second.actions)]
    assert_same(
        second.observations, {key: np.stack([step[0][key] for step in steps]) for key in ("state", "pixels")}
    )
    assert_same(second.rewards, [step[1] for step in steps[1:]])
    assert steps[-1][3]


def test_plain_h5py_and_json_read_it(make, tmp_path):
    env = make("counter", end=3, record=tmp_path)
    env.reset(), play(env, [[1, 2], [3, 4], [5, 6]])
    assert json.loads((tmp_path / "envwrap.json").read_text())["version"] == 1
    (path,) = tmp_path.glob("*.h5")
    with h5py.File(path) as file:
        assert file["observations/state"][:, 0].tolist() == [0, 1, 2, 3]
        assert file["actions"][:].tolist() == [[1, 2], [3, 4], [5, 6]]
        assert (file["rewards"][:].tolist(), file["discounts"][:].tolist()) == ([1, 2, 3], [1, 1, 0])
        assert file["infos/success"][:].tolist() == [False, False, True]
        assert file.attrs["terminated"] and not file.attrs["truncated"]


def test_episodes_cut_short_are_kept_as_truncated(make, tmp_path):
    env = make("counter", record=tmp_path)
    env.reset(), env.reset(), env.step(ACTION)
    saved = envwrap.snapshot(env)
    env.reset(), env.step(ACTION), env.step(ACTION)
    envwrap.restore(env, saved), env.step(ACTION), env.close()
    episodes = envwrap.load(tmp_path)
    assert [episode.observations["state"].ravel().tolist() for episode in episodes] == [
        [0, 1],
        [0, 1, 2],
        [1, 2],
    ]
    assert all(episode.truncated and not episode.terminated for episode in episodes)
    assert len(episodes[1:]) == 2 and len(episodes[-1]) == 1


def test_one_episode_in_three(make, tmp_path):
    env = make("counter", time_limit=1, record=tmp_path, record_every=3)
    for start in range(7):
        env.reset(), env.reset(options={"start": start}), env.step(ACTION)
    assert [episode.observations["state"][0, 0] for episode in envwrap.load(tmp_path)] == [0, 3, 6]


def test_nested_spaces_text_and_awkward_names(make, tmp_path):
    folder = tmp_path / "a b" / "ü [1]*%"
    env = make("assorted", record=folder, seed=1, time_limit=2)
    actions = random_actions(env.action_space, 1)
    seen = [env.reset()[0], env.step(actions[0])[0]]
    env.close()
    (episode,) = envwrap.load(folder)
    assert list(episode.observations) == list(seen[0])
    for key in ("z/pose", "image", "goal", "height"):
        assert_same(episode.observations[key], [each[key] for each in seen])
    assert_same(episode.observations["arm"]["grip"], [each["arm"]["grip"] for each in seen])
    assert_same(episode.actions, {key: [value] for key, value in actions[0].items()})
    assert episode.meta["reset_info"] == {"lang_goal": "stack the blöcks"} and episode.meta["images"] == {
        "image": -1
    }


@pytest.mark.parametrize("held", [0, 1 << 20])
def test_infos_of_any_kind(tmp_path, monkeypatch, held):
    monkeypatch.setattr(episode_writer, "_HELD_BYTES", held)
    infos = [
        {"widens": 0, "mixed": 1, "nested": {"xy": np.ones(2)}, "early": True, "ragged": [1]},
        {"widens": 0.5, "mixed": "two", "nested": {"xy": np.zeros(2)}, "text": "é", "ragged": [1, 2]},
        {"widens": 2, "mixed": None, "nested": {"xy": np.ones(2)}, "late": 7, "ragged": []},
    ]

    class Reporter(Counter):
        def step(self, action):
            return *super().step(action)[:4], infos[int(self.count[0]) - 1]

    env = envwrap.wrappers.Recorder(Reporter(end=3), tmp_path)
    env.reset(), play(env, [ACTION] * 3)
    stored = envwrap.load(tmp_path)[0].infos
    assert stored.pop("nested")["xy"].tolist() == [[1, 1], [0, 0], [1, 1]]
    assert {key: value.tolist() for key, value in stored.items()} == {
        "widens": [0, 0.5, 2],
        "mixed": [1, "two", None],
        "ragged": [[1], [1, 2], []],
        "early": [True, False, False],
        "_early": [True, False, False],
        "text": ["", "é", ""],
        "_text": [False, True, False],
        "late": [0, 0, 7],
        "_late": [False, False, True],
    }


@pytest.mark.slow
def test_memory_does_not_grow_with_an_episode(make, tmp_path):
    env = make("counter", obs_type="pixels", img_size=128, record=tmp_path)
    env.reset()
    tracemalloc.start()
    for _ in range(1500):  # 74 MB of frames
        env.step(ACTION)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    env.close()
    assert peak < 1.5 * episode_writer._HELD_BYTES
    assert envwrap.load(tmp_path)[0].observations["pixels"][:, 0, 0, 0].tolist() == [
        20 * n % 256 for n in range(1501)
    ]


def test_an_interrupt_in_mid_step_leaves_rows_aligned(make, tmp_path, monkeypatch):
    env = make("counter", record=tmp_path)
    env.reset(), play(env, [ACTION] * 2)

    def interrupted(column, row):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(columns.Column, "append", interrupted)
        env.step(ACTION)
    env.close()
    (episode,) = envwrap.load(tmp_path)
    assert (len(episode.actions), len(episode.rewards), len(episode.observations["state"])) == (2, 2, 3)


RECORD_FOR_EVER = """
    import sys, envwrap
    from envwrap_tests.support.toys import Counter
    env = envwrap.wrap(Counter(end=30), obs_type="both", img_size=400, record=sys.argv[1])
    print(flush=True)
    while True:
        env.reset()
        while not env.step([0, 0])[2]:
            pass
"""


@pytest.mark.slow
def test_killed_recorders_leave_whole_episodes_and_the_next_adds_to_them(tmp_path):
    counts = []
    for pause in np.random.default_rng(0).uniform(0, 0.1, 5):
        command = python_command(RECORD_FOR_EVER, tmp_path)
        children = [subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE) for _ in range(2)]
        for child in children:
            assert child.stdout.readline()
        while len(envwrap.load(tmp_path)) <= max(counts, default=0) and children[0].poll() is None:
            time.sleep(0.01)
        time.sleep(pause)
        for child in children:
            child.kill(), child.communicate()
        counts.append(len(envwrap.load(tmp_path)))
    assert counts == sorted(set(counts))
    for episode in envwrap.load(tmp_path):
        assert episode.terminated and episode.rewards.tolist() == list(range(1, 31))
        assert episode.observations["pixels"][:, 2, -1, -1].tolist() == [20 * n % 256 for n in range(31)]


def test_a_full_disk_stops_the_step_and_loses_nothing(make, tmp_path, monkeypatch):
    free = [0]
    monkeypatch.setattr(episode_writer, "_HELD_BYTES", 1 << 20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=free[0]))
    options = {"obs_type": "both", "img_size": 256, "record": tmp_path, "end": 15}
    with pytest.raises(OSError, match="No space left"):
        make("counter", **options)
    free[0] = 1e9
    env = make("counter", **options)
    env.reset()
    free[0] = 0
    with pytest.raises(OSError, match="No space left") as refusal:
        play(env, [ACTION] * 14)
    assert refusal.value.errno == errno.ENOSPC

    free[0] = 1e9
    play(env, [ACTION] * int(14 - env.unwrapped.count[0]))
    free[0] = 0
    with pytest.raises(OSError, match="Make room"):
        env.step(ACTION)
    free[0] = 1e9
    env.close()
    (episode,) = envwrap.load(tmp_path)
    assert episode.terminated and episode.observations["state"].ravel().tolist() == list(range(16))


@pytest.mark.slow
def test_a_write_that_the_system_refuses_spares_earlier_episodes(tmp_path):
    code = """
        import resource, signal, sys, envwrap
        env = envwrap.make("dmc_cartpole_swingup", obs_type="pixels", time_limit=50, record=sys.argv[1])
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        for limit in (10**8, 20_000, 10**8):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, 10**8))
            env.reset()
            try:
                while not env.step([0])[3]:
                    pass
            except OSError as error:
                print(error)
    """
    assert "Could not write an episode" in run_python(code, tmp_path).stdout
    assert [len(episode) for episode in envwrap.load(tmp_path)] == [50, 50]
    assert not list(tmp_path.glob(".*"))


def test_folders_that_must_be_refused(make, tmp_path):
    (tmp_path / "thesis.tex").write_text("precious")
    with pytest.raises(FileExistsError, match="thesis"):
        make("counter", record=tmp_path)
    with pytest.raises(FileExistsError, match="is a file"):
        make("counter", record=tmp_path / "thesis.tex")
    with pytest.raises(ValueError, match="not an envwrap dataset"):
        envwrap.load(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]

    make("counter", record=tmp_path / "data")
    with pytest.raises(ValueError, match="observation_space"):
        make("counter", obs_type="pixels", record=tmp_path / "data")
    with pytest.raises(ValueError, match="action_space"):
        make("counter", normalize_actions=True, record=tmp_path / "data")
    with pytest.raises(FileNotFoundError):
        envwrap.load(tmp_path / "absent")
    with pytest.raises(ValueError, match="Unknown format"):
        envwrap.load(tmp_path / "data", format="envwarp")


def test_newer_and_damaged_datasets_say_so(make, tmp_path):
    env = make("counter", end=1, record=tmp_path)
    env.reset(), env.step(ACTION)
    (path,), header = tmp_path.glob("*.h5"), tmp_path / "envwrap.json"
    (tmp_path / f"._{path.name}").write_text("left by a Mac")
    assert len(envwrap.load(tmp_path)) == 1
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(OSError, match=f"{path.name} is damaged"):
        envwrap.load(tmp_path)[0]
    header.write_text(json.dumps({**json.loads(header.read_text()), "version": 2}))
    for use in (envwrap.load, lambda folder: make("counter", record=folder)):
        with pytest.raises(ValueError, match="version 2, from a newer envwrap"):
            use(tmp_path)
