"""A translator's attention to the source for each output token, and its heat map."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seqcore.base.errors import InputError

_PICTURES = (".png", ".svg", ".pdf")
_INCHES_A_TOKEN, _MAX_INCHES = 0.3, 40


def check_picture_name(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in _PICTURES:
        raise InputError(f"{path}: a heat map's name must end in {', '.join(_PICTURES)}.")


@dataclass(frozen=True)
class Alignment:
    source: list[str]  # Tokens, with <eos>.
    output: list[str]
    weights: np.ndarray  # (output, source). Each row sums to 1.

    def to_json(self) -> dict[str, object]:
        return vars(self) | {"weights": self.weights.astype(float).round(5).tolist()}

    def save_heat_map(self, path: str | os.PathLike[str]) -> None:
        """Draw the weights. An SVG file uses the viewer's fonts, so it can show any script."""
        from matplotlib import rc_context  # Slow to import.
        from matplotlib.figure import Figure

        check_picture_name(path)
        width, height = (
            min(2.5 + _INCHES_A_TOKEN * len(side), _MAX_INCHES)
            for side in (self.source, self.output)
        )
        with (
            rc_context({"svg.fonttype": "none", "text.parse_math": False}),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph")
            figure = Figure(figsize=(width + 1, height), dpi=100, layout="constrained")
            axes = figure.subplots()
            figure.colorbar(axes.imshow(self.weights, cmap="Reds", vmin=0, vmax=1), shrink=0.6)
            axes.set_xticks(range(len(self.source)), self.source, rotation=90)
            axes.set_yticks(range(len(self.output)), self.output)
            axes.set(xlabel="source", ylabel="output")
            figure.savefig(path)
