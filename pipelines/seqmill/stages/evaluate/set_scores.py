"""Joins the scored batches of a set into one table of rows, and summarises them (reduce)."""

import json
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqcore.metrics.comparison import ScoredSet
from seqcore.metrics.error_analysis import by_length, faulty_lines, flagged_lines, row_scores
from seqcore.metrics.significance import SUMS_TYPE, RowSums, intervals
from seqcore.metrics.sums import ScoredRow, Sums, add_up
from seqcore.metrics.table import metrics_of
from seqmill.base.json_values import JsonDict
from seqmill.engine.runner import Step
from seqmill.engine.tables import array, read_table, write_table
from seqmill.store import StoredFolder, UnitMetadata, digest_of, local_paths

ROWS = "rows.parquet"
SUMMARY = "summary.json"
OUTPUT = "output.txt"
SAMPLES = "samples.json"
_TEXTS = ("source", "reference", "output")
_BATCH_ROWS, _BATCH_EXTRAS = "rows.arrow", "slice.json"
_SCHEMA = pa.schema([*((name, pa.large_string()) for name in _TEXTS), ("sums", SUMS_TYPE)])
_SAMPLE_ROWS, _EXTREME_ROWS, _ATTENTION_MAPS = 25, 10, 3


def write_batch(
    folder: Path,
    sides: Sequence[Sequence[str]],
    rows: Sequence[ScoredRow],
    total: Sums | None = None,
    attention: JsonDict | None = None,
) -> None:
    """Write a scored batch. Give `total` if the rows' sums only approximate the batch's."""
    texts, references = (sides[:-1], sides[-1]) if len(sides) > 1 else (sides, [""] * len(rows))
    sources = list(map("\t".join, zip(*texts, strict=True)))
    columns = sources, references, [each.output for each in rows], [each.sums for each in rows]
    write_table(folder / _BATCH_ROWS, pa.table(list(columns), schema=_SCHEMA))
    (folder / _BATCH_EXTRAS).write_text(json.dumps({"total": total, "attention": attention}))


def read_texts(batch: StoredFolder) -> list[list[str]]:
    """Return a batch's sources, outputs and references."""
    table = read_table(batch.file(_BATCH_ROWS).path)
    return [table[name].to_pylist() for name in ("source", "output", "reference")]


def write_sums(folder: Path, rows: Sequence[Sums]) -> None:
    """Write further statistics for a batch's rows."""
    write_table(folder / _BATCH_ROWS, pa.table({"sums": pa.array(rows, SUMS_TYPE)}))


def _with_sums(table: pa.Table, batches: Sequence[StoredFolder]) -> pa.Table:
    further = pa.concat_tables(read_table(path / _BATCH_ROWS) for path in local_paths(batches))
    joined = [old | new for old, new in zip(sums_of(table), sums_of(further), strict=True)]
    return table.drop_columns("sums").append_column("sums", pa.array(joined, SUMS_TYPE))


def _read_batch(folder: Path) -> tuple[pa.Table, JsonDict]:
    return read_table(folder / _BATCH_ROWS), json.loads((folder / _BATCH_EXTRAS).read_bytes())


def sums_of(table: pa.Table) -> list[Sums]:
    return list(map(dict, table["sums"].to_pylist()))


def read_scored_set(unit: StoredFolder) -> ScoredSet:
    table = pq.read_table(unit.path / ROWS, columns=["sums"])
    return ScoredSet(unit.metadata["metrics"], array(table, "sums"))


def read_faults(unit: StoredFolder) -> dict[str, int]:
    """Return how many of a set's outputs have each fault. Only a translator's have any."""
    return dict(json.loads(unit.file(SUMMARY).path.read_bytes()).get("faults", {}))


def write_metrics(folder: Path, metrics: Mapping[str, float]) -> UnitMetadata:
    """Return metrics as a unit's metadata. A file holds them too, since only files are hashed."""
    (folder / "metrics.json").write_text(json.dumps(metrics))
    return {"metrics": dict(metrics)}


def _best_and_worst(table: pa.Table, rows: Sequence[Sums]) -> JsonDict:
    metric, scores = row_scores(rows)
    ranked = np.argsort(-metric.sign * scores if metric else scores, kind="stable")
    ranked = ranked[np.isfinite(scores[ranked])]
    count, texts = min(_EXTREME_ROWS, len(ranked) // 2), table.select(_TEXTS)
    return {"row_metric": metric and metric.name} | {
        name: [
            {"line": row + 1, "score": scores[row], **texts.slice(row, 1).to_pylist()[0]}
            for row in order[:count].tolist()
        ]
        for name, order in (("best", ranked), ("worst", ranked[::-1]))
    }


def _write_translations(folder: Path, table: pa.Table) -> None:
    lines = table["output"].to_pylist()
    (folder / OUTPUT).write_bytes("".join(f"{line}\n" for line in lines).encode())
    spread = np.arange(0, len(table), -(-len(table) // _SAMPLE_ROWS))
    (folder / SAMPLES).write_text(json.dumps(table.select(_TEXTS).take(spread).to_pylist()))


def score(
    folder: Path,
    slices: Sequence[StoredFolder],
    signatures: Mapping[str, str],
    own_sums: Sequence[Sequence[StoredFolder]] = (),  # For each of the user's metrics, by batch.
) -> UnitMetadata:
    """Summarise a set from its batches' units. Only a translator's scores have signatures."""
    tables, extras = zip(*map(_read_batch, local_paths(slices)), strict=True)
    table = reduce(_with_sums, own_sums, pa.concat_tables(tables))
    rows, totals = sums_of(table), [each["total"] for each in extras if each["total"]]
    sources, references, outputs = (table[name].to_pylist() for name in _TEXTS)
    metadata = {"metrics": metrics_of(add_up(totals or rows)), "signatures": signatures}
    summary = metadata | {
        "lines": len(table),
        "digest": digest_of([sources, references]),
        "intervals": intervals(RowSums.of(array(table, "sums"))),
        "attention": [each["attention"] for each in extras if each["attention"]][:_ATTENTION_MAPS],
    }
    if not totals:
        summary |= {"by_length": by_length(sources, rows), **_best_and_worst(table, rows)}
    if signatures:
        faults = faulty_lines(outputs, [references], sources)
        faults |= flagged_lines(rows)
        summary["faults"] = {name: len(lines) for name, lines in faults.items()}
        _write_translations(folder, table)
    pq.write_table(table, folder / ROWS, compression="zstd")
    (folder / SUMMARY).write_text(json.dumps(summary))
    return metadata


SCORE = Step("evaluate.score", 2, score)
