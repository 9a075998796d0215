"""How to embed: `make`'s options that begin with `embed`."""

from typing import Any, NamedTuple

from envwrap.core.checks import check_bool, check_image_size, check_int
from envwrap.embed.catalog import Source, load_source, source_of
from envwrap.embed.protocol import VideoTextModel, check_model


class EmbedSettings(NamedTuple):
    source: Source | None
    """None for a model of the user's own."""
    model: VideoTextModel | None
    """None if only its source was given."""
    size: tuple[int, int] | None
    stride: int
    deferred: bool
    batch_size: int | None

    def load(self) -> VideoTextModel:
        if self.model is not None:
            return self.model
        assert self.source
        return load_source(self.source)

    def arguments(self) -> dict[str, Any]:
        """For `make`."""
        values = (*(self.source or (self.model, None, None, None)), *self[2:])
        return dict(zip(EMBED_OPTIONS, values, strict=True))


EMBED_OPTIONS = ["embed", *(f"embed_{name}" for name in (*Source._fields[1:], *EmbedSettings._fields[2:]))]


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
    """The arguments are in the order of `EMBED_OPTIONS`, and None takes the default. Nothing is loaded."""
    source: Source | None
    if isinstance(model, str):
        source, model = source_of(model, weights, device, precision), None
    else:
        check_model(model)
        if any(value is not None for value in (weights, device, precision)):
            raise ValueError("weights, device and precision go with a model's name, not with a model object.")
        found = getattr(model, "_source", None)
        source = found if isinstance(found, Source) else None
    return EmbedSettings(
        source,
        model,
        None if size is None else check_image_size("embed_size", size),
        1 if stride is None else check_int("embed_stride", stride),
        deferred is not None and check_bool("embed_deferred", deferred),
        None if batch_size is None else check_int("embed_batch_size", batch_size),
    )
