"""X-CLIP B/32, which transformers has whole."""

import torch
from transformers import XCLIPConfig, XCLIPModel

from envwrap.embed.checkpoints import Tensors
from envwrap.embed.network import CLIP_VOCABULARY, Network


class XClip(Network):
    size, vocabulary, context, crops = 512, CLIP_VOCABULARY, 77, True

    def __init__(self) -> None:
        super().__init__()
        self.xclip = XCLIPModel(XCLIPConfig())  # the defaults are B/32 on 8 frames

    def set_physics(self, published: Tensors) -> Tensors:
        return {f"xclip.{name}": value for name, value in published.items() if "position_ids" not in name}

    def video(self, pixels: torch.Tensor) -> torch.Tensor:
        vectors: torch.Tensor = self.xclip.get_video_features(pixels).pooler_output
        return vectors

    def text(self, tokens: torch.Tensor) -> torch.Tensor:
        vectors: torch.Tensor = self.xclip.get_text_features(tokens).pooler_output
        return vectors
