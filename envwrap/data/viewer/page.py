"""The page that `envwrap view` writes: one HTML file that needs nothing else."""

import base64
import importlib.resources
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from envwrap.core.progress import progress_bar
from envwrap.data.editing import instructions
from envwrap.data.errors import Notes
from envwrap.data.files import atomic_path
from envwrap.data.images import camera_axis, encode_image, is_image_like, move_channels, split_cameras
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, LazyArray, as_vectors, key_name
from envwrap.data.viewer.description import ending, episode_return, succeeded
from envwrap.data.viewer.planes import geometry_pictures

PAGE_BYTES = 100_000_000
_MAX_STEPS = 100_000  # of one episode
_LONGEST_SIDE = 320
_MAX_LINES = 64  # in one plot
_MARK = "/*DATA*/"


def _as_bytes(rows: LazyArray) -> LazyArray:
    """Return images as uint8. Floats run to 1 or to 255, and the first frame tells which."""
    if rows.dtype == np.uint8:
        return rows
    scale = 255 if rows.read(0, 1).max(initial=0) <= 1 else 1
    return rows.map(lambda frames: np.nan_to_num(frames * scale).clip(0, 255).round().astype(np.uint8))


def _color_pictures(rows: LazyArray, axis: int | None) -> list[LazyArray]:
    """Return each camera's frames from an entry with this channel axis, or none if it is no image."""
    if axis is None or len(rows.shape) < 3:
        return []
    found = split_cameras(_as_bytes(rows), axis)
    if not found and len(rows.shape) == 3:  # grey, or with alpha
        colors = slice(3) if rows.shape[axis] == 4 else 0
        return [move_channels(_as_bytes(rows), axis, -1).map(lambda frames: frames[..., colors])]
    return found


def _cameras(episode: LazyEpisode) -> dict[str, LazyArray]:
    """Return each camera's frames by the name to show, as grey or RGB bytes with channels last."""
    cameras: dict[str, LazyArray] = {}
    for key, rows in episode.columns("observations").items():
        axis = camera_axis(episode, key, rows)
        found = geometry_pictures(str(key[-1]) if key else "", rows, axis) or _color_pictures(rows, axis)
        cameras |= {
            key_name(key) + (f" {at}" if len(found) > 1 else ""): part for at, part in enumerate(found)
        }
    return cameras


def _jpeg(frame: AnyArray) -> str:
    """Return a frame as a JPEG thumbnail in Base64."""
    image = Image.fromarray(np.ascontiguousarray(frame))
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return base64.b64encode(encode_image(image, "JPEG", quality=90, subsampling=0)).decode()


def _frames(cameras: dict[str, LazyArray], count: int, room: int) -> dict[str, list[str]]:
    """Encode each camera's first `count` frames, as far as its equal share of `room` bytes allows."""
    frames: dict[str, list[str]] = {name: [] for name in cameras}
    for name, rows in cameras.items():
        left = room // len(cameras)
        for frame in (frame for block in rows.slice(0, min(count, len(rows))).blocks() for frame in block):
            if (left := left - len(text := _jpeg(frame))) < 0:
                break
            frames[name].append(text)
    return frames


def _plot_lines(name: str, rows: LazyArray, count: int, notes: Notes) -> list[dict[str, Any]]:
    """Return one line to plot for each dimension of an array's first `count` rows."""
    values = as_vectors(rows.read(0, min(count, len(rows))))
    if values.shape[1] > _MAX_LINES:
        notes.add(f"Only the first {_MAX_LINES} dimensions are plotted of", [name or "the action"])
    return [
        {
            "name": f"{name}[{at}]" if rows.shape else name,
            "values": [float(f"{value:.6g}") if math.isfinite(value) else None for value in line.tolist()],
        }
        for at, line in enumerate(values.T[:_MAX_LINES])
    ]


def _episode_json(episode: LazyEpisode, number: int, room: int, notes: Notes) -> dict[str, Any]:
    """Return all that page.js shows of an episode, with at most `room` bytes of frames."""
    steps, total = min(len(episode), _MAX_STEPS), episode_return(episode)
    texts = [] if (found := instructions(episode)) is None else list(found)
    if steps < len(episode):
        notes.add(f"Only the first {_MAX_STEPS:,} steps are shown of episodes", [number])
    notes.extend(episode.notes)
    observations, cameras = episode.columns("observations"), _cameras(episode)
    actions = [(key_name(key), rows) for key, rows in episode.columns("actions").items() if rows.numeric]
    states = {
        key_name(key): _plot_lines(key_name(key), rows, steps + 1, notes)
        for key, rows in observations.items()
        if rows.numeric and 0 < math.prod(rows.shape) <= _MAX_LINES and not is_image_like(episode, key, rows)
    }
    frames = _frames(cameras, steps + 1, room)
    if any(len(frames[name]) < min(len(rows), steps + 1) for name, rows in cameras.items()):
        notes.add("The page had no room for the later frames of episodes", [number])
    changes = [[at, text] for at, text in enumerate(texts) if not at or text != texts[at - 1]]
    rewards = None if episode.rewards is None else LazyArray.of(episode.rewards)
    return {
        "number": number,
        "steps": steps,
        "rows": min(max(map(len, observations.values()), default=steps), steps + 1),
        "return": None if total is None else f"{total:.6g}",
        "success": succeeded(episode),
        "ending": ending(episode),
        "fps": episode.meta["fps"],
        "instructions": changes,
        "cameras": list(frames.items()),
        "rewards": [] if rewards is None else _plot_lines("reward", rewards, steps, notes),
        "actions": [
            line for name, rows in actions for line in _plot_lines(name or "action", rows, steps, notes)
        ],
        "states": list(states.items()),
    }


def _script_safe_json(value: object) -> str:
    """Return JSON that cannot end its script element, or open a comment in it."""
    return json.dumps(value, separators=(",", ":"), default=str).replace("<", "\\u003c")


def write_page(dataset: LazyDataset, shown: range, path: Path) -> tuple[int, list[str]]:
    """Write the page for the episodes in `shown`. Return how many fitted, and the page's notes."""
    files = importlib.resources.files(__package__)
    html, script = ((files / name).read_text("utf-8") for name in ("page.html", "page.js"))
    head, _, tail = html.replace("/*SCRIPT*/", script).partition(_MARK)
    notes, room, count = Notes(dataset.notes), PAGE_BYTES, 0
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(head + '{"episodes":[')
        for index in progress_bar(shown):
            text = _script_safe_json(_episode_json(dataset[index], index, room, notes))
            file.write(f",{text}" if count else text)
            room, count = room - len(text), count + 1
            if room < len(text):  # the next is likely to be as large
                break
        if count < len(dataset):
            notes.add(
                f"The page has {count:,} of {len(dataset):,} episodes, from number {shown.start}, in at most "
                f"about {PAGE_BYTES // 10**6} MB. --start and --max-episodes choose others"
            )
        about = {"name": dataset.path.name, "format": dataset.format, "total": len(dataset)}
        about["notes"] = list(notes)
        file.write(f'],"about":{_script_safe_json(about)}}}{tail}')
    return count, list(notes)
