"""Add a video model's embeddings to recorded episodes."""

import argparse
import time

import envwrap
from envwrap.cli.env_flags import flag_settings
from envwrap.cli.flags import add_import_flag, importing_modules
from envwrap.embed.published import MODELS

_KEYWORDS = ("weights", "device", "precision", "size", "stride", "batch_size")  # `make` has them as embed_*


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and flags."""
    parser.add_argument("dataset", help="a folder that envwrap recorded")
    parser.add_argument(
        "--model", "--embed", default="viclip", help=f"the video model: {', '.join(MODELS)} (default: viclip)"
    )
    add_import_flag(parser)
    for name in _KEYWORDS:
        flag = name.replace("_", "-")
        parser.add_argument(f"--{flag}", f"--embed-{flag}", **flag_settings(f"embed_{name}"))
    parser.add_argument(
        "--overwrite", action="store_true", help="replace embeddings made with other settings"
    )


def run(arguments: argparse.Namespace) -> int:
    """Embed the episodes that lack embeddings, and say how many there were."""
    options = {name: getattr(arguments, name) for name in (*_KEYWORDS, "overwrite")}
    start = time.perf_counter()
    with importing_modules(arguments):
        count = envwrap.embed_dataset(arguments.dataset, arguments.model, **options)
    seconds = time.perf_counter() - start
    print(f"episodes embedded: {count}, in {seconds:.1f} s" if count else "No episode lacks embeddings.")
    return 0
