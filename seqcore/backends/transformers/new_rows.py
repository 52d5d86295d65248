"""Carries a parent's weights over to a model with other tokens or labels, row by row."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from seqcore.backends.transformers.weights import Tensors, empty_model

# New rows start near the mean of the old ones, so that they hardly change any output (Hewitt 2021).
_NOISE = 0.1


def axes_of(auto_class: str, config: Any, grow: Callable[[Any], None]) -> dict[str, int]:
    """Return the axis of each tensor that gets longer when `grow` changes the config."""
    grow(larger := copy.deepcopy(config))
    before, after = (empty_model(auto_class, each).state_dict() for each in (config, larger))
    return {
        name: axis
        for name, tensor in before.items()
        for axis, size in enumerate(tensor.shape)
        if size != after[name].shape[axis]
    }


def with_rows(
    weights: Tensors, axes: dict[str, int], old: Sequence[str], new: Sequence[str], size: int
) -> dict[str, Tensor]:
    """Return weights with `size` rows, in which each name of `new` has its row from `old`."""
    old_row = {name: row for row, name in enumerate(old)}
    kept = [(row, old_row[name]) for row, name in enumerate(new) if name in old_row]
    rows, sources = torch.tensor(kept, dtype=torch.long).view(-1, 2).T
    moved: dict[int, Tensor] = {}

    def move(tensor: Tensor, axis: int) -> Tensor:
        if tensor.data_ptr() not in moved:  # Tied tensors must get the same rows.
            table = tensor.movedim(axis, 0)
            spread, mean = torch.std_mean(table, 0, correction=0)
            result = mean + _NOISE * spread * torch.randn(size, *table.shape[1:], dtype=table.dtype)
            result[rows] = table[sources]
            moved[tensor.data_ptr()] = result.movedim(0, axis).contiguous()
        return moved[tensor.data_ptr()]

    return {name: move(x, axes[name]) if name in axes else x for name, x in weights.items()}
