"""A published network behind the protocol: its weights, device and precision, and its inputs."""

import functools
import pkgutil
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch.nn import functional
from transformers.initialization import no_init_weights

from envwrap.embed.catalog import MODELS, Source, load_source
from envwrap.embed.checkpoints import download, misfits, read_tensors
from envwrap.embed.network import FRAMES, SIDE, Network
from envwrap.embed.protocol import Vectors, unit_vectors

# ImageNet's. None of these models uses CLIP's own.
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_HOW_TO_NAME = (
    'To use a local file, give embed_weights="PATH" to make, weights="PATH" to load_model, '
    "or --embed-weights PATH to a command (--weights PATH to `envwrap embed`)."
)


class TorchModel:
    num_frames = FRAMES

    def __init__(self, source: Source, device: torch.device) -> None:
        self._source, self._device, self._dtype = source, device, getattr(torch, source.precision)
        self._published = published = MODELS[source.name]
        self._path = Path(source.weights) if source.weights else download(published.weights, _HOW_TO_NAME)
        # Some constructors draw random numbers, which would shift the caller's seeded stream.
        with no_init_weights(), torch.random.fork_rng(devices=[]):
            network: Network = pkgutil.resolve_name(published.network)(**published.sizes)
        tensors = network.set_physics(read_tensors(self._path))
        if reasons := misfits(network.state_dict(), tensors):
            raise ValueError(f"{self._path} does not fit {source.name}. Its tensors: {'; '.join(reasons)}.")
        # Copies, since these map a file that may change.
        own = {name: tensor.to(device, self._dtype, copy=True) for name, tensor in tensors.items()}
        network.load_state_dict(own, assign=True)
        self._network = network.to(device).eval().requires_grad_(False)
        self.embedding_size = network.size
        self._mean, self._std = (
            255 * torch.tensor(each, device=device).view(3, 1, 1) for each in (_MEAN, _STD)
        )

    def embed_clips(self, clips: NDArray[np.uint8]) -> Vectors:
        clips = np.asarray(clips)
        if clips.dtype != np.uint8 or clips.ndim != 5 or clips.shape[1:3] != (FRAMES, 3):
            raise ValueError(
                f"Clips must be uint8, as (clips, {FRAMES}, 3, height, width); "
                f"got {clips.dtype} of shape {clips.shape}."
            )
        with torch.inference_mode(), torch.autocast(self._device.type, enabled=False):
            return self._unit([self._network.video(self._pixels(clips))] if len(clips) else [])

    def _pixels(self, clips: NDArray[np.uint8]) -> torch.Tensor:
        """The network's input."""
        frames = (
            torch.from_numpy(np.require(clips, requirements=["C", "W"]))
            .to(self._device)
            .flatten(0, 1)
            .float()
        )
        sides = frames.shape[-2:]
        size = [SIDE * side // min(sides) for side in sides] if self._network.crops else [SIDE, SIDE]
        # As Pillow does it: width, then height. X-CLIP's vector moves by a cosine of 0.995 without rounding.
        for step in ([sides[0], size[1]], size):
            if list(frames.shape[-2:]) != step:
                frames = functional.interpolate(frames, step, mode="bilinear", antialias=True)
                frames = frames.add_(0.5).floor_() if self._network.resizes_bytes else frames
        top, left = ((side - SIDE) // 2 for side in size)
        frames = frames[..., top : top + SIDE, left : left + SIDE].sub_(self._mean).div_(self._std)
        return frames.to(self._dtype).reshape(-1, FRAMES, 3, SIDE, SIDE)

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise ValueError(f"Expected a list of strings; got {texts!r}.")
        tokens = [torch.tensor([self._tokens(text)], device=self._device) for text in texts]
        with torch.inference_mode(), torch.autocast(self._device.type, enabled=False):
            return self._unit([self._network.text(each) for each in tokens])

    def _tokens(self, text: str) -> list[int]:
        tokens = self._network.tokenize(self._tokenizer, text)
        if len(tokens) > self._network.context:
            raise ValueError(
                f"{self._source.name} reads at most {self._network.context} tokens, and the text that begins "
                f"{text[:40]!r} has {len(tokens)}. Shorten it."
            )
        return tokens

    @functools.cached_property
    def _tokenizer(self) -> Tokenizer:
        """Loaded at first use, so that local weights embed clips with no network."""
        file = self._published.tokenizer
        path = self._path.with_name(file.name)
        if not path.is_file():
            path = download(file, f"To use a local copy, put it at {path}.")
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the library has no class of its own
            raise ValueError(f"{path} is not a tokenizer: {error}") from error
        if tokenizer.get_vocab_size() != self._network.vocabulary:
            raise ValueError(f"{path} is not {self._source.name}'s tokenizer, which is in {file.repository}.")
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def _unit(self, batches: list[torch.Tensor]) -> Vectors:
        vectors = torch.cat(batches).float().cpu().numpy() if batches else np.empty((0, self.embedding_size))
        return unit_vectors(vectors, len(vectors), self.embedding_size)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of an env shares the model, and a pickle names it."""
        return load_source, (self._source,)

    def __repr__(self) -> str:
        return f"<{self._source.name} on {self._device}, in {self._source.precision}>"


def _device_of(name: str | None) -> torch.device:
    try:
        # A tensor's device has its index, so that "cuda" and "cuda:0" share a model.
        device = torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"torch cannot use the device {name!r} here: {reason}") from error
    return device


def _local_file(source: Source) -> Path | None:
    if source.weights is None:
        return None
    file, path = MODELS[source.name].weights, Path(source.weights).expanduser().absolute()
    if path.is_dir():
        found = (path / name for name in (file.name, "model.safetensors"))
        path = next(filter(Path.is_file, found), path / file.name)
    if not path.is_file():
        raise FileNotFoundError(
            f"There are no weights at {path}. Those of {source.name} are {file.name}, "
            f"in the Hugging Face repository {file.repository}. {_HOW_TO_NAME}"
        )
    return path


_models: dict[tuple[Any, ...], TorchModel] = {}
_loading = threading.Lock()


def shared_model(source: Source) -> TorchModel:
    device, path = _device_of(source.device), _local_file(source)
    version = path and (path.resolve(), path.stat().st_mtime_ns)
    key = (source.name, version, device, source.precision)
    with _loading:
        if key not in _models:
            _models[key] = TorchModel(source._replace(weights=str(path) if path else None), device)
        return _models[key]
