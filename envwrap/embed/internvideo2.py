"""InternVideo2, stage 2, stretched to 8 frames as GenRL runs it: InternVL's blocks, and most of a BERT."""

import torch
from tokenizers import Tokenizer
from torch import nn
from torch.nn import functional
from transformers import BertConfig, BertModel, InternVLVisionConfig
from transformers.models.internvl.modeling_internvl import InternVLVisionEncoder

from envwrap.embed.checkpoints import Tensors, renamed
from envwrap.embed.network import FRAMES, SIDE, Network, patch_tokens

_PATCH = 14
_PATCHES = (SIDE // _PATCH) ** 2
_HEADS = 16
_TRAINED_FRAMES = 4
_NAMES = [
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


class _Pool(nn.Module):
    """The mean of the tokens attends to them all."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.norms = nn.ModuleDict({part: nn.LayerNorm(width) for part in "qkv"})
        self.inputs = nn.ModuleDict({part: nn.Linear(width, width) for part in "qkv"})
        self.out = nn.Linear(width, size)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        query, keys, values = (
            self.inputs[part](self.norms[part](source)).unflatten(-1, (_HEADS, -1)).transpose(1, 2)
            for part, source in {"q": tokens.mean(1, keepdim=True), "k": tokens, "v": tokens}.items()
        )
        pooled: torch.Tensor = self.out(
            functional.scaled_dot_product_attention(query, keys, values).flatten(1)
        )
        return pooled


def _stretched(places: torch.Tensor) -> torch.Tensor:
    """Positions for more frames, linear in time. The first belongs to the class token."""
    by_frame = places[:, 1:].reshape(1, _TRAINED_FRAMES, -1).transpose(1, 2)
    longer = functional.interpolate(by_frame, FRAMES, mode="linear").transpose(1, 2)
    return torch.cat([places[:, :1], longer.reshape(1, FRAMES * _PATCHES, -1)], 1)


class InternVideo2(Network):
    vocabulary, context, resizes_bytes = 30522, 40, False

    def __init__(
        self, width: int, layers: int, pooled: int, text_width: int, text_layers: int, size: int
    ) -> None:
        super().__init__()
        self.size = size
        self.patches = nn.Conv3d(3, width, (1, _PATCH, _PATCH), (1, _PATCH, _PATCH))
        self.cls_token = nn.Parameter(torch.empty(1, 1, width))
        self.pos_embed = nn.Parameter(torch.empty(1, 1 + FRAMES * _PATCHES, width))
        vision = {
            "hidden_size": width,
            "intermediate_size": width * 48 // 11,
            "num_hidden_layers": layers,
            "num_attention_heads": _HEADS,
            "norm_type": "rms_norm",
            "use_qk_norm": True,
            "attn_implementation": "sdpa",
        }
        self.blocks = InternVLVisionEncoder(InternVLVisionConfig(**vision))
        self.pool, self.vision_proj = _Pool(width, pooled), nn.Linear(pooled, size)
        text = {
            "hidden_size": text_width,
            "intermediate_size": 4 * text_width,
            "num_hidden_layers": text_layers,
            "num_attention_heads": _HEADS,
        }
        self.words = BertModel(BertConfig(**text), add_pooling_layer=False)
        self.text_proj = nn.Linear(text_width, size)

    def set_physics(self, published: Tensors) -> Tensors:
        """A checkpoint also holds heads for training, and the layers of BERT that look at the video."""
        needed = self.state_dict()
        tensors = {
            name: value
            for name, value in renamed(published, _NAMES).items()
            if name in needed or name.startswith("blocks.")
        }
        if "pos_embed" in tensors and tensors["pos_embed"].shape[:2] == (1, 1 + _TRAINED_FRAMES * _PATCHES):
            tensors["pos_embed"] = _stretched(tensors["pos_embed"])
        return tensors

    def video(self, pixels: torch.Tensor) -> torch.Tensor:
        patches = patch_tokens(self.patches, pixels).flatten(1, 2)
        tokens = torch.cat([self.cls_token.expand(len(pixels), -1, -1), patches], 1) + self.pos_embed
        vectors: torch.Tensor = self.vision_proj(self.pool(self.blocks(tokens).last_hidden_state))
        return vectors

    def tokenize(self, tokenizer: Tokenizer, text: str) -> list[int]:
        """It was trained without BERT's closing [SEP]."""
        return super().tokenize(tokenizer, text)[:-1]

    def text(self, tokens: torch.Tensor) -> torch.Tensor:
        vectors: torch.Tensor = self.text_proj(self.words(tokens).last_hidden_state[:, 0])
        return vectors
