"""The base class of the published architectures."""

from typing import Any

import torch
from tokenizers import Tokenizer

from envwrap.embed.checkpoints import Tensors

NUM_FRAMES = 8
FRAME_SIDE = 224
CLIP_VOCABULARY = 49408
CLIP_END = CLIP_VOCABULARY - 1  # the token that ends a text


class Network(torch.nn.Module):
    """A video encoder and a text encoder whose outputs can be compared. They are not of unit length."""

    size: int
    """The length of an embedding."""
    vocabulary: int
    """How many tokens its tokenizer must have."""
    context: int
    """The most tokens in a text, including those that mark its start and end."""
    crops = False
    """Whether a frame is cropped to a square, rather than stretched."""
    rounds_after_resize = True
    """Whether a resized frame is rounded to whole numbers, as Pillow's bytes would be."""

    def convert_checkpoint(self, checkpoint: Tensors) -> Tensors:
        """Return a checkpoint's tensors under this network's names, without those that it does not use."""
        raise NotImplementedError

    def encode_video(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return (clips, size) from normalised pixels of shape (clips, frames, 3, side, side)."""
        raise NotImplementedError

    def tokenize(self, tokenizer: Tokenizer, text: str) -> list[int]:
        """Return a text's tokens, as the network saw them in training."""
        return list(tokenizer.encode(text).ids)

    def encode_text(self, tokens: torch.Tensor) -> torch.Tensor:
        """Return (1, size) from tokens of shape (1, length), with no padding."""
        raise NotImplementedError


def transformer_sizes(width: int, layers: int, heads: int, mlp_width: int) -> dict[str, Any]:
    """Return a transformer's sizes as keywords for the config classes of the transformers library."""
    return {
        "hidden_size": width,
        "intermediate_size": mlp_width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
    }


def patch_tokens(convolution: torch.nn.Conv3d, pixels: torch.Tensor) -> torch.Tensor:
    """Return a token for each patch, as (clips, frames, patches, width), with patches row by row."""
    features: torch.Tensor = convolution(pixels.transpose(1, 2))
    return features.flatten(3).movedim(1, -1)
