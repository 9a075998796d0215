import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageSequence

import envwrap
from envwrap.cli.main import main
from envwrap_tests.support.helpers import ROOT, environment, mp4_frames, run_python


@pytest.mark.slow
def test_the_main_job_with_gl_disabled(tmp_path):
    line = "rollout dmc_walker_walk --obs-type pixels --action-repeat 2 --episodes 2 --seed 0"
    command = [
        sys.executable,
        "-m",
        "envwrap",
        *line.split(),
        "--record",
        "runs/walker",
        "--video",
        "runs/walker.mp4",
    ]
    done = subprocess.run(
        command, cwd=tmp_path, env=environment(MUJOCO_GL="disable"), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    episodes = envwrap.load(tmp_path / "runs/walker")
    assert [episode.observations["pixels"].shape for episode in episodes] == [(501, 3, 64, 64)] * 2
    assert f"episode 1: 500 steps, return {episodes[1].rewards.sum():.3f}, truncated" in done.stdout
    about, frames = mp4_frames(tmp_path / "runs/walker.mp4")
    assert (len(frames), about["fps"], about["size"]) == (1002, 20, (320, 240))


@pytest.mark.parametrize("suffix", ["mp4", "gif"])
def test_two_episodes_of_five_steps_give_two_videos_of_six_frames(tmp_path, suffix):
    name = f"-it's: $HOME %d {{episode}}.{suffix}"
    assert main(["rollout", "counter", "--end", "5", "--episodes", "2", f"--video={tmp_path / name}"]) == 0
    assert len(list(tmp_path.iterdir())) == 2
    for index in "01":
        path = tmp_path / name.replace("{episode}", index)
        if suffix == "gif":
            with Image.open(path) as gif:
                frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
        else:
            frames = mp4_frames(path)[1]
        assert [round(frame.mean() / 20) for frame in frames] == [0, 1, 2, 3, 4, 5]


def test_policies_and_flags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path_before = list(sys.path)
    (tmp_path / "my_policy.py").write_text("def act(obs, info):\n    return [obs[0], 1]\n")
    for policy in ("zero", "my_policy:act"):
        assert main(f"rollout counter --start=2 --time-limit 2 --policy {policy} --record data".split()) == 0
    assert sys.path == path_before
    assert [episode.actions.tolist() for episode in envwrap.load("data")] == [
        [[0, 0], [0, 0]],
        [[2, 1], [3, 1]],
    ]

    flags = "--obs-type both --img-size 8x12 --cameras side,1 --channels-last --normalize-obs --time-limit 1"
    assert main(["rollout", "dmc_walker_walk", *flags.split(), "--record", "walker"]) == 0
    assert envwrap.load("walker")[0].observations["pixels"].shape == (2, 8, 12, 6)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("rollout dmc_walker_wlak", "dmc_walker_walk"),
        ("rollout dmc_walker_walk --frame-stak 2", "frame_stack"),
        ("rollout dmc_walker_walk --episodes 0", "at least 1"),
        ("rollout dmc_walker_walk --video a.avi", ".mp4 or .gif"),
        ("rollout dmc_walker_walk --policy absent:act", "absent"),
        ("rollout dmc_lqr_lqr_2_1", "--time-limit"),
        ("rollout dmc_walker_walk --cameras nowhere --video a.mp4", "nowhere"),
        ("list zebra", "zebra"),
    ],
)
def test_a_failure_is_one_line(capsys, tmp_path, monkeypatch, line, complaint):
    monkeypatch.chdir(tmp_path)
    assert main(line.split()) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert complaint in message and not list(tmp_path.iterdir())


def test_list(capsys):
    assert main(["list", "dmc_humanoid_run"]) == 0
    assert capsys.readouterr().out.split() == ["dmc_humanoid_run", "dmc_humanoid_run_pure_state"]


def test_the_readmes_examples_run(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    run_python(f"import os; os.chdir({str(tmp_path)!r})\n" + "\n".join(examples))
    assert examples and len(envwrap.load(tmp_path / "runs/walker")) == 1
