"""Continuing a prefix, by whichever search the caller's settings ask for."""

from collections.abc import Sequence
from typing import Any

import torch

from seqcore.decoding.beam import beam_search
from seqcore.decoding.greedy import greedy_search
from seqcore.decoding.interface import Decoder, S
from seqcore.decoding.sampling import Sampler, Sampling
from seqcore.errors import ConfigError


def continue_prefix(
    decoder: Decoder[S],
    prefix: Sequence[int],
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
    source, limits = torch.tensor([prefix], dtype=torch.long), torch.tensor([max_tokens])
    may_be_empty = bool(prefix)  # It may be a whole sentence already.
    sampler = Sampler(Sampling(**sampling)) if sampling else None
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
