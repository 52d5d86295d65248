"""Cuts a worker's rows into micro-batches, and lays each out as its device's attention needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from seqcore.base.ragged import Ragged
from seqcore.models.devices import to_device
from seqcore.models.packing import PackedTokens
from seqcore.tokenizers.special_tokens import PAD
from seqcore.training.batching import sorted_batches

Shape = tuple[int, ...]  # The number of tokens on each side.

_SHAPE_MULTIPLE, _HEADROOM = 256, 1.03
# A batch that leaves more of a shape empty gets a smaller one, until there are this many shapes.
_MIN_FILL, _ENOUGH_SHAPES = 0.75, 3
_FILLER_ROW = 128  # One block of the attention kernel.


@dataclass(frozen=True)
class StaticShapes:
    """The few shapes that batches are padded to, since each new one takes a compilation."""

    known: list[Shape] = field(default_factory=list)

    def fit(self, needed: Shape) -> Shape:
        fitting = [shape for shape in self.known if np.all(np.greater_equal(shape, needed))]
        steps = np.ceil(np.multiply(needed, _HEADROOM) / _SHAPE_MULTIPLE).astype(int)
        own = steps * _SHAPE_MULTIPLE
        if fitting:
            best = min(fitting, key=sum)
            if own.sum() >= _MIN_FILL * sum(best) or len(self.known) >= _ENOUGH_SHAPES:
                return best
        else:  # A shape that is too small on one side never shrinks on the other.
            own = np.max([own, *self.known], axis=0)
        self.known.append(tuple(own.tolist()))
        return self.known[-1]


def _with_less_padding(rows: np.ndarray, sizes: np.ndarray, cost: int) -> list[np.ndarray]:
    """Cut rows that are sorted by size, wherever a cut saves more than `cost` tokens of padding."""
    saved = (sizes[rows[-1]] - sizes[rows]) * np.arange(1, len(rows) + 1)
    if saved.max() <= cost:
        return [rows]
    halves = np.split(rows, [saved.argmax() + 1])
    return [part for half in halves for part in _with_less_padding(half, sizes, cost)]


def padding_cost(device: torch.device) -> int:
    """Return how many tokens take as long as a further pass through a published network does."""
    return 96 if device.type == "cpu" else 4096


@dataclass(frozen=True)
class Packer:
    """Packs rows end to end, or with `is_padded` as a matrix.

    With `shapes`, packed rows are filled up to a static shape, for variable-length attention.
    """

    device: torch.device
    tokens: int = 4096  # The most in a micro-batch.
    is_padded: bool = False
    shapes: StaticShapes | None = None
    width: int = 0  # The least width of a matrix.
    counts_padding: bool = False  # The network pads packed rows, so that counts towards `tokens`.
    pass_cost: int | None = None  # If set, a micro-batch is cut where that saves this much padding.

    def split(self, sizes: np.ndarray) -> list[np.ndarray]:
        """Return the indices of each micro-batch's rows."""
        if not self.shapes:
            is_padded = self.is_padded or self.counts_padding
            batches = sorted_batches(sizes.clip(min=self.width), self.tokens, is_padded)
            if self.pass_cost is None:
                return batches
            return [part for x in batches for part in _with_less_padding(x, sizes, self.pass_cost)]
        # Rows are dealt out by size, so that the micro-batches are alike and share one shape.
        count = min(-(-int(sizes.sum()) // max(self.tokens, 1)), len(sizes))
        order = np.argsort(sizes, kind="stable")
        return [order[first::count] for first in range(count)]

    def pack(self, *sides: Ragged) -> Sequence[PackedTokens]:
        if self.is_padded:
            matrices = (to_device(side.padded(PAD, self.width), self.device) for side in sides)
            return list(map(PackedTokens.from_padded, matrices))
        if not self.shapes:
            return [PackedTokens.tight(side, self.device) for side in sides]
        real = np.array([len(side.values) for side in sides])
        spare = self.shapes.fit(tuple(real + 1)) - real
        # A target's row attends to the source's row, so both need the same number of filler rows.
        rows = min(spare.min(), -(-spare.max() // _FILLER_ROW))
        fillers = (np.diff(np.arange(rows + 1) * total // rows) for total in spare)
        pairs = zip(sides, fillers, strict=True)
        return [PackedTokens.tight(side, self.device, filler) for side, filler in pairs]
