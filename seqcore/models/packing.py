"""Packs rows of ids into one flat sequence of tokens, which is the input of the networks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.models.kernels.attention import RowLayout
from seqcore.tokenizers.special_tokens import PAD

# oneDNN builds a routine for each new shape, so token counts are rounded up to a multiple of this.
_TOKEN_MULTIPLE = 32


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy ids to the device as int64, without making the host wait for it."""
    tensor = torch.from_numpy(np.ascontiguousarray(array, np.int64))
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def packs_tightly(device: torch.device) -> bool:
    """Return whether to pack without padding. A GPU's fused attention needs padded rows."""
    return device.type == "cpu"


def flat_ids(rows: Ragged, is_tight: bool, width: int = 0) -> np.ndarray:
    if not is_tight:
        return rows.padded(PAD, width).ravel()
    return np.append(rows.values, np.full(-len(rows.values) % _TOKEN_MULTIPLE, PAD))


@dataclass(frozen=True)
class PackedTokens:
    ids: Tensor  # (tokens,), with <pad> where a token belongs to no row.
    positions: Tensor  # (tokens,)
    layout: RowLayout

    @classmethod
    def of(
        cls, rows: Ragged, device: torch.device, is_tight: bool, width: int = 0
    ) -> "PackedTokens":
        if not is_tight:
            return cls.from_padded(to_device(rows.padded(PAD, width), device))
        indices = rows.with_values(np.arange(len(rows.values))).padded(0)
        ids = flat_ids(rows, is_tight)
        positions = np.pad(rows.positions(), (0, len(ids) - len(rows.values)))
        layout = RowLayout(to_device(indices, device), to_device(rows.lengths, device))
        return cls(to_device(ids, device), to_device(positions, device), layout)

    @classmethod
    def from_padded(cls, ids: Tensor) -> "PackedTokens":
        """ids: (rows, time), padded at the end."""
        indices = torch.arange(ids.numel(), device=ids.device)
        layout = RowLayout(indices.view(ids.shape), (ids != PAD).sum(1), is_grid=True)
        return cls(ids.flatten(), indices % ids.shape[1], layout)

    def repeat(self, copies: int) -> "PackedTokens":
        if copies == 1:
            return self
        indices = torch.cat([self.layout.indices + copy * len(self.ids) for copy in range(copies)])
        layout = RowLayout(indices, self.layout.lengths.repeat(copies), self.layout.is_grid)
        return PackedTokens(self.ids.repeat(copies), self.positions.repeat(copies), layout)
