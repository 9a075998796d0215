"""Meshes in the fast renderer: against every ray tested on every triangle, and against fresh views."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from envwrap.render.meshes import Mesh
from envwrap.render.scene import Scene, Shape
from envwrap.render.view import View
from envwrap_tests.support.helpers import assert_same
from envwrap_tests.support.scenes import add_mesh

HEIGHT, WIDTH = 37, 50


def triangles(random, count, reach, spread=2.0):
    return random.uniform(-spread, spread, (count, 1, 3)) + random.normal(0, reach, (count, 3, 3))


def add_triangles(scene, corners, position=(0, 0, 0), **members):
    mesh = Mesh(corners.reshape(-1, 3), np.arange(corners.size // 3).reshape(-1, 3))
    add_mesh(scene, mesh, position, capsule=mesh.header["capsule"], **members)


def first_hits(origins, directions, corners, near, two_sided):
    """The depth at which each ray first hits any triangle, by Möller and Trumbore's method."""
    nearest = np.full(np.broadcast(origins, directions).shape[:-1], np.inf)
    for a, b, c in corners:
        across, along = np.cross(directions, c - a), np.cross(origins - a, b - a)
        facing = across @ (b - a)
        u, v = ((origins - a) * across).sum(-1) / facing, (directions * along).sum(-1) / facing
        depth = along @ (c - a) / facing
        hit = (u >= 0) & (v >= 0) & (u + v <= 1) & (depth >= near) & (two_sided | (facing > 0))
        nearest = np.where(hit, np.minimum(nearest, depth), nearest)
    return nearest


def camera_rays(scene):
    camera = scene.header["camera"][0]
    rows, columns = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    right, scale = np.cross(camera["forward"], camera["up"]), 2 * camera["half_size"][1] / HEIGHT
    offsets = scale * (
        (columns - WIDTH / 2)[..., None] * right + (HEIGHT / 2 - rows)[..., None] * camera["up"]
    )
    if camera["orthographic"]:
        return camera["position"] + offsets, camera["forward"].astype(float)
    return camera["position"].astype(float), camera["forward"] + offsets


@pytest.mark.parametrize("orthographic", [0, 1])
@pytest.mark.parametrize("two_sided", [False, True])
def test_rasterized_meshes_are_what_rays_find(orthographic, two_sided):
    """Triangles of all sizes all round the camera, and through its near plane."""
    random, scene, placed = np.random.default_rng(orthographic), Scene(3), []
    for count, reach in [(25, 0.8), (300, 0.12), (1500, 0.03)]:
        corners, position = triangles(random, count, reach), random.normal(0, 0.1, 3)
        rotation = Rotation.random(rng=random).as_matrix()
        add_triangles(scene, corners, position, rotation=rotation.ravel(), two_sided=two_sided)
        placed.append(corners @ rotation.T + position)
    scene.set_camera(
        (-1, 0, 0), (1, 0.2, -0.1), (0, 0, 1), (0, 0.7), near=0.3, far=2.5, orthographic=orthographic
    )
    depth, segmentation = View(scene, HEIGHT, WIDTH).depth_and_segmentation()
    each = np.array([first_hits(*camera_rays(scene), corners, 0.3, two_sided) for corners in placed])
    assert set(segmentation[..., 0].flat) >= {0, 1, 2}
    assert (segmentation[..., 0] != np.where(each.min(0) < 2.5, each.argmin(0), -1)).sum() <= 2
    assert (abs(depth - np.minimum(each.min(0), 2.5)) > 1e-3).sum() <= 2


@pytest.mark.parametrize("spot", [0, 1])
@pytest.mark.parametrize(("count", "reach"), [(12, 0.5), (1200, 0.04)], ids=["large", "small"])
def test_a_meshs_shadow_is_where_rays_to_the_light_hit_it(spot, count, reach):
    random, scene, lamp = np.random.default_rng(count), Scene(2), np.array([0.5, 0.3, 6.0])
    corners = triangles(random, count, reach, spread=1.0) + np.array([0, 0, 3.5])  # above the camera
    add_triangles(scene, corners)
    scene.add_geom(Shape.PLANE, (0, 0, 0), (0, 0, 0))
    scene.add_light(-lamp, position=lamp, spot=spot, diffuse=1, casts_shadow=1, shadow_reach=9, cos_cutoff=-1)
    scene.set_camera((0, 0, 0.5), (0, 0, -1), (0, 1, 0), (0, 1.5), orthographic=1)
    scene.header["single_sample"] = 1
    points = camera_rays(scene)[0] * (1, 1, 0)
    hidden = first_hits(points, lamp - points if spot else lamp, corners, 0, True) < 1
    assert 0.05 < hidden.mean() < 0.95
    assert ((View(scene, HEIGHT, WIDTH).rgb()[..., 0] == 0) != hidden).sum() <= 2


