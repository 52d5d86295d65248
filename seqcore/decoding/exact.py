"""Exact search: the best of all outputs up to a length, by branch and bound.

A prefix's log-probability only falls as it grows. So a prefix that cannot beat the outputs found so
far is dropped, with all of its extensions (Stahlberg and Byrne 2019).
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from seqcore.base.errors import InputError
from seqcore.decoding.beam import beam_search
from seqcore.decoding.hypothesis import Hypothesis
from seqcore.decoding.interface import Decoder, ForbiddenTokens, S, without_gradients
from seqcore.models.devices import to_device
from seqcore.tokenizers.special_tokens import OWN_IDS, SpecialIds

_MAX_PREFIXES = 50_000
_ROWS_AT_ONCE = 256


@without_gradients()
def exact_search(
    decoder: Decoder[S],
    source: Tensor,
    limit: int,
    length_penalty: float = 0.0,
    n_best: int = 1,
    banned: Sequence[int] = (),
    special: SpecialIds = OWN_IDS,
) -> list[Hypothesis]:
    """Return the `n_best` outputs for source (1, time), best first."""
    device, limits = source.device, np.array([limit])
    [best] = beam_search(
        decoder,
        source,
        limits,
        width=n_best + 4,
        length_penalty=length_penalty,
        n_best=n_best,
        banned=banned,
        special=special,
    )

    def to_beat(length: int) -> float:
        """Return the log-probability that an output of this length needs to be among the best."""
        worst = best[-1].score(length_penalty) if len(best) == n_best else -torch.inf
        return float(worst * length**length_penalty)

    # Any token may extend a prefix, so all of a step's scores are read, and pruned on the host.
    bos, first = torch.full((1, 1), special.start), torch.zeros(1, dtype=torch.long)
    forbidden = ForbiddenTokens(special, banned, False, bos.device)
    stack, visited = [(decoder.start(source), first, bos, first.float())], 1
    while stack:
        state, parents, prefixes, totals = stack.pop()
        state = state.select(to_device(parents, device))
        log_probs, state = decoder.advance(state, to_device(prefixes[:, -1], device))
        log_probs, length = log_probs.cpu(), prefixes.shape[1]
        forbidden.mask(log_probs, length - 1, limits.repeat(len(prefixes)))
        log_probs += totals[:, None]
        for row in (log_probs[:, special.eos] > to_beat(length)).nonzero()[:, 0].tolist():
            ended = Hypothesis(prefixes[row, 1:].tolist(), log_probs[row, special.eos].item())
            if all(ended.tokens != each.tokens for each in best):
                best = sorted([*best, ended], key=lambda h: -h.score(length_penalty))[:n_best]
        log_probs[:, special.eos] = -torch.inf
        rows, tokens = (log_probs > to_beat(limit + 1)).nonzero(as_tuple=True)
        if (visited := visited + len(rows)) > _MAX_PREFIXES:
            raise InputError(
                f"Exact search would have to try more than {_MAX_PREFIXES:,} prefixes. Allow fewer "
                f"tokens than {limit}, use no length penalty, or search with a beam."
            )
        scores, order = log_probs[rows, tokens].sort()
        for start in range(0, len(order), _ROWS_AT_ONCE):  # The likeliest batch is pushed last.
            batch, end = order[start : start + _ROWS_AT_ONCE], start + _ROWS_AT_ONCE
            extended = torch.cat([prefixes[rows[batch]], tokens[batch, None]], dim=1)
            stack.append((state, rows[batch], extended, scores[start:end]))
    return best
