import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import envwrap
from envwrap.compat.sb3 import SB3VecEnv
from envwrap.compat.torch import ToTorch
from envwrap_tests.support.helpers import assert_same, random_actions


@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled"])
@pytest.mark.parametrize("name", ["drift", "dmc_cartpole_swingup"])
def test_the_sb3_adapter_acts_as_sb3s_own_vec_env(make, name, mode):
    envs = make(name, 3, time_limit=5, autoreset_mode=mode, workers=0)
    ours, theirs = SB3VecEnv(envs), DummyVecEnv([lambda: envwrap.make(name, time_limit=5)] * 3)
    ours.seed(4), theirs.seed(4)
    assert_same(ours.reset(), theirs.reset())
    for actions in random_actions(envs.action_space, 25):
        result, expected = ours.step(actions), theirs.step(actions)
        assert_same(result[:3], expected[:3])
        for info, expected_info in zip(result[3], expected[3], strict=True):
            if "success" in expected_info:
                expected_info["is_success"] = expected_info["success"]
            assert_same(sorted(info.items()), sorted(expected_info.items()))
        assert ours.reset_infos == theirs.reset_infos
    assert (
        ours.get_attr("limit", [2]) == [5] and ours.env_is_wrapped(envwrap.wrappers.TimeLimit) == [True] * 3
    )


@pytest.mark.slow
def test_ppo_trains_on_pixels_and_logs_episodes(make):
    envs = make("dmc_cartpole_balance", 2, obs_type="pixels", time_limit=8, wrappers=["episode_statistics"])
    model = PPO("CnnPolicy", SB3VecEnv(envs), n_steps=16, batch_size=32, n_epochs=1, seed=0).learn(32)
    assert [episode["l"] for episode in model.ep_info_buffer] == [8] * 4


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_tensors(make, device):
    options = {"obs_type": "both", "seed": 0, "time_limit": 1, "autoreset_mode": "same_step"}
    envs, plain = (
        ToTorch(make("dmc_reacher_easy", 2, **options), device),
        make("dmc_reacher_easy", 2, **options),
    )
    envs.reset(), plain.reset()
    observations, rewards, _, truncated, info = envs.step(torch.ones(2, 2, requires_grad=True))
    tensors = observations["pixels"], rewards, truncated, info["final_obs"][1]["state"]
    assert [tensor.dtype for tensor in tensors] == [torch.uint8, torch.float32, torch.bool, torch.float32]
    assert {tensor.device.type for tensor in tensors} == {device}
    if device == "cpu":
        expected = plain.step(np.ones((2, 2)))
        assert_same(
            [t.numpy() for t in tensors],
            [expected[0]["pixels"], *expected[1:4:2], expected[4]["final_obs"][1]["state"]],
        )


def test_sb3_gives_each_env_its_own_options_and_attributes(make):
    envs = SB3VecEnv(make("counter", 3, workers=0))
    envs.set_options([{"start": 4}, {}, {"start": 6}])
    assert envs.reset().ravel().tolist() == [4, 0, 6]
    envs.set_options({"start": 2})
    assert envs.reset().ravel().tolist() == [2, 2, 2]
    assert envs.reset().ravel().tolist() == [0, 0, 0]
    envs.set_attr("end", 1, indices=[2])
    assert envs.get_attr("end") == [None, None, 1]
    with pytest.warns(UserWarning, match="no attribute 'ned'"):
        envs.set_attr("ned", 1)


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_ppo_logs_success(make, mode):
    envs = make("drift", 2, workers=0, seed=0, autoreset_mode=mode, wrappers=["episode_statistics"])
    model = PPO("MlpPolicy", SB3VecEnv(envs), n_steps=32, batch_size=64, n_epochs=1, seed=0).learn(64)
    assert len(model.ep_success_buffer) == len(model.ep_info_buffer) > 0 and all(model.ep_success_buffer)


def test_sb3s_wrappers_step_in_two_halves_and_may_ask_in_between(make):
    names = ["dmc_cartpole_swingup", "dmc_reacher_easy"]
    ours, plain = (SB3VecEnv(make(names, 2, seed=0, time_limit=2)) for _ in range(2))
    wrapped = VecNormalize(ours, norm_obs=False, norm_reward=False)
    assert_same(wrapped.reset(), plain.reset())
    for index, actions in enumerate(random_actions(ours.envs.action_space, 5)):
        wrapped.step_async(actions)
        assert index % 2 or wrapped.get_attr("limit") == [2, 2]
        assert_same(wrapped.step_wait()[:3], plain.step(actions)[:3])


def test_tensors_from_a_single_env(make):
    env, plain = (make("dmc_reacher_easy", obs_type="both", seed=0) for _ in range(2))
    env = ToTorch(env)
    assert isinstance(env, gymnasium.Env)
    assert_same(env.reset()[0]["pixels"].numpy(), plain.reset()[0]["pixels"])
    observation, reward, terminated, truncated, _ = env.step(torch.ones(2, requires_grad=True))
    expected = plain.step(np.ones(2))
    assert_same(observation["state"].numpy(), expected[0]["state"])
    assert (reward.item(), terminated.item(), truncated.item()) == expected[1:4]
    saved, later = envwrap.snapshot(env), env.step(torch.ones(2))[0]["state"]
    assert torch.equal(envwrap.restore(env, saved)["state"], observation["state"])
    assert torch.equal(env.step(torch.ones(2))[0]["state"], later)
    assert_same(envwrap.restore(plain, saved)["state"], observation["state"].numpy())


def test_tensors_from_a_single_env_with_discrete_spaces():
    env = ToTorch(gymnasium.make("FrozenLake-v1", is_slippery=False))
    assert torch.equal(env.reset(seed=0)[0], torch.tensor(0))
    assert torch.equal(env.step(torch.tensor(2))[0], torch.tensor(1))


def test_tensors_from_several_tasks_and_in_two_halves(make):
    names = ["dmc_cartpole_swingup", "dmc_reacher_easy"]
    envs, plain = ToTorch(make(names, 2, seed=0, render_size=8)), make(names, 2, seed=0, render_size=8)
    envs.reset(), plain.reset()
    assert envs.task_indices.tolist() == [0, 1] and envs.observation_masks.sum(1).tolist() == [5, 6]
    envs.step_async(envs.action_masks.float())
    assert_same(envs.step_wait()[0].numpy(), plain.step(np.ones((2, 2)))[0])
    assert_same(envs.render(torch.tensor([1])), plain.render()[1:])
