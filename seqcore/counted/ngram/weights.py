"""An n-gram model's file, which holds the concatenated partitions as vectors such as "own.3"."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from seqcore.base.errors import ConfigError
from seqcore.base.ragged import Ragged
from seqcore.base.tensor_file import LazyVector, map_vectors, write_vectors
from seqcore.counted.ngram.config import NgramConfig
from seqcore.counted.ngram.counting import count_rows
from seqcore.counted.ngram.model import NgramModel, TrieLevel
from seqcore.counted.ngram.smoothing import CorpusSums, SmoothedLevel, join_unigrams, smooth, tally

_MAX_PER_ORDER = 2**32 - 1

# Given an order, yields its n-grams one partition at a time, so that only one is in memory.
Parts = Callable[[int], Iterable[SmoothedLevel]]


def _starts(parts: Iterable[SmoothedLevel]) -> Iterator[np.ndarray]:
    running = np.zeros(1, np.uint32)
    yield running
    for part in parts:
        if len(part.followers):
            running = running[-1] + np.cumsum(part.followers, dtype=np.uint32)
            yield running


def write_weights(path: Path, parts: Parts, totals: CorpusSums, config: NgramConfig) -> list[int]:
    """Write the file, and return how many n-grams each order has."""
    unigrams, vectors, sizes = join_unigrams(parts(1), totals, config), {}, []

    def level(order: int) -> Iterable[SmoothedLevel]:
        return parts(order) if order > 1 else [unigrams]

    for order in range(1, config.order + 1):
        sizes.append(size := sum(len(p.words) for p in level(order)))
        if size > _MAX_PER_ORDER:
            raise ConfigError(
                "ngram.prune",
                f"leaves {size:,} {order}-grams, and a model holds {_MAX_PER_ORDER:,}; raise it",
            )
        vectors[f"words.{order}"] = LazyVector("I32", size, (p.words for p in level(order)))
        vectors[f"own.{order}"] = LazyVector("F32", size, (p.own for p in level(order)))
        if order < config.order:
            vectors[f"backoff.{order}"] = LazyVector("F32", size, (p.backoff for p in level(order)))
            vectors[f"starts.{order}"] = LazyVector("U32", size + 1, _starts(level(order)))
    write_vectors(path, vectors)
    return [sizes[0] - 1, *sizes[1:]]  # <pad> has an entry, but is not a unigram.


def write_model(path: Path, rows: Ragged, size: int, config: NgramConfig) -> None:
    """Estimate a model in this process, from rows of ids that are below `size`."""
    levels = count_rows(rows, config.order)
    totals = CorpusSums.of([tally(levels)], size, config)
    smoothed = list(smooth(levels, totals, config))
    write_weights(path, lambda order: [smoothed[order - 1]], totals, config)


def open_weights(path: Path, config: NgramConfig, size: int) -> NgramModel:
    """Memory-map the file of a model whose vocabulary has `size` entries."""
    vectors, levels = map_vectors(path), []
    for order in range(1, config.order + 1):
        words, own = vectors.pop(f"words.{order}"), vectors.pop(f"own.{order}")
        lengths = {size, len(words), len(own)}
        backoff = starts = np.empty(0)
        if order < config.order:
            backoff, starts = vectors.pop(f"backoff.{order}"), vectors.pop(f"starts.{order}")
            lengths, size = lengths | {len(backoff), len(starts) - 1}, int(starts[-1])
        if len(lengths) > 1:
            raise ValueError(f"its {order}-grams do not fit its vocabulary or each other")
        levels.append(TrieLevel(words, own, backoff, starts))
    if vectors:
        raise ValueError(f"it has n-grams beyond its order, {config.order}")
    is_stupid = config.smoothing == "stupid_backoff"
    return NgramModel(levels, not is_stupid, config.backoff if is_stupid else None)
