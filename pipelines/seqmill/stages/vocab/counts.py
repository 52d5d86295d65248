"""Counts each shard's tokens, and sums the counts by hash partition.

All of a shard's count tables go into one file, so that one exchange serves every side.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.byte_kernels import hash_strings
from seqcore.text.codes.slots import mask_rows
from seqcore.tokenizers.code_slots import without_slots
from seqcore.tokenizers.config import SplitterConfig
from seqcore.tokenizers.learning import count_tokens
from seqcore.tokenizers.vocabulary import ranked, summed_by_token
from seqmill.engine.exchange import (
    BUCKET,
    Ranges,
    bucket_bounds,
    exchange,
    numbered_file,
    sorted_by_bucket,
)
from seqmill.engine.runner import Origin, Runner, Step
from seqmill.engine.tables import write_table
from seqmill.engine.user_code import UserCode
from seqmill.stages.filter.results import KeptRows
from seqmill.store import StoredFolder, UnitMetadata

COUNTS = "counts.arrow"
CODED_ROWS = "coded_rows"  # In the metadata of a shard's counts.
_TABLE = "table"  # Says which of its shard's count tables a row is from, such as a side's.
_PASSES = 4  # A reducer sums its range in this many parts, which halves its memory.
# A larger file counts as several when the number of reducers is chosen.
_USUAL_FILE_BYTES = 4 << 20
_COMPRESSION = "zstd"  # For the sums, which every edit of the corpus stores again.


@dataclass(frozen=True)
class Masking:
    """How the codes are taken out of the rows of a translator that learns to keep them."""

    plain_words: tuple[str, ...]
    splits_words: bool  # A code inside a word cuts it in two.


def write_counts(
    folder: Path,
    tables: Sequence[pa.Table],
    key: Callable[[pa.Table], pa.ChunkedArray] = itemgetter("token"),
    numbers: np.ndarray | None = None,  # Those of the tables, if they are not 0, 1 and so on.
) -> UnitMetadata:
    """Write a shard's count tables. Rows with the same `key` will end in the same partition."""
    numbers = np.arange(len(tables), dtype=np.int8) if numbers is None else numbers
    of_rows = pa.array(np.repeat(numbers, list(map(len, tables))))
    joined = pa.concat_tables(tables).append_column(_TABLE, of_rows)
    hashes = hash_strings(key(joined))[0]
    # Arrow groups by `string` several times as fast as by `large_string`, and in less memory.
    joined = joined.set_column(0, "token", joined["token"].cast(pa.string()))
    write_table(folder / COUNTS, sorted_by_bucket(joined, hashes))
    return {"bytes": (folder / COUNTS).stat().st_size}


def count_sides(
    folder: Path,
    kept: KeptRows,
    splittings: Sequence[SplitterConfig],
    code: UserCode | None,
    places: Sequence[int] = (),
    masking: Masking | None = None,
) -> UnitMetadata:
    """`places` are those of the shard's languages among the model's, if it has over two."""
    if code:
        code.activate()
    sides, coded = kept.read()[1], 0
    if masking:  # The model will see slots, so the codes' own text needs no tokens.
        sides, coded = mask_rows(sides, masking.plain_words)
        sides = [without_slots(x, masking.splits_words) for x in sides] if coded else sides
    tables = list(map(count_tokens, sides, splittings))
    numbers = np.array(places, np.int16) if places else None
    return write_counts(folder, tables, numbers=numbers) | ({CODED_ROWS: coded} if coded else {})


def _combine(files: list[pa.Table]) -> pa.Table:
    keys = [BUCKET, _TABLE, "token"]
    summed = pa.concat_tables(files).group_by(keys).aggregate([("count", "sum")])
    return summed.rename_columns({"count_sum": "count"}).sort_by([(x, "ascending") for x in keys])


def pass_on(folder: Path, ranges: Ranges) -> None:
    ranges.pass_on(folder, _combine, _COMPRESSION)


def _weighted(rows: pa.Table, weights: Sequence[float]) -> pa.Table:
    counts = np.rint(rows["count"].to_numpy() * np.take(weights, rows[_TABLE].to_numpy()))
    return rows.set_column(rows.column_names.index("count"), "count", [counts.astype(np.int64)])


def add_up(
    folder: Path, ranges: Ranges, groups: Sequence[Sequence[int]], weights: Sequence[float] = ()
) -> None:
    """Write a numbered file for each group of tables, with their summed counts in rank order.

    With `weights`, each table's counts are multiplied by its own first.
    """
    (low,), (high,) = ranges.bounds
    bounds = [(low + (high - low) * index // _PASSES,) for index in range(_PASSES + 1)]
    sums: list[list[pa.Table]] = [[] for _ in groups]
    for rows in map(pa.concat_tables, replace(ranges, bounds=bounds).each_range()):
        for group, tables in zip(groups, sums, strict=True):
            own = rows.filter(pc.field(_TABLE).isin(group))
            tables.append(summed_by_token(_weighted(own, weights) if weights else own))
    for index, tables in enumerate(sums):
        counts = ranked(pa.concat_tables(tables).combine_chunks())
        write_table(folder / numbered_file(index), counts, _COMPRESSION)


@dataclass(frozen=True)
class CountSteps:
    """The steps that count and sum, under a name that starts with their stage's."""

    count: Step
    pass_on: Step
    add_up: Step

    @classmethod
    def named(cls, prefix: str, count: Callable[..., UnitMetadata] = count_sides) -> "CountSteps":
        return cls(
            Step(f"{prefix}.count", 4, count),
            Step(f"{prefix}.exchange", 1, pass_on),
            Step(f"{prefix}.sum", 2, add_up),
        )

    def count_by_partition(
        self,
        runner: Runner,
        kept: Sequence[KeptRows],
        origins: Sequence[Origin],
        partitions: int | None,
        **shared: Any,
    ) -> list[Ranges]:
        """Count each shard with the `shared` arguments, and return each partition's share."""
        counted = runner.map(self.count, [{"kept": each, **shared} for each in kept], origins)
        return self.by_partition(runner, counted, partitions)

    def by_partition(
        self, runner: Runner, counted: Sequence[StoredFolder], partitions: int | None
    ) -> list[Ranges]:
        files = [unit.file(COUNTS) for unit in counted]
        # Without spaces, each line is a word of its own, so the counts are as large as the text.
        size = sum(unit.metadata.get("bytes", 0) for unit in counted)
        bounds = bucket_bounds(max(len(files), math.ceil(size / _USUAL_FILE_BYTES)), partitions)
        return exchange(runner, self.pass_on, files, bounds).partitions

    def sums(
        self,
        runner: Runner,
        partitions: Sequence[Ranges],
        groups: Sequence[Sequence[int]],
        weights: Sequence[float] = (),
    ) -> list[StoredFolder]:
        """Return a unit of `add_up` for each partition. No two of them share a token."""
        shared = {"groups": groups} | ({"weights": weights} if weights else {})
        return runner.map(self.add_up, [{"ranges": each, **shared} for each in partitions])


@dataclass(frozen=True)
class TokenCounts:
    """The counts of each side's tokens, regrouped by hash but not yet summed."""

    kept: Sequence[KeptRows]
    splittings: Sequence[SplitterConfig]
    partitions: list[Ranges]

    def are_of(self, kept: Sequence[KeptRows], splittings: Sequence[SplitterConfig]) -> bool:
        """Say whether the same shards, with these masks and splitters, have these counts."""
        own, others = ([rows.mask.digest for rows in each] for each in (self.kept, kept))
        return (own, self.splittings) == (others, splittings)
