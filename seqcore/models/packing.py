"""Rows of ids as one run of tokens, which is what the models take."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.models.kernels.attention import Layout
from seqcore.tokenizers.special_tokens import PAD

# oneDNN builds a routine for each shape that it meets, so token counts are rounded up.
_TOKEN_UNIT = 32


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy without making the host wait for the device."""
    tensor = torch.from_numpy(np.ascontiguousarray(array, np.int64))
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def packs_tightly(device: torch.device) -> bool:
    """A GPU's fused attention takes rectangles. On a CPU, padding is only more work."""
    return device.type == "cpu"


def flat_ids(rows: Ragged, is_tight: bool, width: int = 0) -> np.ndarray:
    if not is_tight:
        return rows.padded(PAD, width).ravel()
    return np.append(rows.values, np.full(-len(rows.values) % _TOKEN_UNIT, PAD))


@dataclass(frozen=True)
class Packed:
    ids: Tensor  # (tokens,), with <pad> where a token belongs to no row.
    positions: Tensor  # (tokens,)
    layout: Layout

    @classmethod
    def of(cls, rows: Ragged, device: torch.device, is_tight: bool, width: int = 0) -> "Packed":
        if not is_tight:
            return cls.from_padded(to_device(rows.padded(PAD, width), device))
        places = rows.with_values(np.arange(len(rows.values))).padded(0)
        ids = flat_ids(rows, is_tight)
        positions = np.pad(rows.positions(), (0, len(ids) - len(rows.values)))
        layout = Layout(to_device(places, device), to_device(rows.lengths, device))
        return cls(to_device(ids, device), to_device(positions, device), layout)

    @classmethod
    def from_padded(cls, ids: Tensor) -> "Packed":
        """ids: (rows, time), padded at the end."""
        places = torch.arange(ids.numel(), device=ids.device)
        layout = Layout(places.view(ids.shape), (ids != PAD).sum(1), is_grid=True)
        return cls(ids.flatten(), places % ids.shape[1], layout)

    def repeat(self, copies: int) -> "Packed":
        if copies == 1:
            return self
        places = torch.cat([self.layout.places + copy * len(self.ids) for copy in range(copies)])
        layout = Layout(places, self.layout.lengths.repeat(copies), self.layout.is_grid)
        return Packed(self.ids.repeat(copies), self.positions.repeat(copies), layout)
