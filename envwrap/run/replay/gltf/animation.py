"""A scene over time, as plain arrays that know neither a simulator nor glTF. The world's z axis is up."""

import array
import dataclasses
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envwrap.core.arrays import Floats


class Material(NamedTuple):
    """How a surface looks. Colours are those on a screen, from 0 to 1, and multiply the texture's."""

    rgba: tuple[float, ...]
    texture: NDArray[np.uint8] | None = None
    emission: float = 0.0
    shininess: float = 0.25


class Skin(NamedTuple):
    """How bones move a mesh. `weights` has the shape (triangles, 3, bones)."""

    bones: list[Hashable]
    """The keys of the bones' nodes."""
    bind_poses: Floats
    """For each bone, its 4x4 pose when the mesh is as it is given."""
    weights: NDArray[np.float32]


class Surface(NamedTuple):
    """Triangles. Each array has the shape (triangles, 3, ...), with a row for each corner.

    Without normals they are shaded flat. The second texture coordinate runs down the image.
    """

    points: Floats
    material: Material
    normals: Floats | None = None
    uvs: Floats | None = None
    skin: Skin | None = None


class Lens(NamedTuple):
    """A camera, which looks along its -z axis. With perspective, `half_size` is that at unit distance."""

    half_size: tuple[float, float]
    near: float
    far: float
    orthographic: bool = False


@dataclasses.dataclass
class Node:
    """A surface, a camera or a bare bone, and where it is in each frame that shows it."""

    name: str
    content: Surface | Lens | None
    rows: "array.array[float]" = dataclasses.field(default_factory=lambda: array.array("f"))
    """For each such frame: its number, the position, the rotation matrix and the scale."""

    def placements(self) -> tuple[NDArray[np.intp], Floats, Floats, Floats]:
        """Return the frames that show it, and its position, rotation matrix and scale in each."""
        rows = np.array(self.rows, float).reshape(-1, 16)
        return rows[:, 0].astype(np.intp), rows[:, 1:4], rows[:, 4:13].reshape(-1, 3, 3), rows[:, 13:]


class Animation:
    """Nodes that move. A node is hidden in the frames in which it is not placed."""

    def __init__(self, fps: float) -> None:
        self.fps, self.frames = fps, 0
        self.nodes: dict[Hashable, Node] = {}

    def place(
        self,
        key: Hashable,
        make: Callable[[], Node],
        position: ArrayLike,
        rotation: ArrayLike,
        scale: ArrayLike = (1, 1, 1),
    ) -> None:
        """Show a node in the present frame. `make` is called if the key is new."""
        if key not in self.nodes:
            self.nodes[key] = make()
        row = np.concatenate([self.frames, position, rotation, scale], axis=None, dtype=np.float32)
        self.nodes[key].rows.frombytes(row.tobytes())

    def end_frame(self) -> None:
        self.frames += 1
