"""Writing an `Animation` as a binary glTF file, through pygltflib."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from scipy.spatial.transform import Rotation

from envwrap.core.extras import import_optional
from envwrap.run.replay.gltf.animation import Animation, Lens, Material, Node, Surface

gltf = import_optional("pygltflib", "gltf")

_Z_UP_TO_Y_UP = [-math.sqrt(0.5), 0.0, 0.0, math.sqrt(0.5)]  # glTF's y axis is up; Blender turns it back
_ELEMENTS = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
_COMPONENTS = {"float32": gltf.FLOAT, "uint16": gltf.UNSIGNED_SHORT, "uint32": gltf.UNSIGNED_INT}


def _linear(color: ArrayLike) -> list[float]:
    """Return the light that a screen emits for a colour, which is what glTF's materials hold."""
    shades = np.clip(color, 0, 1)
    return list(np.where(shades <= 0.04045, shades / 12.92, ((shades + 0.055) / 1.055) ** 2.4).tolist())


def _continuous_quaternions(matrices: NDArray[Any]) -> NDArray[Any]:
    """Return xyzw quaternions, each with the sign that lies nearer to the one before."""
    xyzw: NDArray[Any] = Rotation.from_matrix(matrices).as_quat()
    flips = np.where((xyzw[1:] * xyzw[:-1]).sum(axis=1) < 0, -1, 1)
    xyzw[1:] *= np.cumprod(flips)[:, None]
    return xyzw


def _corner_attributes(surface: Surface) -> dict[str, NDArray[Any]]:
    """Return glTF's attributes by name, each with a row for every corner of every triangle."""
    found: dict[str, Any] = {"POSITION": surface.points, "TEXCOORD_0": surface.uvs}
    if surface.normals is not None:
        lengths = np.linalg.norm(surface.normals, axis=-1, keepdims=True)
        found["NORMAL"] = np.where(lengths > 0, surface.normals / np.maximum(lengths, 1e-30), (0, 0, 1))
    if surface.skin:  # a corner's bones go in sets of four, the heaviest first
        weights = np.pad(surface.skin.weights, ((0, 0), (0, 0), (0, 3)))
        bones = np.argsort(-weights, axis=-1, kind="stable")
        for index in range(math.ceil(np.count_nonzero(weights, axis=-1).max() / 4)):
            four = bones[..., 4 * index : 4 * index + 4]
            found[f"WEIGHTS_{index}"] = shares = np.take_along_axis(weights, four, axis=-1)
            found[f"JOINTS_{index}"] = np.where(shares > 0, four, 0)
    return {
        name: values.reshape(-1, values.shape[-1]).astype("u2" if name.startswith("JOINTS") else "f4")
        for name, values in found.items()
        if values is not None
    }


def _append(items: list[Any], item: object) -> int:
    """Add an item to one of the document's lists, and return the index by which others refer to it."""
    items.append(item)
    return len(items) - 1


