"""Measures each source's usual length ratio in each pair, from a histogram for each shard."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from seqcore.text.filters.length_ratios import UsualRatios, count_ratios
from seqcore.text.filters.reasons import Reason
from seqmill.engine.exchange import Parts
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, read_words
from seqmill.stages.filter.chunks import TrainingChunk, map_chunks, merge_by_source
from seqmill.store import StoredPath

_COUNTS, _USUAL = "counts.json", "usual.json"


def count(folder: Path, shard: StoredPath) -> None:
    table = read_table(shard.path)
    is_pair = table["reason"].to_numpy() == Reason.KEPT
    sides = [side.take(np.flatnonzero(is_pair)) for side in read_words(table)[:2]]
    (folder / _COUNTS).write_text(json.dumps(count_ratios(sides).tolist()))


def add_up(folder: Path, parts: Parts) -> None:
    total = np.sum([json.loads(path.read_bytes()) for path in parts.paths()], axis=0)
    (folder / _COUNTS).write_text(json.dumps(total.tolist()))
    (folder / _USUAL).write_text(json.dumps(asdict(UsualRatios.of(total))))


def read_usual(file: StoredPath) -> UsualRatios:
    return UsualRatios(**json.loads(file.path.read_bytes()))


COUNT = Step("filter.ratios", 1, count)
ADD_UP = Step("filter.usual_ratios", 2, add_up)


def measure(runner: Runner, chunks: Sequence[TrainingChunk]) -> dict[TrainingChunk, StoredPath]:
    """Return the usual ratios of each chunk's source and pair, if its rules need them."""
    wanted = [chunk for chunk in chunks if chunk.rules.enabled and chunk.rules.needs_usual_ratios]
    counted = map_chunks(runner, COUNT, {chunk: {"shard": chunk.shard} for chunk in wanted})
    totals = merge_by_source(runner, ADD_UP, counted, _COUNTS)
    return {chunk: total.file(_USUAL) for group, total in totals for chunk in group}
