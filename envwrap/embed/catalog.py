"""The published models by name, and the one copy of each that a process keeps."""

import importlib
import os
from typing import Any, NamedTuple

from envwrap.core import extras
from envwrap.core.checks import unknown_name_error
from envwrap.embed.protocol import VideoTextModel

PRECISIONS = ("float32", "float16", "bfloat16")
LIBRARIES = ("torch", "transformers", "huggingface_hub", "safetensors", "tokenizers", "ftfy")


class HubFile(NamedTuple):
    repository: str
    name: str


class Published(NamedTuple):
    network: str
    """A class, as "module:name", that is built from `sizes`."""
    sizes: dict[str, int]
    weights: HubFile
    tokenizer: HubFile


# ViCLIP's repositories hold CLIP's vocabulary only in a form that their own code reads.
_CLIP_TOKENIZER = HubFile("microsoft/xclip-base-patch32", "tokenizer.json")

MODELS = {
    "viclip": Published(
        "envwrap.embed.viclip:ViClip",
        {"patch": 16, "width": 768, "layers": 12, "text_width": 512, "text_layers": 12, "size": 512},
        HubFile("OpenGVLab/ViCLIP-B-16-hf", "model.safetensors"),
        _CLIP_TOKENIZER,
    ),
    "viclip-l14": Published(
        "envwrap.embed.viclip:ViClip",
        {"patch": 14, "width": 1024, "layers": 24, "text_width": 768, "text_layers": 12, "size": 768},
        HubFile("OpenGVLab/ViCLIP", "ViClip-InternVid-10M-FLT.pth"),
        _CLIP_TOKENIZER,
    ),
    "internvideo2": Published(
        "envwrap.embed.internvideo2:InternVideo2",
        {"width": 1408, "layers": 40, "pooled": 768, "text_width": 1024, "text_layers": 19, "size": 512},
        HubFile("OpenGVLab/InternVideo2-Stage2_1B-224p-f4", "InternVideo2-stage2_1b-224p-f4.pt"),
        HubFile("google-bert/bert-large-uncased", "tokenizer.json"),
    ),
    "xclip": Published(
        "envwrap.embed.xclip:XClip",
        {},
        HubFile("microsoft/xclip-base-patch32", "model.safetensors"),
        _CLIP_TOKENIZER,
    ),
}


class Source(NamedTuple):
    """The arguments of `load_model`, checked. A model that it has loaded keeps them as `_source`."""

    name: str
    weights: str | None
    device: str | None
    precision: str


def source_of(name: str, weights: Any, device: Any, precision: Any) -> Source:
    if name not in MODELS:
        raise unknown_name_error("video model", name, MODELS)
    precision = "float32" if precision is None else str(precision).removeprefix("torch.")
    if precision not in PRECISIONS:
        raise unknown_name_error("precision", precision, PRECISIONS)
    if weights is not None and not (isinstance(weights, str | os.PathLike) and os.fspath(weights)):
        raise ValueError(f"A model's weights must be a path; got {weights!r}.")
    if isinstance(device, int):
        device = f"cuda:{device}"
    path = None if weights is None else os.fspath(weights)
    return Source(name, path, None if device is None else str(device), precision)


def require(*libraries: str) -> None:
    for library in libraries:
        extras.require_installed(library, "embed")


def load_model(
    name: str,
    *,
    weights: str | os.PathLike[str] | None = None,
    device: Any = None,
    precision: str | None = None,
) -> VideoTextModel:
    """One of "viclip", "viclip-l14", "internvideo2" and "xclip". Asking again gives the same object.

    weights: a checkpoint, or the folder that holds it. By default it comes from the Hugging Face hub.
    device: by default CUDA if there is one, else the CPU.
    precision: "float32" (default), "float16" or "bfloat16".
    """
    return load_source(source_of(name, weights, device, precision))


def load_source(source: Source) -> VideoTextModel:
    require(*LIBRARIES)
    model: VideoTextModel = importlib.import_module("envwrap.embed.torch_model").shared_model(source)
    return model
