"""What a model and its ancestors were trained on, as Bloom filters in the model's folder.

A later job reads them, so that it holds out only rows that its parent and the champion never saw.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from seqcore.base.bloom_filter import BloomFilter
from seqcore.base.errors import require_format
from seqcore.text.columns import Words
from seqmill.engine.runner import Runner, Step
from seqmill.stages.filter.text_hashes import MatchRule, match_keys
from seqmill.store import StoredFolder, StoredPath

FORMAT = 1
RECORD = "seen/seen.json"
_HELD_OUT = "seen/held-out.arrow"
_BITS = "bits"
_MAX_BYTES = 64 << 20
_FILES_PER_TASK = 16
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


@dataclass(frozen=True)
class TrainingHistory:
    """The training data of a model and of its ancestors."""

    runs: Sequence[SeenRows] = ()
    # For runs that left no record of their rows: the SHA-256 of each training file, by task.
    files: dict[str, list[str]] = field(default_factory=dict)
    held_out: HeldOutChoice | None = None  # The rows that the model itself held out.
    title: str = ""  # What messages call the model.

    def for_task(self, task: str) -> list[SeenRows]:
        """Return the runs for this task. A run for another task saw the texts, but no labels."""
        return [each for each in self.runs if each.task == task]


def seen_by_any(runs: Sequence[SeenRows], rows: pa.Table, match: MatchRule) -> np.ndarray:
    is_seen = np.zeros(len(rows), bool)
    for each in runs:
        is_seen |= each.has(rows, match)
    return is_seen


def fill(folder: Path, parts: Sequence[TrainingRows], texts: int, bloom: BloomFilter) -> None:
    bits = np.zeros(bloom.size, np.uint8)
    for part in parts:
        keys = match_keys(part.read()[1][:texts])
        bloom.add(bits, np.unique([column.to_numpy() for column in keys.columns]))
    bits.tofile(folder / _BITS)


def merge(folder: Path, parts: Sequence[StoredPath]) -> None:
    bits = np.fromfile(parts[0].path, np.uint8)
    for part in parts[1:]:
        bits |= np.fromfile(part.path, np.uint8)
    bits.tofile(folder / _BITS)


def _groups(items: Sequence[object]) -> Iterator[Sequence[object]]:
    return (items[at : at + _FILES_PER_TASK] for at in range(0, len(items), _FILES_PER_TASK))


def record_rows(
    runner: Runner, stage: str, task: str, parts: Sequence[TrainingRows], rows: int, texts: int
) -> SeenRows:
    """Build a Bloom filter of `parts`, which have `rows` rows in all, as units of `stage`."""
    bloom = BloomFilter.for_keys(2 * texts * rows, _MAX_BYTES)
    if bloom.error_rate > _USELESS_ERROR_RATE:
        return SeenRows(task, bloom, None)
    calls = [{"parts": each, "texts": texts, "bloom": bloom} for each in _groups(parts)]
    outputs = runner.map(Step(f"{stage}.bloom", 1, fill), calls)
    while len(outputs) > 1:
        calls = [{"parts": each} for each in _groups([one.file(_BITS) for one in outputs])]
        outputs = runner.map(Step(f"{stage}.merged_bloom", 1, merge), calls)
    return SeenRows(task, bloom, outputs[0].file(_BITS))


def write_record(seen: TrainingHistory, path: Path) -> dict[str, Path]:
    """Write the record's JSON to `path`. Return all its files, by their names in a model folder."""
    files, runs = {RECORD: path}, []
    for index, each in enumerate(seen.runs):
        name = f"seen/{index}.bloom"
        runs.append({"task": each.task, "file": each.bits and name, **asdict(each.bloom)})
        if each.bits:
            files[name] = each.bits.path
    if seen.held_out:
        files[_HELD_OUT] = seen.held_out.rows.path
    origin = seen.held_out and seen.held_out.origin
    document = {"format": FORMAT, "runs": runs, "files": seen.files, "held_out": origin}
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
    origin = document["held_out"]
    held_out = HeldOutChoice(home.file(_HELD_OUT), origin) if origin else None
    return TrainingHistory(runs, document["files"], held_out)
