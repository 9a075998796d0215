"""The checked settings of a video embedding: `make`'s options that begin with `embed`."""

from typing import Any, NamedTuple

from envwrap.core.checks import check_bool, check_image_size, check_int
from envwrap.embed.catalog import check_model_source, load_source
from envwrap.embed.protocol import VideoTextModel, check_model
from envwrap.embed.published import ModelSource


class EmbedSettings(NamedTuple):
    """Which video model to use, and how to feed it."""

    source: ModelSource | None
    """None for a model of the user's own."""
    model: VideoTextModel | None
    """None if only its source was given."""
    size: tuple[int, int] | None
    stride: int
    deferred: bool
    batch_size: int | None

    def load(self) -> VideoTextModel:
        """Return the model, loading it if only its name was given."""
        if self.model is not None:
            return self.model
        assert self.source
        return load_source(self.source)

    def arguments(self) -> dict[str, Any]:
        """Return these settings as keywords of `make`."""
        model = self.source or (self.model, None, None, None)
        values = (*model, self.size, self.stride, self.deferred, self.batch_size)
        return dict(zip(EMBED_OPTIONS, values, strict=True))


_SETTING_NAMES = ("weights", "device", "precision", "size", "stride", "deferred", "batch_size")
EMBED_OPTIONS = ["embed", *(f"embed_{name}" for name in _SETTING_NAMES)]
"""The names of `make`'s options, in the order of the arguments of `embed_settings`."""


def embed_settings(
    model: Any,
    weights: Any = None,
    device: Any = None,
    precision: Any = None,
    size: Any = None,
    stride: Any = None,
    deferred: Any = None,
    batch_size: Any = None,
) -> EmbedSettings:
    """Check the settings of an embedding. None takes the default, and no model is loaded."""
    source: ModelSource | None
    if isinstance(model, str):
        source, model = check_model_source(model, weights, device, precision), None
    else:
        check_model(model)
        if any(value is not None for value in (weights, device, precision)):
            raise ValueError("weights, device and precision go with a model's name, not with a model object.")
        found = getattr(model, "_source", None)
        source = found if isinstance(found, ModelSource) else None
    return EmbedSettings(
        source,
        model,
        None if size is None else check_image_size("embed_size", size),
        1 if stride is None else check_int("embed_stride", stride),
        deferred is not None and check_bool("embed_deferred", deferred),
        None if batch_size is None else check_int("embed_batch_size", batch_size),
    )
