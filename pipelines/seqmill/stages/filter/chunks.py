"""The training chunks as the filter's steps see them, and running a step on some of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby

from seqcore.text.filters.config import FilterConfig
from seqmill.config.directions import Pair
from seqmill.engine.exchange import merge_down
from seqmill.engine.runner import Arguments, Runner, Step
from seqmill.sources.chunks import ScannedSource
from seqmill.sources.packs import Chunk
from seqmill.store import StoredFolder, StoredPath


@dataclass(frozen=True, eq=False)  # Hashed by identity, so that results can be looked up by chunk.
class TrainingChunk:
    raw: Chunk
    shard: StoredPath  # Its cleaned rows for `pair`.
    scanned: ScannedSource  # The source that it belongs to.
    rules: FilterConfig
    pair: Pair


def by_pair(chunks: Iterable[TrainingChunk]) -> dict[Pair, list[TrainingChunk]]:
    groups: dict[Pair, list[TrainingChunk]] = {}
    for chunk in chunks:
        groups.setdefault(chunk.pair, []).append(chunk)
    return groups


def by_source(chunks: Iterable[TrainingChunk]) -> list[list[TrainingChunk]]:
    """Group the chunks by their pair, and then by their source."""
    return [
        list(group)
        for own in by_pair(chunks).values()
        for _, group in groupby(own, lambda chunk: id(chunk.scanned))
    ]


def map_chunks(
    runner: Runner, step: Step, calls: Mapping[TrainingChunk, Arguments]
) -> dict[TrainingChunk, StoredFolder]:
    outputs = runner.map(step, list(calls.values()), [chunk.raw.origin() for chunk in calls])
    return dict(zip(calls, outputs, strict=True))


def merge_by_source(
    runner: Runner, step: Step, units: Mapping[TrainingChunk, StoredFolder], name: str
) -> list[tuple[list[TrainingChunk], StoredFolder]]:
    """Merge the units' files `name` for each source and pair. Return its chunks and its total."""
    groups = by_source(units)
    files = ([units[chunk].file(name) for chunk in group] for group in groups)
    calls = [{"parts": merge_down(runner, step, each, name)} for each in files]
    return list(zip(groups, runner.map(step, calls), strict=True))
