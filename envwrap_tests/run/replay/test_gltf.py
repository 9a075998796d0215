"""Episodes as glTF files, read back and compared with the simulator."""

import io

import mujoco
import numpy as np
import pygltflib
import pytest
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import envwrap
from envwrap.cli.main import main
from envwrap_tests.support.helpers import mp4_frames, random_actions


class Scene:
    """Plays a file as the glTF specification says, at the times of its keys."""

    def __init__(self, folder):
        (path,) = folder.glob("*.glb")
        self.file = pygltflib.GLTF2.load(path)
        self.names = [node.name for node in self.file.nodes]
        self.seconds = max(self.array(each.input).max() for each in self.file.animations[0].samplers)

    def bytes(self, index):
        view = self.file.bufferViews[index]
        return self.file.binary_blob()[view.byteOffset :][: view.byteLength]

    def array(self, index):
        accessor = self.file.accessors[index]
        dtype = {5126: "f4", 5125: "u4", 5123: "u2"}[accessor.componentType]
        return np.frombuffer(self.bytes(accessor.bufferView), dtype).reshape(accessor.count, -1)

    def matrix(self, index, time):
        """A node's pose within the node `world`."""
        parts, animation = dict(vars(self.file.nodes[index])), self.file.animations[0]
        for channel in animation.channels:
            if channel.target.node == index:
                sampler = animation.samplers[channel.sampler]
                key = np.searchsorted(self.array(sampler.input)[:, 0], time + 1e-5) - 1
                parts[channel.target.path] = self.array(sampler.output)[key].tolist()
        linear = Rotation.from_quat(parts["rotation"]).as_matrix() * parts["scale"]
        return np.block([[linear, np.c_[parts["translation"]]], [0, 0, 0, 1]])

    def primitive(self, index):
        return self.file.meshes[self.file.nodes[index].mesh].primitives[0]

    def points(self, index, time):
        attributes, node = self.primitive(index).attributes, self.file.nodes[index]
        points = np.c_[(local := self.array(attributes.POSITION)), np.ones(len(local))]
        if node.skin is None:
            return (points @ self.matrix(index, time).T)[:, :3]
        skin = self.file.skins[node.skin]
        unbind = self.array(skin.inverseBindMatrices).reshape(-1, 4, 4).transpose(0, 2, 1)
        bones = np.array([self.matrix(joint, time) for joint in skin.joints]) @ unbind
        joints, weights = (
            np.hstack(
                [self.array(at) for key, at in sorted(vars(attributes).items()) if key.startswith(kind)]
            )
            for kind in ("JOINTS", "WEIGHTS")
        )
        return np.einsum("vb,vbij,vj->vi", weights, bones[joints], points)[:, :3]


def played(make, folder, name, steps, expert=False, **options):
    """Return an env after some steps, and their scene."""
    env = make(name, obs_type="states", record=folder / "run", time_limit=steps, seed=0, **options)
    env.reset()
    policy = envwrap.expert(env) if expert else iter(random_actions(env.action_space, steps)).__next__
    while not any(env.step(policy())[2:4]):
        pass
    envwrap.replay(folder / "run", gltf=folder / "scenes", workers=0)
    return env, Scene(folder / "scenes")


def test_the_walker_has_mujocos_shapes_poses_camera_and_floor(make, tmp_path):
    env, scene = played(make, tmp_path, "dmc_walker_walk", 12, action_repeat=2)
    model, data = env.physics.model.ptr, env.physics.data.ptr
    assert scene.seconds == pytest.approx(data.time)
    for geom in map(model.geom, range(1, model.ngeom)):
        pose = data.geom(geom.id)
        local = (scene.points(scene.names.index(geom.name), data.time) - pose.xpos) @ pose.xmat.reshape(3, 3)
        radius, half = geom.size[:2]
        from_axis = np.linalg.norm(local - local.clip(-half, half) * (0, 0, 1), axis=1)
        np.testing.assert_allclose(from_axis, radius, atol=1e-5)
        assert local[:, 2].max() == pytest.approx(half + radius, abs=1e-5)
    camera = scene.matrix(scene.names.index("camera"), data.time)
    np.testing.assert_allclose(camera[:3], np.c_[data.cam_xmat[0].reshape(3, 3), data.cam_xpos[0]], atol=1e-5)
    assert scene.file.cameras[0].perspective.yfov == pytest.approx(np.radians(model.cam_fovy[0]))
    up = Rotation.from_quat(scene.file.nodes[scene.names.index("world")].rotation).apply([0, 0, 1])
    np.testing.assert_allclose(up, [0, 1, 0], atol=1e-9)
    (image,) = scene.file.images
    assert np.array_equal(Image.open(io.BytesIO(scene.bytes(image.bufferView))), model.tex("grid").data)


@pytest.mark.slow
def test_a_skin_follows_its_bones(make, tmp_path):
    env, scene = played(make, tmp_path, "dmc_dog_walk", 4)
    model, data = env.physics.model.ptr, env.physics.data.ptr
    drawn = mujoco.MjvScene(model, 2000)
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, mujoco.MjvCamera(), 7, drawn)
    (index,) = (index for index, node in enumerate(scene.file.nodes) if node.skin is not None)
    gaps, _ = KDTree(drawn.skinvert.reshape(-1, 3)).query(scene.points(index, data.time))
    assert len(gaps) > 10_000 and gaps.max() < 1e-4


def test_a_geom_that_changes_colour_is_nodes_that_take_turns(make, tmp_path):
    _, scene = played(make, tmp_path, "tabletop_lamp_on", 400, expert=True)
    first, second = (index for index, name in enumerate(scene.names) if scene.names.count(name) > 1)
    shown = [[scene.matrix(i, time)[:3, :3].any() for i in (first, second)] for time in (0, scene.seconds)]
    assert shown == [[True, False], [False, True]]
    assert scene.primitive(first).material != scene.primitive(second).material


@pytest.mark.slow
def test_ravens_shows_the_motions_inside_its_steps_as_a_video_does(make, tmp_path):
    env, scene = played(make, tmp_path, "ravens_block_insertion", 1, expert=True)
    world = env.unwrapped.episode.world
    for body_id, pose in zip(world.body_ids, world.pose_vectors(), strict=True):
        matrix = scene.matrix(scene.names.index(f"object{body_id}"), scene.seconds)
        np.testing.assert_allclose(
            matrix[:3], np.c_[Rotation.from_quat(pose[3:]).as_matrix(), pose[:3]], atol=1e-5
        )
    flags = f"--gltf {tmp_path}/both --video {tmp_path}/both --render-size 32 --workers 0"
    assert main(["replay", str(tmp_path / "run"), *flags.split()]) == 0
    frames = len(mp4_frames(next(tmp_path.glob("both/*.mp4")))[1])
    assert frames > 20 and Scene(tmp_path / "both").seconds == scene.seconds == pytest.approx(
        (frames - 1) / 30
    )


def test_a_gymnasium_env_on_mujoco_has_one_and_pusht_has_none(make, tmp_path):
    env, scene = played(make, tmp_path, "gym:InvertedPendulum-v5", 3)
    data = env.unwrapped.data
    position = scene.matrix(scene.names.index("cpole"), data.time)[:3, 3]
    np.testing.assert_allclose(position, data.geom("cpole").xpos, atol=1e-6)
    with pytest.raises(ValueError, match="not of <PushT>"):
        played(make, tmp_path / "flat", "pusht", 2)
