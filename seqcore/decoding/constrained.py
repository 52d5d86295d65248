"""Grid beam search (Hokamp and Liu 2017), for outputs that must contain given phrases.

Prefixes are grouped in banks by how many phrase tokens they still lack, and compete only within a
bank. So a prefix that has paid for an unlikely phrase is not crowded out by those that have not.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from seqcore.decoding.hypothesis import Hypothesis
from seqcore.decoding.interface import Decoder, S, without_gradients
from seqcore.models.devices import download, to_device
from seqcore.tokenizers.special_tokens import OWN_IDS, SpecialIds

Phrase = tuple[int, ...]
_MAX_PREFIXES = 64
_PHRASE_LOOKAHEAD = 4  # The output may start any of this many upcoming phrases.
_EOS_TOP_K = 2  # An output may end only where <eos> is among this many likeliest tokens.


@dataclass(frozen=True)
class _Prefix:
    tokens: tuple[int, ...]
    log_prob: float
    row: int  # The row of the decoder's state that this prefix extends.
    unstarted: tuple[Phrase, ...]
    pending: Phrase = ()  # The remaining tokens of the phrase in progress.
    is_forced: bool = False  # Whether the last token belongs to a phrase.

    @property
    def missing_tokens(self) -> int:
        return len(self.pending) + sum(map(len, self.unstarted))

    def extended(self, token: int, log_prob: float, row: int) -> "_Prefix":
        return _Prefix((*self.tokens, token), self.log_prob + log_prob, row, self.unstarted)

    def forced_extensions(self, log_probs: Mapping[int, float], row: int) -> Iterator["_Prefix"]:
        """Yield each extension of this prefix by the next token of a phrase."""
        for phrase in [self.pending] if self.pending else self.unstarted[:_PHRASE_LOOKAHEAD]:
            rest = tuple(each for each in self.unstarted if each is not phrase)
            longer = self.extended(phrase[0], log_probs[phrase[0]], row)
            yield replace(longer, unstarted=rest, pending=phrase[1:], is_forced=True)


def _best_of_each_bank(prefixes: Sequence[_Prefix], width: int) -> list[_Prefix]:
    banks: dict[int, list[_Prefix]] = defaultdict(list)
    # The same prefix can arise both from a free choice and from a phrase, so drop duplicates.
    distinct = {(each.tokens, each.pending, each.unstarted): each for each in prefixes}
    for prefix in sorted(distinct.values(), key=lambda each: -each.log_prob):
        if len(bank := banks[prefix.missing_tokens]) < width:
            bank.append(prefix)
    return [prefix for missing in sorted(banks) for prefix in banks[missing]][:_MAX_PREFIXES]


@without_gradients()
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
    special: SpecialIds = OWN_IDS,
) -> list[Hypothesis]:
    """Return the likeliest outputs for source (1, time) that contain every phrase.

    The phrases' tokens do not count towards `limit`. No token of `word_tails` may follow a phrase.
    Scores are not normalised by length, since filler words would then dilute the phrases' cost.
    """
    alive = [_Prefix((), 0.0, 0, tuple((*each,) for each in map(list, phrases) if each))]
    limit += alive[0].missing_tokens
    width = max(min(width, _MAX_PREFIXES // (alive[0].missing_tokens + 1)), 1)
    forced = sorted({special.eos, *(token for each in phrases for token in each)})
    device = source.device
    forced_ids, never, tails = (
        to_device(x, device)
        for x in (forced, [*special.never_written, *special.other_ends, *banned], word_tails)
    )
    ends = to_device([special.eos, *special.other_ends], device)
    state, finished = decoder.start(source), dict[tuple[int, ...], float]()
    while alive:
        last = [each.tokens[-1] if each.tokens else special.start for each in alive]
        log_probs, state = decoder.advance(state, to_device(last, device))
        if special.other_ends:  # A phrase cannot follow these, so they all count as the end.
            log_probs[:, special.eos] = log_probs[:, ends].logsumexp(1)
        forced_columns = log_probs[:, forced_ids]
        log_probs.index_fill_(1, never, -torch.inf)
        after_phrase = to_device([row for row, each in enumerate(alive) if each.is_forced], device)
        log_probs[after_phrase] = log_probs[after_phrase].index_fill_(1, tails, -torch.inf)
        best = log_probs.topk(min(width + _EOS_TOP_K, log_probs.shape[1]))
        scores, tokens, forced_scores = (x.tolist() for x in download(*best, forced_columns))
        extensions = list[_Prefix]()
        for row, prefix in enumerate(alive):
            forced_log_probs = dict(zip(forced, forced_scores[row], strict=True))
            extensions += prefix.forced_extensions(forced_log_probs, row)
            has_room = len(prefix.tokens) + prefix.missing_tokens < limit
            if has_room and not prefix.pending:
                steps = zip(tokens[row], scores[row], strict=True)
                free = (each for each in steps if each[0] != special.eos and each[1] > -torch.inf)
                extensions += (prefix.extended(*each, row) for each in free)
            if not prefix.missing_tokens and (
                not has_room or special.eos in tokens[row][:_EOS_TOP_K]
            ):
                finished[prefix.tokens] = prefix.log_prob + forced_log_probs[special.eos]
        if len(finished) >= n_best:  # A prefix's log-probability can only fall as it grows.
            to_beat = sorted(finished.values())[-n_best]
            extensions = [each for each in extensions if each.log_prob > to_beat]
        if alive := _best_of_each_bank(extensions, width):
            state = state.select(to_device([each.row for each in alive], device))
    ranked = sorted(finished.items(), key=lambda each: -each[1])[:n_best]
    return [Hypothesis(list(tokens), log_prob) for tokens, log_prob in ranked]
