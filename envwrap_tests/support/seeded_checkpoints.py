"""Small checkpoints with seeded weights, and the inputs that `seeded_checkpoints.json` has answers for.

That file holds what OpenGVLab's own model classes gave at these small sizes: the name and shape of each
tensor in their state_dict, and, with these weights loaded, the token ids and the embeddings.
"""

import math
import zlib

import numpy as np
import torch

TEXTS = [
    "a robot walking",
    "The robot\N{RIGHT SINGLE QUOTATION MARK}s arm,  opening a café &amp; 12 doors!",
]


def seeded_tensor(name, shape):
    """Of a scale at which every tensor matters, which a model's own initial values are not."""
    # RandomState's stream is fixed for good.
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if len(shape) == 1:
        values = 0.3 * noise + name.endswith(("weight", "gamma"))
    else:
        is_table = "embed" in name and "patch" not in name
        values = noise / (2 if is_table else math.sqrt(math.prod(shape[1:])))
    return torch.tensor(values, dtype=torch.float32)


def seeded_clips(size):
    """Two clips of blocks in random colours."""
    blocks = np.random.RandomState(0).randint(0, 256, (2, 8, 3, 4, 4)).astype(np.uint8)
    return blocks.repeat(size // 4, -1).repeat(size // 4, -2)
