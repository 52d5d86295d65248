"""ngram: count each shard's n-grams (map), and add them up by hash partition (reduce)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.hashing import hash_together
from seqcore.ngram.counting import NgramCounts, count_ngrams, merge_counts
from seqmill.job import Job
from seqmill.runner import Runner, Step
from seqmill.stages.clean import Cleaned
from seqmill.stages.encode import read_ids
from seqmill.store import Facts, Output
from seqmill.tables import (
    count_partitions,
    read_partition,
    side_columns,
    write_for_reducers,
    write_table,
)

_ROWS_PER_PARTITION = 500_000


def counts_file(side: int, order: int) -> str:
    return f"side-{side}-order-{order}.arrow"


def _to_table(ngrams: NgramCounts) -> pa.Table:
    ids = {f"id_{position}": column for position, column in enumerate(ngrams.ids)}
    return pa.table({**ids, "count": ngrams.counts})


def from_table(table: pa.Table) -> NgramCounts:
    ids = np.stack([column.to_numpy() for column in side_columns(table, "id")])
    return NgramCounts(ids, table["count"].to_numpy())


def count(folder: Path, shard: Output, order: int) -> None:
    for side, rows in enumerate(read_ids(shard)):
        for n in range(1, order + 1):
            ngrams = count_ngrams(rows, n)
            # Hashing the whole n-gram keeps a frequent word from overloading one reducer.
            hashes = hash_together(list(ngrams.ids))
            write_for_reducers(folder / counts_file(side, n), _to_table(ngrams), hashes)


def add_up(folder: Path, counted: Sequence[Output], partition: int, of: int) -> Facts:
    """Write this partition's n-grams, the most frequent first."""
    distinct = {}
    for name in counted[0].files:
        parts = [from_table(read_partition(each.path / name, partition, of)) for each in counted]
        merged = merge_counts(parts)
        ranking = np.argsort(-merged.counts, kind="stable")
        write_table(folder / name, _to_table(merged).take(ranking))
        distinct[name] = len(ranking)
    return {"distinct": distinct}


COUNT = Step("ngram.count", 1, count)
ADD_UP = Step("ngram.sum", 1, add_up)


def run(job: Job, runner: Runner, cleaned: Cleaned, encoded: Sequence[Output]) -> list[Output]:
    calls = [{"shard": shard, "order": job.ngram.order} for shard in encoded]
    counted = runner.map(COUNT, calls, cleaned.origins)
    of = count_partitions(job.data.partitions, cleaned.rows, _ROWS_PER_PARTITION)
    return runner.map(ADD_UP, [{"counted": counted, "partition": p, "of": of} for p in range(of)])
