"""The interface that a model implements to be searched, and the rules that all searches obey.

A search keeps its prefixes on the host. So it reads from the device once a step, for the scores.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from seqcore.models.devices import to_device
from seqcore.tokenizers.special_tokens import SpecialIds


class State(Protocol):
    def select(self, rows: Tensor) -> Self:
        """Return the state of these rows, in this order. A row may repeat or be left out."""


S = TypeVar("S", bound=State)


class Decoder(Protocol[S]):
    def start(self, source: Tensor) -> S:
        """Return the state before any output, for source ids (rows, time), padded at the end."""

    def advance(self, state: S, tokens: Tensor) -> tuple[Tensor, S]:
        """Feed one token to each row. Return next-token log-probabilities (rows, vocabulary).

        A search first feeds the tokenizer's `start`, which is no part of the output.
        """


class SizedDecoder(Decoder[S], Protocol):
    def search_bytes(self, source_tokens: int, output_tokens: int) -> int:
        """Estimate the memory that one hypothesis takes."""


@contextmanager
def without_gradients() -> Iterator[None]:
    """Use inference mode, except under autocast, which would then cast each weight every step."""
    is_cast = torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu")
    with torch.no_grad() if is_cast else torch.inference_mode():
        yield


class ForbiddenTokens:
    """The tokens that an output may not have. Masking them needs no read from the device."""

    def __init__(
        self, special: SpecialIds, banned: Sequence[int], may_be_empty: bool, device: torch.device
    ) -> None:
        self._eos, self._never = special.eos, to_device([*special.never_written, *banned], device)
        ends = () if may_be_empty else (special.eos, *special.other_ends)
        self._never_first = to_device(ends, device)

    def mask(self, log_probs: Tensor, length: int, limits: np.ndarray) -> None:
        """Set to -inf, in place, the tokens that may not follow an output of `length` tokens.

        log_probs: (rows, vocabulary). limits: (rows,). A row that is at its limit may only end.
        """
        log_probs.index_fill_(1, self._never, -torch.inf)
        if length == 0:
            log_probs.index_fill_(1, self._never_first, -torch.inf)
        if len(at_limit := np.flatnonzero(limits <= length)):
            rows = to_device(at_limit, log_probs.device)
            for others in (log_probs[:, : self._eos], log_probs[:, self._eos + 1 :]):
                others.index_fill_(0, rows, -torch.inf)
