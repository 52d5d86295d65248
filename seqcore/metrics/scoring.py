"""Scoring rows, in the same way for validation, evaluation, the gate and `seqmill evaluate`."""

from collections.abc import Sequence

from seqcore.metrics.sums import ScoredRow, Sums, add_up
from seqcore.metrics.table import text_metrics
from seqcore.metrics.translation import EvaluateConfig, Scorer, Translations


def text_sums(texts: Translations) -> list[Sums]:
    """Return each row's statistics for the text metrics that are on."""
    rows: list[Sums] = [{} for _ in texts.outputs]
    for metric in text_metrics(texts.config) if rows else ():
        row_sums = metric.row_sums(texts)
        for name in set().union(*row_sums) - {"rows"}:
            if not name.startswith(metric.name):  # It could be mistaken for another metric's.
                raise ValueError(f'The statistic "{name}" must start with "{metric.name}".')
        for row, sums in zip(rows, row_sums, strict=True):
            row.update(sums)
    return rows


def add_text_sums(
    rows: Sequence[ScoredRow], references: Sequence[str], scorer: Scorer, config: EvaluateConfig
) -> list[ScoredRow]:
    """Add the text metrics' statistics to the rows from a translator's `measure_rows`."""
    texts = Translations([row.output for row in rows], [references], scorer, config)
    pairs = zip(rows, text_sums(texts), strict=True)
    return [ScoredRow(add_up([row.sums, sums]), row.output) for row, sums in pairs]


def metric_versions(config: EvaluateConfig) -> tuple[str, ...]:
    """Name the text metrics that are on, for a key. A switch in `config` implies version 1."""
    return tuple(
        metric.name if metric.version == 1 else f"{metric.name}@{metric.version}"
        for metric in text_metrics(config)
        if metric.version > 1 or metric.name not in vars(config)
    )


def signatures(scorer: Scorer, config: EvaluateConfig, references: int = 1) -> dict[str, str]:
    metrics = text_metrics(config)
    return {each.name: each.signature(scorer, references) for each in metrics if each.signature}
