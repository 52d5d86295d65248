"""Each score's histogram for each source, with a row from each bin and the rows around the cut."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seqmill.base.json_values import JsonDict
from seqmill.engine.exchange import Parts
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, read_words
from seqmill.stages.filter.chunks import TrainingChunk, map_chunks, merge_by_source
from seqmill.stages.filter.scored import USUAL_RANGE, Scored
from seqmill.stages.filter.thresholds import ChunkScores
from seqmill.store import StoredFolder, StoredPath

_HISTOGRAM = "histogram.json"
_MOST_BINS, _ROWS_AT_THE_CUT, _CHARACTERS = 25, 4, 300


def _edges(units: Sequence[StoredFolder]) -> list[float]:
    """Return round edges for all sources' bins, which a few more rows seldom change."""
    ends = [end for each in units for end in each.metadata.get(USUAL_RANGE, ())] or [0.0]
    low, high = min(ends), max(ends)
    least = max(high / _MOST_BINS - low / _MOST_BINS, 1e-9 * max(-low, high), 1e-300)
    least = least if high > low else max(least, 1.0)
    unit = 10 ** math.floor(math.log10(least))
    width = next(factor * unit for factor in (1, 2, 5, 10) if factor * unit >= least)
    first, last = math.floor(low / width), math.floor(high / width)
    return [float(f"{index * width:.12g}") for index in range(first, last + 2)]


def count(folder: Path, shard: StoredPath, scores: ChunkScores, edges: Sequence[float]) -> None:
    rows, values, is_low = scores.read()
    bins, size = np.searchsorted(edges[1:-1], values, "right"), len(edges) - 1
    table = read_table(shard.path)
    sides = read_words(table)

    def described(places: np.ndarray) -> list[JsonDict]:
        texts = (side.take(rows[places]).text().to_pylist() for side in sides)
        lines = table["line"].to_numpy()[rows[places]].tolist()
        return [
            {"chunk": 0, "line": line, "score": score, "text": [x[:_CHARACTERS] for x in text]}
            for line, score, *text in zip(lines, values[places].tolist(), *texts, strict=True)
        ]

    order = np.argsort(values, kind="stable")
    counts = np.bincount(bins, minlength=size)
    middles = order[(np.cumsum(counts) - (counts + 1) // 2)[counts > 0]]
    histogram = {
        "rows": counts.tolist(),
        "dropped": np.bincount(bins[is_low], minlength=size).tolist(),
        "examples": dict(zip(bins[middles].tolist(), described(middles), strict=True)),
        "best_dropped": described(order[is_low[order]][-_ROWS_AT_THE_CUT:]),
        "worst_kept": described(order[~is_low[order]][:_ROWS_AT_THE_CUT]),
    }
    (folder / _HISTOGRAM).write_text(json.dumps(histogram))


def add_up(folder: Path, parts: Parts) -> None:
    histograms = [json.loads(path.read_bytes()) for path in parts.paths()]
    for index, each in enumerate(histograms):
        for row in (*each["examples"].values(), *each["best_dropped"], *each["worst_kept"]):
            row["chunk"] += index * parts.span

    def ranked(name: str) -> list[JsonDict]:
        return sorted((row for each in histograms for row in each[name]), key=lambda x: x["score"])

    total = {
        **{
            x: np.sum([each[x] for each in histograms], axis=0).tolist()
            for x in ("rows", "dropped")
        },
        "examples": {at: row for each in histograms[::-1] for at, row in each["examples"].items()},
        "best_dropped": ranked("best_dropped")[-_ROWS_AT_THE_CUT:],
        "worst_kept": ranked("worst_kept")[:_ROWS_AT_THE_CUT],
    }
    (folder / _HISTOGRAM).write_text(json.dumps(total))


COUNT = Step("filter.histogram", 1, count)
ADD_UP = Step("filter.whole_histogram", 1, add_up)


@dataclass(frozen=True)
class ScoreHistogram:
    """One score, over the rows that one source has for one pair."""

    name: str
    chunks: Sequence[TrainingChunk]
    edges: Sequence[float]  # The outermost bins also hold whatever lies beyond them.
    unit: StoredFolder

    def to_json(self) -> JsonDict:
        stored, first = json.loads(self.unit.file(_HISTOGRAM).path.read_bytes()), self.chunks[0]

        def placed(row: JsonDict | None) -> JsonDict | None:
            return row and self.chunks[row.pop("chunk")].raw.origin(row.pop("line")) | row

        bins = [
            {"low": self.edges[at], "high": self.edges[at + 1], "rows": rows, "dropped": dropped}
            | {"example": placed(stored["examples"].get(str(at)))}
            for at, (rows, dropped) in enumerate(
                zip(stored["rows"], stored["dropped"], strict=True)
            )
        ]
        near_cut = {x: list(map(placed, stored[x])) for x in ("best_dropped", "worst_kept")}
        about = {"score": self.name, "source": first.scanned.label, "languages": list(first.pair)}
        return about | {"bins": bins} | near_cut


def run(
    runner: Runner, scored: Scored, scores: Mapping[TrainingChunk, Mapping[str, ChunkScores]]
) -> list[ScoreHistogram]:
    histograms: list[ScoreHistogram] = []
    for name, units in scored.by_name.items():
        edges = _edges(list(units.values()))
        calls = {x: {"shard": x.shard, "scores": scores[x][name], "edges": edges} for x in units}
        totals = merge_by_source(runner, ADD_UP, map_chunks(runner, COUNT, calls), _HISTOGRAM)
        histograms += (ScoreHistogram(name, chunks, edges, total) for chunks, total in totals)
    return histograms
