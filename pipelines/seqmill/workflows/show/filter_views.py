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
from seqmill.stages.filter.results import MASK, Filtered, read_reasons
from seqmill.stages.filter.rules import row_rules
from seqmill.stages.filter.stage import Findings


def _broken_rules(
    filtered: Filtered, findings: Findings, index: int, rows: np.ndarray
) -> dict[int, Explanation | None]:
    """Judge again those of the rows that the rules dropped, which spares all the duplicates."""
    chunk, screening = findings.chunks[index], findings.screening
    reasons = read_reasons(screening.screened[chunk].file(MASK))
    if not len(rows := rows[reasons[rows] != Reason.KEPT]):
        return {}
    table, usual = read_table(chunk.shard.path), screening.usual_ratios.get(chunk)
    judged = RuleInput(
        filtered.kept[index].read(rows)[1][: len(chunk.pair)],
        chunk.pair,
        table["score"].to_numpy()[rows] if "score" in table.column_names else None,
        usual_ratios=read_usual(usual) if usual else None,
    )
    rules = row_rules(chunk, filtered.directions.listed_languages) or chunk.rules
    return dict(zip(rows.tolist(), explain(judged, rules, reasons[rows]), strict=True))


def _explained(
    filtered: Filtered, findings: Findings, index: int, rows: np.ndarray
) -> list[Explanation]:
    by_row = _broken_rules(filtered, findings, index, rows)
    for name, scores in findings.scores.get(findings.chunks[index], {}).items():
        scored, values, is_low = scores.read()
        rule, limit = f"scores.{name}.{'keep' if scores.cut else 'min'}", scores.limit()
        is_asked = is_low & np.isin(scored, rows)
        for row, value in zip(scored[is_asked].tolist(), values[is_asked].tolist(), strict=True):
            # A row that is too low by several scores is put down to the job's first.
            by_row.setdefault(row, Explanation(rule, None, value, limit))
    return [by_row.get(row) or Explanation() for row in rows.tolist()]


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
