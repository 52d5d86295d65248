"""Chooses the ranges of tokens for the reducers, from samples of each shard's windows."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.counted.ngram.windows import partition_bounds, thin_sample
from seqmill.engine.exchange import Key, Parts, in_groups, merge_down
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, write_table
from seqmill.store import StoredFolder, UnitMetadata

SAMPLES = "samples.arrow"
_WINDOWS_PER_PARTITION = 4_000_000
_KEYS_PER_PARTITION, _MAX_KEYS = 64, 2**21  # In the sample of each side of a whole corpus.


def sample_table(side: int, keys: np.ndarray, weights: np.ndarray) -> pa.Table:
    return pa.table({"side": np.full(len(keys), side, np.uint8), "key": keys, "weight": weights})


def _each_side(parts: Parts, sides: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    table = pa.concat_tables(map(read_table, parts.paths()))
    owners, keys, weights = (column.to_numpy() for column in table.columns)
    return ((keys[owners == side], weights[owners == side]) for side in range(sides))


def thin(folder: Path, parts: Parts, sides: int, windows_per_key: int) -> None:
    samples = (thin_sample(*each, windows_per_key) for each in _each_side(parts, sides))
    tables = (
        sample_table(side, keys, np.full(len(keys), windows_per_key))
        for side, keys in enumerate(samples)
    )
    write_table(folder / SAMPLES, pa.concat_tables(tables))


def cut(folder: Path, samples: Parts, sides: int, partitions: int) -> UnitMetadata:
    metadata = {"bounds": [partition_bounds(*e, partitions) for e in _each_side(samples, sides)]}
    (folder / "bounds.json").write_text(json.dumps(metadata))
    return metadata


THIN = Step("ngram.samples", 1, thin)
CUT = Step("ngram.ranges", 2, cut)


def choose_bounds(
    runner: Runner, counted: Sequence[StoredFolder], windows: int, sides: int, chosen: int | None
) -> list[list[Key]]:
    """Return each side's bounds. `windows` is the number on the side that has most.

    By default, a reducer gets neither too many windows nor more than one group of shards' worth.
    """
    by_size = math.ceil(windows / _WINDOWS_PER_PARTITION)
    partitions = chosen or max(2, by_size, len(in_groups(counted)))
    per_key = windows // min(_KEYS_PER_PARTITION * partitions, _MAX_KEYS) + 1
    files = [unit.file(SAMPLES) for unit in counted]
    samples = merge_down(runner, THIN, files, SAMPLES, sides=sides, windows_per_key=per_key)
    unit = runner.one(CUT, samples=samples, sides=sides, partitions=partitions)
    stand_ins = [[(index, 0) for index in range(partitions + 1)]] * sides  # For a plan.
    return [list(map(tuple, side)) for side in unit.metadata.get("bounds", stand_ins)]
