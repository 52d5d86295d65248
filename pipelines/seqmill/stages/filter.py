"""filter: a mask for each shard, which gives every dropped row its reason. No text is rewritten.

screen (map) applies the rules and hashes the rows that pass, duplicates (reduce) finds repeats
by hash partition, and mask (map) puts the two together with the held-out rows.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.hashing import hash_together
from seqcore.text.filters import FilterConfig, Reason, apply_rules, count_reasons
from seqcore.text.words import Words
from seqmill.job import Job
from seqmill.runner import Runner, Step
from seqmill.stages import holdout
from seqmill.stages.clean import ROWS, Cleaned, EvalPart, EvalSet
from seqmill.store import Facts, Output, Stored, Unkeyed, key_of
from seqmill.tables import (
    count_partitions,
    read_partition,
    read_table,
    read_words,
    rows_between,
    write_for_reducers,
    write_table,
)

log = logging.getLogger(__name__)

MASK = "mask.arrow"
_HASHES = "hashes.arrow"
_DUPLICATES = "duplicates.arrow"
_ROWS_PER_PARTITION = 4_000_000


@dataclass(frozen=True)
class KeptRows:
    """A cleaned shard seen through its mask."""

    shard: Stored
    mask: Stored

    def reasons(self) -> np.ndarray:
        reasons: np.ndarray = read_table(self.mask.path)["reason"].to_numpy()
        return reasons

    def read(self, rows: np.ndarray | None = None) -> tuple[np.ndarray, list[Words]]:
        """Return the lines and the sides of the kept rows, or of the rows given."""
        table = read_table(self.shard.path)
        if rows is None:
            rows = np.flatnonzero(self.reasons() == Reason.KEPT)
        return table["line"].to_numpy()[rows], [side.take(rows) for side in read_words(table)]


@dataclass(frozen=True)
class Filtered:
    kept: list[KeptRows]  # One for each training chunk.
    masks: list[Output]
    sets: list[EvalSet]  # The job's own, then the held-out ones.

    def parts(self, split: str) -> list[EvalPart]:
        return [part for each in self.sets if each.split == split for part in each.parts]


def screen(folder: Path, shard: Stored, rules: FilterConfig | None) -> None:
    table = read_table(shard.path)
    sides, reasons = read_words(table), table["reason"].to_numpy().copy()
    if rules:
        apply_rules(sides, rules, reasons)
    write_table(folder / MASK, pa.table({"reason": reasons}))
    rows = np.flatnonzero(reasons == Reason.KEPT).astype(np.int32)
    hashes = [side.hashes()[:, rows] for side in sides]
    high, low = hash_together(hashes)
    passed = pa.table({"row": rows, "high": high, "low": low, "source": hashes[0][0]})
    write_for_reducers(folder / _HASHES, passed, high)


def find_duplicates(folder: Path, hashes: Sequence[Stored], partition: int, of: int) -> None:
    parts = [read_partition(file.path, partition, of) for file in hashes]
    chunks = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part) for part in parts])
    high, low, rows = (pa.concat_tables(parts)[name].to_numpy() for name in ("high", "low", "row"))
    # The sort is stable, so the first of each run of equal rows is the first in job order.
    order = np.lexsort((low, high))
    repeats = np.sort(order[1:][(np.diff(high[order]) == 0) & (np.diff(low[order]) == 0)])
    write_table(folder / _DUPLICATES, pa.table({"chunk": chunks[repeats], "row": rows[repeats]}))


def make_mask(
    folder: Path,
    screened: Output,
    rows_so_far: Stored | None,
    duplicates: tuple[int, Sequence[Stored]],
    held_out: Stored | None,
    is_first_source: bool,
) -> Facts:
    """`rows_so_far` stands for this chunk and all before it, which alone decide its duplicates."""
    reasons = read_table(screened.path / MASK)["reason"].to_numpy().copy()
    if held_out:
        passed = read_table(screened.path / _HASHES)
        is_held = np.isin(passed["source"], read_table(held_out.path)["source"])
        reason = Reason.HOLDOUT if is_first_source else Reason.OVERLAP
        reasons[passed["row"].to_numpy()[is_held]] = reason
    chunk, partitions = duplicates
    for file in partitions:
        repeats = rows_between(read_table(file.path), "chunk", chunk, chunk + 1)
        reasons[repeats["row"].to_numpy()] = Reason.DUPLICATE
    write_table(folder / MASK, pa.table({"reason": reasons}))
    return {"rows": count_reasons(reasons)}


SCREEN = Step("filter.screen", 1, screen)
FIND_DUPLICATES = Step("filter.duplicates", 1, find_duplicates)
MAKE_MASK = Step("filter.mask", 1, make_mask)


def _hold_out(
    job: Job, runner: Runner, cleaned: Cleaned, hashes: Sequence[Stored], dedup: bool
) -> tuple[Stored | None, list[EvalSet]]:
    """Return the hashes of the held-out source texts, and the sets."""
    splits = [split for split in holdout.SPLITS if not job.data.splits[split]]
    chunks, rows = cleaned.sources[0].chunks, job.data.holdout
    if not splits or not chunks or rows == 0:
        return None, []
    output = runner.one(
        holdout.HOLD_OUT,
        hashes=hashes[: len(chunks)],
        shards=[shard.file(ROWS) for shard in cleaned.shards[: len(chunks)]],
        splits=splits,
        rows=rows,
        dedup=dedup,
    )
    if rows and (size := output.facts.get("size", rows)) < rows:
        log.warning("The first source is too small for data.holdout = %d; using %d.", rows, size)
    about = min(rows or holdout.DEFAULT_ROWS, sum(chunk.lines for chunk in chunks))
    return output.file(holdout.SOURCES), [
        EvalSet(split, split, [EvalPart(output.file(f"{split}.arrow"), chunks, about)])
        for split in splits
        if not output.digest or output.facts["rows"][split]
    ]


def _make_masks(job: Job, runner: Runner, cleaned: Cleaned) -> tuple[list[Output], list[EvalSet]]:
    dedup = job.filter.enabled and job.filter.dedup
    rules = replace(job.filter, dedup=True) if job.filter.enabled else None
    screened = runner.map(SCREEN, [{"shard": s.file(ROWS), "rules": rules} for s in cleaned.shards])
    hashes = [output.file(_HASHES) for output in screened]

    of = count_partitions(job.data.partitions, cleaned.lines, _ROWS_PER_PARTITION) if dedup else 0
    calls = [{"hashes": hashes, "partition": partition, "of": of} for partition in range(of)]
    duplicates = [output.file(_DUPLICATES) for output in runner.map(FIND_DUPLICATES, calls)]
    held_out, held_sets = _hold_out(job, runner, cleaned, hashes, dedup)

    calls, rows_so_far = [], None
    for index, output in enumerate(screened):
        if dedup:
            rows_so_far = Stored(output.path, key_of([rows_so_far, hashes[index]]))
        calls.append(
            {
                "screened": output,
                "rows_so_far": rows_so_far,
                "duplicates": Unkeyed((index, duplicates)),
                "held_out": held_out,
                "is_first_source": index < len(cleaned.sources[0].chunks),
            }
        )
    return runner.map(MAKE_MASK, calls), held_sets


def run(job: Job, runner: Runner, cleaned: Cleaned) -> Filtered:
    masks, held_sets = _make_masks(job, runner, cleaned)
    pairs = zip(cleaned.shards, masks, strict=True)
    kept = [KeptRows(shard.file(ROWS), mask.file(MASK)) for shard, mask in pairs]
    return Filtered(kept, masks, cleaned.sets + held_sets)
