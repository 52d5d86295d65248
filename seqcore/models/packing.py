"""Packs rows of ids into one flat sequence of tokens, which is the input of the networks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.base.ragged import Ragged, offsets_of
from seqcore.models.devices import to_device, upload
from seqcore.models.kernels.attention import RowLayout
from seqcore.tokenizers.special_tokens import PAD

# oneDNN builds a routine for each new shape, so token counts are rounded up to a multiple of this.
_TOKEN_MULTIPLE = 32


@dataclass(frozen=True)
class PackedTokens:
    ids: Tensor  # (tokens,), with <pad> where a token belongs to no row.
    positions: Tensor  # (tokens,)
    layout: RowLayout

    @classmethod
    def tight(
        cls, rows: Ragged, device: torch.device, filler: np.ndarray | None = None
    ) -> "PackedTokens":
        """Put the rows end to end.

        For variable-length attention, `filler` has the lengths of the rows of <pad> that follow.
        That kernel leaves a token outside every row unwritten, and its garbage would reach the
        gradients.
        """
        real, offsets, width = len(rows.values), None, 0
        padding = 0, -real % _TOKEN_MULTIPLE
        if filler is not None:
            edges = offsets_of(np.append(rows.lengths, filler))
            offsets = upload(edges.astype(np.int32), device)
            # torch would compile a graph of its own for a width of 1.
            padding, width = (0, int(filler.sum())), int(filler.max(initial=2))
        indices = rows.with_values(np.arange(real)).padded(0, width)
        ids = np.pad(rows.values, padding, constant_values=PAD)
        layout = RowLayout(
            to_device(indices, device), to_device(rows.lengths, device), offsets=offsets
        )
        positions = np.pad(rows.positions(), padding)
        return cls(to_device(ids, device), to_device(positions, device), layout)

    @classmethod
    def from_padded(cls, ids: Tensor) -> "PackedTokens":
        """ids: (rows, time), padded at the end."""
        indices = torch.arange(ids.numel(), device=ids.device)
        layout = RowLayout(indices.view(ids.shape), (ids != PAD).sum(1), is_grid=True)
        return cls(ids.flatten(), indices % ids.shape[1], layout)

    def lay_out(self, rows: Ragged, fill: int = PAD) -> np.ndarray:
        """Return one value for each token, from rows of the same lengths as these."""
        if self.layout.is_grid:
            return rows.padded(fill, self.layout.indices.shape[1]).ravel()
        return np.pad(rows.values, (0, len(self.ids) - len(rows.values)), constant_values=fill)

    def repeat(self, copies: int) -> "PackedTokens":
        if copies == 1:
            return self
        layout, shifts = self.layout, range(0, copies * len(self.ids), len(self.ids))
        indices, offsets = torch.cat([layout.indices + shift for shift in shifts]), layout.offsets
        if offsets is not None:
            offsets = torch.cat([offsets[:1], *(offsets[1:] + shift for shift in shifts)])
        layout = RowLayout(indices, layout.lengths.repeat(copies), layout.is_grid, offsets)
        return PackedTokens(self.ids.repeat(copies), self.positions.repeat(copies), layout)