class _Document:
    """A glTF document and its one buffer. Each method adds something, and returns its index."""

    def __init__(self, animation: Animation) -> None:
        self._animation, self._buffer = animation, bytearray()
        self._indices: dict[object, int] = {}  # of what is stored only once
        self._file = gltf.GLTF2(asset=gltf.Asset(generator="envwrap"), scene=0)
        self._motion = gltf.Animation(name="episode")
        self._node_of = {key: index for index, key in enumerate(animation.nodes)}

    def _view(self, content: bytes, target: int | None = None) -> int:
        view = gltf.BufferView(buffer=0, byteOffset=len(self._buffer), byteLength=len(content), target=target)
        self._buffer += content + bytes(-len(content) % 4)
        return _append(self._file.bufferViews, view)

    def _accessor(self, values: NDArray[Any], target: int | None = None) -> int:
        """Store an array with a row for each element, unless an equal one is stored already."""
        rows = values.reshape(len(values), -1)
        if (key := (rows.tobytes(), rows.shape, rows.dtype, target)) not in self._indices:
            accessor = gltf.Accessor(
                bufferView=self._view(key[0], target),
                componentType=_COMPONENTS[rows.dtype.name],
                type=_ELEMENTS[rows.shape[1]],
                count=len(rows),
                min=rows.min(axis=0).tolist(),
                max=rows.max(axis=0).tolist(),
            )
            self._indices[key] = _append(self._file.accessors, accessor)
        return self._indices[key]

    def _texture(self, image: NDArray[np.uint8]) -> int:
        if (key := ("texture", id(image))) not in self._indices:
            Image.fromarray(image).save(png := io.BytesIO(), "png", compress_level=1)
            stored = gltf.Image(bufferView=self._view(png.getvalue()), mimeType="image/png")
            self._indices[key] = _append(
                self._file.textures, gltf.Texture(source=_append(self._file.images, stored))
            )
        return self._indices[key]

    def _material(self, material: Material) -> int:
        """Store a material once, so that an edit to it in Blender changes all that look alike."""
        rgba, image, emission, shininess = material
        if (key := ("material", rgba, id(image), emission, shininess)) not in self._indices:
            texture = None if image is None else gltf.TextureInfo(index=self._texture(image))
            shading = gltf.PbrMetallicRoughness(
                baseColorFactor=[*_linear(rgba[:3]), min(rgba[3], 1.0)],
                baseColorTexture=texture,
                metallicFactor=0.0,
                roughnessFactor=float(np.clip(1 - shininess, 0.3, 1)),
            )
            is_clear = rgba[3] < 1 or (image is not None and image[..., 3:].min(initial=255) < 255)
            stored = gltf.Material(
                pbrMetallicRoughness=shading,
                emissiveFactor=_linear(np.multiply(rgba[:3], emission)),
                emissiveTexture=texture if emission else None,
                alphaMode="BLEND" if is_clear else "OPAQUE",
                alphaCutoff=None,
            )
            self._indices[key] = _append(self._file.materials, stored)
        return self._indices[key]

    def _mesh(self, name: str, surface: Surface) -> int:
        """Store triangles. Corners that are equal in every attribute become one vertex."""
        corners = _corner_attributes(surface)
        joined = np.concatenate(list(corners.values()), axis=1)
        rows = np.ascontiguousarray(joined).view(f"V{joined[0].nbytes}").ravel()
        _, firsts, indices = np.unique(rows, return_index=True, return_inverse=True)
        vertices = {key: self._accessor(values[firsts], gltf.ARRAY_BUFFER) for key, values in corners.items()}
        primitive = gltf.Primitive(
            attributes=gltf.Attributes(**vertices),
            indices=self._accessor(indices.astype("u4"), gltf.ELEMENT_ARRAY_BUFFER),
            material=self._material(surface.material),
        )
        return _append(self._file.meshes, gltf.Mesh(name=name, primitives=[primitive]))

    def _camera(self, lens: Lens) -> int:
        (width, height), depths = lens.half_size, {"znear": lens.near, "zfar": lens.far}
        if lens.orthographic:
            flat = gltf.Orthographic(xmag=width, ymag=height, **depths)
            return _append(self._file.cameras, gltf.Camera(type="orthographic", orthographic=flat))
        deep = gltf.Perspective(aspectRatio=width / height, yfov=2 * math.atan(height), **depths)
        return _append(self._file.cameras, gltf.Camera(type="perspective", perspective=deep))

    def _animate(self, index: int, node: Node) -> dict[str, list[float]]:
        """Add a channel for each part of a node's placement that changes, and return the first placement.

        glTF cannot hide a node, so it gets a scale of 0.
        """
        shown, positions, matrices, scales = node.placements()
        frames = np.arange(self._animation.frames)
        latest = (np.searchsorted(shown, frames, "right") - 1).clip(0)
        parts = {
            "translation": positions[latest],
            "rotation": _continuous_quaternions(matrices)[latest],
            "scale": scales[latest] * np.isin(frames, shown)[:, None],
        }
        for path, values in parts.items():
            # Only the frames on either side of a change need a key.
            changes = (values[1:] != values[:-1]).any(axis=1)
            keys = np.flatnonzero(np.r_[changes, False] | np.r_[False, changes])
            if len(keys):
                keys = np.union1d(keys, frames[[0, -1]])
                sampler = gltf.AnimationSampler(
                    input=self._accessor((keys / self._animation.fps).astype("f4")),
                    output=self._accessor(values[keys].astype("f4")),
                    interpolation="STEP" if path == "scale" else "LINEAR",
                )
                target = gltf.AnimationChannelTarget(node=index, path=path)
                channel = gltf.AnimationChannel(
                    sampler=_append(self._motion.samplers, sampler), target=target
                )
                self._motion.channels.append(channel)
        return {path: values[0].tolist() for path, values in parts.items()}

    def _node(self, node: Node) -> int:
        stored, content = gltf.Node(name=node.name), node.content
        if isinstance(content, Lens):
            stored.camera = self._camera(content)
        elif content:
            stored.mesh = self._mesh(node.name, content)
        if isinstance(content, Surface) and content.skin:  # its bones place it
            unbind = np.linalg.inv(content.skin.bind_poses).transpose(0, 2, 1).astype("f4")
            joints = [self._node_of[key] for key in content.skin.bones]
            skin = gltf.Skin(joints=joints, inverseBindMatrices=self._accessor(unbind))
            stored.skin = _append(self._file.skins, skin)
        else:
            vars(stored).update(self._animate(len(self._file.nodes), node))
        return _append(self._file.nodes, stored)

    def save(self, path: Path) -> None:
        """Add all of the animation, and write the file."""
        file, indices = self._file, list(map(self._node, self._animation.nodes.values()))
        rigid = [index for index in indices if file.nodes[index].skin is None]
        world = _append(file.nodes, gltf.Node(name="world", rotation=_Z_UP_TO_Y_UP, children=rigid))
        file.scenes = [gltf.Scene(nodes=[world, *(index for index in indices if index not in rigid)])]
        file.animations = [self._motion] if self._motion.channels else []
        file.buffers = [gltf.Buffer(byteLength=len(self._buffer))]
        file.set_binary_blob(bytes(self._buffer))
        path.write_bytes(b"".join(file.save_to_bytes()))


def write_glb(animation: Animation, path: Path) -> None:
    """Write an animation, with its meshes and textures, as one file."""
    _Document(animation).save(path)
