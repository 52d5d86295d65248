"""The views of `seqmill show` that tell what the filter saw: scores, and why rows were dropped."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np

from seqcore.text.filters.explanations import Explanation, explain
from seqcore.text.filters.reasons import Reason
from seqcore.text.filters.rules import RuleInput
from seqmill.base.json_values import JsonDict, finite_or_none
from seqmill.engine.tables import read_table
from seqmill.stages.filter.length_ratios import read_usual
from seqmill.stages.filter.results import Filtered
from seqmill.stages.filter.rules import row_rules
from seqmill.stages.filter.stage import Findings


def _explained(
    filtered: Filtered, findings: Findings, index: int, rows: np.ndarray
) -> list[Explanation]:
    chunk, kept = findings.chunks[index], filtered.kept[index]
    table, reasons = read_table(chunk.shard.path), kept.reasons()[rows]
    usual = findings.screening.usual_ratios.get(chunk)
    judged = RuleInput(
        kept.read(rows)[1][: len(chunk.pair)],
        chunk.pair,
        table["score"].to_numpy()[rows] if "score" in table.column_names else None,
        usual_ratios=read_usual(usual) if usual else None,
    )
    rules = row_rules(chunk, filtered.directions.listed_languages) or chunk.rules
    explanations = explain(judged, rules, reasons)
    for name, scores in findings.scores.get(chunk, {}).items():
        scored, values, is_low = scores.read()
        rule = f"scores.{name}.{'keep' if scores.cut else 'min'}"
        _, places, own = np.intersect1d(rows, scored[is_low], return_indices=True)
        for place, value in zip(places, values[is_low][own].tolist(), strict=True):
            explanations[place] = explanations[place] or Explanation(
                rule, None, value, scores.least
            )
    return [each or Explanation() for each in explanations]


def why_dropped(
    filtered: Filtered, findings: Findings, index: int, rows: np.ndarray
) -> Iterator[JsonDict]:
    """Yield the fields that explain each of these rows of a shard."""
    pair = findings.chunks[index].pair
    for why in _explained(filtered, findings, index, rows):
        yield finite_or_none(asdict(why)) | {
            "language": None if why.side is None else pair[why.side]
        }


def dropped_rows(
    filtered: Filtered, findings: Findings, wanted: Sequence[Reason]
) -> Iterator[JsonDict]:
    for index, (chunk, kept) in enumerate(zip(findings.chunks, filtered.kept, strict=True)):
        mask, label = kept.reasons(), filtered.directions.label(chunk.pair)
        if not len(rows := np.flatnonzero(np.isin(mask, wanted))):
            continue
        lines, sides = kept.read(rows)
        texts = [side.text().to_pylist() for side in sides]
        whys = why_dropped(filtered, findings, index, rows)
        for line, reason, why, *text in zip(lines.tolist(), mask[rows], whys, *texts, strict=True):
            yield (
                chunk.raw.origin(line)
                | label
                | {"reason": Reason(reason).label, "text": text}
                | why
            )


def scored_rows(filtered: Filtered, findings: Findings) -> Iterator[JsonDict]:
    for chunk, kept in zip(findings.chunks, filtered.kept, strict=True):
        columns = {name: scores.read() for name, scores in findings.scores[chunk].items()}
        lines, sides = kept.read(next(iter(columns.values()))[0])  # All scores have the same rows.
        values = zip(*(each[1].tolist() for each in columns.values()), strict=True)
        texts = (side.text().to_pylist() for side in sides)
        label = filtered.directions.label(chunk.pair)
        for line, scores, *text in zip(lines.tolist(), values, *texts, strict=True):
            named = dict(zip(columns, scores, strict=True))
            yield chunk.raw.origin(line) | label | {"scores": named, "text": text}
