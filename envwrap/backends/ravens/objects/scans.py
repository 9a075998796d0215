"""Loading a user's folder of Google Scanned Objects."""

import functools
from pathlib import Path

import numpy as np
from PIL import Image

from envwrap.backends.ravens.objects.colors import COLORS
from envwrap.backends.ravens.objects.meshes import TriangleMesh
from envwrap.backends.ravens.objects.models import Color, ObjectModel, mesh_geom, solid
from envwrap.core.checks import check_path

_SCALE_PER_METRE_OF_CELL = 5
_LONGEST = 0.18  # so that anything fits the smallest container
_TEXTURE_SIDE = 256  # more than any camera resolves

# CLIPort's unseen split, by the names of the files in its download.
_HELD_OUT = (
    "ball puzzle, black and blue sneakers, black shoe with green stripes, brown fedora, dinosaur figure, "
    "hammer, light brown boot with golden laces, lion figure, pepsi max box, pepsi next box, "
    "porcelain salad plate, porcelain spoon, red and white striped towel, red cup, screwdriver, toy train, "
    "unicorn toy, white razer mouse, yoshi figure"
)


def _find_files(folder: Path) -> dict[str, tuple[Path, Path]]:
    """Return each object's mesh and texture files, from CLIPort's folder layout or from Google's."""
    found = {}
    for path in folder.glob("meshes_fixed/*.obj"):
        found[path.stem] = path, folder / "textures" / f"{path.stem}.png"
    for path in folder.glob("*/meshes/model.obj"):
        found[path.parents[1].name] = path, path.parents[1] / "materials/textures/texture.png"
    return {name.replace("_", " ").lower(): found[name] for name in sorted(found)}


def _index(text: str, count: int) -> int:
    """Return an index from an OBJ file's, which counts from 1 or back from `count`. A missing one is -1."""
    number = int(text or 0)
    return number - 1 if number >= 0 else count + number


def _parse_obj(text: str) -> TriangleMesh:
    """Return the mesh in a Wavefront OBJ file, centred on its bounding box."""
    lists: dict[str, list[list[float]]] = {"v": [], "vt": []}
    corners = []
    for keyword, *fields in filter(None, map(str.split, text.splitlines())):
        if keyword in lists:
            lists[keyword].append([float(field) for field in fields[: 3 if keyword == "v" else 2]])
        elif keyword == "f":
            numbers = [f"{field}/".split("/")[:2] for field in fields]
            pairs = [(_index(v, len(lists["v"])), _index(vt, len(lists["vt"]))) for v, vt in numbers]
            corners += [(pairs[0], pairs[k], pairs[k + 1]) for k in range(1, len(pairs) - 1)]
    if not corners:
        raise ValueError("it has no faces")
    faces, mapped = np.moveaxis(np.array(corners), -1, 0)
    used = np.array(lists["v"])[faces].reshape(-1, 3)
    if not np.isfinite(used).all() or not np.ptp(used, axis=0).all():
        raise ValueError("it has no volume")
    uvs = np.array(lists["vt"])[mapped] * (1, -1) + (0, 1) if mapped.min() >= 0 else None
    return TriangleMesh(np.array(lists["v"]) - (used.min(axis=0) + used.max(axis=0)) / 2, faces, uvs)


@functools.lru_cache(maxsize=64)
def _read_scan(shape: Path, texture: Path) -> TriangleMesh:
    """Return a mesh with its texture, which is scaled down."""
    try:
        mesh = _parse_obj(shape.read_text(errors="replace"))
    except (ValueError, IndexError) as error:
        raise ValueError(f"Cannot read the mesh {shape}: {error}.") from error
    if mesh.uvs is None:
        return mesh
    with Image.open(texture) as image:
        small = image.convert("RGB").resize((_TEXTURE_SIDE, _TEXTURE_SIDE), Image.Resampling.BOX)
    return TriangleMesh(mesh.vertices, mesh.faces, mesh.uvs, np.asarray(small))


class ScannedObjects:
    """The objects in the folder `assets`, named after their files. `held_out` lists the unseen ones."""

    kind = "scanned"

    def __init__(self, folder: object) -> None:
        root = Path(check_path("assets", folder)).expanduser().absolute()
        self._files = _find_files(root) or _find_files(root / "google")
        if len(self._files) < 6:
            raise ValueError(
                f"assets must be a folder of at least 6 scanned objects, as meshes_fixed/NAME.obj or "
                f"NAME/meshes/model.obj; {root} has {len(self._files)}."
            )
        for name, (_, texture) in self._files.items():
            if not texture.is_file():
                raise ValueError(f"The scanned object {name!r} lacks its texture, {texture}.")
        self.names = list(self._files)
        upstream = _HELD_OUT.split(", ")
        self.held_out = upstream if set(upstream) < set(self.names) else self.names[2::3]

    def make(self, name: str, cell: float) -> tuple[ObjectModel, Color]:
        """Return an object's model and colour, scaled for a cell whose longest side is `cell`."""
        mesh = _read_scan(*self._files[name])
        scale = min(_SCALE_PER_METRE_OF_CELL * cell, _LONGEST / np.ptp(mesh.vertices, axis=0).max())
        return solid(mesh_geom(mesh.with_vertices(mesh.vertices * scale)), rolls=True), COLORS["white"]
