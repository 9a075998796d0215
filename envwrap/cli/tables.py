"""Columns of text."""

from collections.abc import Sequence


def table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Return rows as aligned text. The first `left` columns are aligned left, and the others right."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    sides = ["<"] * left + [">"] * (len(widths) - left)
    lines = (
        "  ".join(f"{cell!s:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True))
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)
