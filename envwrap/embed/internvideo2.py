"""InternVideo2, stage 2, stretched to 8 frames as GenRL runs it: InternVL's blocks, and most of a BERT."""

from typing import cast

import torch
from tokenizers import Tokenizer
from torch import nn
from torch.nn import functional
from transformers import BertConfig, BertModel, InternVLVisionConfig
from transformers.models.internvl.modeling_internvl import InternVLVisionEncoder

from envwrap.embed.checkpoints import Tensors, rename_tensors
from envwrap.embed.network import FRAME_SIDE, NUM_FRAMES, Network, patch_tokens, transformer_sizes

_PATCH = 14
_PATCHES = (FRAME_SIDE // _PATCH) ** 2
_HEADS = 16
_TRAINED_FRAMES = 4
# From the published names of tensors to this network's.
_RENAMES = [
    (r"^vision_encoder\.blocks", "blocks.layer"),
    (r"^vision_encoder\.patch_embed\.proj", "patches"),
    (r"^vision_encoder\.clip_projector\.norm1_(\w)", r"pool.norms.\1"),
    (r"^vision_encoder\.clip_projector\.cross_attn\.proj", "pool.out"),
    (r"^vision_encoder\.clip_projector\.cross_attn\.(\w)[._]", r"pool.inputs.\1."),
    (r"^vision_encoder\.", ""),
    (r"^text_encoder\.(bert\.)?", "words."),
    (r"\.attn\.qkv", ".attn.{qkv}_proj"),
    (r"\.attn\.proj", ".attn.projection_layer"),
    (r"\.attn\.", ".attention."),
    (r"\.norm1\.", ".layernorm_before."),
    (r"\.norm2\.", ".layernorm_after."),
    (r"\.ls(\d)\.gamma", r".lambda_\1"),
]


class _AttentionPool(nn.Module):
    """Pools tokens into one vector: their mean attends to them all."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.norms = nn.ModuleDict({part: nn.LayerNorm(width) for part in "qkv"})
        self.inputs = nn.ModuleDict({part: nn.Linear(width, width) for part in "qkv"})
        self.out = nn.Linear(width, size)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """Pool the tokens into one vector, by attention with their mean as the query."""
        query, keys, values = (
            self.inputs[part](self.norms[part](source)).unflatten(-1, (_HEADS, -1)).transpose(1, 2)
            for part, source in {"q": tokens.mean(1, keepdim=True), "k": tokens, "v": tokens}.items()
        )
        attended = functional.scaled_dot_product_attention(query, keys, values)
        return cast(torch.Tensor, self.out(attended.flatten(1)))


def _stretch_positions(positions: torch.Tensor) -> torch.Tensor:
    """Interpolate position embeddings in time, for more frames. The first is the class token's."""
    by_frame = positions[:, 1:].reshape(1, _TRAINED_FRAMES, -1).transpose(1, 2)
    longer = functional.interpolate(by_frame, NUM_FRAMES, mode="linear").transpose(1, 2)
    return torch.cat([positions[:, :1], longer.reshape(1, NUM_FRAMES * _PATCHES, -1)], 1)


class InternVideo2(Network):
    """InternVideo2, built from transformers' InternVL and BERT layers."""

    vocabulary, context = 30522, 40
    rounds_after_resize = False

    def __init__(
        self, width: int, layers: int, pooled: int, text_width: int, text_layers: int, size: int
    ) -> None:
        super().__init__()
        self.size = size
        self.patches = nn.Conv3d(3, width, (1, _PATCH, _PATCH), (1, _PATCH, _PATCH))
        self.cls_token = nn.Parameter(torch.empty(1, 1, width))
        self.pos_embed = nn.Parameter(torch.empty(1, 1 + NUM_FRAMES * _PATCHES, width))
        vision = transformer_sizes(width, layers, _HEADS, width * 48 // 11)
        vision |= {"norm_type": "rms_norm", "use_qk_norm": True, "attn_implementation": "sdpa"}
        self.blocks = InternVLVisionEncoder(InternVLVisionConfig(**vision))
        self.pool, self.vision_proj = _AttentionPool(width, pooled), nn.Linear(pooled, size)
        text = transformer_sizes(text_width, text_layers, _HEADS, 4 * text_width)
        self.words = BertModel(BertConfig(**text), add_pooling_layer=False)
        self.text_proj = nn.Linear(text_width, size)

    def convert_checkpoint(self, checkpoint: Tensors) -> Tensors:
        """Rename the tensors, and drop the training heads and the layers of BERT that look at the video."""
        needed = self.state_dict()
        renamed = rename_tensors(checkpoint, _RENAMES)
        tensors = {name: renamed[name] for name in renamed if name in needed or name.startswith("blocks.")}
        if "pos_embed" in tensors and tensors["pos_embed"].shape[:2] == (1, 1 + _TRAINED_FRAMES * _PATCHES):
            tensors["pos_embed"] = _stretch_positions(tensors["pos_embed"])
        return tensors

    def encode_video(self, pixels: torch.Tensor) -> torch.Tensor:
        patches = patch_tokens(self.patches, pixels).flatten(1, 2)
        tokens = torch.cat([self.cls_token.expand(len(pixels), -1, -1), patches], 1) + self.pos_embed
        return cast(torch.Tensor, self.vision_proj(self.pool(self.blocks(tokens).last_hidden_state)))

    def tokenize(self, tokenizer: Tokenizer, text: str) -> list[int]:
        """Return the tokens without BERT's closing [SEP], as in training."""
        return super().tokenize(tokenizer, text)[:-1]

    def encode_text(self, tokens: torch.Tensor) -> torch.Tensor:
        return cast(torch.Tensor, self.text_proj(self.words(tokens).last_hidden_state[:, 0]))
