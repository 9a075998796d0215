"""RLDS's names, and the files of a dataset that TensorFlow Datasets has prepared."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from envwrap.data.files import list_visible, read_json
from envwrap.data.formats.rlds import features

INFO, METADATA = "dataset_info.json", "metadata.json"
OBSERVATION, ACTION, REWARD, DISCOUNT = "observation", "action", "reward", "discount"
FLAGS = ("is_first", "is_last", "is_terminal")
INSTRUCTION = "language_instruction"
OWN = "envwrap"
"""The feature in which envwrap's writer keeps, as JSON, what RLDS has no place for."""
FINAL_ROW = "final_row"
"""The key in `extras` of the values that infos have beside the final observation."""
FILE_ENTRIES = ("name", "version", "splits", "fileFormat", "alternativeFileFormats")
"""The entries of `dataset_info.json` that say where the files are."""

_VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+")
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


class Shard(NamedTuple):
    """One TFRecord file, and how many episodes it should hold."""

    path: Path
    split: str
    episodes: int


def version_folders(path: Path) -> list[Path]:
    """Return the folder itself if it holds a dataset's files, or else its versions, the newest last."""
    versions = [folder for folder in list_visible(path) if _VERSION.fullmatch(folder.name)]
    candidates = [path] if (path / INFO).is_file() else versions
    return [folder for folder in candidates if (folder / INFO).is_file()]


def detect(path: Path) -> bool:
    """Return whether a folder is a dataset of TensorFlow Datasets. `read` checks that it has steps."""
    return any(
        (folder / features.FILE_NAME).is_file() or any(folder.glob("*.tfrecord-*"))
        for folder in version_folders(path)
    )


def shard_name(dataset: str, split: str, index: int, count: int, template: str = _TEMPLATE) -> str:
    """Return the name of a split's file number `index`, of `count`."""
    digits = max(len(str(count)), 5)
    values = {"DATASET": dataset, "SPLIT": split, "FILEFORMAT": "tfrecord"}
    values |= {"SHARD_INDEX": f"{index:0{digits}}", "NUM_SHARDS": f"{count:0{digits}}"}
    values["SHARD_X_OF_Y"] = f"{values['SHARD_INDEX']}-of-{values['NUM_SHARDS']}"
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), template)


def read_info(folder: Path) -> tuple[dict[str, Any], list[Shard]]:
    """Return the content of `dataset_info.json` and the files that it lists, the training split's first."""
    info, shards = read_json(folder / INFO), []
    if (kind := info.get("fileFormat") or "tfrecord") != "tfrecord":
        raise ValueError(f"its files are in the format {kind}, and envwrap reads RLDS only from tfrecord.")
    for split in sorted(info.get("splits", ()), key=lambda split: split["name"] != "train"):
        counts, template = split.get("shardLengths", ()), split.get("filepathTemplate") or _TEMPLATE
        for index, count in enumerate(counts):
            name = Path(shard_name(info["name"], split["name"], index, len(counts), template))
            if name.is_absolute() or ".." in name.parts:
                raise ValueError(f"{INFO} names {name}, outside its folder, which envwrap does not follow.")
            shards.append(Shard(folder / name, split["name"], int(count)))
    return info, shards
