"""Textures and their mipmaps, in the form that the renderer samples."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from envwrap.core.limits import LIMITS
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import InlineArray, Pointer, Struct, advance

_MAX_SIDE = LIMITS["texture_side"]
MAX_LEVELS = _MAX_SIDE.bit_length()

_SHADES = np.arange(256) / 255
_SRGB_TO_LINEAR = np.where(_SHADES <= 0.04045, _SHADES / 12.92, ((_SHADES + 0.055) / 1.055) ** 2.4)
_DECODED_SRGB = np.rint(255 * _SRGB_TO_LINEAR).astype(np.uint8)

TEXTURE = Struct(
    "Texture",
    # A texel is one word, with red in the lowest byte. Each face has a border of one texel, so that filtering
    # never has to wrap around.
    texels=Pointer(np.int32),
    cube=np.int32,  # whether it is a cube map
    face_mask=np.int32,  # -1, or 0 if all faces are one image, which is then stored once
    width=np.int32,
    height=np.int32,
    last_level=np.int32,  # of the mipmaps, which is 1x1
    starts=InlineArray(np.int32, MAX_LEVELS),  # where each level begins among the texels
)


class Texture:
    """An image with its mipmaps. `header` is the `TEXTURE` struct that compiled code reads.

    The image is RGB bytes: (height, width, 3) for a 2D texture, which repeats, or (6 or 1, side, side, 3) for
    a cube map. With `srgb`, they are decoded to linear colours.

    Raises:
        ValueError: If the image is empty or too large.
    """

    def __init__(self, image: NDArray[np.uint8], srgb: bool = False) -> None:
        cube = image.ndim == 4
        count, (height, width) = len(image) if cube else 1, image.shape[-3:-1]
        levels = max(height, width).bit_length()
        if not image.size or levels > MAX_LEVELS or image.size >= 1 << 31:
            raise ValueError(
                f"Cannot render a texture of {width}x{height} pixels. A side is 1 to {_MAX_SIDE}."
            )
        sizes = [count * (max(height >> k, 1) + 2) * (max(width >> k, 1) + 2) for k in range(levels)]
        self._texels = np.empty(sum(sizes), np.int32)
        self.header = TEXTURE.new(
            texels=self._texels,
            cube=cube,
            face_mask=-1 if count > 1 else 0,
            width=width,
            height=height,
            last_level=levels - 1,
        )
        self.header["starts"][0, 1:levels] = np.cumsum(sizes[:-1])
        pixels = np.ascontiguousarray(_DECODED_SRGB[image] if srgb else image, np.uint8)
        _fill_levels.call(self.header.ctypes.data, pixels.ctypes.data, count)


class TextureSet:
    """A scene's textures. `table` has a `TEXTURE` for each image, which is given as to `Texture`."""

    def __init__(self, images: Sequence[NDArray[np.uint8]]) -> None:
        self._textures = [Texture(image) for image in images]
        self.table = TEXTURE.new(len(images))
        for index, texture in enumerate(self._textures):
            self.table[index] = texture.header[0]


@inline
def _add_border(face: Ptr, width: int, height: int, cube: int) -> None:
    """Fill in a face's border: from the nearest edge in a cube map, or else from the opposite one."""
    pitch = width + 2
    for row in range(1, height + 1):
        face[row * pitch] = face[row * pitch + (1 if cube else width)]
        face[row * pitch + width + 1] = face[row * pitch + (width if cube else 1)]
    for column in range(pitch):
        face[column] = face[(1 if cube else height) * pitch + column]
        face[(height + 1) * pitch + column] = face[(height if cube else 1) * pitch + column]


@inline
def _taps(index: int, size: int) -> tuple[int, int, np.float32]:
    """Return the two texels of a row of `size` between which the next level's texel lies, and how far on."""
    center = (index + 0.5) * size / max(size // 2, 1) - 0.5
    before = int(center)
    return before, min(before + 1, size - 1), np.float32(center - before)


@inline
def _halve_any(source: Ptr, width: int, height: int, target: Ptr) -> None:
    """Fill a face's next mipmap level. It samples linearly, as OpenGL drivers do for odd sizes too."""
    half_width, pitch = max(width // 2, 1), width + 2
    for row in range(max(height // 2, 1)):
        top, bottom, down = _taps(row, height)
        above, below = advance(source, (top + 1) * pitch + 1), advance(source, (bottom + 1) * pitch + 1)
        for column in range(half_width):
            left, right, across = _taps(column, width)
            texel = 0
            for shift in range(0, 24, 8):
                a, b = np.float32((above[left] >> shift) & 255), np.float32((below[left] >> shift) & 255)
                c, d = np.float32((above[right] >> shift) & 255), np.float32((below[right] >> shift) & 255)
                up, back = np.float32(1) - down, np.float32(1) - across
                texel |= int(np.rint((a * up + b * down) * back + (c * up + d * down) * across)) << shift
            target[(row + 1) * (half_width + 2) + column + 1] = texel


@inline
def _halve_even(source: Ptr, width: int, height: int, target: Ptr) -> None:
    """As `_halve_any`, and faster, for even sizes. There a texel is the mean of four."""
    for row in range(height // 2):
        above = advance(source, (2 * row + 1) * (width + 2) + 1)
        below, out = advance(above, width + 2), advance(target, (row + 1) * (width // 2 + 2) + 1)
        for column in range(width // 2):
            a, b, c, d = above[2 * column], above[2 * column + 1], below[2 * column], below[2 * column + 1]
            # Red and blue are summed in one word. A half is rounded to the even side.
            outer = (a & 0xFF00FF) + (b & 0xFF00FF) + (c & 0xFF00FF) + (d & 0xFF00FF)
            green = (a & 0xFF00) + (b & 0xFF00) + (c & 0xFF00) + (d & 0xFF00)
            outer, green = outer + 0x10001 + ((outer >> 2) & 0x10001), green + 0x100 + ((green >> 2) & 0x100)
            out[column] = ((outer >> 2) & 0xFF00FF) | ((green >> 2) & 0xFF00)


@kernel(TEXTURE, Pointer(np.uint8), np.intp)
def _fill_levels(texture: Ptr, pixels: Ptr, face_count: int) -> None:
    """Fill in a texture's texels from the RGB bytes of its faces."""
    for face in range(face_count):
        width, height = int(texture.width), int(texture.height)
        texels = advance(texture.texels, face * (width + 2) * (height + 2))
        for row in range(height):
            rgb = advance(pixels, 3 * (face * height + row) * width)
            out = advance(texels, (row + 1) * (width + 2) + 1)
            for column in range(width):
                out[column] = rgb[3 * column] | (rgb[3 * column + 1] << 8) | (rgb[3 * column + 2] << 16)
        _add_border(texels, width, height, texture.cube)
        for level in range(1, texture.last_level + 1):
            half_width, half_height = max(width // 2, 1), max(height // 2, 1)
            half = advance(
                texture.texels, texture.starts[level] + face * (half_width + 2) * (half_height + 2)
            )
            if width % 2 or height % 2:
                _halve_any(texels, width, height, half)
            else:
                _halve_even(texels, width, height, half)
            texels, width, height = half, half_width, half_height
            _add_border(texels, width, height, texture.cube)
