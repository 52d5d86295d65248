"""Batches for a `RowEncoder`. A row is a text or a pair of texts, in the tokenizer's frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.models.devices import to_device
from seqcore.models.packing import PackedTokens
from seqcore.tokenizers.special_tokens import OWN_IDS, PAD, SpecialIds
from seqcore.training.packer import Packer


def joined_sizes(texts: Sequence[Ragged]) -> np.ndarray:
    """Return the tokens that each row takes in a batch: all of its texts, plus one."""
    sizes: np.ndarray = np.sum([each.lengths for each in texts], axis=0) + 1
    return sizes


@dataclass(frozen=True)
class EncoderBatch:
    rows: np.ndarray
    tokens: PackedTokens
    segments: Tensor
    target_indices: Tensor  # The tokens that have a target, row by row.
    targets: Tensor
    row_targets: Tensor


@dataclass(frozen=True)
class EncoderExamples:
    ids: Ragged
    segments: np.ndarray  # For each token: whether it belongs to the second text.
    targets: np.ndarray  # For each token: what to predict there, or <pad>.
    row_targets: np.ndarray  # For each row: what to predict for the whole row, or <pad>.

    @classmethod
    def of(
        cls,
        texts: Sequence[Ragged],
        limit: int,
        targets: Ragged | None = None,
        row_targets: np.ndarray | None = None,
        special: SpecialIds = OWN_IDS,
    ) -> "EncoderExamples":
        """Join the texts, cutting the longer to fit `limit`. `targets` need a single text."""
        first, second = texts[0], texts[1] if len(texts) > 1 else texts[0].truncated(0)
        first = first.truncated(np.maximum(limit - second.lengths, (limit + 1) // 2))
        second = second.truncated(limit - first.lengths)
        has_second, second = second.lengths > 0, second.surrounded(special.between, ())
        ids = special.row.around(first.append_rows(second.truncated(second.lengths * has_second)))
        segments = ids.positions() >= np.repeat(first.lengths + len(special.row), ids.lengths)
        by_token = np.full_like(ids.values, PAD)
        if targets:
            by_token = special.row.blanks_around(targets.truncated(limit), PAD).values
        by_row = np.full(len(ids), PAD) if row_targets is None else row_targets
        return cls(ids, segments, by_token, by_row)

    def batches(self, rows: np.ndarray, packer: Packer) -> Iterator[EncoderBatch]:
        return (self._batch(rows[x], packer) for x in packer.split(self.ids.lengths[rows]))

    def _batch(self, rows: np.ndarray, packer: Packer) -> EncoderBatch:
        [packed] = packer.pack(self.ids.take(rows))
        segments, targets = (
            packed.lay_out(self.ids.with_values(each).take(rows))
            for each in (self.segments, self.targets)
        )
        target_indices = np.flatnonzero(targets != PAD)
        arrays = segments, target_indices, targets[target_indices], self.row_targets[rows]
        return EncoderBatch(rows, packed, *(to_device(each, packer.device) for each in arrays))
