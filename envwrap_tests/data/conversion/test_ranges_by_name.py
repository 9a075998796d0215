"""How `make` matches a dataset's ranges to its own entries, and which ranges `convert` takes."""

import json
import warnings

import gymnasium
import h5py
import numpy as np
import pytest

import envwrap
from envwrap.data import Episode
from envwrap.data.statistics import RowSample
from envwrap_tests.support.helpers import play, random_actions
from envwrap_tests.support.toy_datasets import noted

WALKER = {"name": "dmc_walker_walk", "seed": 0, "time_limit": 30}
RELEASED = ("obs_min", "obs_max", "action_min", "action_max")


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """The walker's observations, in the env's order, and a robomimic file of them, which sorts them."""
    folder = tmp_path_factory.mktemp("walk")
    with envwrap.make(**WALKER, obs_type="dict", record=folder / "recorded") as env:
        env.reset(), play(env, random_actions(env.action_space, 29))
    (episode,) = envwrap.load(folder / "recorded")
    with h5py.File(folder / "sorted.hdf5", "w") as file:
        file["data/demo_0/actions"] = episode.actions
        for key, values in episode.observations.items():
            file[f"data/demo_0/obs/{key}"] = values[:-1]
    assert list(episode.observations) != sorted(episode.observations)
    return {key: values[:-1] for key, values in episode.observations.items()}, folder / "sorted.hdf5"


def scaled(values):
    return 2 * (values - values.min(0)) / np.ptp(values, 0) - 1


def assert_scaled_first_step(seen, observations):
    for key, values in observations.items():
        np.testing.assert_allclose(seen[key], scaled(values)[0], atol=1e-4, err_msg=key)


def as_released(path):
    """Take the names out of a file of ranges, as version 0.1 wrote none."""
    with np.load(path) as file:
        arrays = {name: file[name] for name in RELEASED}
    np.savez(path, **arrays)


def of_states(*episodes):
    return [Episode.from_arrays({"state": state}, np.ones((len(state), 1))) for state in episodes]


@pytest.mark.parametrize(
    ("to", "options"),
    [
        ("envwrap", {}),
        ("dppo", {"keys": ["velocity", "height", "orientations"]}),
        ("envwrap", {"rename": {"height": "z"}}),
        ("envwrap", {"join": {"body": ["velocity", "height"]}}),
    ],
)
def test_each_entry_gets_the_range_of_its_name(to, options, walk, make, tmp_path):
    observations, source = walk
    envwrap.convert(source, tmp_path / "out", to, normalize=True, **options)
    with warnings.catch_warnings(action="error", category=UserWarning):
        env = make(**WALKER, obs_type="dict", normalize_obs=tmp_path / "out")
    assert_scaled_first_step(env.reset()[0], observations)


def test_a_flat_state_is_matched_by_its_parts_and_another_order_is_told(walk, make, tmp_path):
    observations, source = walk
    envwrap.convert(source, tmp_path / "out", normalize=True)
    with pytest.warns(UserWarning, match="the order height"):
        env = make(**WALKER, normalize_obs=tmp_path / "out")
    expected = np.hstack([scaled(values)[0] for values in observations.values()])
    np.testing.assert_allclose(env.reset()[0], expected, atol=1e-4)


@pytest.mark.parametrize(("to", "name"), [("envwrap", "out"), ("robomimic", "out.hdf5"), ("npz", "out")])
def test_a_released_file_takes_its_order_from_the_summary(to, name, walk, make, tmp_path):
    observations, source = walk
    ranges = envwrap.convert(source, tmp_path / name, to, normalize=True)["normalization"]
    as_released(ranges)
    assert_scaled_first_step(make(**WALKER, obs_type="dict", normalize_obs=ranges).reset()[0], observations)


def test_a_released_file_without_a_summary_goes_by_order(walk, make, tmp_path):
    observations, source = walk
    summary = envwrap.convert(source, tmp_path / "out", normalize=True, keys=list(observations))
    as_released(summary["normalization"])
    (tmp_path / "out/summary.json").write_text(json.dumps({"of": "another program"}))
    env = make(**WALKER, obs_type="dict", normalize_obs=tmp_path / "out")
    assert_scaled_first_step(env.reset()[0], observations)


