"""Line charts as SVG, in the colours of the page. A chart never holds text from a user."""

import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

Line = tuple[Sequence[float], Sequence[float | None]]

# Matplotlib draws in these colours, which are then replaced by the page's CSS variables.
_INK, _GRID, _LINES = "#010101", "#020202", ("#030303", "#040404")
_VARIABLES = dict(zip((_INK, _GRID, *_LINES), ("muted", "rule", "first", "second"), strict=True))
_STYLE: Any = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
    **dict.fromkeys(("axes.edgecolor", "grid.color"), _GRID),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "text.parse_math"), False),
    "axes.grid": True,
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans"],
    "svg.fonttype": "none",
    "svg.hashsalt": "seqmill",
}
_FEW_POINTS = 20  # A line with fewer points gets a marker on each.
# The parts of an SVG file that do not belong inside an HTML page.
_ONLY_FOR_FILES = re.compile(
    r'(?s)^.*?(?=<svg)|<metadata>.*?</metadata>|<style.*?</style>| xmlns(:\w+)?="[^"]*"'
)


def _tick_label(value: float, _: object) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{letter}"
    return f"{value:g}"


def chart(lines: Sequence[Line], x_label: str, is_logarithmic: bool = False) -> Markup:
    from matplotlib import style, ticker  # Slow to import.
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(4.2, 2.6))
        axes = figure.add_axes((0.14, 0.18, 0.82, 0.78), xlabel=x_label)
        for (xs, ys), colour, dashes in zip(lines, _LINES, ("-", "--"), strict=False):
            marker = "o" if len(xs) < _FEW_POINTS else ""
            axes.plot(xs, np.array(ys, float), dashes, color=colour, marker=marker, markersize=4)
        if is_logarithmic:
            axes.set(xscale="log", yscale="log")
        else:
            axes.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True, min_n_ticks=1))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(_tick_label)
            axis.set_minor_locator(ticker.NullLocator())
        figure.savefig(file := io.StringIO(), format="svg", transparent=True)
    svg = _ONLY_FOR_FILES.sub("", file.getvalue())
    for colour, name in _VARIABLES.items():
        svg = svg.replace(colour, f"var(--{name})")
    return Markup(svg)
