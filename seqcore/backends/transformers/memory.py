"""The memory that a published model needs, worked out from its config before any weight is read."""

from dataclasses import dataclass
from typing import Any

import torch

from seqcore.backends.transformers.settings import plain_class_of
from seqcore.backends.transformers.weights import empty_model, inner_layers
from seqcore.base.errors import UnusableModelError
from seqcore.models.devices import Hardware
from seqcore.training.execution import TRAINING_BYTES

_GB = 1e9


@dataclass(frozen=True)
class Footprint:
    weights: int
    adapter_weights: int  # For LoRA of rank 1.
    is_bf16: bool

    @classmethod
    def of(cls, config: Any) -> "Footprint":
        model = empty_model(plain_class_of(config), config)
        adapters = sum(sum(each.weight.shape) for each in inner_layers(model).values())
        return cls(model.num_parameters(), adapters, config.dtype == torch.bfloat16)

    def training_bytes(self, lora: int | None, on_gpu: bool) -> int:
        """Return the bytes of the weights, gradients and optimizer, over all of the workers."""
        if not lora:
            return self.weights * (4 + TRAINING_BYTES)
        frozen = self.weights * (2 if self.is_bf16 and on_gpu else 4)
        return frozen + lora * self.adapter_weights * (4 + TRAINING_BYTES)

    def too_large(
        self, purpose: str, needed: float, available: float, fix: str
    ) -> UnusableModelError:
        return UnusableModelError(
            f"It has {self.weights / 1e6:,.0f} million weights, and needs {needed / _GB:,.1f} GB "
            f"of memory {purpose}. There is only {available / _GB:,.1f} GB. {fix}"
        )


def require_room_to_open(config: Any, dtype: torch.dtype, device: torch.device) -> None:
    footprint, hardware = Footprint.of(config), Hardware.of(device)
    if (needed := footprint.weights * dtype.itemsize) > hardware.memory:
        fix = "Use a smaller model, or a machine with more memory."
        raise footprint.too_large(f"on this {hardware.name}", needed, hardware.memory, fix)
