"""A set's slices as one table of rows, and what those say of the model (reduce)."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqcore.metrics import LOWER_IS_BETTER
from seqcore.metrics.error_analysis import by_length, faulty_lines, row_scores
from seqcore.metrics.significance import SUMS_TYPE, RowSums, intervals
from seqcore.metrics.sums import ScoredRow, Sums, add_up, metrics_of
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import array, read_table, write_table
from seqmill.store import Output, UnitMetadata, digest_of

ROWS = "rows.parquet"
SUMMARY = "summary.json"
OUTPUT = "output.txt"
SAMPLES = "samples.json"
TEXTS = ("source", "reference", "output")
_SLICE_ROWS, _SLICE_FACTS = "rows.arrow", "slice.json"
_SCHEMA = pa.schema([*((name, pa.large_string()) for name in TEXTS), ("sums", SUMS_TYPE)])
_SAMPLE_ROWS, _EXTREME_ROWS, _MAPS = 25, 10, 3


def write_slice(
    folder: Path,
    sides: Sequence[Sequence[str]],
    rows: Sequence[ScoredRow],
    total: Sums | None = None,
    attention: UnitMetadata | None = None,
) -> None:
    """`total` is for a model whose rows' sums only come close to it."""
    texts, references = (sides[:-1], sides[-1]) if len(sides) > 1 else (sides, [""] * len(rows))
    sources = list(map("\t".join, zip(*texts, strict=True)))
    columns = sources, references, [each.output for each in rows], [each.sums for each in rows]
    write_table(folder / _SLICE_ROWS, pa.table(list(columns), schema=_SCHEMA))
    (folder / _SLICE_FACTS).write_text(json.dumps({"total": total, "attention": attention}))


def sums_of(table: pa.Table) -> list[Sums]:
    return list(map(dict, table["sums"].to_pylist()))


def _extremes(table: pa.Table, rows: Sequence[Sums]) -> UnitMetadata:
    metric, scores = row_scores(rows)
    ranked = np.argsort(scores * (1 if metric in LOWER_IS_BETTER else -1), kind="stable")
    ranked = ranked[np.isfinite(scores[ranked])]
    count, texts = min(_EXTREME_ROWS, len(ranked) // 2), table.select(TEXTS)
    return {"row_metric": metric} | {
        name: [
            {"line": row + 1, "score": scores[row], **texts.slice(row, 1).to_pylist()[0]}
            for row in some[:count].tolist()
        ]
        for name, some in (("best", ranked), ("worst", ranked[::-1]))
    }


def _write_translations(folder: Path, table: pa.Table) -> None:
    lines = table["output"].to_pylist()
    (folder / OUTPUT).write_bytes("".join(f"{line}\n" for line in lines).encode())
    spread = np.arange(0, len(table), -(-len(table) // _SAMPLE_ROWS))
    (folder / SAMPLES).write_text(json.dumps(table.select(TEXTS).take(spread).to_pylist()))


def score(folder: Path, slices: Sequence[Output], signatures: Mapping[str, str]) -> UnitMetadata:
    """Only a translator's scores have signatures."""
    table = pa.concat_tables(read_table(each.path / _SLICE_ROWS) for each in slices)
    about = [json.loads((each.path / _SLICE_FACTS).read_bytes()) for each in slices]
    rows, totals = sums_of(table), [each["total"] for each in about if each["total"]]
    sources, references, outputs = (table[name].to_pylist() for name in TEXTS)
    metadata = {"metrics": metrics_of(add_up(totals or rows)), "signatures": signatures}
    summary = metadata | {
        "lines": len(table),
        "digest": digest_of([sources, references]),
        "intervals": intervals(RowSums.of(array(table, "sums"))),
        "attention": [each["attention"] for each in about if each["attention"]][:_MAPS],
    }
    if not totals:
        summary |= {"by_length": by_length(sources, rows), **_extremes(table, rows)}
    if signatures:
        faults = faulty_lines(outputs, [references], sources)
        summary["faults"] = {name: len(lines) for name, lines in faults.items()}
        _write_translations(folder, table)
    pq.write_table(table, folder / ROWS, compression="zstd")
    (folder / SUMMARY).write_text(json.dumps(summary))
    return metadata


SCORE = Step("evaluate.score", 1, score)


def run(
    runner: Runner, by_set: Sequence[Sequence[Output]], signatures: Mapping[str, str]
) -> list[Output]:
    return runner.map(SCORE, [{"slices": each, "signatures": signatures} for each in by_set])
