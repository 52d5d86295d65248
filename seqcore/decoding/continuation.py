"""Continues a line with a language model, by greedy search, beam search or sampling."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from seqcore.base.errors import ConfigError
from seqcore.decoding.beam import beam_search
from seqcore.decoding.config import SamplingConfig
from seqcore.decoding.greedy import greedy_search
from seqcore.decoding.interface import Decoder, S
from seqcore.decoding.sampling import Sampler
from seqcore.models.devices import to_device
from seqcore.tokenizers.special_tokens import OWN_IDS, SpecialIds


def as_source(ids: Sequence[int], device: torch.device | str) -> Tensor:
    """Return text as the source (1, time) that a language model's `Decoder.start` reads."""
    return to_device([ids], torch.device(device))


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
    special: SpecialIds = OWN_IDS,
) -> list[int]:
    """Return the tokens that follow source (1, time), without the <eos>.

    `sampling` has the `SamplingConfig` fields that the user set. With none, nothing is random.
    With `may_be_empty`, greedy search or sampling may end the line at once, but a beam never does.
    """
    for key, value in (("max_tokens", max_tokens), ("beam", beam)):
        if value < 1:
            raise ConfigError(key, f"is {value}; use 1 or more")
    if sampling and beam > 1:
        raise ConfigError("beam", f"cannot be used with {min(sampling)}, which samples")
    limits = [max_tokens]
    sampler = Sampler(SamplingConfig(**sampling), first_step) if sampling else None
    hypotheses = greedy_search(decoder, source, limits, banned, may_be_empty, sampler, special)
    if beam > 1:  # Normalising by length would reward a model for repeating itself.
        hypotheses += beam_search(
            decoder,
            source,
            limits,
            width=beam,
            length_penalty=0,
            banned=banned,
            tries_every_end=True,
            special=special,
        )[0]
    return max(hypotheses, key=lambda each: each.log_prob).tokens
