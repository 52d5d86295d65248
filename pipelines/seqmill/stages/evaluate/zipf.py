"""Words' counts by rank. That needs only counts of counts: how many words have each count."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.engine.exchange import Parts, merge_down
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, write_table
from seqmill.store import StoredPath, local_paths

Points = list[list[int]]  # Some ranks, and the count at each.

_COUNTS_OF_COUNTS = "counts-of-counts.arrow"
_PLOTTED_RANKS = 200


def points_of(counts: np.ndarray, words: np.ndarray) -> Points:
    """Return ranks that are evenly spread on a logarithmic axis. `counts` must ascend."""
    last_ranks = np.cumsum(words[::-1])
    if not len(last_ranks):
        return [[], []]
    ranks = np.unique(np.geomspace(1, last_ranks[-1], _PLOTTED_RANKS).round().astype(int))
    return [ranks.tolist(), counts[::-1][np.searchsorted(last_ranks, ranks)].tolist()]


def tally(folder: Path, sides: Sequence[StoredPath]) -> None:
    """Write the counts of counts of one partition of the words."""
    tables = []
    for side, path in enumerate(local_paths(sides)):
        counts, words = np.unique_counts(read_table(path)["count"].to_numpy())
        tables.append(
            pa.table({"side": np.full(len(words), side), "count": counts, "words": words})
        )
    write_table(folder / _COUNTS_OF_COUNTS, pa.concat_tables(tables))


def _summed(parts: Parts) -> pa.Table:
    keys, rows = ["side", "count"], pa.concat_tables(map(read_table, parts.paths()))
    summed = rows.group_by(keys).aggregate([("words", "sum")])
    return summed.rename_columns({"words_sum": "words"}).sort_by([(k, "ascending") for k in keys])


def add_up(folder: Path, parts: Parts) -> None:
    write_table(folder / _COUNTS_OF_COUNTS, _summed(parts))


def read_points(parts: Parts, sides: int) -> list[Points]:
    table = _summed(parts)
    by_side = (table.filter(pc.field("side") == side) for side in range(sides))
    return [points_of(each["count"].to_numpy(), each["words"].to_numpy()) for each in by_side]


TALLY = Step("evaluate.zipf", 1, tally)
ADD_UP = Step("evaluate.zipf_sums", 1, add_up)


def run(runner: Runner, words: Sequence[Sequence[StoredPath]]) -> Parts:
    """Return the files for `read_points`. `words` has each side's count table of each partition."""
    tallies = runner.map(TALLY, [{"sides": each} for each in zip(*words, strict=True)])
    files = [unit.file(_COUNTS_OF_COUNTS) for unit in tallies]
    return merge_down(runner, ADD_UP, files, _COUNTS_OF_COUNTS)
