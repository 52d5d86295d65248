"""Scoring rows, in the same way for validation, evaluation, the gate and `seqmill evaluate`."""

from collections.abc import Sequence
from typing import Protocol

from seqcore.metrics.sums import ScoredRow, Sums, add_up
from seqcore.metrics.table import text_metrics
from seqcore.metrics.translation import EvaluateConfig, Scorer, Translations

Sides = Sequence[Sequence[str]]  # The raw lines of each side of some rows.


class Measurable(Protocol):
    """A model that gives statistics of its own, such as log-probabilities, for raw rows."""

    def measure_rows(self, sides: Sides) -> list[ScoredRow]: ...


def text_sums(texts: Translations) -> list[Sums]:
    """Return each row's statistics for the text metrics that are on."""
    rows: list[Sums] = [{} for _ in texts.outputs]
    for metric in text_metrics(texts.config) if rows else ():
        for row, sums in zip(rows, metric.row_sums(texts), strict=True):
            row.update(sums)
    return rows


def score_translator(
    translator: Measurable, sides: Sides, scorer: Scorer, config: EvaluateConfig
) -> list[ScoredRow]:
    """Return each row's output, with the model's own statistics and the text metrics'."""
    rows = translator.measure_rows(sides)
    texts = Translations([row.output for row in rows], sides[1:], scorer, config)
    pairs = zip(rows, text_sums(texts), strict=True)
    return [ScoredRow(add_up([row.sums, sums]), row.output) for row, sums in pairs]


def signatures(scorer: Scorer, config: EvaluateConfig, references: int = 1) -> dict[str, str]:
    metrics = text_metrics(config)
    return {each.name: each.signature(scorer, references) for each in metrics if each.signature}
