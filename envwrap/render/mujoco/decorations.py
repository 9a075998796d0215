"""Converts the geoms that are drawn with `primitives` or as lines: arrows, outlines and coarse shapes."""

import math

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render.mujoco.conversion_state import copy, has_mesh, keep_part, next_geom
from envwrap.render.mujoco.differences import PRIMITIVES_HAVE_UVS, TWO_SIDED_TRIANGLES, geom_type
from envwrap.render.mujoco.mesh_geoms import set_mesh
from envwrap.render.mujoco.primitives import DISC_STEPS, Primitive
from envwrap.render.scene import NO_TEXTURE
from envwrap.render.shapes import LINE

_SPHERE, _CYLINDER, _BOX, _TUBE, _TOP_DOME, _BOTTOM_DOME, _ARROW, _, _, _TRIANGLE, _DISC = map(int, Primitive)
_MJ_CAPSULE, _MJ_CYLINDER, _MJ_BOX = map(geom_type, ("CAPSULE", "CYLINDER", "BOX"))
_MJ_ARROW, _MJ_ARROW2, _MJ_TRIANGLE, _MJ_DISC = map(geom_type, ("ARROW", "ARROW2", "TRIANGLE", "DISC"))
_MAX_CUTS = 64  # more slices, stacks or quads look no different
_LEAST_SCALE = 1e-6  # a flat shape gets this thickness
_OUTLINE_WIDTH = 1.5  # in pixels, of a box of lines


@noinline
def _add_primitive(m: Ptr, state: Ptr, kind: int, x: float, y: float, z: float) -> Ptr:
    """Add the `next_geom` as a `Primitive` that is scaled by x, y and z. Return the next one, a copy."""
    geom, slot, quality = next_geom(state), state.primitives[kind], m.vis.quality
    slices, stacks = min(max(quality.numslices, 3), _MAX_CUTS), min(max(quality.numstacks, 2), _MAX_CUTS)
    quads = min(max(quality.numquads, 1), _MAX_CUTS)
    if not has_mesh(
        state, slot, (float(slices), float(stacks), float(quads), PRIMITIVES_HAVE_UVS * 1.0, 0.0)
    ):
        return geom
    set_mesh(geom, slot.mesh)
    geom.scaled = 1
    for k in range(3):
        scale = (x, y, z)[k]
        geom.scale[k] = scale if abs(scale) > _LEAST_SCALE else _LEAST_SCALE
        geom.center[k] *= geom.scale[k]
        geom.size[k] *= abs(geom.scale[k])
    return keep_part(state)


@inline
def _move(geom: Ptr, source: Ptr, x: float, y: float, z: float) -> None:
    """Put a geom at a point that is given in the frame of one of MuJoCo's."""
    for k in range(3):
        geom.position[k] = (
            source.pos[k] + source.mat[3 * k] * x + source.mat[3 * k + 1] * y + source.mat[3 * k + 2] * z
        )


@noinline
def add_as_triangles(m: Ptr, state: Ptr, source: Ptr) -> None:
    """Add an arrow, a triangle, a disc or a solid primitive, with the triangles that OpenGL would draw."""
    kind, x, y, z = source.type, source.size[0], source.size[1], source.size[2]
    if _MJ_ARROW <= kind <= _MJ_ARROW2:
        _add_primitive(m, state, _ARROW + kind - _MJ_ARROW, x, y, z)
    elif kind == _MJ_TRIANGLE:
        next_geom(state).two_sided |= TWO_SIDED_TRIANGLES
        _add_primitive(m, state, _TRIANGLE, x, y, 1.0)
    elif kind == _MJ_DISC:
        hole = max(y / x, 0.0)
        if x > 0.0 and hole < 1.0:
            next_geom(state).two_sided = 0  # its mesh has both sides
            _add_primitive(m, state, _DISC + min(int(hole * DISC_STEPS + 0.5), DISC_STEPS - 1), x, x, 1.0)
    elif kind == _MJ_CAPSULE:
        radius = 0.5 * (x + y)
        _move(_add_primitive(m, state, _TUBE, x, y, z), source, 0.0, 0.0, z - radius)
        _move(_add_primitive(m, state, _TOP_DOME, x, y, radius), source, 0.0, 0.0, radius - z)
        _add_primitive(m, state, _BOTTOM_DOME, x, y, radius)
    else:
        _add_primitive(
            m, state, _BOX if kind == _MJ_BOX else _CYLINDER if kind == _MJ_CYLINDER else _SPHERE, x, y, z
        )


@noinline
def _add_segment(m: Ptr, state: Ptr, pixels: float, half_length: float) -> Ptr:
    """Add the `next_geom` as a line along its z axis, `pixels` wide. Return the next one, a copy."""
    geom, camera = next_geom(state), state.scene.camera
    geom.shape, geom.casts_shadow, geom.texture, geom.alpha_texture = LINE, 0, NO_TEXTURE, NO_TEXTURE
    width = pixels * m.vis.global_.linewidth
    width = max(math.floor(min(width, 1e4) + 0.5) if state.scene.single_sample else width, 1.0)
    radius, square = 0.5 * width * state.pixel_size, 0.0
    for k in range(3):
        square += (geom.position[k] - camera.position[k]) ** 2
    farthest = math.sqrt(square) + abs(half_length)
    geom.size[0], geom.size[1] = (radius, math.inf) if camera.orthographic else (radius * farthest, radius)
    geom.size[2] = abs(half_length)
    return keep_part(state)


@noinline
def add_line(m: Ptr, state: Ptr, source: Ptr) -> None:
    """Add a line, whose first size is its width in pixels."""
    _move(next_geom(state), source, 0.0, 0.0, 0.5 * source.size[2])
    _add_segment(m, state, source.size[0], 0.5 * source.size[2])


@noinline
def add_line_box(m: Ptr, state: Ptr, source: Ptr) -> None:
    """Add the twelve edges of a box."""
    geom = next_geom(state)
    for along in range(3):
        first, second = (along + 1) % 3, (along + 2) % 3
        for edge in range(4):
            a, b = source.size[first] * (1 - 2 * (edge & 1)), source.size[second] * (1 - (edge & 2))
            copy(source.pos, geom.position, 3)
            for k in range(3):
                geom.position[k] += source.mat[3 * k + first] * a + source.mat[3 * k + second] * b
                for column in range(3):
                    geom.rotation[3 * k + column] = source.mat[3 * k + (first + column) % 3]
            geom = _add_segment(m, state, _OUTLINE_WIDTH, source.size[along])
