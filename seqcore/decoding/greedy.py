"""Search that keeps one hypothesis: greedy, or by sampling."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from seqcore.decoding.hypothesis import Hypothesis
from seqcore.decoding.interface import Decoder, ForbiddenTokens, S, without_gradients
from seqcore.models.devices import download, to_device
from seqcore.tokenizers.special_tokens import OWN_IDS, SpecialIds


@without_gradients()
def greedy_search(
    decoder: Decoder[S],
    source: Tensor,
    limits: ArrayLike,
    banned: Sequence[int] = (),
    may_be_empty: bool = False,
    sample: Callable[[Tensor], Tensor] | None = None,
    special: SpecialIds = OWN_IDS,
) -> list[Hypothesis]:
    """Return one hypothesis per row of `source`, with at most that row's limit of tokens."""
    device, limits = source.device, np.asarray(limits)
    state, forbidden = decoder.start(source), ForbiddenTokens(special, banned, may_be_empty, device)
    sentences, prefixes = np.arange(len(source)), np.full((len(source), 1), special.start)
    totals = np.zeros(len(source), np.float32)
    finished: dict[int, Hypothesis] = {}
    while len(sentences):
        log_probs, state = decoder.advance(state, to_device(prefixes[:, -1], device))
        forbidden.mask(log_probs, prefixes.shape[1] - 1, limits[sentences])
        chosen = (sample(log_probs) if sample else log_probs.max(dim=1).indices)[:, None]
        scores, tokens = download(log_probs.gather(1, chosen), chosen)
        totals, prefixes = totals + scores[:, 0], np.hstack([prefixes, tokens])
        if (ended := tokens[:, 0] == special.eos).any():
            rows = (sentences[ended], prefixes[ended, 1:-1], totals[ended])
            for sentence, output, total in zip(*(row.tolist() for row in rows), strict=True):
                finished[sentence] = Hypothesis(output, total)
            alive = np.flatnonzero(~ended)
            sentences, prefixes, totals = sentences[alive], prefixes[alive], totals[alive]
            state = state.select(to_device(alive, device))
    return [finished[sentence] for sentence in range(len(source))]
