"""The published models: each one's network and files."""

from typing import NamedTuple


class HubFile(NamedTuple):
    """A file in a repository of the Hugging Face hub."""

    repository: str
    name: str


class PublishedModel(NamedTuple):
    """How to build one model, and where its files are."""

    network: str
    """Its class, as "module:name", so that listing the models imports no torch."""
    sizes: dict[str, int]
    """The arguments of that class."""
    weights: HubFile
    tokenizer: HubFile


# ViCLIP's repositories hold CLIP's vocabulary only in a form that their own code reads.
_CLIP_TOKENIZER = HubFile("microsoft/xclip-base-patch32", "tokenizer.json")

MODELS = {
    "viclip": PublishedModel(
        "envwrap.embed.viclip:ViClip",
        {"patch": 16, "width": 768, "layers": 12, "text_width": 512, "text_layers": 12, "size": 512},
        HubFile("OpenGVLab/ViCLIP-B-16-hf", "model.safetensors"),
        _CLIP_TOKENIZER,
    ),
    "viclip-l14": PublishedModel(
        "envwrap.embed.viclip:ViClip",
        {"patch": 14, "width": 1024, "layers": 24, "text_width": 768, "text_layers": 12, "size": 768},
        HubFile("OpenGVLab/ViCLIP", "ViClip-InternVid-10M-FLT.pth"),
        _CLIP_TOKENIZER,
    ),
    "internvideo2": PublishedModel(
        "envwrap.embed.internvideo2:InternVideo2",
        {"width": 1408, "layers": 40, "pooled": 768, "text_width": 1024, "text_layers": 19, "size": 512},
        HubFile("OpenGVLab/InternVideo2-Stage2_1B-224p-f4", "InternVideo2-stage2_1b-224p-f4.pt"),
        HubFile("google-bert/bert-large-uncased", "tokenizer.json"),
    ),
    "xclip": PublishedModel(
        "envwrap.embed.xclip:XClip",
        {},
        HubFile("microsoft/xclip-base-patch32", "model.safetensors"),
        _CLIP_TOKENIZER,
    ),
}


class ModelSource(NamedTuple):
    """The checked arguments of `load_model`. A loaded model keeps them as `_source`."""

    name: str
    weights: str | None
    device: str | None
    precision: str
