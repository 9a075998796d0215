"""Lighting flat faces, as OpenGL does: at the vertices of a grid, which makes a spot light visibly coarser.

A plane or a box is cut into cells, each of two triangles. A cell usually covers many tiles, so the vertices
are lit 4x4 at once, as a sheet, and kept for the next tiles.
"""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.lighting import light_corners, light_triangle, look_from
from envwrap.render.shapes import MISS, TOP, axis, face_plane
from envwrap.render.simd_math import clip, floats, floor, ints, maximum, minimum, where
from envwrap.render.simd_types import LANES, Floats, Vectors
from envwrap.render.vectors import dot, vector
from envwrap.render.workspace import FIRST_PASS, MOST_CELLS, SHEETS

_MIRRORED = 0b100110  # a bit for each face of a box whose cells are cut along the other diagonal
_MIDDLE = 16383  # is added to a cell's column and row, so that each fits in 15 bits


@inline
def _grid_axes(geom: Ptr, face: int) -> tuple[int, int, Vectors, Vectors]:
    """Return which of a geom's axes a face's grid runs along, and the grid's directions in the world."""
    first, second = (1 if face < 2 else 0), (2 if face < TOP else 1)
    return first, second, axis(geom, first), axis(geom, second) * (-1.0 if (_MIRRORED >> face) & 1 else 1.0)


@inline
def _grid_line(geom: Ptr, along: int, number: Floats) -> Floats:
    """Return where grid lines lie along one of a geom's axes. The outermost are the face's edges."""
    limit = floats(geom.size[along] if geom.size[along] > 0.0 else MISS)
    return clip(number * geom.lighting_cell[along], -limit, limit)


@inline
def _cell_at(geom: Ptr, along: int, position: Floats) -> tuple[Floats, Floats]:
    """Return the number of the grid line before a position on a face, and how far across the cell it is."""
    limit = floats(geom.size[along] if geom.size[along] > 0.0 else MISS)
    position = clip(position, -limit, limit * 0.999999)
    number = floor(position * (1.0 / geom.lighting_cell[along]))
    before = maximum(number * geom.lighting_cell[along], -limit)
    return number, (position - before) / (minimum((number + 1.0) * geom.lighting_cell[along], limit) - before)


@inline
def forget_sheets(block: Ptr) -> None:
    """Drop the lit vertices of an earlier image."""
    for index in range(SHEETS):
        block.sheets[index].key = -1


@noinline
def _light_sheet(work: Ptr, eye: Ptr, surface: int, passes: int, column: int, row: int, sheet: Ptr) -> None:
    """Fill in the colours of 4x4 of a grid's vertices, from a column and a row on."""
    geom, face = work.scene.geoms[surface >> 3], surface & 7
    (center, normal), (first, second, across, along) = face_plane(geom, face), _grid_axes(geom, face)
    point = center + across * _grid_line(geom, first, floats((simd.lane_indices() & 3) + column))
    point += along * _grid_line(geom, second, floats((simd.lane_indices() >> 2) + row))
    simd.store_three(work.block.vertex_points, point, point, point)
    simd.store_three(work.block.vertex_normals, normal, normal, normal)
    look_from(work.block, eye)
    remaining = passes | 1 << FIRST_PASS
    while remaining:
        index = simd.lowest_bit(remaining)
        remaining &= remaining - 1
        simd.store_vectors(sheet.colors, index, light_corners(work, eye, geom, passes, index)[0])


@inline
def _cell_color(
    work: Ptr, eye: Ptr, patch: Ptr, passes: int, cell: int, pixels: int, u: Floats, v: Floats
) -> Vectors:
    """Return the colour of some pixels in one cell, at u and v across it, and zeros for the others."""
    column, row = cell >> 15, cell & 0x7FFF
    across, down, mirrored = column // 3, row // 3, eye.is_mirror
    sheet = work.block.sheets[(across + 5 * down + 3 * patch.surface + mirrored) % SHEETS]
    key = (2 * patch.surface + mirrored) << 30 | across << 15 | down
    if sheet.key != key:
        sheet.key = key
        _light_sheet(work, eye, patch.surface, passes, 3 * across - _MIDDLE, 3 * down - _MIDDLE, sheet)
    last = maximum(u + v - 1.0, 0.0)  # the weight of the far corner, in the cell's second triangle
    total, remaining = vector(0.0, 0.0, 0.0), passes | 1 << FIRST_PASS
    while remaining:
        index = simd.lowest_bit(remaining)
        remaining &= remaining - 1
        at = 3 * LANES * index + 4 * (row - 3 * down) + column - 3 * across
        color = (
            simd.load_lane(sheet.colors, at) * (1.0 - u - v + last)
            + simd.load_lane(sheet.colors, at + 5) * last
        )
        color += simd.load_lane(sheet.colors, at + 1) * (u - last) + simd.load_lane(sheet.colors, at + 4) * (
            v - last
        )
        total += where(simd.mask_of(pixels & ~patch.dark[index]), color, 0.0)
    return total


@inline
def _list_cells(block: Ptr, column: Floats, row: Floats, shown: int) -> int:
    """Fill in the block's `cells` and `cell_pixels`, and return their number, or 0 if there are too many."""
    if shown & ~simd.bits((abs(column) < _MIDDLE) & (abs(row) < _MIDDLE)):
        return 0
    cells = ints(clip(column + _MIDDLE, 0.0, 2 * _MIDDLE)) << 15 | ints(clip(row + _MIDDLE, 0.0, 2 * _MIDDLE))
    simd.store(block.pixel_cells, 0, cells)
    for count in range(MOST_CELLS):
        block.cells[count] = block.pixel_cells[simd.lowest_bit(shown)]
        block.cell_pixels[count] = shown & simd.bits(cells == block.cells[count])
        shown &= ~block.cell_pixels[count]
        if not shown:
            return count + 1
    return 0


@inline
def light_flat_face(work: Ptr, eye: Ptr, patch: Ptr, passes: int, shown: int) -> Vectors:
    """Return the colour of the `shown` pixels of a flat face. One without a grid is lit at each pixel."""
    block, geom, face = work.block, work.scene.geoms[patch.surface >> 3], patch.surface & 7
    a = b = c = point = simd.load_vectors(patch.point, 0)
    weights, (center, normal) = vector(1.0, 0.0, 0.0), face_plane(geom, face)
    if geom.lighting_cell[0] > 0.0:
        first, second, across, along = _grid_axes(geom, face)
        column, u = _cell_at(geom, first, dot(point - center, across))
        row, v = _cell_at(geom, second, dot(point - center, along))
        count = _list_cells(block, column, row, shown)
        if count:
            total = vector(0.0, 0.0, 0.0)
            for k in range(count):
                total += _cell_color(work, eye, patch, passes, block.cells[k], block.cell_pixels[k], u, v)
            return total
        left, right = _grid_line(geom, first, column), _grid_line(geom, first, column + 1.0)
        low, high = _grid_line(geom, second, row), _grid_line(geom, second, row + 1.0)
        upper = u + v > 1.0
        a = center + across * where(upper, right, left) + along * where(upper, high, low)
        b, c = center + across * right + along * low, center + across * left + along * high
        weights = vector(abs(u + v - 1.0), where(upper, 1.0 - v, u), where(upper, 1.0 - u, v))
    simd.store_vectors(block.vertex_weights, 0, weights)
    simd.store_three(block.vertex_points, a, b, c)
    simd.store_three(block.vertex_normals, normal, normal, normal)
    return light_triangle(work, eye, patch, passes, shown)