@pytest.mark.parametrize("seed", range(4))
def test_an_image_depends_neither_on_those_before_nor_on_its_parts(seed):
    """Meshes and solids move in turn, over a mirror, under two lights with shadows, and some are glass."""
    random, scene = np.random.default_rng(seed), Scene(9)
    for count, reach, alpha in [(20, 0.2, 1), (2000, 0.02, 1), (300, 0.06, 1), (40, 0.1, 0.5)]:
        corners, color = triangles(random, count, reach, spread=0.3), random.uniform(0, 1, 3)
        add_triangles(
            scene, corners, random.uniform(-1, 1, 3), rgba=(*color, alpha), specular=0.5, shininess=20
        )
    for shape in (Shape.BOX, Shape.CAPSULE, Shape.ELLIPSOID, Shape.CYLINDER):
        scene.add_geom(
            shape, (0.2, 0.2, 0.3), random.uniform(-1, 1, 3), lighting_cell=0.1 * (shape == Shape.BOX)
        )
    scene.add_geom(
        Shape.PLANE, (0, 0, 0), (0, 0, -1.4), reflectance=0.4, rgba=(0.4, 0.4, 0.5, 1), lighting_cell=0.7
    )
    scene.add_light(
        (1, 0.5, -2), position=(-3, -1.5, 6), diffuse=0.5, ambient=0.2, casts_shadow=1, shadow_reach=5
    )
    scene.add_light(
        (0, 0, -1), position=(0, 1, 4), spot=1, diffuse=0.5, casts_shadow=1, shadow_reach=2, exponent=3
    )
    scene.set_camera(
        (-4, 0, 1), (1, 0, -0.4), (0, 0, 1), (0, 2.5 if seed % 2 else 0.6), orthographic=seed % 2
    )
    whole, parts = View(scene, 70, 90), [View(scene, 70, 90, (part, 3)) for part in range(3)]
    last = None
    for _ in range(25):
        moved = random.integers(8)
        scene.geoms["position"][moved] += random.normal(0, 0.2, 3)
        scene.geoms["rotation"][moved] = Rotation.random(rng=random).as_matrix().ravel()
        fresh, joined = View(scene, 70, 90).rgb(), np.zeros((70, 90, 3), np.uint8)
        for view in parts:
            view.rgb(joined)
        assert_same(whole.rgb(), fresh)
        assert_same(joined, fresh)
        whole.depth_and_segmentation()
        assert last is None or (fresh != last).any()
        last = fresh


@pytest.mark.parametrize("count", [1, 17, 300, 5000])
def test_a_meshs_capsule_holds_its_vertices(count):
    random = np.random.default_rng(count)
    vertices = triangles(random, count, 0.05).reshape(-1, 3) * random.permutation([1, 0.2, 0.4])
    (header,) = Mesh(vertices, np.arange(3 * count).reshape(-1, 3)).header
    offsets, (radius, length) = abs(vertices - header["center"]), header["capsule"]
    along = header["size"].argmax()
    offsets[:, along] = np.maximum(offsets[:, along] - length, 0)
    assert 0.6 * radius < np.linalg.norm(offsets, axis=1).max() <= radius * 1.0001


def test_a_body_at_rest_outdates_no_tile(make):
    """Its pose trembles in the last bits, which must not reach the renderer's scene."""
    env = make("dmc_cartpole_balance", seed=0)
    env.reset()
    scenes = []
    for angle in (0, 1e-10, 1e-3):
        with env.physics.reset_context():
            env.physics.data.qpos[:] = angle
        env.render()
        (renderer,) = env.unwrapped._renderers.values()
        scenes.append(renderer._converters[0].scene.geoms.tobytes())
    assert scenes[0] == scenes[1] != scenes[2]
