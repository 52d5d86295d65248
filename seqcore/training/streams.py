"""Plans which segments of running text go into each update.

A window's rows, each with its <eos>, form a ring that is cut open at a random position. So an epoch
predicts every token once, and each epoch cuts the text differently.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seqcore.base.ragged import Ragged, offsets_of
from seqcore.tokenizers.special_tokens import EOS, PAD
from seqcore.training.batching import (
    LoadAll,
    Position,
    Shard,
    ShuffleWindow,
    load_alone,
    prepared_windows,
)

_MAX_BLANK_LINES = 2


def with_blank_lines(rows: Ragged, has_text: np.ndarray) -> Ragged:
    """Insert empty rows where the corpus had blank lines. `has_text` has a flag for each line."""
    gaps = (np.diff(np.flatnonzero(has_text), prepend=-1) - 1).clip(0, _MAX_BLANK_LINES)
    return Ragged(rows.values, np.append(np.repeat(rows.offsets[:-1], gaps + 1), len(rows.values)))


@dataclass(frozen=True)
class TextSegments:
    inputs: np.ndarray  # (rows, time)
    targets: np.ndarray  # The token after each input, or <pad>.
    is_continuation: bool  # Each row continues the same row of the previous update.


def _ring(window: ShuffleWindow) -> np.ndarray:
    """Return the window's text. A shard that is used only in part gives one contiguous span."""
    text = window.sides[0].framed(last=EOS)
    parts = np.split(text.values, text.offsets[offsets_of(np.array(window.rows))[1:-1]])
    for index, (part, share) in enumerate(zip(parts, window.keep_probabilities, strict=True)):
        if share < 1:
            start = window.random.integers(len(part))
            parts[index] = np.roll(part, -start)[: max(round(share * len(part)), 1)]
    ring = np.concatenate(parts)
    return np.roll(ring, window.random.integers(len(ring)))


def _even_cuts(total: int, max_size: int) -> np.ndarray:
    """Return the edges of parts of nearly equal size, since a small last batch would be noisy."""
    parts = -(-total // max_size)
    return total * np.arange(parts + 1) // parts


def plan_segments(
    shards: Sequence[Shard],
    rows: int,
    length: int,
    is_consecutive: bool,
    seed: int,
    start: Position,
    load_all: LoadAll = load_alone,
) -> Iterator[tuple[TextSegments, Position]]:
    """Yield up to `rows` segments of up to `length` tokens, and the next position, without end."""
    for window, ring in prepared_windows(shards, seed, start, load_all, _ring):
        segments = -(-len(ring) // length)
        if is_consecutive:
            streams = min(rows, segments)
            span = -(-len(ring) // streams)
            starts, cuts = np.arange(streams) * span, _even_cuts(span, length)
        else:
            starts, cuts = window.random.permutation(segments) * length, _even_cuts(segments, rows)
        for index in range(window.start.batch, len(cuts) - 1):
            first, last = cuts[index : index + 2]
            if is_consecutive:
                indices = starts[:, None] + np.arange(first, last)
            else:
                indices = starts[first:last, None] + np.arange(length)
            targets = np.where(indices < len(ring), ring[indices % len(ring)], PAD)
            inputs, is_continuation = ring[(indices - 1) % len(ring)], is_consecutive and index > 0
            yield TextSegments(inputs, targets, is_continuation), window.after(index)
