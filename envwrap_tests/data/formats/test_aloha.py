"""ALOHA's files, read and written with plain h5py."""

import io

import h5py
import numpy as np
import pytest
from PIL import Image

import envwrap
from envwrap_tests.support.toy_datasets import assert_identical, noted, two_counts

JOINTS = np.arange(42.0).reshape(3, 14)
FRAMES = (
    np.zeros((3, 16, 24, 3), np.uint8) + np.uint8([[200, 90, 10], [9, 50, 250], [0, 0, 0]])[:, None, None]
)


def write_episode(path, compress=False):
    """As Mobile ALOHA's recorder does. It gives RGB frames to OpenCV, which takes them for BGR."""
    with h5py.File(path, "w") as file:
        file.attrs.update(sim=False, compress=compress)
        file.update({f"observations/{name}": JOINTS for name in ("qpos", "qvel", "effort")})
        file.update(action=JOINTS + 0.1, base_action=JOINTS[:, :2])
        frames = FRAMES
        if compress:
            contents = [io.BytesIO() for _ in FRAMES]
            for frame, content in zip(FRAMES, contents, strict=True):
                Image.fromarray(frame[..., ::-1]).save(content, "JPEG", quality=95)
            frames = np.uint8([list(content.getvalue().ljust(999, b"\0")) for content in contents])
            file["compress_len"] = [[content.tell() for content in contents]]
        file["observations/images/cam_high"] = frames
    return path


def test_the_rows_that_are_written(tmp_path):
    summary = envwrap.convert(two_counts(tmp_path / "source"), tmp_path / "out", "aloha")
    assert noted(summary, "they are 0: observations/qvel") and noted(summary, "differ in length")
    with h5py.File(tmp_path / "out/episode_1.hdf5") as file:
        assert file.attrs["sim"] and not file.attrs["compress"]
        assert (file["observations/qpos"][:, 0].tolist(), file["action"][:, 0].tolist()) == (
            [10, 11],
            [110, 111],
        )
        assert file["observations/qvel"].shape == (2, 2)
        assert file["observations/images/pixels"][1, 0, -1].tolist() == [11, 255, 11]


@pytest.mark.parametrize("compress", [False, True])
def test_a_recorded_episode(compress, tmp_path):
    (episode,) = envwrap.load(write_episode(tmp_path / "episode_0.hdf5", compress))
    assert set(episode.observations) == {"qpos", "qvel", "effort", "cam_high"} and not episode.extras
    assert np.abs(episode.observations["cam_high"].astype(int) - FRAMES).max() <= 2 * compress
    assert_identical(episode.actions, {"action": JOINTS + 0.1, "base_action": JOINTS[:, :2]})
    assert (episode.rewards, episode.terminated, episode.meta["images"]) == (None, None, {"cam_high": -1})


def test_converted_to_itself_it_keeps_every_array_and_attribute(tmp_path):
    with h5py.File(source := write_episode(tmp_path / "episode_0.hdf5"), "r+") as file:
        file.update(
            {"observations/intrinsics": np.eye(4), "stamp": np.arange(3), "language_raw": ["fold it"]}
        )
        file["action"].attrs["unit"], file["operator"] = "radians", 7
    assert envwrap.convert(source, tmp_path / "out", "aloha")["notes"] == []
    with h5py.File(source) as theirs, h5py.File(tmp_path / "out/episode_0.hdf5") as ours:

        def compare(name, node):
            assert dict(ours[name].attrs) == dict(node.attrs)
            assert isinstance(node, h5py.Group) or np.array_equal(ours[name][()], node[()])

        theirs.visititems(compare)
        assert not ours.attrs["sim"]


def test_a_missing_episode_and_a_stray_file_are_reported(tmp_path):
    for name in ("episode_0", "episode_2", "episode_10", "other"):
        write_episode(tmp_path / f"{name}.hdf5")
    with pytest.warns(UserWarning, match="missing: 1, 3 to 9"), pytest.warns(UserWarning, match="other.hdf5"):
        assert len(envwrap.load(tmp_path)) == 3


def test_joints_of_another_length_are_refused(tmp_path):
    with h5py.File(path := write_episode(tmp_path / "episode_0.hdf5"), "r+") as file:
        del file["observations/qpos"]
        file["observations/qpos"] = JOINTS[:2]
    with pytest.raises(ValueError, match=r"lengths disagree.*qpos"):
        envwrap.convert(path, tmp_path / "out")


def test_with_cameras_qpos_is_only_the_robots_own_state(tmp_path):
    observations = {"task_low_dim_state": JOINTS[:, :5], "gripper_open": JOINTS[:, 7:8], "front_rgb": FRAMES}
    episode = envwrap.data.Episode.from_arrays(observations | {"joint_positions": JOINTS[:, :7]}, JOINTS)
    envwrap.convert(episode, tmp_path / "out", "aloha")
    with h5py.File(tmp_path / "out/episode_0.hdf5") as file:
        assert np.array_equal(file["observations/qpos"], JOINTS[:, :8])
    assert_identical(envwrap.load(tmp_path / "out")[0].observations, episode.observations)


@pytest.mark.parametrize("through", ["envwrap", "lerobot", "rlds", "robomimic"])
def test_a_real_robots_episode_does_not_become_simulated(through, tmp_path):
    """The attribute decides which action ACT pairs with an observation."""
    envwrap.convert(write_episode(tmp_path / "episode_0.hdf5"), tmp_path / "between", through)
    envwrap.convert(tmp_path / "between", tmp_path / "out", "aloha")
    with h5py.File(tmp_path / "out/episode_0.hdf5") as file:
        assert not file.attrs["sim"]
