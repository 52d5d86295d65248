"""A classifier from raw text, or a pair of texts, to a label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.base.errors import InputError
from seqcore.inference.encoder_model import LoadedEncoder, Row, is_pair, label_losses
from seqcore.inference.loaded_model import check_top
from seqcore.inference.network import TOKENS_AT_ONCE, MakeObjective
from seqcore.metrics.labels import label_sums
from seqcore.metrics.sums import ScoredRow
from seqcore.models.heads import LabelClassifier
from seqcore.text.cleaning import clean_labels
from seqcore.text.words import text_array
from seqcore.tokenizers.special_tokens import BOS, EOS
from seqcore.training.config import TrainConfig
from seqcore.training.objectives.encoder_inputs import Examples
from seqcore.training.objectives.labelling import LabellingObjective


@dataclass(frozen=True)
class Label:
    label: str
    probability: float


class Classifier(LoadedEncoder[LabelClassifier]):
    """Labels raw texts, or pairs of them."""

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

    def _log_probs(self, rows: Sequence[Row]) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Yield batches of the rows that have text: their places, and (rows, labels).

        Logits are linear in the mean of a row's states, so the parts of a long row weigh by length.
        """
        examples, owners = self._examples(rows)
        if any(is_pair(row) != self.takes_pairs for row in rows):
            wanted = "pairs of texts" if self.takes_pairs else "single texts"
            raise InputError(f"This classifier was trained on {wanted}, and takes only those.")
        has_text = examples.ids.with_values(1 - np.isin(examples.ids.values, (BOS, EOS))).sums()
        is_whole = np.bincount(owners)[owners] == 1
        for places, logits in self._logits(examples, np.flatnonzero(is_whole & (has_text > 0))):
            yield owners[places], logits.log_softmax(1)
        for row in np.unique(owners[~is_whole]):
            parts = np.arange(*np.searchsorted(owners, [row, row + 1]))
            lengths = torch.from_numpy(examples.ids.take(parts).lengths)
            batches = self._logits(examples, parts)
            total = sum(lengths[own - parts[0]].float() @ logits for own, logits in batches)
            yield np.array([row]), (total / lengths.sum())[None].log_softmax(1)

    def _logits(
        self, examples: Examples, chosen: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        for batch in examples.batches(chosen, TOKENS_AT_ONCE, self.device):
            yield batch.rows, self.model.logits(batch.tokens, batch.segments, None).cpu()

    @torch.inference_mode()
    def rank(self, rows: Sequence[Row], *, top: int | None = None) -> list[list[Label]]:
        """Return each row's labels, the likeliest first. A row with no text has none."""
        labels = self.processor.labels
        check_top(top := len(labels) if top is None else min(top, len(labels)))
        found: dict[int, list[Label]] = {}
        for places, log_probs in self._log_probs(rows):
            scores, best = log_probs.topk(top)
            columns = (each.tolist() for each in (places, best, scores.exp()))
            for place, own, probabilities in zip(*columns, strict=True):
                found[place] = list(map(Label, (labels[i] for i in own), probabilities))
        return [found.get(place, []) for place in range(len(rows))]

    def predict(self, rows: Sequence[Row]) -> list[str]:
        """Return each row's likeliest label, and "" for a row with no text."""
        return [best[0].label if best else "" for best in self.rank(rows, top=1)]

    @torch.inference_mode()
    def measure_rows(self, sides: Sequence[Sequence[str]]) -> list[ScoredRow]:
        rows = list(zip(sides[0], sides[1], strict=True)) if self.takes_pairs else sides[0]
        labels, measured = clean_labels(sides[-1]), [ScoredRow({})] * len(rows)
        ids = self.processor.label_ids(text_array(labels))
        for places, log_probs in self._log_probs(rows):
            columns = places, log_probs.argmax(1), label_losses(log_probs, ids[places])
            for at, best, loss in zip(*(each.tolist() for each in columns), strict=True):
                found, sums = (
                    self.processor.labels[best],
                    {"loss": loss, "examples": int(ids[at] > 0)},
                )
                if labels[at]:  # Aligned files may have a blank line for a label.
                    measured[at] = ScoredRow(label_sums([found], [labels[at]]) | sums, found)
        return measured

    def _task(self, config: TrainConfig) -> MakeObjective:
        return LabellingObjective