def test_an_entry_without_a_range_is_refused_and_other_names_are_told(walk, make, tmp_path):
    observations, source = walk
    envwrap.convert(source, tmp_path / "few", normalize=True, keys=["height", "velocity"])
    with pytest.raises(ValueError, match=r"no range for orientations \(14\)"):
        make(**WALKER, obs_type="dict", normalize_obs=tmp_path / "few")
    others = {"z" if key == "height" else key: values for key, values in observations.items()}
    envwrap.convert(Episode.from_arrays(others, np.ones((29, 6))), tmp_path / "other", normalize=True)
    with pytest.warns(UserWarning, match=r"z \(1\) are taken for height"):
        env = make(**WALKER, obs_type="dict", normalize_obs=tmp_path / "other")
    assert_scaled_first_step(env.reset()[0], observations)


def test_the_parts_of_an_action_go_by_name_too(tmp_path):
    class Pair(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(-1, 1, (1,))
        action_space = gymnasium.spaces.Dict({name: gymnasium.spaces.Box(-99, 99, (1,)) for name in "ab"})

        def step(self, action):
            return np.zeros(1, np.float32), 0.0, False, False, {"taken": action}

    actions = {"b": np.array([[10.0], [20.0]]), "a": np.array([[1.0], [2.0]])}
    envwrap.convert(Episode.from_arrays(np.eye(2), actions), tmp_path / "out", normalize=True)
    env = envwrap.wrappers.NormalizeAction(Pair(), tmp_path / "out")
    taken = env.step({"a": np.ones(1, np.float32), "b": -np.ones(1, np.float32)})[-1]["taken"]
    assert (taken["a"].item(), taken["b"].item()) == (2, 10)


def test_rounding_noise_is_not_stretched_and_a_small_real_range_is(make, tmp_path):
    ramp, large = np.linspace(0, 1, 9), np.float32(1000)
    jitter = np.where(ramp > 0.5, large, np.nextafter(large, np.float32(2000)))
    summary = envwrap.convert(of_states(np.c_[ramp * 4e-11, jitter, ramp * 1e-4]), tmp_path, normalize=True)
    state = envwrap.load(tmp_path)[0].observations["state"]
    assert abs(state[:, :2]).max() < 1e-4 and state[[0, -1], 2].tolist() == [-1, 1]
    assert noted(
        summary, "rounding noise, so they count as constant: observations/state[0], observations/state[1]."
    )
    np.savez(tmp_path / "released.npz", obs_min=np.zeros(3), obs_max=[1, 4e-11, 1])
    assert (
        abs(make("dmc_pendulum_swingup", normalize_obs=tmp_path / "released.npz").reset(seed=0)[0]).max() < 9
    )


def test_quantile_ranges_are_numpys_and_ignore_an_outlier(tmp_path):
    state = np.c_[np.random.default_rng(0).normal(size=400), np.arange(400) == 7]
    state[3, 0] = 1e6
    summary = envwrap.convert(of_states(state[:150], state[150:]), tmp_path, normalize=True, quantile=0.01)
    low, high = np.quantile(state[:, 0], [0.01, 0.99])
    with np.load(summary["normalization"]) as ranges:
        assert (ranges["obs_min"].tolist(), ranges["obs_max"].tolist()) == ([low, 0], [high, 1])
    written = envwrap.load(tmp_path)[0].observations["state"][:, 0]
    np.testing.assert_allclose(written, 2 * (state[:150, 0] - low) / (high - low) - 1, atol=1e-9)
    assert noted(summary, "two quantiles are equal: observations/state[1]")
    for options in ({"quantile": 0.01}, {"quantile": 0.5, "normalize": True}):
        with pytest.raises(ValueError, match="quantile needs normalize"):
            envwrap.convert(of_states(state), tmp_path / "bad", **options)


def test_a_sample_too_large_to_keep_still_stands_for_all_rows():
    sample = RowSample(max_values=4000)
    for block in np.arange(100_000.0).reshape(100, -1, 1):
        sample.add(block)
    np.testing.assert_allclose(sample.quantiles([0.1, 0.5, 0.9])[:, 0], [10_000, 50_000, 90_000], atol=2500)
