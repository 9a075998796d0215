"""ViCLIP: CLIP's two towers, with attention across all the patches of a clip."""

import html
from typing import cast

import ftfy
import torch
from tokenizers import Tokenizer
from torch import nn
from transformers import CLIPTextConfig, CLIPTextModel, CLIPVisionConfig
from transformers.models.clip.modeling_clip import CLIPEncoder

from envwrap.embed import network
from envwrap.embed.checkpoints import Tensors, rename_tensors
from envwrap.embed.network import CLIP_END, CLIP_VOCABULARY, FRAME_SIDE, NUM_FRAMES, Network

_HEAD_WIDTH = 64
# From the published names of tensors to this network's.
_RENAMES = [
    (r"^vision_encoder\.transformer\.resblocks", "blocks.layers"),
    (r"^vision_encoder\.", ""),
    (r"^text_encoder\.transformer\.resblocks", "words.encoder.layers"),
    (r"^text_encoder\.token_embedding", "words.embeddings.token_embedding"),
    (r"^text_encoder\.positional_embedding", "words.embeddings.position_embedding.weight"),
    (r"^text_encoder\.ln_final", "words.final_layer_norm"),
    (r"^text_encoder\.", ""),
    (r"attn\.in_proj_", "attn.{qkv}_proj."),
    (r"\.attn\.", ".self_attn."),
    (r"\.ln_(\d)", r".layer_norm\1"),
    (r"\.c_fc", ".fc1"),
    (r"\.c_proj", ".fc2"),
]


def _tower_config(width: int, layers: int) -> dict[str, object]:
    """Return the arguments of transformers' config for one of CLIP's two transformers."""
    sizes = network.transformer_sizes(width, layers, width // _HEAD_WIDTH, 4 * width)
    return sizes | {"hidden_act": "quick_gelu", "attn_implementation": "sdpa"}


class ViClip(Network):
    """ViCLIP, built from transformers' CLIP layers. `patch` is a patch's side in pixels."""

    vocabulary, context = CLIP_VOCABULARY, 32

    def __init__(
        self, patch: int, width: int, layers: int, text_width: int, text_layers: int, size: int
    ) -> None:
        super().__init__()
        self.size = size
        self.conv1 = nn.Conv3d(3, width, (1, patch, patch), (1, patch, patch), bias=False)
        self.class_embedding = nn.Parameter(torch.empty(width))
        self.positional_embedding = nn.Parameter(torch.empty(1 + (FRAME_SIDE // patch) ** 2, width))
        self.temporal_positional_embedding = nn.Parameter(torch.empty(1, NUM_FRAMES, width))
        self.ln_pre, self.ln_post = nn.LayerNorm(width), nn.LayerNorm(width)
        self.blocks = CLIPEncoder(CLIPVisionConfig(**_tower_config(width, layers)))
        self.proj = nn.Parameter(torch.empty(width, size))
        text = {"max_position_embeddings": self.context, "eos_token_id": CLIP_END}
        self.words = CLIPTextModel(CLIPTextConfig(**_tower_config(text_width, text_layers), **text))
        self.text_projection = nn.Parameter(torch.empty(text_width, size))

    def convert_checkpoint(self, checkpoint: Tensors) -> Tensors:
        return rename_tensors({name: value for name, value in checkpoint.items() if name != "temp"}, _RENAMES)

    def encode_video(self, pixels: torch.Tensor) -> torch.Tensor:
        """Attend across the patches of all frames, and return the projection of the class token."""
        positions = self.positional_embedding[1:] + self.temporal_positional_embedding[:, :, None]
        patches = (network.patch_tokens(self.conv1, pixels) + positions).flatten(1, 2)
        summary = (self.class_embedding + self.positional_embedding[0]).expand(len(pixels), 1, -1)
        tokens = self.blocks(self.ln_pre(torch.cat([summary, patches], 1))).last_hidden_state
        return cast(torch.Tensor, self.ln_post(tokens[:, 0]) @ self.proj)

    def tokenize(self, tokenizer: Tokenizer, text: str) -> list[int]:
        """Clean the text as in training, and return its tokens."""
        return super().tokenize(tokenizer, html.unescape(html.unescape(ftfy.fix_text(text))))

    def encode_text(self, tokens: torch.Tensor) -> torch.Tensor:
        return cast(torch.Tensor, self.words(tokens).pooler_output @ self.text_projection)
