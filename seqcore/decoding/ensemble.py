"""An ensemble: decoders that share a vocabulary, searched by the mean of their probabilities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from seqcore.decoding.interface import SizedDecoder, State


@dataclass(frozen=True)
class EnsembleState:
    members: Sequence[State]

    def select(self, rows: Tensor) -> "EnsembleState":
        return EnsembleState([state.select(rows) for state in self.members])


@dataclass(frozen=True)
class Ensemble:
    members: Sequence[SizedDecoder[Any]]

    def search_bytes(self, source_tokens: int, output_tokens: int) -> int:
        return sum(member.search_bytes(source_tokens, output_tokens) for member in self.members)

    def start(self, source: Tensor) -> EnsembleState:
        return EnsembleState([member.start(source) for member in self.members])

    def advance(self, state: EnsembleState, tokens: Tensor) -> tuple[Tensor, EnsembleState]:
        pairs = zip(self.members, state.members, strict=True)
        steps = (member.advance(member_state, tokens) for member, member_state in pairs)
        log_probs, states = zip(*steps, strict=True)
        return torch.stack(log_probs).logsumexp(0) - math.log(len(states)), EnsembleState(states)
