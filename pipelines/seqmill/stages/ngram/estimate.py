"""Estimates an n-gram model from the partitions of counts, as the train stage of an n-gram job.

Each partition is tallied and later smoothed by a task of its own. A merge tree adds up the tallies,
which are no larger than the vocabulary, and another joins the smoothed partitions.
"""

import mmap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from safetensors.numpy import load_file, save_file

from seqcore.counted.ngram import smoothing
from seqcore.counted.ngram.config import NgramConfig
from seqcore.counted.ngram.smoothing import CorpusSums, PartitionSums, SmoothedLevel
from seqcore.counted.ngram.weights import write_weights
from seqcore.inference.model_folder import WEIGHTS_FILE
from seqmill.engine.exchange import Parts, merge_down
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import memory_map, write_fields
from seqmill.stages.ngram.stage import level_files, read_levels
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import StoredFolder, StoredPath, UnitMetadata, local_paths

_SUMS = "sums.safetensors"


def tally(folder: Path, levels: Sequence[StoredPath]) -> None:
    save_file(vars(smoothing.tally(read_levels(levels))), folder / _SUMS)


def _read_tallies(units: Iterable[StoredPath]) -> Iterator[PartitionSums]:
    return (PartitionSums(**load_file(path / _SUMS)) for path in local_paths(units))


def add_tallies(folder: Path, parts: Parts) -> None:
    save_file(vars(smoothing.add_tallies(_read_tallies(parts.files))), folder / _SUMS)


def total(
    folder: Path, tallies: Sequence[StoredPath], vocabularies: Vocabularies, config: NgramConfig
) -> None:
    size = len(vocabularies.load_with_own_ids()[-1].vocabulary)
    save_file(vars(CorpusSums.of(_read_tallies(tallies), size, config)), folder / _SUMS)


def _order_file(order: int) -> str:
    return f"order-{order}.arrow"


def smooth(
    folder: Path, levels: Sequence[StoredPath], totals: StoredFolder, config: NgramConfig
) -> None:
    sums = CorpusSums(**load_file(totals.path / _SUMS))
    for order, part in enumerate(smoothing.smooth(read_levels(levels), sums, config), start=1):
        write_fields(folder / _order_file(order), part)


def _map_orders(units: Iterable[StoredPath], orders: int) -> dict[int, list[mmap.mmap]]:
    """Fetch each unit once, and return each order's files. A mapped file outlives the cache."""
    files: dict[int, list[mmap.mmap]] = {order: [] for order in range(1, orders + 1)}
    for path in local_paths(units):
        for order, maps in files.items():
            maps.append(memory_map(path / _order_file(order)))
    return files


def _open_stream(file: mmap.mmap) -> pa.RecordBatchReader:
    return pa.ipc.open_stream(pa.py_buffer(file))


def _each_partition(files: Iterable[mmap.mmap]) -> Iterator[pa.RecordBatch]:
    for file in files:
        for batch in _open_stream(file):
            yield batch
            file.madvise(mmap.MADV_DONTNEED)  # Or the task would end up holding the whole model.


def concatenate(folder: Path, parts: Parts, orders: int) -> None:
    """Join units of smoothed n-grams, with an Arrow record batch for each partition."""
    for order, files in _map_orders(parts.files, orders).items():
        schemas = [_open_stream(file).schema for file in files]
        schema = pa.unify_schemas(schemas, promote_options="permissive")  # The widest of each type.
        with pa.ipc.new_stream(str(folder / _order_file(order)), schema) as writer:
            for batch in _each_partition(files):
                writer.write_batch(batch.cast(schema))


def join(
    folder: Path, smoothed: Sequence[StoredPath], totals: StoredFolder, config: NgramConfig
) -> UnitMetadata:
    """Write the model's one file. All of its bytes stream through this task."""
    files = _map_orders(smoothed, config.order)

    def parts(order: int) -> Iterator[SmoothedLevel]:
        for batch in _each_partition(files[order]):
            yield SmoothedLevel(*(column.to_numpy() for column in batch.columns))

    sums = CorpusSums(**load_file(totals.path / _SUMS))
    metadata: UnitMetadata = {"ngrams": write_weights(folder / WEIGHTS_FILE, parts, sums, config)}
    if config.smoothing == "kneser_ney":
        metadata["discounts"] = sums.discounts[:, 1:].round(6).tolist()
        metadata["fallback_orders"] = (np.flatnonzero(sums.is_fallback) + 1).tolist()
    return metadata


TALLY = Step("train.tally", 1, tally)
ADD_TALLIES = Step("train.add_tallies", 1, add_tallies)
TOTAL = Step("train.total", 1, total)
SMOOTH = Step("train.smooth", 2, smooth)
CONCATENATE = Step("train.concatenate", 1, concatenate)
JOIN = Step("train.join", 2, join)


def run(
    runner: Runner, counts: Sequence[StoredFolder], vocabularies: Vocabularies, config: NgramConfig
) -> StoredFolder:
    """Return the unit with the model's weights."""
    calls = [{"levels": level_files(partition, 0, config.order)} for partition in counts]
    tallies = merge_down(runner, ADD_TALLIES, runner.map(TALLY, calls))
    totals = runner.one(TOTAL, tallies=tallies.files, vocabularies=vocabularies, config=config)
    shared = {"totals": totals, "config": config}
    smoothed = runner.map(SMOOTH, [call | shared for call in calls])
    joined = merge_down(runner, CONCATENATE, smoothed, orders=config.order)
    return runner.one(JOIN, smoothed=joined.files, **shared)
