"""Add a video model's embeddings to recorded episodes."""

import argparse
import time

from envwrap.cli.env_flags import EMBED_FLAGS, MODEL_HELP


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", help="a folder that envwrap recorded")
    parser.add_argument("--model", "--embed", default="viclip", help=f"{MODEL_HELP} (default: viclip)")
    for name, settings in EMBED_FLAGS.items():
        flag = name.replace("_", "-")
        parser.add_argument(f"--{flag}", f"--embed-{flag}", **settings)
    parser.add_argument(
        "--overwrite", action="store_true", help="replace embeddings made with other settings"
    )


def run(arguments: argparse.Namespace) -> int:
    # Imported here, so that `--help` and `list` start at once.
    from envwrap.run.embed_dataset import embed_dataset

    start, options = time.perf_counter(), {name: getattr(arguments, name) for name in EMBED_FLAGS}
    count = embed_dataset(arguments.dataset, arguments.model, overwrite=arguments.overwrite, **options)
    seconds = time.perf_counter() - start
    print(f"episodes embedded: {count}, in {seconds:.1f} s" if count else "No episode lacks embeddings.")
    return 0
