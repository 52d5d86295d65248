"""The ngram stage: counts each shard's windows of tokens, and sums them by ranges of tokens.

The ranges are cut from samples of the counts, so that each reducer gets about the same work.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.counted.ngram.counting import CountLevel, count_levels
from seqcore.counted.ngram.windows import Windows, count_windows, partition_bounds
from seqmill.config.job import Job
from seqmill.engine.runner import Runner, Step
from seqmill.engine.stage import AnyStage, Stage
from seqmill.engine.tables import (
    count_partitions,
    read_fields,
    read_table,
    side_columns,
    write_fields,
    write_table,
)
from seqmill.stages.clean import Cleaned
from seqmill.stages.encode.stage import Encoded, read_ids
from seqmill.store import StoredFolder, StoredPath, UnitMetadata

_SAMPLES = "samples.arrow"
_BOUNDS = "bounds.arrow"
_WINDOWS_PER_PARTITION = 2_000_000
_USUAL_WINDOWS_PER_ROW = 20  # An estimate for a plan, which has not counted them yet.


@dataclass(frozen=True)
class NgramSettings:
    order: int
    sides: int
    partitions: int | None


@dataclass(frozen=True)
class NgramCounts:
    partitions: list[StoredFolder]


def _level_file(side: int, order: int) -> str:
    return f"side-{side}-order-{order}.arrow"


def level_files(partition: StoredFolder, side: int, order: int) -> list[StoredPath]:
    return [partition.file(_level_file(side, each)) for each in range(1, order + 1)]


def read_levels(files: Sequence[StoredPath]) -> list[CountLevel]:
    return [read_fields(each.path, CountLevel) for each in files]


def count(folder: Path, shard: StoredFolder, order: int) -> UnitMetadata:
    samples, sizes = [], []
    for side, rows in enumerate(read_ids(shard)):
        sizes.append(0)
        for run, windows in enumerate(count_windows(rows, order)):
            ids = {f"id_{place}": column for place, column in enumerate(windows.ids)}
            table = pa.table(ids | {"count": windows.counts})
            write_table(folder / f"side-{side}-run-{run}.arrow", table)
            keys, weights = windows.sample()
            sides = np.full(len(keys), side)
            samples.append(pa.table({"side": sides, "key": keys, "weight": weights}))
            sizes[side] += len(windows)
    write_table(folder / _SAMPLES, pa.concat_tables(samples))
    return {"windows": max(sizes)}


def cut(folder: Path, samples: Sequence[StoredPath], sides: int, partitions: int) -> None:
    table = pa.concat_tables(read_table(each.path) for each in samples)
    owners, keys, weights = (column.to_numpy() for column in table.columns)
    bounds = {
        f"side_{side}": partition_bounds(keys[owners == side], weights[owners == side], partitions)
        for side in range(sides)
    }
    write_table(folder / _BOUNDS, pa.table(bounds))


def _read_range(path: Path, low: int, high: int) -> Windows:
    """Return a copy of the range, as each memory-mapped file would add to the task's memory."""
    table = read_table(path)
    ids = [column.to_numpy() for column in side_columns(table, "id")]
    windows = Windows(ids, table["count"].to_numpy()).between(low, high)
    return Windows([column.copy() for column in windows.ids], windows.counts.copy())


def add_up(
    folder: Path, counted: Sequence[StoredFolder], bounds: StoredPath, partition: int
) -> None:
    for side, edges in enumerate(side_columns(read_table(bounds.path), "side")):
        low, high = edges[partition : partition + 2].to_pylist()
        runs = [c.file(n) for c in counted for n in c.files if n.startswith(f"side-{side}-")]
        windows = Windows.merge([_read_range(run.path, low, high) for run in runs])
        for order, level in enumerate(count_levels(windows), start=1):
            write_fields(folder / _level_file(side, order), level)


COUNT = Step("ngram.count", 2, count)
CUT = Step("ngram.ranges", 1, cut)
ADD_UP = Step("ngram.sum", 2, add_up)


def run(runner: Runner, settings: NgramSettings, cleaned: Cleaned, encoded: Encoded) -> NgramCounts:
    calls = [{"shard": shard, "order": settings.order} for shard in encoded.shards]
    counted = runner.map(COUNT, calls, cleaned.origins)
    windows = sum(
        unit.metadata.get("windows", _USUAL_WINDOWS_PER_ROW * chunk.rows)
        for unit, chunk in zip(counted, cleaned.chunks, strict=True)
    )
    total = count_partitions(settings.partitions, windows, _WINDOWS_PER_PARTITION)
    samples = [unit.file(_SAMPLES) for unit in counted]
    bounds = runner.one(CUT, samples=samples, sides=settings.sides, partitions=total)
    shared = {"counted": counted, "bounds": bounds.file(_BOUNDS)}
    return NgramCounts(runner.map(ADD_UP, [shared | {"partition": i} for i in range(total)]))


STAGE = Stage(
    follows=("encode",),
    settings=lambda job: NgramSettings(job.ngram.order, len(job.languages), job.data.partitions),
    inputs=lambda results: (results[Cleaned], results[Encoded]),
    run=run,
    keys=("ngram.order", "data.partitions"),
)


def stage_for(job: Job) -> AnyStage:
    """A job that makes no model ends with the counts. Other jobs count only if they need to."""
    return replace(STAGE, on_demand=not job.model.is_none)
