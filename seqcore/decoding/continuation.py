"""Continues a line with a language model, by greedy search, beam search or sampling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol

import torch
from torch import Tensor

from seqcore.base.errors import ConfigError
from seqcore.decoding.beam import beam_search
from seqcore.decoding.greedy import greedy_search
from seqcore.decoding.interface import Decoder, S
from seqcore.decoding.sampling import Sampler, Sampling


class Continuer(Protocol[S]):
    """A decoder whose source is the text that it has read. It ignores a search's opening <bos>."""

    @property
    def device(self) -> torch.device: ...

    def read(self, state: S | None, ids: Sequence[int]) -> S:
        """Return the state of one row after these ids. None stands before any text."""

    def advance(self, state: S, tokens: Tensor) -> tuple[Tensor, S]: ...


@dataclass(frozen=True)
class _After(Generic[S]):
    continuer: Continuer[S]
    state: S

    def start(self, source: Tensor) -> S:
        return self.state

    def advance(self, state: S, tokens: Tensor) -> tuple[Tensor, S]:
        return self.continuer.advance(state, tokens)


def as_source(ids: Sequence[int], device: torch.device | str) -> Tensor:
    """Return text as the source (1, time) that a language model's `Decoder.start` reads."""
    return torch.tensor([ids], dtype=torch.long, device=device)


def generate_tokens(
    decoder: Decoder[S],
    source: Tensor,
    *,
    max_tokens: int,
    beam: int,
    sampling: Mapping[str, Any],
    first_step: int,
    banned: Sequence[int],
    may_be_empty: bool,
) -> list[int]:
    """Return the tokens that follow source (1, time), without the <eos>.

    `sampling` has the `Sampling` fields that the user gave. If it is empty, nothing is random.
    """
    for key, value in (("max_tokens", max_tokens), ("beam", beam)):
        if value < 1:
            raise ConfigError(key, f"is {value}; use 1 or more")
    if sampling and beam > 1:
        raise ConfigError("beam", f"cannot be used with {min(sampling)}, which samples")
    limits = source.new_tensor([max_tokens])
    sampler = Sampler(Sampling(**sampling), first_step) if sampling else None
    hypotheses = greedy_search(decoder, source, limits, banned, may_be_empty, sampler)
    if beam > 1:  # Normalising by length would reward a model for repeating itself.
        hypotheses += beam_search(
            decoder,
            source,
            limits,
            width=beam,
            length_penalty=0,
            banned=banned,
            tries_every_end=True,
        )[0]
    return max(hypotheses, key=lambda each: each.log_prob).tokens


def continue_line(
    continuer: Continuer[S],
    state: S,
    may_be_empty: bool,
    written: int,
    max_tokens: int,
    beam: int,
    sampling: dict[str, Any],
    banned: Sequence[int],
) -> list[int]:
    """`sampling` has the fields of `Sampling` that were chosen. With none, nothing is random."""
    for key, value in (("max_tokens", max_tokens), ("beam", beam)):
        if value < 1:
            raise ConfigError(key, f"is {value}; use 1 or more")
    if sampling and beam > 1:
        raise ConfigError("beam", f"cannot be used with {min(sampling)}, which samples")
    decoder, limits = _After(continuer, state), torch.tensor([max_tokens], device=continuer.device)
    source = limits.new_empty(1, 0)
    sampler = Sampler(Sampling(**sampling), written) if sampling else None
    found = greedy_search(decoder, source, limits, banned, may_be_empty, sampler)
    if beam > 1:  # With no reward for length, which would make a model repeat itself.
        found += beam_search(
            decoder,
            source,
            limits,
            width=beam,
            length_penalty=0,
            banned=banned,
            tries_every_end=True,
        )[0]
    return max(found, key=lambda each: each.log_prob).tokens
