"""The ngram stage: counts each shard's windows of tokens, and sums them by ranges of tokens.

The ranges are cut from samples of the counts, so that each reducer gets about the same work.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pyarrow as pa

from seqcore.base.errors import ConfigError
from seqcore.counted.ngram.counting import CountLevel, count_levels
from seqcore.counted.ngram.ranking import rank_partition, whole_ranking
from seqcore.counted.ngram.windows import Windows, count_windows
from seqmill.config.job import Job
from seqmill.engine.exchange import Key, Parts, Ranges, exchange, merge_down
from seqmill.engine.runner import Runner, Step
from seqmill.engine.stage import AnyStage, Stage
from seqmill.engine.tables import read_fields, side_columns, write_fields, write_table
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.encode.stage import Encoded, read_ids
from seqmill.stages.ngram.partitions import SAMPLES, choose_bounds, sample_table
from seqmill.stages.ngram.top_ngrams import TOP, limit_for, merge_top, read_merged, write_top
from seqmill.store import StoredFolder, StoredPath, UnitMetadata, local_paths

_KEY_COLUMNS = ("id_0", "id_1")
_USUAL_WINDOWS_PER_ROW = 20  # An estimate for a plan, which has not counted them yet.


@dataclass(frozen=True)
class NgramSettings:
    order: int
    sides: int
    partitions: int | None


@dataclass(frozen=True)
class NgramCounts:
    partitions: list[StoredFolder]
    top: Parts  # Between them, these files have the most frequent n-grams.

    def ranked(self, side: int, order: int) -> Iterator[list[int]]:
        """Yield each n-gram's ids and count by rank. The first ones come from no partition."""
        top = read_merged(self.top)[side, order]
        yield from top.tolist()
        if len(top) == limit_for(order):
            parts = (read_levels(level_files(each, side, order)) for each in self.partitions)
            yield from islice(whole_ranking(parts, order), len(top), None)


def _run_file(side: int, run: int) -> str:
    return f"side-{side}-run-{run}.arrow"


def _level_file(side: int, order: int) -> str:
    return f"side-{side}-order-{order}.arrow"


def level_files(partition: StoredFolder, side: int, order: int) -> list[StoredPath]:
    return [partition.file(_level_file(side, each)) for each in range(1, order + 1)]


def read_levels(files: Sequence[StoredPath]) -> list[CountLevel]:
    return [read_fields(path, CountLevel) for path in local_paths(files)]


def _as_table(windows: Windows) -> pa.Table:
    ids = {f"id_{place}": column for place, column in enumerate(windows.ids)}
    return pa.table(ids | {"count": windows.counts})


def _as_windows(table: pa.Table) -> Windows:
    ids = [column.to_numpy() for column in side_columns(table, "id")]
    return Windows(ids, table["count"].to_numpy())


def _merged(tables: Sequence[pa.Table]) -> Windows:
    return Windows.merge(list(map(_as_windows, tables)))


def count(folder: Path, shard: StoredFolder, order: int) -> UnitMetadata:
    """Write each side's sorted windows. A shard of long rows gives several files, called runs."""
    samples, sizes, runs = [], [], []
    for side, rows in enumerate(read_ids(shard.path)):
        lengths = []
        for run, windows in enumerate(count_windows(rows, order)):
            write_table(folder / _run_file(side, run), _as_table(windows))
            samples.append(sample_table(side, *windows.sample()))
            lengths.append(len(windows))
        sizes.append(sum(lengths))
        runs.append(len(lengths))
    write_table(folder / SAMPLES, pa.concat_tables(samples))
    return {"windows": max(sizes), "runs": runs}


def regroup(folder: Path, ranges: Ranges) -> None:
    ranges.pass_on(folder, lambda tables: _as_table(_merged(tables)))


def add_up(folder: Path, sides: Sequence[Ranges]) -> None:
    top = {}
    for side, ranges in enumerate(sides):
        levels = count_levels(_merged(ranges.read()))
        for order, level in enumerate(levels, start=1):
            write_fields(folder / _level_file(side, order), level)
            top[side, order] = rank_partition(levels[:order], limit_for(order))
        del levels  # Or they would add to the peak memory of the next side's sort.
    write_top(folder, top)


COUNT = Step("ngram.count", 3, count)
REGROUP = Step("ngram.exchange", 1, regroup)
ADD_UP = Step("ngram.sum", 3, add_up)
MERGE_TOP = Step("ngram.top", 1, merge_top)


def _exchange_side(
    runner: Runner, counted: Sequence[StoredFolder], side: int, bounds: Sequence[Key], order: int
) -> list[Ranges]:
    files = [
        unit.file(_run_file(side, run))
        for unit in counted
        for run in range(unit.metadata["runs"][side] if unit.digest else 1)
    ]
    keys = [bound[:order] for bound in bounds]  # A unigram's window has no second token.
    return exchange(runner, REGROUP, files, keys, _KEY_COLUMNS[:order]).partitions


def run(runner: Runner, settings: NgramSettings, cleaned: Cleaned, encoded: Encoded) -> NgramCounts:
    if cleaned.directions.are_several:
        problem = "has several, and n-grams are counted for one. Override it with one of them."
        raise ConfigError("directions", problem)
    calls = [{"shard": shard, "order": settings.order} for shard in encoded.shards]
    counted = runner.map(COUNT, calls, cleaned.origins)
    windows = sum(
        unit.metadata.get("windows", _USUAL_WINDOWS_PER_ROW * chunk.rows)
        for unit, chunk in zip(counted, cleaned.chunks, strict=True)
    )
    bounds = choose_bounds(runner, counted, windows, settings.sides, settings.partitions)
    by_side = [_exchange_side(runner, counted, *each, settings.order) for each in enumerate(bounds)]
    partitions = runner.map(ADD_UP, [{"sides": each} for each in zip(*by_side, strict=True)])
    top = merge_down(runner, MERGE_TOP, [each.file(TOP) for each in partitions], TOP)
    return NgramCounts(partitions, top)


STAGE = Stage(
    follows=("encode",),
    settings=lambda job: NgramSettings(
        job.ngram.order, len(job.resolved_directions.languages), job.data.partitions
    ),
    inputs=lambda results: (results[Cleaned], results[Encoded]),
    run=run,
    keys=("ngram.order", "data.partitions"),
)


def stage_for(job: Job) -> AnyStage:
    """A job that makes no model ends with the counts. Other jobs count only if they need to."""
    return replace(STAGE, on_demand=not job.model.is_none or job.resolved_directions.are_several)
