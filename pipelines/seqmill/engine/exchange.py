"""Regroups the rows of many files by key, in tasks that each read and write only a few files.

A task reads at most FAN_IN files, combines their rows, and writes at most FAN_IN files, one for
each range of keys. The next level does the same within each range, until one reducer can take it.
Every task is a unit of the store, so an exchange is checked, resumed and reused like other work.

An exchange with a single range is a merge tree, which `merge_down` and `merge` build.
"""

import math
import mmap
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import memory_map, write_table
from seqmill.store import StoredFolder, StoredPath, local_paths

T = TypeVar("T")
Key = tuple[int, ...]  # A value for each key column.

FAN_IN = 32
BUCKET = "bucket"  # The key column of an exchange by hash.
_BUCKETS = 2**16


@dataclass(frozen=True)
class Parts:
    """The files, or whole units, that one task reads. There are at most FAN_IN, in job order."""

    files: Sequence[StoredPath]
    # How many of the original files stand behind each part, so part i starts at i * span. Number
    # chunks from the task's first one, and a unit stays valid wherever its chunks move.
    span: int = 1

    def paths(self) -> Iterator[Path]:
        """Yield each part's local path, while the next ones download."""
        return local_paths(self.files)


@dataclass(frozen=True)
class Ranges:
    """Arrow files that are sorted by `columns`, and the ranges of keys that one task takes."""

    parts: Parts
    columns: tuple[str, ...]
    bounds: Sequence[Key]  # Each range runs from one bound up to, but not including, the next.

    def each_range(self) -> Iterator[list[pa.Table]]:
        """Yield, for each range, its rows from every part."""
        maps = list(map(memory_map, self.parts.paths()))
        tables = [pa.ipc.open_stream(pa.py_buffer(each)).read_all() for each in maps]
        for low, high in pairwise(self.bounds):
            yield [self._between(table, low, high) for table in tables]
            for each in maps:  # Pages that were read count as the task's memory until dropped.
                each.madvise(mmap.MADV_DONTNEED)

    def read(self) -> list[pa.Table]:
        """Return a reducer's rows from every part. A reducer has exactly one range."""
        [tables] = self.each_range()
        return tables

    def pass_on(
        self,
        folder: Path,
        combine: Callable[[list[pa.Table]], pa.Table],
        compression: str | None = None,
    ) -> None:
        """Write a file for each range. `combine` must return its rows sorted by key."""
        for index, tables in enumerate(self.each_range()):
            write_table(folder / numbered_file(index), combine(tables), compression)

    def _between(self, table: pa.Table, low: Key, high: Key) -> pa.Table:
        columns, rows = [table[name].to_numpy() for name in self.columns], range(len(table))
        start, end = (
            bisect_left(rows, bound, key=lambda row: tuple(int(each[row]) for each in columns))
            for bound in (low, high)
        )
        return table[start:end]


def numbered_file(index: int) -> str:
    return f"{index}.arrow"


@dataclass(frozen=True, eq=False)  # Hashed by identity, so that replies can be listed by task.
class ExchangeTask:
    """A task as the driver sees it, or a whole range with too many files to be one yet."""

    ranges: Ranges
    senders: Sequence["ExchangeTask | int"]  # Who wrote each part: a task, or the nth map task.


@dataclass(frozen=True)
class Exchanged:
    levels: list[dict[ExchangeTask, StoredFolder]]  # The tasks that ran, and their units.
    reducers: list[ExchangeTask]  # In key order. The caller runs them.

    @property
    def partitions(self) -> list[Ranges]:
        return [reducer.ranges for reducer in self.reducers]


def in_groups(items: Sequence[T]) -> list[Sequence[T]]:
    """Split the items into runs of FAN_IN. Appending an item changes only the last run."""
    return [items[start : start + FAN_IN] for start in range(0, len(items), FAN_IN)]


