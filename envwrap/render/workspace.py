"""The renderer's memory: what a view keeps from one image to the next, and scratch for the current block.

A member made by `_lanes(type, n)` holds n SIMD values. Three of them make one `Vectors`. A set of a block's
tiles, of a tile's pixels or of patches is an integer with a bit for each.
"""

import numpy as np

from envwrap.jit.structs import CACHE_LINE, InlineArray, Pointer, Struct
from envwrap.render.scene import GEOM, LIGHT, MAX_LIGHTS, SCENE
from envwrap.render.simd_types import LANES

TILE = 4  # pixels along a tile's side, so that a tile has one pixel for each lane
BLOCK = 16  # pixels along a block's side, so that a block has one tile for each lane
SAMPLES = 4  # in each pixel
FIRST_PASS = MAX_LIGHTS  # see `lighting.py`
SHEETS = 16  # of lit vertices that are kept; see `flat_lighting.py`
MOST_CELLS = 4  # in a patch that takes its colours from sheets
MAX_PATCHES = 31  # that look for their shadows together; a set of them must fit in an int32

# Tables of bounds and of outlines hold geoms in groups of 16, and each column of a group is one SIMD value.
# A bound is a capsule around a geom: the x, y and z of each end, the radius, and whether it casts shadows.
BOUND_COLUMNS = 8
# An outline is a 2D capsule around a bound's image: the x and y of one end, the x and y from there to the
# other end, 1 / length², the radius, and the bound's least depth.
OUTLINE_COLUMNS = 7
# An extent is the box that some points fill as a light sees them: their least x, y, -x, -y and -depth.
EXTENT_COLUMNS = 5

# Indices into `WORKSPACE.viewpoints`. Light i has the viewpoint FIRST_LIGHT_VIEW + i.
CAMERA_VIEW, MIRROR_VIEW, FIRST_LIGHT_VIEW = 0, 1, 2

_F = np.float32
_I = np.int32


def _lanes(number: type[np.generic], count: int) -> InlineArray:
    return InlineArray(number, count * LANES, CACHE_LINE)


# What one tile shows in one layer of the image: its opaque geoms, its mirror image or a transparent geom.
HITS = Struct(
    "Hits",
    # For each sample. Depths are along the line of sight.
    start=_lanes(_F, SAMPLES),  # the least depth that counts
    depth=_lanes(_F, SAMPLES),  # of the nearest hit so far
    surface=_lanes(_I, SAMPLES),  # 8 * the geom's index + the face, or -1 for no hit
    triangle=_lanes(_I, SAMPLES),  # its index, if the geom is a mesh
    # For each pixel, as sums over its surfaces. Each counts with the share of the pixel that it covers.
    color=_lanes(_F, 3),
    alpha=_lanes(_F, 1),  # of their alpha textures
    covered=_lanes(_F, 1),
)

# The part of one surface that shows in one tile.
PATCH = Struct(
    "Patch",
    share=_lanes(_F, 1),  # how much of each pixel it covers
    point=_lanes(_F, 3),  # in the world, for each pixel
    normal=_lanes(_F, 3),
    triangle=_lanes(_I, 1),  # that the point lies on, if the geom is a mesh
    projected=_lanes(_F, 3),  # the point's x, y and depth as the current light sees it
    nearness=_lanes(_F, 1),  # of that depth; see `mesh_projection.triangle_planes`
    tile=_I,
    surface=_I,
    testing=_I,  # the pixels that the current light may cast a shadow on, and in which none is found yet
    dark=InlineArray(_I, MAX_LIGHTS + 1),  # for each pass of lights, the pixels that it does not reach
)

# The lit vertices of a part of a flat face's grid.
SHEET = Struct(
    "Sheet",
    key=np.int64,  # which surface, viewpoint and part it shows, or -1
    colors=_lanes(_F, 3 * (MAX_LIGHTS + 1)),  # for each pass of lights
)

