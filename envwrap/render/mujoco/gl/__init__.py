"""The stand-in for OpenGL: it lets other people's programs draw with the fast renderer, unchanged.

- `switch` has `replace_gl`, and lists what is patched in which library.
- `patching` patches a module now, or when it is imported.
- `contexts` stands in for GL contexts, and tells when a window needs real GL.
- `calls` stands in for `MjrContext` and the `mjr_*` functions. They draw into a `framebuffer`.
- `short_cuts` removes the overhead of dm_control and Gymnasium around a frame.
- `startup/` switches the stand-in on in child processes.

Every child process imports `switch`, so it and its imports use only the standard library. NumPy comes with
MuJoCo, and the renderer with the first `MjrContext`.
"""
