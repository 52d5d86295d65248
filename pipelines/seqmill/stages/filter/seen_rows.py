"""What a model and its ancestors were trained on, as Bloom filters in the model's folder.

A later job reads them, so that it holds out only rows that its parent and the champion never saw.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from seqcore.base.bloom_filter import BloomFilter
from seqcore.base.errors import require_format
from seqcore.base.prefetch import run_prefetched
from seqcore.text.columns import Words
from seqmill.engine.exchange import Parts, merge_chunks
from seqmill.engine.runner import Runner, Step
from seqmill.sources.files.digests import MAX_SHA256_BYTES
from seqmill.stages.filter.merging import CHUNKS_AHEAD
from seqmill.stages.filter.text_hashes import MatchRule, match_keys
from seqmill.store import StoredFolder, StoredPath

FORMAT = 1
RECORD = "seen/seen.json"
_HELD_OUT = "seen/held-out.arrow"
_BITS, _PARTIAL = "bits", "partial.npy"
_MAX_BYTES = 64 << 20
_USELESS_ERROR_RATE = 0.9  # A Bloom filter with more false hits than this is not stored.


class TrainingRows(Protocol):
    def read(self) -> tuple[np.ndarray, list[Words]]: ...


@dataclass(frozen=True)
class SeenRows:
    """The rows that one run was trained on."""

    task: str
    bloom: BloomFilter
    bits: StoredPath | None  # None if there were too many rows. Every row then counts as seen.

    def has(self, rows: pa.Table, match: MatchRule) -> np.ndarray:
        """Say which rows the run saw on either side, as a parent may translate the other way."""
        if not self.bits:
            return np.ones(len(rows), bool)
        bits = np.memmap(self.bits.path, np.uint8, "r")
        sides = [self.bloom.contains(bits, rows[name].to_numpy()) for name in match.value]
        return np.any(sides, axis=0)


@dataclass(frozen=True)
class HeldOutChoice:
    rows: StoredPath
    origin: str | None  # A digest of everything that decided the choice, except the champion.
    avoids_others: bool = False  # Whether it also avoided the rows of a model that is no ancestor.


@dataclass(frozen=True)
class TrainingHistory:
    """The training data of a model and of its ancestors."""

    runs: Sequence[SeenRows] = ()
    # For runs that left no record of their rows: the `file_marks` of all training files, by task.
    files: dict[str, list[str]] = field(default_factory=dict)
    held_out: HeldOutChoice | None = None  # The rows that the model itself held out.
    title: str = ""  # What messages call the model.

    def for_task(self, task: str) -> list[SeenRows]:
        """Return the runs for this task. A run for another task saw the texts, but no labels."""
        return [each for each in self.runs if each.task == task]


def file_marks(sha256: str, size: int, lines: int) -> list[str]:
    """Return what identifies a corpus file.

    A very large file may be recorded under either of two kinds of digest, so its size counts too.
    """
    return [sha256, f"{size} bytes in {lines} lines"] if size > MAX_SHA256_BYTES else [sha256]


def seen_by_any(runs: Sequence[SeenRows], rows: pa.Table, match: MatchRule) -> np.ndarray:
    is_seen = np.zeros(len(rows), bool)
    for each in runs:
        is_seen |= each.has(rows, match)
    return is_seen


def _contents(parts: Sequence[TrainingRows] | Parts, texts: int) -> Iterator[np.ndarray]:
    """Yield what each part adds to the filter: uint64 keys, or the uint8 bits of a whole filter."""
    if isinstance(parts, Parts):
        yield from map(np.load, parts.paths())
        return
    for _, sides in run_prefetched((part.read for part in parts), CHUNKS_AHEAD):
        columns = [column.to_numpy() for column in match_keys(sides[:texts]).columns]
        keys = np.sort(columns, axis=None)  # Many times faster than `np.unique`, which hashes.
        yield np.append(keys[:1], keys[1:][np.diff(keys) != 0])


def _bits(contents: Iterable[np.ndarray], bloom: BloomFilter) -> np.ndarray:
    bits = np.zeros(bloom.size, np.uint8)
    for each in contents:
        if each.dtype == np.uint8:
            bits |= each
        else:
            bloom.add(bits, each)
    return bits


def _keys_or_bits(contents: Iterator[np.ndarray], bloom: BloomFilter) -> np.ndarray:
    """Return whichever is smaller, since the bits for a few rows are as long as those for all."""
    first = []
    for each in contents:
        first.append(each)
        if sum(part.nbytes for part in first) >= bloom.size:
            return _bits(chain(first, contents), bloom)
    return np.concatenate(first)


def fill_part(
    folder: Path, parts: Sequence[TrainingRows] | Parts, texts: int, bloom: BloomFilter
) -> None:
    np.save(folder / _PARTIAL, _keys_or_bits(_contents(parts, texts), bloom))


def fill(
    folder: Path, parts: Sequence[TrainingRows] | Parts, texts: int, bloom: BloomFilter
) -> None:
    _bits(_contents(parts, texts), bloom).tofile(folder / _BITS)


def record_rows(
    runner: Runner, stage: str, task: str, parts: Sequence[TrainingRows], rows: int, texts: int
) -> SeenRows:
    """Build a Bloom filter of `parts`, which have `rows` rows in all, as units of `stage`."""
    bloom = BloomFilter.for_keys(2 * texts * rows, _MAX_BYTES)
    if bloom.error_rate > _USELESS_ERROR_RATE:
        return SeenRows(task, bloom, None)
    partial = Step(f"{stage}.partial_bloom", 1, fill_part)
    merged = merge_chunks(runner, partial, parts, _PARTIAL, texts=texts, bloom=bloom)
    unit = runner.one(Step(f"{stage}.bloom", 1, fill), parts=merged, texts=texts, bloom=bloom)
    return SeenRows(task, bloom, unit.file(_BITS))


def write_record(seen: TrainingHistory, path: Path) -> dict[str, Path]:
    """Write the record's JSON to `path`. Return all its files, by their names in a model folder."""
    files, runs = {RECORD: path}, []
    for index, each in enumerate(seen.runs):
        name = f"seen/{index}.bloom"
        runs.append({"task": each.task, "file": each.bits and name, **asdict(each.bloom)})
        if each.bits:
            files[name] = each.bits.path
    document = {"format": FORMAT, "runs": runs, "files": seen.files, "held_out": None}
    if choice := seen.held_out:
        files[_HELD_OUT] = choice.rows.path
        document |= {"held_out": choice.origin, "avoids_others": choice.avoids_others}
    path.write_text(json.dumps(document, indent=2) + "\n")
    return files


def read_record(folder: Path, home: StoredFolder) -> TrainingHistory | None:
    """Read a model folder's record. `home` is the stored copy of `folder`, which tasks can read."""
    if RECORD not in home.files:
        return None
    document = json.loads((folder / RECORD).read_bytes())
    require_format(document, FORMAT, folder / RECORD)
    runs = [
        SeenRows(
            each["task"],
            BloomFilter(each["size"], each["probes"], each["error_rate"]),
            home.file(each["file"]) if each["file"] else None,
        )
        for each in document["runs"]
    ]
    origin, avoids_others = document["held_out"], document.get("avoids_others", True)
    held_out = HeldOutChoice(home.file(_HELD_OUT), origin, avoids_others) if origin else None
    return TrainingHistory(runs, document["files"], held_out)
