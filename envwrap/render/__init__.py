"""The fast renderer: a ray caster for the CPU that imitates MuJoCo's OpenGL images.

Fill a `scene.Scene`, make a `view.View` of it, and call `rgb()` or `depth_and_segmentation()`.

An image is cut into tiles of 4x4 pixels, and a tile's 16 pixels are computed at once, one in each SIMD lane.
Each pixel has four samples. For one image, `kernels.render_rgb` goes through these modules:

1. `preparation` sets up the viewpoints (the camera, its mirror image, and each light that casts shadows),
   and finds which geoms have changed. A tile that no change can touch is copied from the last image.
2. `projection` lists the few geoms that may show in a tile.
3. `tiles` finds the surface that each sample hits, with `shapes`, and `mesh_rays` or `raster` for meshes.
4. `surfaces` colours each of those once, with `vertex_lighting`, `mesh_shading`, `lighting` and `sampling`.
5. `tiles` adds the mirror image, the `sky` and the transparent geoms.

Compiled code never allocates: its memory is the struct in `workspace`, which every function calls `work`.
Its number types and their functions are in the `simd*` modules and `vectors`. `canvas` is a separate,
small renderer for 2D shapes, and `mujoco/` turns MuJoCo's scenes into a `Scene`.
"""
