"""Textures and their mipmaps, packed into one array for the renderer."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from envwrap.jit.structs import InlineArray, Struct

MAX_LEVELS = 16

TEXTURE = Struct(
    "Texture",
    cube=np.int32,  # whether it is a cube map
    face_mask=np.int32,  # -1, or 0 if all faces are one image, which is then stored once
    width=np.int32,
    height=np.int32,
    last_level=np.int32,  # of the mipmaps, which is 1x1
    starts=InlineArray(np.int32, MAX_LEVELS),  # where each level begins among the scene's texels
)


class TextureSet:
    """A scene's textures: `table` has a `TEXTURE` for each image, and `texels` has all their mipmaps.

    An image is RGB bytes: (height, width, 3) for a 2D texture, which repeats, or (6 or 1, side, side, 3) for
    a cube map. A texel is one 32-bit word. Each face has a border of one texel, so that filtering never has
    to wrap around.
    """

    def __init__(self, images: Sequence[NDArray[np.uint8]]) -> None:
        self.table = TEXTURE.new(len(images))
        levels = [np.zeros(2, np.int32)]
        for entry, image in zip(self.table, images, strict=True):
            cube = image.ndim == 4
            faces = image if cube else image[None]
            entry["cube"], entry["height"], entry["width"] = cube, *faces.shape[1:3]
            entry["face_mask"] = -1 if len(faces) > 1 else 0
            entry["last_level"] = max(faces.shape[1:3]).bit_length() - 1
            for level in range(entry["last_level"] + 1):
                entry["starts"][level] = sum(map(len, levels))
                levels.append(_pack(faces, cube))
                faces = np.rint(_halve(_halve(faces, 1), 2)).astype(np.uint8)
        self.texels = np.concatenate(levels)


def _pack(faces: NDArray[np.uint8], cube: bool) -> NDArray[np.int32]:
    """Return one mipmap level as words, with a border around each face."""
    rgba = np.zeros((*faces.shape[:3], 4), np.uint8)
    rgba[..., :3] = faces
    words = rgba.view("<i4")[..., 0]
    return np.pad(words, ((0, 0), (1, 1), (1, 1)), "edge" if cube else "wrap").ravel()


def _halve(faces: NDArray[np.uint8] | NDArray[np.float32], axis: int) -> NDArray[np.float32]:
    """Halve the faces along one axis, for the next mipmap level.

    It samples linearly at the centres of that level's texels, as OpenGL drivers do for odd sizes too.
    """
    size = faces.shape[axis]
    half = max(size // 2, 1)
    centers = (np.arange(half) + 0.5) * size / half - 0.5
    before = centers.astype(int)
    weight = (centers - before).astype(np.float32).reshape(-1, *[1] * (3 - axis))
    after = np.minimum(before + 1, size - 1)
    halved: NDArray[np.float32] = faces.take(before, axis) * (1 - weight) + faces.take(after, axis) * weight
    return halved
