"""Estimates an n-gram model from the partitions of counts, in four steps.

The train stage uses it for an n-gram job, and the evaluate stage for a translator's baseline.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from seqcore.counted.ngram import smoothing
from seqcore.counted.ngram.config import NgramConfig
from seqcore.counted.ngram.smoothing import CorpusSums, PartitionSums, SmoothedLevel
from seqcore.counted.ngram.weights import write_weights
from seqcore.inference.model_folder import WEIGHTS_FILE
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_fields, write_fields
from seqmill.stages.ngram.stage import level_files, read_levels
from seqmill.stages.vocab.stage import Vocabularies
from seqmill.store import StoredFolder, StoredPath, UnitMetadata

_SUMS = "sums.safetensors"


def tally(folder: Path, levels: Sequence[StoredPath]) -> None:
    save_file(vars(smoothing.tally(read_levels(levels))), folder / _SUMS)


def total(
    folder: Path, tallies: Sequence[StoredFolder], vocabularies: Vocabularies, config: NgramConfig
) -> None:
    parts = (PartitionSums(**load_file(each.path / _SUMS)) for each in tallies)
    size = len(vocabularies.load()[-1].vocabulary)
    save_file(vars(CorpusSums.of(parts, size, config)), folder / _SUMS)


def smooth(
    folder: Path, levels: Sequence[StoredPath], totals: StoredFolder, config: NgramConfig
) -> None:
    sums = CorpusSums(**load_file(totals.path / _SUMS))
    for order, part in enumerate(smoothing.smooth(read_levels(levels), sums, config), start=1):
        write_fields(folder / f"order-{order}.arrow", part)


def join(
    folder: Path, smoothed: Sequence[StoredFolder], totals: StoredFolder, config: NgramConfig
) -> UnitMetadata:
    def parts(order: int) -> Iterator[SmoothedLevel]:
        return (read_fields(each.path / f"order-{order}.arrow", SmoothedLevel) for each in smoothed)

    sums = CorpusSums(**load_file(totals.path / _SUMS))
    metadata: UnitMetadata = {"ngrams": write_weights(folder / WEIGHTS_FILE, parts, sums, config)}
    if config.smoothing == "kneser_ney":
        metadata["discounts"] = sums.discounts[:, 1:].round(6).tolist()
        metadata["fallback_orders"] = (np.flatnonzero(sums.is_fallback) + 1).tolist()
    return metadata


def run(
    runner: Runner,
    stage: str,
    counts: Sequence[StoredFolder],
    vocabularies: Vocabularies,
    config: NgramConfig,
) -> StoredFolder:
    """Return the unit with the weights of a model of the last side. It counts towards `stage`."""
    side = len(vocabularies.splittings) - 1
    calls = [{"levels": level_files(partition, side, config.order)} for partition in counts]
    tallies = runner.map(Step(f"{stage}.tally", 1, tally), calls)
    totals = runner.one(
        Step(f"{stage}.total", 1, total), tallies=tallies, vocabularies=vocabularies, config=config
    )
    shared = {"totals": totals, "config": config}
    smoothed = runner.map(Step(f"{stage}.smooth", 1, smooth), [call | shared for call in calls])
    return runner.one(Step(f"{stage}.join", 1, join), smoothed=smoothed, **shared)
