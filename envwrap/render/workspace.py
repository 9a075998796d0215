"""The memory that one view keeps: scratch for the image being rendered, and a record of the last one.

A member made by `_lanes(type, n)` holds n SIMD values. Three of them make one `Vectors`.
"""

import numpy as np

from envwrap.jit.structs import CACHE_LINE, InlineArray, Pointer, Struct
from envwrap.render.scene import GEOM, LIGHT, MAX_LIGHTS, SCENE
from envwrap.render.simd_types import LANES

TILE = 4  # pixels along a tile's side, so that a tile has one pixel for each lane
SAMPLES = 4  # in each pixel

# Tables of bounds and of outlines hold geoms in blocks of 16, and each column of a block is one SIMD value.
# A bound is a capsule around a geom: the x, y and z of each end, and the radius.
BOUND_COLUMNS = 7
# An outline is a 2D capsule around a bound's image: the x and y of one end, the x and y from there to the
# other end, 1 / length², and the radius.
OUTLINE_COLUMNS = 6

# Indices into `WORKSPACE.viewpoints`. Light i has the viewpoint FIRST_LIGHT_VIEW + i.
CAMERA_VIEW, MIRROR_VIEW, FIRST_LIGHT_VIEW = 0, 1, 2

_F = np.float32
_I = np.int32


def _lanes(number: type[np.generic], count: int) -> InlineArray:
    return InlineArray(number, count * LANES, CACHE_LINE)


# The nearest hit of each sample of the current tile.
HITS = Struct(
    "Hits",
    depth=_lanes(_F, SAMPLES),  # along the line of sight
    surface=_lanes(_I, SAMPLES),  # 8 * the geom's index + the face, or -1 for no hit
    triangle=_lanes(_I, SAMPLES),  # its index, if the geom is a mesh
)

# 16 rays that are being tested against a mesh, in the mesh's frame. They walk its tree one at a time.
MESH_RAYS = Struct(
    "MeshRays",
    origins=_lanes(_F, 3),
    directions=_lanes(_F, 3),
    inverses=_lanes(_F, 3),  # 1 / directions
    near=_lanes(_F, 1),  # the least depth that counts
    far=_lanes(_F, 1),  # the greatest, which shrinks to that of each hit
    triangle=_lanes(_I, 1),  # the one that each ray hit, or -1
    # For the current ray.
    box_depths=_lanes(_F, 1),  # at which it enters the 16 boxes of the current node
    stack=_lanes(_I, 8),  # the nodes and leaves that it has yet to visit
    stack_depths=_lanes(_F, 8),  # at which it enters each of those
)

# The mesh triangle that one sample of each pixel lies on, in the world's frame.
TRIANGLES = Struct(
    "Triangles",
    points=_lanes(_F, 9),  # the three corners
    normals=_lanes(_F, 9),  # at the three corners
    weights=_lanes(_F, 3),  # of the corners, at the pixel's centre
    lanes=np.int64,  # a bit for each pixel that has a triangle
)

# The camera, its mirror image, or a light that casts shadows.
VIEWPOINT = Struct(
    "Viewpoint",
    position=InlineArray(_F, 3),
    right=InlineArray(_F, 3),
    up=InlineArray(_F, 3),
    forward=InlineArray(_F, 3),
    perspective=_F,  # 1, or 0 if its rays are parallel
    tint=_F,  # scales the geoms' colours: 1 for the camera, and the mirror's reflectance for its image
    outlines=Pointer(_F),  # of `WORKSPACE.bounds`, as seen from here
    changed_outlines=Pointer(_F),  # likewise, of `WORKSPACE.changed_bounds`
    candidates=Pointer(_I),  # the geoms that may show in the current tile
    candidate_count=_I,
    sample_offsets=_lanes(_F, 3),  # from a pixel's centre to each sample, in the first 4 lanes
    center_rays=_lanes(_F, 6),  # the origins and directions of rays through the current tile's pixels
    start_depths=_lanes(_F, SAMPLES),  # at which each sample's ray begins
    opaque_hits=HITS,
)

