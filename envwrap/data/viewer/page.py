"""One HTML file that shows a dataset's episodes, and needs nothing else."""

import base64
import importlib.resources
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from envwrap.data.editing import instructions
from envwrap.data.errors import Notes
from envwrap.data.files import atomic_path
from envwrap.data.images import channel_axis, each_camera, encoded, is_picture, turned
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import Array, LazyArray, as_vectors, label
from envwrap.data.viewer.description import ending, episode_return, succeeded

PAGE_BYTES = 100_000_000
MOST_STEPS = 100_000  # of one episode
_LONGEST_SIDE = 320
_MOST_LINES = 64  # in one plot
_MARK = "/*DATA*/"


def _as_bytes(rows: LazyArray) -> LazyArray:
    """Floats run to 1 or to 255. The first frame tells which."""
    if rows.dtype == np.uint8:
        return rows
    scale = 255 if rows.read(0, 1).max(initial=0) <= 1 else 1
    return rows.map(lambda frames: np.nan_to_num(frames * scale).clip(0, 255).round().astype(np.uint8))


def _cameras(episode: LazyEpisode) -> dict[str, LazyArray]:
    cameras: dict[str, LazyArray] = {}
    for key, rows in episode.columns("observations").items():
        axis = channel_axis(episode, key, rows)
        if axis is None or len(rows.shape) < 3:
            continue
        found = each_camera(_as_bytes(rows), axis)
        if not found and len(rows.shape) == 3:  # grey, or with alpha
            colors = slice(3) if rows.shape[axis] == 4 else 0
            found = [turned(_as_bytes(rows), axis, -1).map(lambda frames: frames[..., colors])]  # noqa: B023
        cameras |= {label(key) + (f" {at}" if len(found) > 1 else ""): part for at, part in enumerate(found)}
    return cameras


def _jpeg(frame: Array) -> str:
    image = Image.fromarray(np.ascontiguousarray(frame))
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return base64.b64encode(encoded(image, "JPEG", quality=90, subsampling=0)).decode()


def _frames(cameras: dict[str, LazyArray], count: int, room: int) -> dict[str, list[str]]:
    """From the first step on, for as long as there is room. Each camera has an equal share of it."""
    frames: dict[str, list[str]] = {name: [] for name in cameras}
    for name, rows in cameras.items():
        left = room // len(cameras)
        for frame in (frame for block in rows.cut(0, min(count, len(rows))).blocks() for frame in block):
            if (left := left - len(text := _jpeg(frame))) < 0:
                break
            frames[name].append(text)
    return frames


def _lines(name: str, rows: LazyArray, count: int, notes: Notes) -> list[dict[str, Any]]:
    values = as_vectors(rows.read(0, min(count, len(rows))))
    if values.shape[1] > _MOST_LINES:
        notes.add(f"Only the first {_MOST_LINES} dimensions are plotted of", [name or "the action"])
    return [
        {
            "name": f"{name}[{at}]" if rows.shape else name,
            "values": [float(f"{value:.6g}") if math.isfinite(value) else None for value in line.tolist()],
        }
        for at, line in enumerate(values.T[:_MOST_LINES])
    ]


def _episode(episode: LazyEpisode, number: int, room: int, notes: Notes) -> dict[str, Any]:
    steps, said, total = min(len(episode), MOST_STEPS), instructions(episode), episode_return(episode)
    if steps < len(episode):
        notes.add(f"Only the first {MOST_STEPS:,} steps are shown of episodes", [number])
    for note in episode.notes:
        notes.add(note)
    observations, cameras = episode.columns("observations"), _cameras(episode)
    actions = [(label(key), rows) for key, rows in episode.columns("actions").items() if rows.numeric]
    states = {
        label(key): _lines(label(key), rows, steps + 1, notes)
        for key, rows in observations.items()
        if rows.numeric and 0 < math.prod(rows.shape) <= _MOST_LINES and not is_picture(episode, key, rows)
    }
    frames = _frames(cameras, steps + 1, room)
    if any(len(frames[name]) < min(len(rows), steps + 1) for name, rows in cameras.items()):
        notes.add("The page had no room for the later frames of episodes", [number])
    changes = (
        [] if said is None else [[at, text] for at, text in enumerate(said) if not at or text != said[at - 1]]
    )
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
        "rewards": []
        if episode.rewards is None
        else _lines("reward", LazyArray.of(episode.rewards), steps, notes),
        "actions": [line for name, rows in actions for line in _lines(name or "action", rows, steps, notes)],
        "states": list(states.items()),
    }


def _inert(value: Any) -> str:
    """JSON that cannot end its script element, or open a comment in it."""
    return json.dumps(value, separators=(",", ":"), default=str).replace("<", "\\u003c")


def write_page(dataset: LazyDataset, shown: range, path: Path) -> tuple[int, list[str]]:
    """Returns how many episodes there was room for, and the notes that the page carries."""
    files = importlib.resources.files(__package__)
    template = (
        (files / "page.html").read_text("utf-8").replace("/*SCRIPT*/", (files / "page.js").read_text("utf-8"))
    )
    head, _, tail = template.partition(_MARK)
    notes, room, count = Notes(dataset.notes), PAGE_BYTES, 0
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(head + '{"episodes":[')
        for index in tqdm(shown, unit="episode", disable=None, leave=False):
            text = _inert(_episode(dataset[index], index, room, notes))
            file.write("," * bool(count) + text)
            room, count = room - len(text), count + 1
            if room < len(text):  # the next is likely to be as large
                break
        if count < len(dataset):
            notes.add(
                f"The page has {count:,} of {len(dataset):,} episodes, from number {shown.start}, in at most "
                f"about {PAGE_BYTES // 10**6} MB. --start and --max-episodes choose others"
            )
        about = {
            "name": dataset.path.name,
            "format": dataset.format,
            "total": len(dataset),
            "notes": list(notes),
        }
        file.write(f'],"about":{_inert(about)}}}{tail}')
    return count, list(notes)
