"""X-CLIP B/32, as transformers implements it."""

from typing import cast

import torch
from transformers import XCLIPConfig, XCLIPModel

from envwrap.embed.checkpoints import Tensors
from envwrap.embed.network import CLIP_VOCABULARY, Network


class XClip(Network):
    """transformers' `XCLIPModel`, without its adjustment of each text's vector to the clip."""

    size, vocabulary, context = 512, CLIP_VOCABULARY, 77
    crops = True

    def __init__(self) -> None:
        super().__init__()
        self.xclip = XCLIPModel(XCLIPConfig())  # the defaults are B/32 on 8 frames

    def convert_checkpoint(self, checkpoint: Tensors) -> Tensors:
        return {f"xclip.{name}": value for name, value in checkpoint.items() if "position_ids" not in name}

    def encode_video(self, pixels: torch.Tensor) -> torch.Tensor:
        return cast(torch.Tensor, self.xclip.get_video_features(pixels).pooler_output)

    def encode_text(self, tokens: torch.Tensor) -> torch.Tensor:
        return cast(torch.Tensor, self.xclip.get_text_features(tokens).pooler_output)
