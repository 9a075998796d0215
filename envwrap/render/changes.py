"""What has changed since the last image, and which tiles that can touch. The others are kept."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import advance, as_words
from envwrap.render import simd
from envwrap.render.outlines import (
    block_circle,
    circle_around_all,
    circles_touched,
    extent_circles,
    outlines_within,
    tile_circles,
    write_bound,
)
from envwrap.render.scene import CAMERA, GEOM, LIGHT, SCENE
from envwrap.render.shapes import MISS
from envwrap.render.simd_math import floats
from envwrap.render.simd_types import LANES, Floats, Vectors
from envwrap.render.workspace import CAMERA_VIEW, EXTENT_COLUMNS, FIRST_LIGHT_VIEW, MIRROR_VIEW

_GEOM_WORDS, _LIGHT_WORDS, _SCENE_WORDS = GEOM.word_count, LIGHT.word_count, SCENE.word_count
_SKY_WORDS = CAMERA.offset("position") // 4  # the members of a camera on which the sky depends


@noinline
def _differ(now: Ptr, before: Ptr, words: int) -> bool:
    """Return whether two runs of 32-bit words differ."""
    difference = 0
    for word in range(words):
        difference |= now[word] ^ before[word]
    return difference != 0


@noinline
def _copy_words(now: Ptr, before: Ptr, words: int) -> bool:
    """Copy `now` over `before`, and return whether they differed."""
    differed = _differ(now, before, words)
    for word in range(words):
        before[word] = now[word]
    return differed


@inline
def find_changes(work: Ptr, last_mirror: int) -> bool:
    """Fill `work.changed_bounds`, and keep a copy of the scene for the next comparison.

    Returns whether every tile is outdated, as when the camera, a light or the number of geoms has changed.
    """
    scene, last = work.scene, work.last_scene
    turned = _differ(as_words(scene.camera), as_words(last.camera), _SKY_WORDS)
    if turned or scene.sky != last.sky or scene.revision != last.revision or not work.has_image:
        for tile in range(work.rows * work.columns * LANES):
            work.sky[tile * LANES] = -1
    all_changed = _copy_words(as_words(scene), as_words(last), _SCENE_WORDS)
    light_words = _LIGHT_WORDS * scene.light_count
    all_changed |= _copy_words(as_words(scene.lights), as_words(work.last_lights), light_words)
    all_changed |= work.mirror != last_mirror or not work.has_image
    count = 0
    for index in range(scene.geom_count):
        geom, before = scene.geoms[index], work.last_geoms[index]
        if not all_changed and _differ(as_words(geom), as_words(before), _GEOM_WORDS):
            write_bound(work.changed_bounds, count, before)
            write_bound(work.changed_bounds, count + 1, geom)
            count += 2
    _copy_words(as_words(scene.geoms), as_words(work.last_geoms), _GEOM_WORDS * scene.geom_count)
    work.change_count = count
    work.has_image = True
    return all_changed


@inline
def receivers(work: Ptr, light: int) -> Ptr:
    """Return the extents of the points that each of the block's tiles has tested for a light's shadow.

    A change outside a tile's extent cannot alter its shadows. An empty extent holds MISS.
    """
    return advance(
        work.receivers, EXTENT_COLUMNS * LANES * (light * work.rows * work.columns + work.block.index)
    )


@inline
def forget_tiles(work: Ptr, tiles: int) -> None:
    """Drop what some of the block's tiles depend on, before they are rendered again."""
    work.mirror_tiles[work.block.index] &= ~tiles
    for light in range(work.scene.light_count):
        if (work.shadow_lights >> light) & 1:
            for at in range(0, EXTENT_COLUMNS * LANES, LANES):
                simd.store_where(simd.mask_of(tiles), receivers(work, light), at, floats(MISS))


@noinline
def _touched(work: Ptr, view: int, around_all: Vectors, circles: Vectors, depths: Floats) -> int:
    """Return a bit for each of 16 circles in which a changed geom may show, as it was or as it is."""
    outlines, touched = work.viewpoints[view].changed_outlines, 0
    for first in range(0, work.change_count, LANES):
        near = outlines_within(outlines, first, around_all)
        while near:
            touched |= circles_touched(outlines, first + simd.lowest_bit(near), circles, depths)
            near &= near - 1
    return touched


@inline
def outdated_tiles(work: Ptr) -> int:
    """Return the block's tiles that a changed geom, its reflection or its shadow may touch, now or before."""
    around_all, circles, mirrored = (
        block_circle(work),
        tile_circles(work),
        work.mirror_tiles[work.block.index],
    )
    tiles = _touched(work, CAMERA_VIEW, around_all, circles, floats(MISS))
    if mirrored & ~tiles:
        tiles |= mirrored & _touched(work, MIRROR_VIEW, around_all, circles, floats(MISS))
    for light in range(work.scene.light_count):
        if (work.shadow_lights >> light) & 1:
            receiving = simd.bits(simd.load(receivers(work, light), 0) < MISS) & ~tiles
            if receiving:
                circles, depths = extent_circles(receivers(work, light))
                around_all = circle_around_all(receivers(work, light), 1)
                tiles |= receiving & _touched(work, FIRST_LIGHT_VIEW + light, around_all, circles, depths)
    return tiles
