"""Several decoders with one vocabulary, searched as the mean of their probabilities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from seqcore.decoding.interface import Decoder, State


@dataclass(frozen=True)
class EnsembleState:
    each: Sequence[State]

    def select(self, rows: Tensor) -> "EnsembleState":
        return EnsembleState([state.select(rows) for state in self.each])


@dataclass(frozen=True)
class Ensemble:
    members: Sequence[Decoder[Any]]

    def start(self, source: Tensor) -> EnsembleState:
        return EnsembleState([member.start(source) for member in self.members])

    def advance(self, state: EnsembleState, tokens: Tensor) -> tuple[Tensor, EnsembleState]:
        steps = (m.advance(own, tokens) for m, own in zip(self.members, state.each, strict=True))
        log_probs, states = zip(*steps, strict=True)
        return torch.stack(log_probs).logsumexp(0) - math.log(len(states)), EnsembleState(states)
