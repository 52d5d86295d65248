"""Rows of one or two texts as a `Reader` takes them: <bos> first <eos> second <eos>."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.models.packing import Packed, flat_ids, packs_tightly, to_device
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD
from seqcore.training.batching import sorted_batches


def joined_sizes(texts: Sequence[Ragged]) -> np.ndarray:
    sizes: np.ndarray = np.sum([each.lengths for each in texts], axis=0) + 1
    return sizes


@dataclass(frozen=True)
class EncoderBatch:
    rows: np.ndarray
    tokens: Packed
    segments: Tensor
    places: Tensor  # The tokens that have a target, row by row.
    targets: Tensor
    row_targets: Tensor


@dataclass(frozen=True)
class Examples:
    ids: Ragged
    segments: np.ndarray  # For each token.
    targets: np.ndarray  # For each token: what to predict there, or <pad>.
    row_targets: np.ndarray  # For each row, likewise.

    @classmethod
    def of(
        cls,
        texts: Sequence[Ragged],
        limit: int,
        targets: Ragged | None = None,
        row_targets: np.ndarray | None = None,
    ) -> "Examples":
        """Cut to `limit` tokens of text, the longer one first. `targets` go with a single text."""
        first, second = texts[0], texts[1] if len(texts) > 1 else texts[0].cut_to(0)
        first = first.cut_to(np.maximum(limit - second.lengths, (limit + 1) // 2))
        second = second.cut_to(limit - first.lengths)
        second = second.framed(last=EOS).cut_to(np.where(second.lengths, limit + 1, 0))
        ids = first.framed(BOS, EOS).followed_by(second)
        segments = ids.positions() >= np.repeat(first.lengths + 2, ids.lengths)
        wanted = targets.cut_to(limit).framed(PAD, PAD).values if targets else ids.values * PAD
        by_row = np.full(len(ids), PAD) if row_targets is None else row_targets
        return cls(ids, segments, wanted, by_row)

    def batches(self, rows: np.ndarray, tokens: int, on: torch.device) -> Iterator[EncoderBatch]:
        is_tight = packs_tightly(on)
        for chosen in sorted_batches(self.ids.lengths[rows], tokens, is_padded=not is_tight):
            some = rows[chosen]
            segments, targets = (
                flat_ids(self.ids.with_values(each).take(some), is_tight)
                for each in (self.segments, self.targets)
            )
            places = np.flatnonzero(targets != PAD)
            arrays = segments, places, targets[places], self.row_targets[some]
            packed = Packed.of(self.ids.take(some), on, is_tight)
            yield EncoderBatch(some, packed, *(to_device(each, on) for each in arrays))