# The block that is being rendered. It lies on the stack, so it takes memory for each thread, not each view.
CURRENT_BLOCK = Struct(
    "Block",
    index=_I,
    left=_I,  # in pixels
    top=_I,
    # For each tile.
    opaque=InlineArray(HITS, LANES),
    reflected=InlineArray(HITS, LANES),
    transparent=InlineArray(HITS, LANES),
    far=_lanes(_F, LANES),  # the depths at which its rays end
    added=_lanes(_F, 3 * LANES),  # the colour of the transparent geoms that are blended so far
    transmitted=_lanes(_F, LANES),  # the share of what lies behind them that shows
    patches=InlineArray(PATCH, MAX_PATCHES),
    extents=_lanes(_F, 2 * EXTENT_COLUMNS),  # of the patches' projected points, in groups of 16 patches
    sheets=InlineArray(SHEET, SHEETS),  # these last for the whole image
    # For the current patch. Its vertices are the corners of a triangle for each pixel, or else its samples.
    vertex_weights=_lanes(_F, 3),  # each corner's share in the pixel's colour
    vertex_points=_lanes(_F, 3 * 3),
    vertex_normals=_lanes(_F, 3 * SAMPLES),
    to_eye=_lanes(_F, 3 * 3),  # the directions from the corners to the viewpoint
    center_normals=_lanes(_F, 3 * SAMPLES),  # the samples' normals, extrapolated to the pixel's centre
    sample_diffuse=_lanes(_F, 3 * SAMPLES),  # each sample's diffuse light in the current pass of lights
    sample_colors=_lanes(_F, 3 * SAMPLES),  # each sample's colour from all passes so far
    pixel_cells=_lanes(_I, 1),  # if it is on a grid, the cell of each pixel
    cells=InlineArray(_I, MOST_CELLS),  # those cells, each once
    cell_pixels=InlineArray(_I, MOST_CELLS),  # and the pixels in each
    waiting_triangles=_lanes(_I, SAMPLES),  # if it is on a mesh, that of each of its samples, or -1
    local_offsets=_lanes(_F, 3),  # the viewpoint's `sample_offsets`, in the current geom's frame
)

# The camera, its mirror image, or a light that casts shadows.
VIEWPOINT = Struct(
    "Viewpoint",
    position=InlineArray(_F, 3),
    right=InlineArray(_F, 3),
    up=InlineArray(_F, 3),
    forward=InlineArray(_F, 3),
    perspective=_F,  # 1, or 0 if its rays are parallel
    is_mirror=_I,
    tint=_F,  # scales the geoms' colours: 1 for the camera, and the mirror's reflectance for its image
    outlines=Pointer(_F),  # of `WORKSPACE.bounds`, as seen from here
    changed_outlines=Pointer(_F),  # likewise, of `WORKSPACE.changed_bounds`
    sample_offsets=_lanes(_F, 3),  # from a pixel's centre to each sample, in the first 4 lanes
)

WORKSPACE = Struct(
    "Workspace",
    scene=Pointer(SCENE),
    block=Pointer(CURRENT_BLOCK),
    width=_I,  # in pixels
    height=_I,
    columns=_I,  # of blocks
    rows=_I,
    part=_I,  # the view renders the blocks whose row + column, divided by `part_count`, leaves this
    part_count=_I,
    # Set for each image.
    left=_F,  # the top left corner of the camera's window
    top=_F,
    pixel_width=_F,  # in the window
    pixel_height=_F,
    sample_count=_I,
    sample_spread=_F,  # 1, or 0 if all samples lie at the pixel's centre
    mirror=_I,  # the geom that reflects, or -1
    haze_plane=_I,  # the endless plane that the haze lies on, or -1
    shadow_lights=np.int64,  # a bit for each light that casts shadows
    transparency=Pointer(_I),  # for each geom: one of the values in `preparation.py`
    distances=Pointer(_F),  # by which the transparent geoms are sorted
    transparent_count=_I,
    bounds=Pointer(_F),  # of every geom
    changed_bounds=Pointer(_F),  # two for each geom that has changed: as it was, and as it is
    change_count=_I,  # the length of `changed_bounds`
    viewpoints=InlineArray(VIEWPOINT, FIRST_LIGHT_VIEW + MAX_LIGHTS),
    # Scratch whose size depends on the number of geoms.
    candidates=Pointer(_I),  # the geoms that may show in some part of a viewpoint's window
    blend_order=Pointer(_I),  # the block's transparent candidates, farthest first
    # The last image, and the scene that it showed.
    has_image=_I,
    last_scene=SCENE,
    last_geoms=Pointer(GEOM),
    last_lights=InlineArray(LIGHT, MAX_LIGHTS),
    image=Pointer(_I),  # packed colours, block by block and tile by tile
    sky=Pointer(_I),  # likewise, of the sky alone; a tile begins with -1 until it is needed
    mirror_tiles=Pointer(_I),  # for each block, the tiles that show the mirror
    receivers=Pointer(_F),  # for each light and block, the extent of each tile's points; see `changes.py`
)
