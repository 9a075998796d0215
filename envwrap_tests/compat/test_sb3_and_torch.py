import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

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
            assert_same(sorted(info.items()), sorted(expected_info.items()))
        assert ours.reset_infos == theirs.reset_infos
    assert (
        ours.get_attr("limit", [2]) == [5] and ours.env_is_wrapped(envwrap.wrappers.TimeLimit) == [True] * 3
    )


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
