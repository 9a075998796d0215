"""TensorFlow Datasets' `features.json`, which says how each array is encoded in an example."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from envwrap.core.tree import unflatten_dict
from envwrap.data.lazy_arrays import Key

FILE_NAME = "features.json"
STEPS = "steps"
TEXT = "string"
UNKNOWN = -1

_MODULE = "tensorflow_datasets.core.features"
_CLASSES = {
    "tensor": "tensor_feature.Tensor",
    "image": "image_feature.Image",
    "text": "text_feature.Text",
    "featuresDict": "features_dict.FeaturesDict",
    "sequence": "dataset_feature.Dataset",
}


@dataclasses.dataclass(frozen=True)
class Feature:
    """One array's description.

    Attributes:
        kind: The class that decodes it. It is "other" for one that envwrap does not know.
        shape: The shape of one value. A side may be `UNKNOWN`.
        dtype: NumPy's name for the type, or `TEXT`.
        encoding: "none", "bytes" or "zlib" for a tensor, and "png" or "jpeg" for an image.
        sequences: How many sequences it lies in. The steps are one.
    """

    kind: Literal["tensor", "image", "text", "other"]
    shape: tuple[int, ...] = ()
    dtype: str = TEXT
    encoding: str = "none"
    description: str = ""
    sequences: int = 0


def _content(node: dict[str, Any]) -> tuple[str, Any]:
    """Return a node's kind and its content. Before version 4.5, TensorFlow Datasets named the class alone."""
    if "type" in node:
        name = node["type"].rpartition(".")[2]
        kind = {"Dataset": "sequence", "Scalar": "tensor"}.get(name, name[:1].lower() + name[1:])
        content = json.loads(node["content"]) if isinstance(node["content"], str) else node["content"]
        is_plain = kind == "featuresDict" and "proto_cls" not in node
        return kind, {"features": content} if is_plain else content
    kinds = (*_CLASSES, "classLabel", "video")
    return next(((kind, node[kind]) for kind in kinds if kind in node), ("other", {}))


def parse(node: dict[str, Any], key: Key = (), sequences: int = 0) -> Iterator[tuple[Key, Feature]]:
    """Yield each array's key and description, in the order of the keys, since the file has no fixed order."""
    kind, content = _content(node)
    if kind == "featuresDict":
        for name, part in sorted(content.get("features", {}).items()):
            yield from parse(part, (*key, name), sequences)
        return
    if kind == "sequence":
        yield from parse(content["feature"], key, sequences + 1)
        return
    sides = content.get("shape") or ()
    sides = sides.get("dimensions", ()) if isinstance(sides, dict) else sides
    shape = tuple(UNKNOWN if side is None else int(side) for side in sides)
    image_encoding = content.get("encodingFormat") or content.get("encoding_format") or "png"
    feature = {
        "tensor": Feature("tensor", shape, content.get("dtype", ""), content.get("encoding") or "none"),
        "classLabel": Feature("tensor", (), "int64"),
        "image": Feature("image", shape, content.get("dtype", "uint8"), image_encoding),
        "video": Feature("image", shape[1:], content.get("dtype", "uint8"), image_encoding),
        "text": Feature("text"),
    }.get(kind, Feature("other"))
    description = node.get("description", "")
    yield key, dataclasses.replace(feature, description=description, sequences=sequences + (kind == "video"))


def _node(kind: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"pythonClassName": f"{_MODULE}.{_CLASSES[kind]}", kind: content}


def _describe(tree: Feature | Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(tree, Feature):
        return _node("featuresDict", {"features": {name: _describe(part) for name, part in tree.items()}})
    encoding = "encodingFormat" if tree.kind == "image" else "encoding"
    content = {
        "shape": {"dimensions": list(map(str, tree.shape))},
        "dtype": tree.dtype,
        encoding: tree.encoding,
    }
    node = _node(tree.kind, {} if tree.kind == "text" else content)
    return node | ({"description": tree.description} if tree.description else {})


def describe(features: Mapping[Key, Feature]) -> dict[str, Any]:
    """Return the content of `features.json`. The only sequence is the steps."""
    root = _describe(unflatten_dict(features))
    parts = root["featuresDict"]["features"]
    parts[STEPS] = _node("sequence", {"feature": parts[STEPS], "length": str(UNKNOWN)})
    return root
