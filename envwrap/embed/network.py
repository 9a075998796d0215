"""What each published architecture provides."""

import torch
from tokenizers import Tokenizer

from envwrap.embed.checkpoints import Tensors

FRAMES = 8
SIDE = 224
CLIP_VOCABULARY = 49408
CLIP_END = CLIP_VOCABULARY - 1


class Network(torch.nn.Module):
    size: int
    vocabulary: int
    context: int
    """The most tokens in a text, marks included."""
    crops = False
    """Whether a frame is cut to a square, rather than stretched."""
    resizes_bytes = True
    """Whether a resized frame is rounded to whole levels."""

    def set_physics(self, published: Tensors) -> Tensors:
        """A checkpoint's tensors under this network's names, less those that embeddings do not use."""
        raise NotImplementedError

    def video(self, pixels: torch.Tensor) -> torch.Tensor:
        """From normalised (clips, FRAMES, 3, SIDE, SIDE)."""
        raise NotImplementedError

    def tokenize(self, tokenizer: Tokenizer, text: str) -> list[int]:
        return list(tokenizer.encode(text).ids)

    def text(self, tokens: torch.Tensor) -> torch.Tensor:
        """From (1, length), with no padding."""
        raise NotImplementedError


def patch_tokens(convolution: torch.nn.Conv3d, pixels: torch.Tensor) -> torch.Tensor:
    """(clips, frames, patches, width), with a frame's patches row by row."""
    features: torch.Tensor = convolution(pixels.transpose(1, 2))
    return features.flatten(3).movedim(1, -1)
