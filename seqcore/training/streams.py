"""Which stretches of running text make each update.

A window's rows, each with its <eos>, form a ring that is opened at a random place. So an epoch
predicts every token once, and no two epochs cut the text alike.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seqcore.base.ragged import Ragged, offsets_of
from seqcore.tokenizers.special_tokens import EOS, PAD
from seqcore.training.batching import Position, Shard, ShuffleWindow, load_windows

_MOST_BLANK_LINES = 2


def with_blank_lines(rows: Ragged, has_text: np.ndarray) -> Ragged:
    """Spread the rows over the lines that have text, and leave empty rows where it breaks."""
    gaps = (np.diff(np.flatnonzero(has_text), prepend=-1) - 1).clip(0, _MOST_BLANK_LINES)
    return Ragged(rows.values, np.append(np.repeat(rows.offsets[:-1], gaps + 1), len(rows.values)))


@dataclass(frozen=True)
class TextStreams:
    inputs: np.ndarray  # (rows, time)
    targets: np.ndarray  # What follows each input, or <pad>.
    goes_on: bool  # Each row continues the same row of the update before.


def _ring(window: ShuffleWindow) -> np.ndarray:
    """A shard that weighs less than its entries gives one unbroken share of its text."""
    text = window.sides[0].framed(last=EOS)
    parts = np.split(text.values, text.offsets[offsets_of(np.array(window.rows))[1:-1]])
    for index, (part, chance) in enumerate(zip(parts, window.chances, strict=True)):
        if chance < 1:
            start = window.random.integers(len(part))
            parts[index] = np.roll(part, -start)[: max(round(chance * len(part)), 1)]
    ring = np.concatenate(parts)
    return np.roll(ring, window.random.integers(len(ring)))


def _cuts(total: int, most: int) -> np.ndarray:
    """Return the edges of parts of nearly one size, since a small last one would be noisy."""
    parts = -(-total // most)
    return total * np.arange(parts + 1) // parts


def plan_stretches(
    shards: Sequence[Shard],
    rows: int,
    length: int,
    is_consecutive: bool,
    seed: int,
    start: Position,
) -> Iterator[tuple[TextStreams, Position]]:
    """Yield without end up to `rows` stretches of up to `length` tokens, and the next position."""
    for window in load_windows(shards, seed, start):
        ring = _ring(window)
        stretches = -(-len(ring) // length)
        if is_consecutive:
            lanes = min(rows, stretches)
            span = -(-len(ring) // lanes)
            starts, cuts = np.arange(lanes) * span, _cuts(span, length)
        else:
            starts, cuts = window.random.permutation(stretches) * length, _cuts(stretches, rows)
        for index in range(window.start.batch, len(cuts) - 1):
            first, last = cuts[index : index + 2]
            if is_consecutive:
                places = starts[:, None] + np.arange(first, last)
            else:
                places = starts[first:last, None] + np.arange(length)
            targets = np.where(places < len(ring), ring[places % len(ring)], PAD)
            found = TextStreams(
                ring[(places - 1) % len(ring)], targets, is_consecutive and index > 0
            )
            yield found, window.after(index)
