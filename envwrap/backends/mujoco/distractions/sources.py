"""Finds the clips in a user's file or folder, and decodes them."""

import contextlib
import itertools
import logging
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageOps

from envwrap.data.files import list_visible

_PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_VIDEOS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".gif")
_DAVIS_FRAMES = "JPEGImages"  # its sibling, Annotations, holds masks
_NUMBERED = re.compile(r"(.*?)([0-9]+)")
_LEAST_DIGITS = 3  # after a prefix: frame_001 is a frame, and wall1 is a picture


class Source(NamedTuple):
    """The files of one clip: a video, a picture, or a picture for each frame."""

    files: tuple[Path, ...]

    @property
    def is_video(self) -> bool:
        return self.files[0].suffix.lower() in _VIDEOS


def _are_frames(pictures: list[Path]) -> bool:
    """Return whether some pictures have one name, and numbers that count up in equal steps."""
    named = [match for path in pictures if (match := _NUMBERED.fullmatch(path.stem))]
    if len(named) < len(pictures) or len({match[1] for match in named}) != 1:
        return False
    steps = {int(after[2]) - int(before[2]) for before, after in itertools.pairwise(named)}
    return len(steps) == 1 and (not named[0][1] or len(named[0][2]) >= _LEAST_DIGITS)


def _sources_in(folder: Path, visited: set[Path]) -> Iterator[Source]:
    """Yield the clips of a folder and of the folders in it. Links are followed, but not in a circle."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    paths = [folder / _DAVIS_FRAMES] if (folder / _DAVIS_FRAMES).is_dir() else list_visible(folder)
    pictures = [path for path in paths if path.suffix.lower() in _PICTURES and path.is_file()]
    yield from [Source(tuple(pictures))] if _are_frames(pictures) else (Source((each,)) for each in pictures)
    for path in paths:
        if path.suffix.lower() in _VIDEOS and path.is_file():
            yield Source((path,))
        elif path.is_dir():
            yield from _sources_in(path, visited)


def find_sources(path: Path) -> list[Source]:
    """Return the clips at a path, in the order of their names. Raise if there are none."""
    if not path.exists():
        raise FileNotFoundError(f"There is no background at {path}.")
    if path.is_dir():
        sources = list(_sources_in(path, set()))
    else:
        sources = [Source((path,))] if path.suffix.lower() in _PICTURES + _VIDEOS else []
    if not sources:
        raise ValueError(f"The background {path} has no picture or video: {' '.join(_PICTURES + _VIDEOS)}.")
    return sources


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn a decoder's error into one that names the file."""
    try:
        yield
    except (OSError, RuntimeError, SyntaxError, Image.DecompressionBombError) as error:
        cause = str(error).strip().splitlines()[-1:]
        raise ValueError(f"The background {path} cannot be read. {''.join(cause)}") from error


@contextlib.contextmanager
def _without_size_warning() -> Iterator[None]:
    """Keep imageio-ffmpeg from logging, for each video, that it is being resized."""

    def keeps(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith("The frame size for reading")

    logger = logging.getLogger("imageio_ffmpeg")
    logger.addFilter(keeps)
    try:
        yield
    finally:
        logger.removeFilter(keeps)


def most_frames(source: Source) -> float:
    """Return how many frames a clip has, by a video's header. It is infinite if that does not say."""
    if not source.is_video:
        return len(source.files)
    path = source.files[0]
    with _reading(path), contextlib.closing(imageio_ffmpeg.read_frames(f"file:{path}")) as reader:
        header = next(reader)
    return (
        math.ceil(header["duration"] * header["fps"] + 1) if header["duration"] * header["fps"] else math.inf
    )


def _read_picture(path: Path, side: int) -> bytes:
    """Return a picture as RGB, upright and stretched to a square."""
    with _reading(path), Image.open(path) as file:
        file.draft("RGB", (side, side))  # a large JPEG decodes faster at a smaller size
        picture = ImageOps.exif_transpose(file)
        if picture.mode.startswith("I;16"):  # Pillow would clip its values at 255
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        return (
            picture.convert("RGBA").convert("RGB").resize((side, side), Image.Resampling.BILINEAR).tobytes()
        )


def decode(source: Source, side: int, count: int) -> Iterator[bytes]:
    """Yield up to `count` of a clip's first frames, as RGB squares."""
    if not source.is_video:
        yield from (_read_picture(path, side) for path in source.files[:count])
        return
    scaling = ["-vf", f"scale={side}:{side}:flags=area+bitexact+accurate_rnd", "-frames:v", str(count)]
    reader = imageio_ffmpeg.read_frames(f"file:{source.files[0]}", output_params=scaling)
    with _reading(source.files[0]), contextlib.closing(reader):
        with _without_size_warning():
            next(reader)  # the header
        yield from reader
