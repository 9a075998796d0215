"""Write a page that shows a dataset's episodes."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", help="in any format")
    parser.add_argument("--out", metavar="FILE", help="default: the dataset's name and .html, in this folder")
    parser.add_argument("--start", type=int, default=0, metavar="N", help="the first episode (default: 0)")
    parser.add_argument("--max-episodes", type=int, default=50, metavar="N", help="default: 50")
    parser.add_argument("--overwrite", action="store_true", help="replace the page that is there")


def run(arguments: argparse.Namespace) -> int:
    # Imported here, so that `--help` and `list` start at once.
    from envwrap.core.checks import check_int
    from envwrap.data.loading import open_dataset
    from envwrap.data.viewer.page import write_page

    dataset = open_dataset(arguments.dataset)
    if not dataset:
        raise ValueError(f"{arguments.dataset} has no episodes.")
    start = check_int("--start", arguments.start, 0, len(dataset) - 1)
    shown = range(len(dataset))[start : start + check_int("--max-episodes", arguments.max_episodes)]
    page = Path(arguments.out or f"{Path(arguments.dataset).resolve().name}.html").expanduser()
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise ValueError(f"The page must be a file whose name ends in .html; got {page}.")
    if page.exists() and not arguments.overwrite:
        raise FileExistsError(f"{page} is there already. Use --overwrite to replace it.")
    count, notes = write_page(dataset, shown, page)
    for note in notes:
        print(f"note: {note}")
    print(f"{page}: {count:,} of {len(dataset):,} episodes, {page.stat().st_size / 1e6:.1f} MB")
    return 0
