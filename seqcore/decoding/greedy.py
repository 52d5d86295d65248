"""Search that keeps one hypothesis: greedy, or by sampling."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from seqcore.decoding.hypothesis import Hypothesis
from seqcore.decoding.interface import Decoder, S, mask_forbidden
from seqcore.tokenizers.special_tokens import BOS, EOS


@torch.inference_mode()
def greedy_search(
    decoder: Decoder[S],
    source: Tensor,
    limits: Tensor,
    banned: Sequence[int] = (),
    may_be_empty: bool = False,
    sample: Callable[[Tensor], Tensor] | None = None,
) -> list[Hypothesis]:
    """Return one hypothesis per row of `source`, with at most that row's limit of tokens."""
    state = decoder.start(source)
    sentences = torch.arange(len(source), device=source.device)
    prefixes = torch.full((len(source), 1), BOS, device=source.device)
    totals = torch.zeros(len(source), device=source.device)
    finished: dict[int, Hypothesis] = {}
    while len(sentences):
        log_probs, state = decoder.advance(state, prefixes[:, -1])
        mask_forbidden(log_probs, prefixes.shape[1] - 1, limits[sentences], banned, may_be_empty)
        tokens = sample(log_probs) if sample else log_probs.max(dim=1).indices
        totals = totals + log_probs.gather(1, tokens[:, None])[:, 0]
        prefixes = torch.cat([prefixes, tokens[:, None]], dim=1)
        ended = tokens == EOS
        if ended.any():
            rows = (sentences[ended], prefixes[ended, 1:-1], totals[ended])
            for sentence, output, total in zip(*(row.tolist() for row in rows), strict=True):
                finished[sentence] = Hypothesis(output, total)
            alive = (~ended).nonzero()[:, 0]
            sentences, prefixes, totals = sentences[alive], prefixes[alive], totals[alive]
            state = state.select(alive)
    return [finished[sentence] for sentence in range(len(source))]
