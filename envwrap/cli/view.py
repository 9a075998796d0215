"""Write a page that shows a dataset's episodes."""

import argparse
from pathlib import Path

from envwrap.cli.columns import add_column_flags, column_keywords
from envwrap.cli.flags import NUMBER


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's argument and flags."""
    parser.add_argument("dataset", help="the dataset to show, in any format")
    parser.add_argument("--out", metavar="FILE", help="the page to write (default: DATASET.html, here)")
    parser.add_argument("--start", **NUMBER, default=0, help="the first episode to show (default: 0)")
    parser.add_argument(
        "--max-episodes", **NUMBER, default=50, help="the most episodes to show (default: 50)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the page that is there")
    add_column_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Write the page, then print its notes and its size."""
    # Imported here, so that `--help` and `list` start at once.
    from envwrap.core.checks import check_int
    from envwrap.data.loading import open_dataset
    from envwrap.data.viewer.page import write_page

    dataset = open_dataset(arguments.dataset, None, **column_keywords(arguments))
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
