"""The memory that one view keeps: scratch for the picture in hand, and what it recalls of the last one."""

import numpy as np

from envwrap.jit.structs import CACHE_LINE, Array, Pointer, Struct
from envwrap.render.scene import CAMERA, GEOM, LIGHT, MAX_LIGHTS, SCENE

TILE = 4  # pixels a side
LANES = TILE * TILE
SAMPLES = 4  # a pixel

# Tables hold geoms in blocks of 16, each column of a block being one SIMD vector.
BOUND_COLUMNS = 7  # a capsule around the geom: two ends and a radius
OUTLINE_COLUMNS = 6  # a flat capsule around its picture: an end, the way to the other, 1/length², a radius

_F = np.float32
_I = np.int32


def _lanes(number: type, count: int) -> Array:
    return Array(number, count * LANES, CACHE_LINE)


# What each sample of the tile in hand meets.
HITS = Struct(
    "Hits",
    depth=_lanes(_F, SAMPLES),
    surface=_lanes(_I, SAMPLES),  # 8 * geom + face, or -1
    triangle=_lanes(_I, SAMPLES),  # if that is a mesh
)

# Rays on their way through a mesh's tree, and the items that the one in hand has yet to visit.
RAYS = Struct(
    "Rays",
    origins=_lanes(_F, 3),
    directions=_lanes(_F, 3),
    inverses=_lanes(_F, 3),
    near=_lanes(_F, 1),
    far=_lanes(_F, 1),
    found=_lanes(_I, 1),
    entries=_lanes(_F, 1),  # into the boxes of the node in hand
    stack=_lanes(_I, 8),
    stack_entries=_lanes(_F, 8),
)

# The triangles that one sample of each pixel lies on.
FACET = Struct(
    "Facet",
    points=_lanes(_F, 9),
    normals=_lanes(_F, 9),
    weights=_lanes(_F, 3),  # of the corners, at the pixel's centre
    lanes=np.int64,  # a bit for each pixel that has one
)

# A point of view: the camera, its mirror image, or a light that casts shadows.
PROJECTOR = Struct(
    "Projector",
    position=Array(_F, 3),
    right=Array(_F, 3),
    up=Array(_F, 3),
    forward=Array(_F, 3),
    spread=_F,  # 1 with perspective, 0 without
    outlines=Pointer(_F),  # of every geom
    changes=Pointer(_F),  # of geoms that changed since the last picture, as they were and as they are
    near=Pointer(_I),  # the geoms that `find_near` listed
    near_count=_I,
    offsets=_lanes(_F, 3),  # from a pixel's centre to its samples, one a lane
    centers=_lanes(_F, 6),  # the origins and directions of rays through the tile's pixels
    start=_lanes(_F, SAMPLES),  # the depth at which each sample's ray begins
    opaque=HITS,
)
CAMERA_VIEW, MIRROR_VIEW, FIRST_LIGHT_VIEW = 0, 1, 2

# What a tile's samples, and after them its pixels' centres, see of the opaque meshes.
PATCH = Struct(
    "Patch", depth=_lanes(_F, SAMPLES + 1), geom=_lanes(_I, SAMPLES + 1), triangle=_lanes(_I, SAMPLES + 1)
)

RASTER = Struct(
    "Raster",
    wanted=_I,
    patches=Pointer(PATCH),
    used=Pointer(_I),  # a flag for each tile; without it the patch holds anything
    # The scene that it shows.
    camera=CAMERA,
    geoms=Pointer(GEOM),
    geom_count=_I,
    # Of the 16 triangles in hand. A ray meets one at the depth height / facing.
    heights=_lanes(_F, 1),
    facings=_lanes(_F, SAMPLES + 1),
    shifts=_lanes(_F, 3 * SAMPLES),
    places=_lanes(_I, 1),  # 16 * tile + pixel
)

WORKSPACE = Struct(
    "Workspace",
    scene=Pointer(SCENE),
    width=_I,
    height=_I,
    columns=_I,  # of tiles
    rows=_I,
    # The corner of the picture's window and the size of a pixel in it.
    left=_F,
    top=_F,
    pixel_width=_F,
    pixel_height=_F,
    mirror=_I,  # a geom, or -1
    haze_plane=_I,
    shadow_lights=np.int64,  # one bit a light
    transparent=Pointer(_I),  # a flag for each geom
    blend_order=Pointer(_I),  # the transparent geoms, farthest first
    transparent_count=_I,
    met=Pointer(_I),  # the opaque geoms that the tile's samples have met
    glass=HITS,  # of the transparent geom in hand
    local_offsets=_lanes(_F, 3),  # the projector's, in the frame of the geom in hand
    # The surface in hand is lit at a few spots for each pixel: its samples, or the corners of a triangle.
    spot_count=_I,
    spot_weights=_lanes(_F, SAMPLES),
    spot_points=_lanes(_F, 3 * SAMPLES),
    spot_normals=_lanes(_F, 3 * SAMPLES),
    spot_carried=_lanes(_F, 3 * SAMPLES),  # the normals, carried on to the pixel's centre
    spot_diffuse=_lanes(_F, 3 * SAMPLES),  # each sample's diffuse light in the pass in hand
    spot_colors=_lanes(_F, 3 * SAMPLES),  # and its colour from all passes so far
    rays=RAYS,
    raster=RASTER,
    facets=Array(FACET, SAMPLES),
    chosen=_lanes(_I, 1),  # the triangle that stands for each pixel
    bounds=Pointer(_F),
    changed_bounds=Pointer(_F),
    change_count=_I,
    projectors=Array(PROJECTOR, FIRST_LIGHT_VIEW + MAX_LIGHTS),
    # The last picture, tile by tile, and the scene that it showed.
    drawn=_I,
    last_scene=SCENE,
    last_geoms=Pointer(GEOM),
    last_lights=Array(LIGHT, MAX_LIGHTS),
    picture=Pointer(_I),
    sky=Pointer(_I),  # -1 until needed
    shaded_areas=Pointer(_F),  # for each light and tile, the box that the tile's surfaces fill in its view
)
