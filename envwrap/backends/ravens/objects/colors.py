"""CLIPort's colours, and its split of them into seen and unseen."""

from envwrap.backends.ravens.objects.models import Color

_BYTES = {
    "blue": (78, 121, 167),
    "red": (255, 87, 89),
    "green": (89, 169, 79),
    "orange": (242, 142, 43),
    "yellow": (237, 201, 72),
    "purple": (176, 122, 161),
    "pink": (255, 157, 167),
    "cyan": (118, 183, 178),
    "brown": (156, 117, 95),
    "white": (255, 255, 255),
    "gray": (186, 176, 172),
}
COLORS: dict[str, Color] = {name: (r / 255, g / 255, b / 255) for name, (r, g, b) in _BYTES.items()}
SEEN = ("blue", "red", "green", "yellow", "brown", "gray", "cyan")
UNSEEN = ("blue", "red", "green", "orange", "purple", "pink", "white")

BROWN = COLORS["brown"]
MARKER: Color = (0.0, 1.0, 0.0)
DARK: Color = (0.2, 0.2, 0.2)
LIGHT: Color = (0.8, 0.8, 0.8)
WOOD: Color = (0.87, 0.72, 0.53)


def brown(shade: float) -> Color:
    """Return brown, with its brightness multiplied by `shade`."""
    red, green, blue = BROWN
    return red * shade, green * shade, blue * shade


def palette(split: str, mode: str) -> tuple[str, ...]:
    """Return the names of the colours that a task uses in a mode. `split` is "seen", "unseen" or "full"."""
    if split == "full":
        return tuple(COLORS)
    return UNSEEN if split == "unseen" and mode != "train" else SEEN
