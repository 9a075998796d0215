"""Tables and the plot."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

LABELS = {
    "envwrap": "envwrap",
    "envwrap_recording": "envwrap, recording",
    "dm_control": "dm_control",
    "envpool": "EnvPool",
    "shimmy_sync": "Shimmy, sync",
    "shimmy_async": "Shimmy, async",
    "physics": "Physics alone",
    "gym_pusht": "gym-pusht",
}
_COLORS = dict(
    zip(
        LABELS,
        ["#d95f02", "#fdae6b", "#7570b3", "#1b9e77", "#9ecae1", "#3182bd", "#999999", "#666666"],
        strict=True,
    )
)

Times = dict[str, dict[str, float]]
"""Microseconds, by task and contender."""


def _cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(map(_cell, line))} |\n" for line in lines)


def comparison(title: str, times: Times, rival: str) -> str:
    ratios = {task: row[rival] / row["envwrap"] for task, row in times.items()}
    contenders = list(next(iter(times.values())))
    rows = [[task, *row.values(), f"{_cell(ratios[task])}x"] for task, row in times.items()]
    mean = math.prod(ratios.values()) ** (1 / len(ratios))
    rows.append(["Geometric mean", *[""] * len(contenders), f"**{_cell(mean)}x**"])
    return table(title, ["Task", *map(LABELS.get, contenders), f"Against {LABELS[rival]}"], rows)


def plot(panels: dict[str, Times], path: Path) -> None:
    figure, axes = plt.subplots(2, 2, figsize=(11, 6.5), layout="constrained")
    bars = {}
    for axis, (title, times) in zip(axes.flat, panels.items(), strict=False):
        contenders = list(next(iter(times.values())))
        width = 0.85 / len(contenders)
        for index, name in enumerate(contenders):
            places = [task + (index - (len(contenders) - 1) / 2) * width for task in range(len(times))]
            bars[LABELS[name]] = axis.bar(
                places, [1e6 / row[name] for row in times.values()], width, color=_COLORS[name]
            )
        axis.set_xticks(range(len(times)), [task.split("_")[0] for task in times])
        axis.set(title=title, yscale="log", ylabel="env steps a second")
        axis.set_ylim(bottom=10 ** math.floor(math.log10(axis.get_ylim()[0])))
        axis.spines[["top", "right"]].set_visible(False)
    figure.legend(bars.values(), bars.keys(), loc="outside lower center", ncols=len(bars), frameon=False)
    figure.savefig(path, dpi=90)
