"""Seeded sampling, with temperature, top-k and top-p."""

from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch import Tensor

from seqcore.base.errors import ConfigError, require_at_least, require_positive
from seqcore.models.devices import upload


@dataclass(frozen=True, kw_only=True)
class SamplingConfig:
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    seed: int = 1

    def __post_init__(self) -> None:
        require_positive(self, "temperature")
        require_at_least(self, top_k=1)
        if not 0 < self.top_p <= 1:
            raise ConfigError("top_p", f"is {self.top_p}; use a number above 0, up to 1")


class Sampler:
    """Draws each row's next token from log-probabilities (rows, vocabulary)."""

    def __init__(self, config: SamplingConfig, step: int = 0) -> None:
        """Start at `step`. Each step has its own seed, so a resumed text comes out the same."""
        self._config, self._steps = config, count(step)

    def __call__(self, log_probs: Tensor) -> Tensor:
        config = self._config
        ranked, tokens = log_probs.double().sort(dim=1, descending=True, stable=True)
        weights = ((ranked - ranked[:, :1])[:, : config.top_k] / config.temperature).softmax(dim=1)
        weights.masked_fill_(weights.cumsum(dim=1) - weights >= config.top_p, 0)
        [seed] = np.random.SeedSequence([config.seed % 2**64, next(self._steps)]).generate_state(1)
        generator = torch.Generator().manual_seed(int(seed))
        # This is how `torch.multinomial` draws. Noise from the host is the same for every device.
        noise = torch.empty(weights.shape, dtype=weights.dtype).exponential_(generator=generator)
        drawn = (weights / upload(noise.numpy(), weights.device)).argmax(1, keepdim=True)
        return tokens.gather(1, drawn)[:, 0]
