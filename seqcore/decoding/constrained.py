"""Search for outputs that hold given phrases, by grid beam search (Hokamp and Liu 2017).

Prefixes compete only with those that owe as many of the phrases' tokens, so one that has paid for
an unlikely phrase is not crowded out by those that have yet to.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from seqcore.decoding.hypothesis import Hypothesis
from seqcore.decoding.interface import Decoder, S
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD

Phrase = tuple[int, ...]
_MOST_ROWS = 64
_PHRASES_IN_REACH = 4  # How far the output may stray from the phrases' order.
_ENDS_AMONG = 2  # An output may end only where that is one of its likeliest next steps.


@dataclass(frozen=True)
class _Prefix:
    tokens: tuple[int, ...]
    log_prob: float
    row: int  # Of the state that it grew from.
    unstarted: tuple[Phrase, ...]
    pending: Phrase = ()  # The rest of the phrase that it is in.
    is_forced: bool = False  # Its last token is a phrase's.

    @property
    def owed(self) -> int:
        return len(self.pending) + sum(map(len, self.unstarted))

    def followed_by(self, token: int, log_prob: float, row: int) -> "_Prefix":
        return _Prefix((*self.tokens, token), self.log_prob + log_prob, row, self.unstarted)

    def paying(self, log_probs: Mapping[int, float], row: int) -> Iterator["_Prefix"]:
        """Yield each way to write a phrase's next token."""
        for phrase in [self.pending] if self.pending else self.unstarted[:_PHRASES_IN_REACH]:
            rest = tuple(each for each in self.unstarted if each is not phrase)
            longer = self.followed_by(phrase[0], log_probs[phrase[0]], row)
            yield replace(longer, unstarted=rest, pending=phrase[1:], is_forced=True)


def _best_of_each_bank(prefixes: Sequence[_Prefix], width: int) -> list[_Prefix]:
    banks: dict[int, list[_Prefix]] = defaultdict(list)
    # A token that the model chose and the same one as a phrase's can lead to one prefix.
    distinct = {(each.tokens, each.pending, each.unstarted): each for each in prefixes}
    for prefix in sorted(distinct.values(), key=lambda each: -each.log_prob):
        if len(bank := banks[prefix.owed]) < width:
            bank.append(prefix)
    return [prefix for owed in sorted(banks) for prefix in banks[owed]][:_MOST_ROWS]


@torch.inference_mode()
def constrained_search(
    decoder: Decoder[S],
    source: Tensor,
    limit: int,
    phrases: Sequence[Sequence[int]],
    *,
    width: int,
    n_best: int = 1,
    banned: Sequence[int] = (),
    word_tails: Sequence[int] = (),
) -> list[Hypothesis]:
    """Return the likeliest outputs for source (1, time) that hold every phrase.

    The phrases' tokens come on top of `limit`, and none of `word_tails` may follow a phrase. There
    is no reward for length, since padding would then dilute what the phrases cost.
    """
    alive = [_Prefix((), 0.0, 0, tuple((*each,) for each in map(list, phrases) if each))]
    limit, width = limit + alive[0].owed, max(min(width, _MOST_ROWS // (alive[0].owed + 1)), 1)
    forced = sorted({EOS, *(token for each in phrases for token in each)})
    tails = torch.tensor(word_tails, dtype=torch.long, device=source.device)
    state, ended = decoder.start(source), dict[tuple[int, ...], float]()
    while alive:
        last = [each.tokens[-1] if each.tokens else BOS for each in alive]
        log_probs, state = decoder.advance(state, source.new_tensor(last))
        of_forced = [dict(zip(forced, row, strict=True)) for row in log_probs[:, forced].tolist()]
        log_probs[:, [PAD, BOS, *banned]] = -torch.inf
        after_phrase = source.new_tensor([row for row, each in enumerate(alive) if each.is_forced])
        log_probs[after_phrase[:, None], tails] = -torch.inf
        best = log_probs.topk(min(width + _ENDS_AMONG, log_probs.shape[1]))
        scores, tokens, longer = best.values.tolist(), best.indices.tolist(), list[_Prefix]()
        for row, prefix in enumerate(alive):
            longer += prefix.paying(of_forced[row], row)
            has_room = len(prefix.tokens) + prefix.owed < limit
            if has_room and not prefix.pending:
                steps = zip(tokens[row], scores[row], strict=True)
                free = (each for each in steps if each[0] != EOS and each[1] > -torch.inf)
                longer += (prefix.followed_by(*each, row) for each in free)
            if not prefix.owed and (not has_room or EOS in tokens[row][:_ENDS_AMONG]):
                ended[prefix.tokens] = prefix.log_prob + of_forced[row][EOS]
        if len(ended) >= n_best:  # A prefix only loses as it grows.
            to_beat = sorted(ended.values())[-n_best]
            longer = [each for each in longer if each.log_prob > to_beat]
        if alive := _best_of_each_bank(longer, width):
            state = state.select(source.new_tensor([each.row for each in alive]))
    ranked = sorted(ended.items(), key=lambda each: -each[1])[:n_best]
    return [Hypothesis(list(tokens), log_prob) for tokens, log_prob in ranked]
