"""The fast renderer: it imitates MuJoCo's OpenGL images on the CPU.

Fill a `scene.Scene`, make a `view.View` of it, and call `rgb()` or `depth_and_segmentation()`.

An image is cut into blocks of 16x16 pixels, and a block into tiles of 4x4. A tile's 16 pixels are computed at
once, one in each SIMD lane, and each pixel has four samples. `kernels.render_rgb` goes through these modules:

1. `preparation` sets up the viewpoints: the camera, its mirror image, and each light that casts shadows.
2. `changes` finds the tiles of a block that a changed geom can touch. The others come from the last image.
3. `blocks` renders those in layers: the opaque geoms, the mirror image, the `sky` and the `transparency`.
4. For a layer, `outlines` lists the geoms that may show, and `visibility` finds what each sample hits: with
   rays and `shapes` for convex geoms, and with `raster` for meshes.
5. `patches` gathers each tile's surfaces. `shadows` and `mesh_shadows` find their shadows together.
6. `surfaces` colours each patch, with `flat_lighting`, `round_lighting` or `mesh_shading`, and `sampling`.

Compiled code never allocates: its memory is the struct in `workspace`, which every function calls `work`.
Its number types and their functions are in the `simd*` modules and `vectors`. `canvas` is a separate,
small renderer for 2D shapes, and `mujoco/` turns MuJoCo's scenes into a `Scene`.
"""
