"""Seeded sampling, with temperature, top-k and top-p."""

from itertools import count

import numpy as np
import torch
from torch import Tensor

from seqcore.decoding.config import SamplingConfig
from seqcore.models.devices import upload


class Sampler:
    """Draws each row's next token from log-probabilities (rows, vocabulary)."""

    def __init__(self, config: SamplingConfig, step: int = 0) -> None:
        """Start at `step`. Each step has its own seed, so a resumed text comes out the same."""
        self._config, self._steps = config, count(step)

    def __call__(self, log_probs: Tensor) -> Tensor:
        config = self._config
        if config.top_k and len(log_probs) > 1:  # Sorting a batch would cost more than its step.
            ranked, tokens = log_probs.topk(min(config.top_k, log_probs.shape[1]), dim=1)
        else:
            ranked, tokens = log_probs.sort(dim=1, descending=True, stable=True)
        ranked = ranked[:, : config.top_k].double()
        weights = ((ranked - ranked[:, :1]) / config.temperature).softmax(dim=1)
        weights.masked_fill_(weights.cumsum(dim=1) - weights >= config.top_p, 0)
        [seed] = np.random.SeedSequence([config.seed % 2**64, next(self._steps)]).generate_state(1)
        generator = torch.Generator().manual_seed(int(seed))
        # This is how `torch.multinomial` draws. Noise from the host is the same for every device.
        noise = torch.empty(weights.shape, dtype=weights.dtype).exponential_(generator=generator)
        drawn = (weights / upload(noise.numpy(), weights.device)).argmax(1, keepdim=True)
        return tokens.gather(1, drawn)[:, 0]