# What a tile's samples, and after them its pixels' centres, hit of the opaque meshes.
RASTER_TILE = Struct(
    "RasterTile",
    depth=_lanes(_F, SAMPLES + 1),
    geom=_lanes(_I, SAMPLES + 1),
    triangle=_lanes(_I, SAMPLES + 1),
)

# The opaque meshes, rasterized for the whole image. See `raster.py`.
RASTER = Struct(
    "Raster",
    enabled=_I,
    tiles=Pointer(RASTER_TILE),
    used=Pointer(_I),  # for each tile, whether a triangle reached it; if not, it is uninitialised
    # The scene that the tiles show.
    scene=SCENE,
    geoms=Pointer(GEOM),
    # For the current 16 triangles. A ray hits one at the depth height / facing.
    heights=_lanes(_F, 1),  # of the camera above its plane, times twice its area
    facings=_lanes(_F, SAMPLES + 1),  # the dot product of each ray with its normal, on the same scale
    shifts=_lanes(_F, 3 * SAMPLES),  # how its corners' weights change from a pixel's centre to each sample
    pixels=_lanes(_I, 1),  # the one that it is being tested at, as 16 * tile + lane
)

WORKSPACE = Struct(
    "Workspace",
    scene=Pointer(SCENE),
    width=_I,  # in pixels
    height=_I,
    columns=_I,  # of tiles
    rows=_I,
    first_row=_I,  # the view renders this row of tiles, and every `row_step`th after it
    row_step=_I,
    # Set for each image.
    left=_F,  # the top left corner of the camera's window
    top=_F,
    pixel_width=_F,  # in the window
    pixel_height=_F,
    mirror=_I,  # the geom that reflects, or -1
    haze_plane=_I,  # the endless plane that the haze lies on, or -1
    shadow_lights=np.int64,  # a bit for each light that casts shadows
    transparency=Pointer(_I),  # for each geom: one of the values in `preparation.py`
    distances=Pointer(_F),  # by which the transparent geoms are sorted
    transparent_count=_I,
    # Scratch for the current tile.
    hit_geoms=Pointer(_I),  # the opaque geoms that its samples have hit
    blend_order=Pointer(_I),  # its transparent candidates, farthest first
    transparent_hits=HITS,  # on the current transparent geom
    layer_starts=_lanes(_F, SAMPLES),  # the depths from which to look for that geom's next layer
    texture_alpha=_lanes(_F, 1),  # the sum over that layer's faces of their alpha texture times their share
    local_offsets=_lanes(_F, 3),  # the viewpoint's `sample_offsets`, in the current geom's frame
    # The current surface is lit at a few vertices for each pixel. See `vertex_lighting.py`.
    vertex_count=_I,
    vertex_weights=_lanes(_F, SAMPLES),  # each one's share in the pixel's colour
    vertex_points=_lanes(_F, 3 * SAMPLES),
    vertex_normals=_lanes(_F, 3 * SAMPLES),
    center_normals=_lanes(_F, 3 * SAMPLES),  # those normals, extrapolated to the pixel's centre
    sample_diffuse=_lanes(_F, 3 * SAMPLES),  # each sample's diffuse light in the current pass of lights
    sample_colors=_lanes(_F, 3 * SAMPLES),  # each sample's colour from all passes so far
    mesh_rays=MESH_RAYS,
    raster=RASTER,
    sample_triangles=InlineArray(TRIANGLES, SAMPLES),
    texture_triangles=_lanes(_I, 1),  # the one triangle from which each pixel takes its texture
    # Set for each image.
    bounds=Pointer(_F),  # of every geom
    changed_bounds=Pointer(_F),  # two for each geom that has changed: as it was, and as it is
    change_count=_I,  # the length of `changed_bounds`
    viewpoints=InlineArray(VIEWPOINT, FIRST_LIGHT_VIEW + MAX_LIGHTS),
    # The last image, and the scene that it showed.
    has_image=_I,
    last_scene=SCENE,
    last_geoms=Pointer(GEOM),
    last_lights=InlineArray(LIGHT, MAX_LIGHTS),
    image=Pointer(_I),  # packed colours, tile by tile
    sky=Pointer(_I),  # likewise, of the sky alone; a tile begins with -1 until it is needed
    receiver_boxes=Pointer(_F),  # for each light and tile; see `lighting.receiver_box`
)
