"""Running a published network as a `VideoTextModel`: its weights, device, precision and inputs."""

import functools
import pkgutil
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch.nn import functional
from transformers.initialization import no_init_weights

from envwrap.embed.checkpoints import list_mismatches, read_tensors
from envwrap.embed.hub import download
from envwrap.embed.network import FRAME_SIDE, NUM_FRAMES, Network
from envwrap.embed.protocol import Embeddings, unit_vectors
from envwrap.embed.published import MODELS, ModelSource

# ImageNet's statistics of colours. None of these models uses CLIP's own.
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LOCAL_FILE_HINT = (
    "To use a local file, give its path: with embed_weights=... for an env, "
    "or with weights=... for a dataset or for load_model."
)


class TorchModel:
    """A published network with its weights loaded. Get one from `shared_model`."""

    num_frames = NUM_FRAMES

    def __init__(self, source: ModelSource, device: torch.device) -> None:
        self._source, self._device, self._dtype = source, device, getattr(torch, source.precision)
        self._published = published = MODELS[source.name]
        self._path = Path(source.weights) if source.weights else download(published.weights, _LOCAL_FILE_HINT)
        # Some constructors draw random numbers, which would shift the caller's seeded stream.
        with no_init_weights(), torch.random.fork_rng(devices=[]):
            network: Network = pkgutil.resolve_name(published.network)(**published.sizes)
        tensors = network.convert_checkpoint(read_tensors(self._path))
        if reasons := list_mismatches(network.state_dict(), tensors):
            raise ValueError(f"{self._path} does not fit {source.name}. Its tensors: {'; '.join(reasons)}.")
        # Copied, since these tensors map a file that may change.
        own = {name: tensor.to(device, self._dtype, copy=True) for name, tensor in tensors.items()}
        network.load_state_dict(own, assign=True)
        self._network = network.to(device).eval().requires_grad_(False)
        self.embedding_size = network.size
        self._mean, self._std = 255 * torch.tensor([_MEAN, _STD], device=device).view(2, 3, 1, 1)

    def embed_clips(self, clips: NDArray[np.uint8]) -> Embeddings:
        """Return a unit vector for each clip. Frames of any size are resized for the network."""
        clips = np.asarray(clips)
        if clips.dtype != np.uint8 or clips.ndim != 5 or clips.shape[1:3] != (NUM_FRAMES, 3):
            raise ValueError(
                f"Clips must be uint8, as (clips, {NUM_FRAMES}, 3, height, width); "
                f"got {clips.dtype} of shape {clips.shape}."
            )
        with torch.inference_mode(), torch.autocast(self._device.type, enabled=False):
            batches = [self._network.encode_video(self._preprocess(clips))] if len(clips) else []
            return self._unit_vectors(batches)

    def _preprocess(self, clips: NDArray[np.uint8]) -> torch.Tensor:
        """Return the network's input: frames that are resized, perhaps cropped, and normalised."""
        frames = torch.from_numpy(np.require(clips, requirements=["C", "W"]))
        frames = frames.to(self._device).flatten(0, 1).float()
        sides = frames.shape[-2:]
        size = [FRAME_SIDE, FRAME_SIDE]
        if self._network.crops:
            size = [FRAME_SIDE * side // min(sides) for side in sides]
        # As Pillow does it: width, then height. Without the rounding, X-CLIP's vector changes (cosine 0.995).
        for step in ([sides[0], size[1]], size):
            if list(frames.shape[-2:]) != step:
                frames = functional.interpolate(frames, step, mode="bilinear", antialias=True)
                frames = frames.add_(0.5).floor_() if self._network.rounds_after_resize else frames
        top, left = ((side - FRAME_SIDE) // 2 for side in size)
        frames = frames[..., top : top + FRAME_SIDE, left : left + FRAME_SIDE]
        frames = frames.sub_(self._mean).div_(self._std)
        return frames.to(self._dtype).reshape(-1, NUM_FRAMES, 3, FRAME_SIDE, FRAME_SIDE)

    def embed_texts(self, texts: Sequence[str]) -> Embeddings:
        """Return a unit vector for each text. One that is too long raises ValueError."""
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise ValueError(f"Expected a list of strings; got {texts!r}.")
        tokens = [torch.tensor([self._tokens(text)], device=self._device) for text in texts]
        with torch.inference_mode(), torch.autocast(self._device.type, enabled=False):
            return self._unit_vectors([self._network.encode_text(each) for each in tokens])

    def _tokens(self, text: str) -> list[int]:
        """Return a text's tokens, and raise ValueError if the network cannot read so many."""
        tokens = self._network.tokenize(self._tokenizer, text)
        if len(tokens) > self._network.context:
            raise ValueError(
                f"{self._source.name} reads at most {self._network.context} tokens, and the text that begins "
                f"{text[:40]!r} has {len(tokens)}. Shorten it."
            )
        return tokens

    @functools.cached_property
    def _tokenizer(self) -> Tokenizer:
        """The tokenizer, loaded at first use so that local weights embed clips without a download."""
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

    def _unit_vectors(self, batches: list[torch.Tensor]) -> Embeddings:
        vectors = torch.cat(batches).float().cpu().numpy() if batches else np.empty((0, self.embedding_size))
        return unit_vectors(vectors, len(vectors), self.embedding_size)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the model's source, so that a copy of an env shares the model."""
        return shared_model, (self._source,)

    def __repr__(self) -> str:
        return f"<{self._source.name} on {self._device}, in {self._source.precision}>"


def _resolve_device(name: str | None) -> torch.device:
    """Return the torch device of a name, and raise ValueError if it cannot be used."""
    try:
        # A tensor's device has its index, so that "cuda" and "cuda:0" share a model.
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"torch cannot use the device {name!r} here: {reason}") from error


def _local_weights(source: ModelSource) -> Path | None:
    """Return the checkpoint at `source.weights`, which may be its folder, or None for the hub's."""
    if source.weights is None:
        return None
    file, path = MODELS[source.name].weights, Path(source.weights).expanduser().absolute()
    if path.is_dir():
        found = (path / name for name in (file.name, "model.safetensors"))
        path = next(filter(Path.is_file, found), path / file.name)
    if not path.is_file():
        raise FileNotFoundError(
            f"There are no weights at {path}. Those of {source.name} are {file.name}, "
            f"in the Hugging Face repository {file.repository}. {_LOCAL_FILE_HINT}"
        )
    return path


_models: dict[tuple[object, ...], TorchModel] = {}
_loading = threading.Lock()


def shared_model(source: ModelSource) -> TorchModel:
    """Return this process's one model for a checkpoint, device and precision. A new file is read anew."""
    device, path = _resolve_device(source.device), _local_weights(source)
    version = path and (path.resolve(), path.stat().st_mtime_ns)
    key = (source.name, version, device, source.precision)
    with _loading:
        if key not in _models:
            _models[key] = TorchModel(source._replace(weights=str(path) if path else None), device)
        return _models[key]
