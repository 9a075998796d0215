"""Loading a published model by name. Importing this imports no torch."""

import os
import re
from typing import TYPE_CHECKING

from envwrap.core.checks import check_choice, check_int, check_path
from envwrap.core.extras import import_optional, require_installed
from envwrap.embed.protocol import VideoTextModel
from envwrap.embed.published import MODELS, ModelSource

if TYPE_CHECKING:
    import torch

PRECISIONS = ("float32", "float16", "bfloat16")
LIBRARIES = ("torch", "transformers", "huggingface_hub", "safetensors", "tokenizers", "ftfy")


def check_precision(name: str, precision: object) -> str:
    """Return the name of a precision, from that name or from a torch dtype."""
    return check_choice(name, str(precision).removeprefix("torch."), PRECISIONS)


def check_device(name: str, device: object) -> str:
    """Return the name of a torch device, from that name, a `torch.device` or a GPU's index."""
    text = f"cuda:{check_int(name, device, 0)}" if isinstance(device, int) else str(device)
    if not re.fullmatch(r"(cpu|cuda|mps|xpu)(:\d+)?", text):  # the usual ones need no slow import of torch
        try:
            import_optional("torch", "embed").device(text)
        except (ImportError, RuntimeError):
            raise ValueError(f'{name} must be a torch device, such as "cuda:1"; got {device!r}.') from None
    return text


def check_model_source(name: str, weights: object, device: object, precision: object) -> ModelSource:
    """Check the arguments of `load_model`, and return them in their plain form. Nothing is loaded."""
    return ModelSource(
        check_choice("video model", name, MODELS),
        None if weights is None else check_path("A model's weights", weights),
        None if device is None else check_device("device", device),
        "float32" if precision is None else check_precision("precision", precision),
    )


def load_model(
    name: str,
    *,
    weights: str | os.PathLike[str] | None = None,
    device: "torch.device | str | int | None" = None,
    precision: str | None = None,
) -> VideoTextModel:
    """Load a published video-text model. Asking again for the same one returns the same object.

    Args:
        name: "viclip", "viclip-l14", "internvideo2" or "xclip".
        weights: A checkpoint, or the folder that holds it. By default it comes from the Hugging Face hub.
        device: A torch device, or a GPU's index. By default CUDA if there is one, else the CPU.
        precision: "float32" (the default), "float16" or "bfloat16".

    Returns:
        The model. Its `embed_clips` and `embed_texts` return float32 vectors of unit length.

    Raises:
        ImportError: If the extra "embed" is not installed.
        OSError: If the weights are not at the path, or cannot be downloaded.
        ValueError: If an argument is wrong, or the checkpoint is damaged or does not fit the model.
    """
    return load_source(check_model_source(name, weights, device, precision))


def load_source(source: ModelSource) -> VideoTextModel:
    """Return this process's one copy of a model, which is loaded at the first call."""
    for library in LIBRARIES:
        require_installed(library, "embed")
    from envwrap.embed.torch_model import shared_model  # imports torch

    return shared_model(source)
