"""Each example's quick mode, run as a script in a folder of its own."""

import json
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest

import envwrap
from envwrap_tests.support.helpers import ROOT, environment

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"


def launch(name, folder):
    command = [sys.executable, EXAMPLES / f"{name}.py", "--quick"]
    return subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True, timeout=900)


def run(name, folder):
    """What it printed, its reports, and the folder that it wrote."""
    done = launch(name, folder)
    assert done.returncode == 0, done.stderr
    out = folder / "runs" / name
    return done.stdout, json.loads((out / "reports.json").read_text()), out


def column(report, key):
    return [episode[key] for episode in report["episodes"]]


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A folder where the states example has run, and its results."""
    folder = tmp_path_factory.mktemp("examples")
    return folder, *run("train_from_states", folder)


def test_the_saved_states_agent_earns_its_reported_return_in_dm_control(taught):
    from dm_control import suite
    from stable_baselines3 import PPO

    _, _, reports, out = taught
    assert reports["ppo"]["return"]["mean"] > 1.5 * reports["random"]["return"]["mean"]

    agent, episode = PPO.load(out / "agent.zip", device="cpu"), reports["ppo"]["episodes"][0]
    assert min(column(reports["ppo"], "seed")) >= agent.n_envs  # training took the seeds below
    env = suite.load("cartpole", "swingup", task_kwargs={"random": episode["seed"]})
    step, total = env.reset(), 0.0
    while not step.last():
        state = np.concatenate(list(step.observation.values()), dtype=np.float32)
        action = agent.predict(state, deterministic=True)[0]
        for _ in range(4):
            step = env.step(action)
            total += step.reward
    assert total == pytest.approx(episode["return"], rel=1e-3)


def test_the_pixel_student_follows_its_teacher_on_both_renderers(taught, gl, make):
    import torch
    from stable_baselines3 import PPO

    folder, *_, teachers_folder = taught
    _, reports, out = run("train_from_pixels", folder)
    assert column(reports["fast"], "seed") == column(reports["native"], "seed")
    assert column(reports["fast"], "return") != column(reports["native"], "return")

    example = runpy.run_path(str(EXAMPLES / "train_from_pixels.py"))
    teacher, student = PPO.load(teachers_folder / "agent.zip", device="cpu"), example["Student"]()
    student.load_state_dict(torch.load(out / "student.pt"))
    for renderer in ("fast", "native"):
        env = make(example["TASK"], obs_type="both", renderer=renderer, seed=500, **example["OPTIONS"])
        obs, _ = env.reset()
        frames, advice = [], []
        for _ in range(example["STEPS"]):
            frames.append(obs["pixels"])
            advice.append(teacher.predict(obs["state"][-5:], deterministic=True)[0])
            obs, *_ = env.step(advice[-1])
        error = np.mean((student.act(np.stack(frames), {}) - advice) ** 2)
        assert error < np.var(advice) / 2, renderer  # the variance is the best that a blind student can do


def test_the_pixel_example_says_where_to_get_a_teacher(tmp_path):
    done = launch("train_from_pixels", tmp_path)
    assert done.returncode == 2
    assert "Run train_from_states.py first" in done.stderr


def test_the_clone_opens_drawers_that_it_was_not_shown(tmp_path):
    printed, reports, out = run("clone_behaviour", tmp_path)
    demonstrations = envwrap.load(out / "demonstrations")
    assert all(episode.infos["success"][-1] for episode in demonstrations)
    assert {episode.meta["seed"] for episode in demonstrations}.isdisjoint(column(reports["cloned"], "seed"))
    errors = [float(error) for error in re.findall(r"validation error (\S+)", printed)]
    assert errors[-1] < errors[0] / 2
    assert reports["cloned"]["success"]["mean"] > reports["random"]["success"]["mean"]


def test_the_instruction_decides_how_far_down_the_policy_reaches(tmp_path, make):
    import torch

    _, reports, out = run("follow_instructions", tmp_path)
    seeds = column(reports["with_instruction"], "seed")
    assert seeds == column(reports["without_instruction"], "seed")
    assert {episode.meta["seed"] for episode in envwrap.load(out / "demonstrations")}.isdisjoint(seeds)

    example = runpy.run_path(str(EXAMPLES / "follow_instructions.py"))
    _, arm, _, actions = example["read"](out / "demonstrations")
    env, heights = make(example["TASK"], wrappers=example["HORIZON"], **example["OPTIONS"]), {}
    for name in reports:
        policy = example["Policy"](arm, actions, reads_words=name == "with_instruction")
        policy.load_state_dict(torch.load(out / f"{name}.pt"))
        for variation in range(3):  # one scene, with the instruction for the bottom, middle and top drawer
            obs, info = env.reset(seed=0, options={"variation": variation})
            for _ in range(4):
                obs, *_, info = env.step(policy.act(obs, info))
            heights.setdefault(name, []).append(obs["gripper_pose"][0, 2])
    assert np.diff(heights["with_instruction"]).min() > 0.04  # the drawers are 0.1 m apart
    assert np.ptp(heights["without_instruction"]) == 0


def test_the_own_task_is_recorded_without_its_noise_and_solved(tmp_path):
    _, reports, out = run("own_task", tmp_path)
    episodes = envwrap.load(out / "episodes")
    assert sum(episode.terminated for episode in episodes) >= 8
    for episode in episodes:
        positions = episode.observations["state"]
        moved = np.clip(positions[:-1] + 0.05 * episode.actions, -1, 1)
        np.testing.assert_allclose(positions[1:], moved, atol=1e-6)
        assert episode.terminated == (np.linalg.norm(positions[-1]) < 0.05)
    noiseless = [np.allclose(e.actions, np.clip(-10 * e.observations["state"][:-1], -1, 1)) for e in episodes]
    assert not all(noiseless)
    assert reports["steering"]["success"]["low"] > reports["random"]["success"]["high"]


def test_the_plan_earns_its_reported_return_in_dm_control(tmp_path):
    from dm_control import suite

    _, reports, out = run("plan", tmp_path)
    assert reports["planner"][0] > 10 * reports["random"]["return"]["mean"]

    (episode,) = envwrap.load(out / "episodes")
    env = suite.load("cheetah", "run", task_kwargs={"random": episode.meta["seed"]})
    env.reset()
    total = sum(env.step(action).reward for action in np.repeat(episode.actions, 4, axis=0))
    assert total == pytest.approx(reports["planner"][0], rel=1e-3)