def _subranges(bounds: Sequence[Key]) -> list[Sequence[Key]]:
    """Divide the partitions between these bounds into at most FAN_IN even runs."""
    partitions = len(bounds) - 1
    count = min(partitions, FAN_IN)
    edges = (partitions * index // count for index in range(count + 1))
    return [bounds[first : last + 1] for first, last in pairwise(edges)]


def _tasks_for(whole: ExchangeTask) -> Iterator[ExchangeTask]:
    """Share out a range's files between tasks, each of which splits its own into the subranges."""
    ranges, parts = whole.ranges, whole.ranges.parts
    bounds = [*(each[0] for each in _subranges(ranges.bounds)), ranges.bounds[-1]]
    for files, senders in zip(in_groups(parts.files), in_groups(whole.senders), strict=True):
        yield ExchangeTask(Ranges(Parts(files, parts.span), ranges.columns, bounds), senders)


def _next_level(
    whole: ExchangeTask, senders: Sequence[ExchangeTask], units: dict[ExchangeTask, StoredFolder]
) -> Iterator[ExchangeTask]:
    """Yield each subrange of `whole`, with the files that the senders wrote for it."""
    span = whole.ranges.parts.span * FAN_IN
    for index, bounds in enumerate(_subranges(whole.ranges.bounds)):
        parts = Parts([units[each].file(numbered_file(index)) for each in senders], span)
        yield ExchangeTask(Ranges(parts, whole.ranges.columns, bounds), senders)


def _is_one_task(whole: ExchangeTask) -> bool:
    """Say whether a reducer can take the range as it is: one partition, in few enough files."""
    return len(whole.senders) <= FAN_IN and len(whole.ranges.bounds) == 2


def exchange(
    runner: Runner,
    step: Step,
    files: Sequence[StoredPath],
    bounds: Sequence[Key],
    columns: tuple[str, ...] = (BUCKET,),
) -> Exchanged:
    """Bring together the rows of each partition, which lies between two of the `bounds`.

    The files must be sorted by `columns`. `step.make(folder, ranges)` is the task of every level,
    and calls `ranges.pass_on`.
    """
    everything = ExchangeTask(Ranges(Parts(files), columns, bounds), range(len(files)))
    if len(files) <= FAN_IN and len(bounds) - 1 <= FAN_IN:
        # So few reducers can each take their rows from the files, which saves a stored copy.
        own = (replace(everything.ranges, bounds=each) for each in pairwise(bounds))
        return Exchanged([], [replace(everything, ranges=each) for each in own])
    levels, wholes = [], [everything]
    while tasks := {w: list(_tasks_for(w)) for w in wholes if not _is_one_task(w)}:
        level = [task for each in tasks.values() for task in each]
        outputs = runner.map(step, [{"ranges": task.ranges} for task in level])
        levels.append(units := dict(zip(level, outputs, strict=True)))
        wholes = [
            each
            for whole in wholes
            for each in (_next_level(whole, tasks[whole], units) if whole in tasks else [whole])
        ]
    return Exchanged(levels, wholes)


def sorted_by_bucket(table: pa.Table, hashes: np.ndarray) -> pa.Table:
    """Add each row's hash bucket and sort by it, so that a file suits any number of partitions."""
    buckets = (hashes >> np.uint64(48)).astype(np.uint16)
    order = np.argsort(buckets, kind="stable")
    return table.take(order).append_column(BUCKET, pa.array(buckets[order]))


def bucket_bounds(files: int, partitions: int | None) -> list[Key]:
    """Divide the hash buckets evenly. By default, a reducer gets at most FAN_IN files' worth.

    The default is a power of two, so that the bounds change only when the corpus doubles.
    """
    count = partitions or min(2 ** (math.ceil(files / FAN_IN) - 1).bit_length(), _BUCKETS)
    return [(_BUCKETS * index // count,) for index in range(count + 1)]


def merge_down(
    runner: Runner, step: Step, files: Sequence[StoredPath], name: str | None = None, **shared: Any
) -> Parts:
    """Merge files in groups until one task can read those that are left.

    `step.make(folder, parts, **shared)` merges `Parts` into the file `name`, or else into a whole
    unit, that it can read again.
    """
    span = 1
    while len(files) > FAN_IN:
        calls = [{"parts": Parts(group, span), **shared} for group in in_groups(files)]
        files = [unit.file(name) if name else unit for unit in runner.map(step, calls)]
        span *= FAN_IN
    return Parts(files, span)


def merge(
    runner: Runner, step: Step, files: Sequence[StoredPath], name: str | None = None, **shared: Any
) -> StoredFolder:
    """Merge files into one unit, with a step such as `merge_down` takes."""
    return runner.one(step, parts=merge_down(runner, step, files, name, **shared), **shared)


def merge_chunks(
    runner: Runner, step: Step, chunks: Sequence[T], name: str, **shared: Any
) -> Sequence[T] | Parts:
    """Merge in groups until one task can read what is left, which may be the chunks themselves.

    The first level reads the chunks' own files, so no chunk needs a task to itself.
    `step.make(folder, parts, **shared)` merges chunks, or else `Parts`, into the file `name`.
    """
    if len(groups := in_groups(chunks)) <= 1:
        return chunks
    units = runner.map(step, [{"parts": group, **shared} for group in groups])
    return merge_down(runner, step, [unit.file(name) for unit in units], name, **shared)
