"""The classifier, which labels a raw text or a pair of texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.base.errors import InputError
from seqcore.inference.encoder_model import LoadedEncoder, Row, is_pair, label_losses
from seqcore.inference.loaded_model import check_top
from seqcore.metrics.labels import label_sums
from seqcore.metrics.sums import ScoredRow
from seqcore.models.interfaces import LabelPredictor
from seqcore.text.cleaning import clean_labels
from seqcore.text.columns import text_array
from seqcore.training.objectives.encoder_inputs import EncoderExamples


@dataclass(frozen=True)
class Label:
    label: str
    probability: float


class Classifier(LoadedEncoder[LabelPredictor]):
    """Labels raw texts, or pairs of them."""

    title, commands = "a classifier", ("predict",)

    @property
    def takes_pairs(self) -> bool:
        return len(self.settings.languages) == 2

    def rows_from(self, lines: Sequence[str], first_line: int = 1) -> Sequence[Row]:
        """Return lines as rows. If the model takes pairs, a tab separates a line's two texts."""
        if not self.takes_pairs:
            return lines
        cells = [line.split("\t") if line.strip() else ["", ""] for line in lines]
        for number, each in enumerate(cells, first_line):
            if len(each) != 2:
                raise InputError(
                    f"line {number}: this model labels pairs. Put one tab between two texts."
                )
        return [(first, second) for first, second in cells]

    def _log_probs(self, rows: Sequence[Row]) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Yield batches of row indices and their (rows, labels) log-probabilities.

        Rows without text are skipped. The parts of a long row are weighted by their length, which
        equals the mean over the whole row where logits are linear in a row's mean state.
        """
        examples, part_rows = self._examples(rows)
        if any(is_pair(row) != self.takes_pairs for row in rows):
            wanted = "pairs of texts" if self.takes_pairs else "single texts"
            raise InputError(f"This classifier was trained on {wanted}, and takes only those.")
        has_text = examples.ids.lengths > len(self.model.special.row)
        is_whole = np.bincount(part_rows)[part_rows] == 1
        for indices, logits in self._logits(examples, np.flatnonzero(is_whole & has_text)):
            yield part_rows[indices], logits.log_softmax(1)
        for row in np.unique(part_rows[~is_whole]):
            parts = np.arange(*np.searchsorted(part_rows, [row, row + 1]))
            lengths = torch.from_numpy(examples.ids.take(parts).lengths)
            batches = self._logits(examples, parts)
            total = sum(lengths[batch - parts[0]].float() @ logits for batch, logits in batches)
            yield np.array([row]), (total / lengths.sum())[None].log_softmax(1)

    def _logits(
        self, examples: EncoderExamples, chosen: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        for batch in self._batches(examples, chosen):
            yield batch.rows, self.model.logits(batch.tokens, batch.segments, None).float().cpu()

    @torch.inference_mode()
    def rank(self, rows: Sequence[Row], *, top: int | None = None) -> list[list[Label]]:
        """Return each row's labels, the likeliest first. A row with no text has none."""
        labels = self.processor.labels
        top = len(labels) if top is None else min(top, len(labels))
        check_top(top)
        ranked: list[list[Label]] = [[] for _ in rows]
        for indices, log_probs in self._log_probs(rows):
            scores, best = log_probs.topk(top)
            columns = (each.tolist() for each in (indices, best, scores.exp()))
            for row, ids, probabilities in zip(*columns, strict=True):
                ranked[row] = list(map(Label, (labels[i] for i in ids), probabilities))
        return ranked

    def predict(self, rows: Sequence[Row]) -> list[str]:
        """Return each row's likeliest label, and "" for a row with no text."""
        return [best[0].label if best else "" for best in self.rank(rows, top=1)]

    @torch.inference_mode()
    def measure_rows(self, sides: Sequence[Sequence[str]]) -> list[ScoredRow]:
        rows = list(zip(sides[0], sides[1], strict=True)) if self.takes_pairs else sides[0]
        labels, measured = clean_labels(sides[-1]), [ScoredRow({})] * len(rows)
        ids = self.processor.label_ids(text_array(labels))
        for indices, log_probs in self._log_probs(rows):
            columns = indices, log_probs.argmax(1), label_losses(log_probs, ids[indices])
            for row, best, loss in zip(*(each.tolist() for each in columns), strict=True):
                if labels[row]:  # Aligned files may have a blank line for a label.
                    predicted = self.processor.labels[best]
                    sums = label_sums([predicted], [labels[row]])
                    sums |= {"loss": loss, "examples": int(ids[row] > 0)}
                    measured[row] = ScoredRow(sums, predicted)
        return measured
