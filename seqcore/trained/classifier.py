"""A classifier from raw text, or a pair of texts, to a label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from seqcore.errors import ConfigError, InputError
from seqcore.measures import Sums, label_sums
from seqcore.models.heads import Labeller
from seqcore.text.cleaning import clean_labels
from seqcore.trained.network import MakeTask
from seqcore.trained.reader import ReadingModel, Row
from seqcore.training.config import TrainConfig
from seqcore.training.labelling import LabellingTask


@dataclass(frozen=True)
class Label:
    label: str
    probability: float


class Classifier(ReadingModel[Labeller]):
    title, commands = "a classifier", ("predict",)

    @property
    def takes_pairs(self) -> bool:
        return len(self.settings.languages) == 2

    def rows_from(self, lines: Sequence[str], first_line: int = 1) -> Sequence[Row]:
        """Read lines in which a tab stands between the texts of a pair."""
        if not self.takes_pairs:
            return lines
        cells = [line.split("\t") if line.strip() else ["", ""] for line in lines]
        for number, each in enumerate(cells, first_line):
            if len(each) != 2:
                raise InputError(
                    f"line {number}: this model labels pairs. Put one tab between two texts."
                )
        return [(first, second) for first, second in cells]

    @torch.inference_mode()
    def _probabilities(self, rows: Sequence[Row]) -> np.ndarray:
        if any(isinstance(row, str) == self.takes_pairs for row in rows):
            wanted = "pairs of texts" if self.takes_pairs else "single texts"
            raise InputError(f"This classifier was trained on {wanted}, and takes only those.")
        found = np.empty((len(rows), len(self.lexicon.labels)))
        for batch in self._batches(self._examples(rows)):
            logits = self.model.logits(batch.tokens, batch.segments, None)
            found[batch.rows] = logits.softmax(1).cpu().numpy()
        return found

    def rank(self, rows: Sequence[Row], *, top: int | None = None) -> list[list[Label]]:
        """Return each row's labels, the likeliest first."""
        if top is not None and top < 1:
            raise ConfigError("top", f"is {top}; use 1 or more")
        return [
            [Label(self.lexicon.labels[i], float(own[i])) for i in np.argsort(-own)[:top]]
            for own in self._probabilities(rows)
        ]

    def predict(self, rows: Sequence[Row]) -> list[str]:
        """Return each row's likeliest label."""
        return [best.label for [best] in self.rank(rows, top=1)]

    def measure(self, sides: Sequence[Sequence[str]]) -> Sums:
        rows = list(zip(sides[0], sides[1], strict=True)) if self.takes_pairs else sides[0]
        pairs = zip(self.predict(rows), clean_labels(sides[-1]), strict=True)
        known = [pair for pair in pairs if pair[1]]  # Aligned files may have a blank line.
        return label_sums([found for found, _ in known], [wanted for _, wanted in known])

    def _task(self, config: TrainConfig) -> MakeTask:
        return LabellingTask
