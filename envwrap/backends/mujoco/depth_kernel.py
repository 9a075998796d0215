"""Lets `render_env` make depth and segmentation in the place of colours."""

import numpy as np

from envwrap.jit.kernels import Ptr, c_function, kernel
from envwrap.jit.structs import Pointer, Struct

_call_render = c_function(None)

# A call of `render_depth_and_segmentation`, for one camera of one env.
DEPTH_CALL = Struct(
    "DepthCall",
    function=np.uintp,
    depths=Pointer(np.float32),
    ids=Pointer(np.int32),
    # These are numbers, but a call by address would cut an integer to 32 bits.
    id_count=Pointer(np.uint8),
    segments_only=Pointer(np.uint8),
)


@kernel(Pointer(np.uint8), DEPTH_CALL, Pointer(np.uint8))
def render_by_call(workspace: Ptr, call: Ptr, _strides: Ptr) -> None:
    """Stand in for `render_rgb`, with a `DEPTH_CALL` where that has its image."""
    _call_render(call.function, workspace, call.depths, call.ids, call.id_count, call.segments_only)
