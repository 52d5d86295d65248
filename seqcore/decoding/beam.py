"""Batched beam search. A sentence's result never depends on the others in its batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from seqcore.base.errors import SeqmillError
from seqcore.decoding.hypothesis import Hypothesis
from seqcore.decoding.interface import Decoder, S, constrain
from seqcore.models.kernels.ranking import top_tokens
from seqcore.tokenizers.special_tokens import BOS, EOS


@dataclass
class _Finished:
    """One sentence's ended hypotheses, best first."""

    limit: int
    length_penalty: float
    hypotheses: list[Hypothesis] = field(default_factory=list)

    def add(self, hypothesis: Hypothesis) -> None:
        self.hypotheses.append(hypothesis)
        self.hypotheses.sort(key=lambda each: -each.score(self.length_penalty))

    def is_settled(self, best_alive: float, length: int, width: int, n_best: int) -> bool:
        """Say whether to stop, given the log-probability and length of the best open prefix."""
        if not math.isfinite(best_alive):
            return True
        if len(self.hypotheses) < n_best:
            return False
        # No prefix can score more than by running to the limit at no further cost. Once a whole
        # beam has ended, that bound is too generous to wait for, and its present score stands in.
        final_length = length if len(self.hypotheses) >= width else self.limit + 1
        to_beat = self.hypotheses[n_best - 1].score(self.length_penalty)
        return best_alive / final_length**self.length_penalty <= to_beat


def _best_extensions(totals: Tensor, log_probs: Tensor, most: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the totals, parent rows and tokens of the best, each (sentences, up to `most`).

    totals: (sentences, beam). log_probs: (sentences * beam, vocabulary).
    """
    sentences, beam = totals.shape
    scores, tokens = top_tokens(log_probs, most)
    per_row = tokens.shape[1]
    scores = (scores + totals.reshape(-1, 1)).view(sentences, -1)
    scores, chosen = scores.topk(min(most, beam * per_row), dim=1)
    parents = chosen // per_row + beam * torch.arange(sentences, device=totals.device)[:, None]
    return scores, parents, tokens.view(sentences, -1).gather(1, chosen)


@torch.inference_mode()
def beam_search(
    decoder: Decoder[S],
    source: Tensor,
    limits: Tensor,
    *,
    width: int,
    length_penalty: float = 1.0,
    n_best: int = 1,
    banned: Sequence[int] = (),
    may_be_empty: bool = False,
    tries_every_end: bool = False,
) -> list[list[Hypothesis]]:
    """Return up to `n_best` hypotheses per row of `source`, best first.

    An end counts only if it is among a step's best extensions, unless `tries_every_end`.
    """
    finished = [_Finished(limit, length_penalty) for limit in limits.tolist()]
    state = decoder.start(source)
    open_sentences = list(range(len(source)))
    totals = torch.zeros(len(source), 1, device=source.device)
    written = torch.full((len(source), 1), BOS, device=source.device)
    while open_sentences:
        length = written.shape[1]
        log_probs, state = decoder.advance(state, written[:, -1])
        row_limits = limits[open_sentences].repeat_interleave(totals.shape[1])
        constrain(log_probs, length - 1, row_limits, banned, may_be_empty)
        # Each row can end in one way, so twice the width leaves a full beam open.
        scores, parents, tokens = _best_extensions(totals, log_probs, 2 * width)

        ends = tokens == EOS
        if tries_every_end:
            end_scores = totals + log_probs[:, EOS].view_as(totals)
            enders = torch.arange(len(written), device=source.device).view_as(totals)
        else:
            end_scores, enders = scores.masked_fill(~ends, -torch.inf)[:, :width], parents
        place, rank = end_scores.isfinite().nonzero(as_tuple=True)
        ended = (place, written[enders[place, rank], 1:], end_scores[place, rank])
        for index, output, total in zip(*(column.tolist() for column in ended), strict=True):
            finished[open_sentences[index]].add(Hypothesis(output, total))

        totals, chosen = scores.masked_fill(ends, -torch.inf).topk(min(width, scores.shape[1]))
        going_on = [
            index
            for index, best in enumerate(totals[:, 0].tolist())
            if not finished[open_sentences[index]].is_settled(best, length, width, n_best)
        ]
        open_sentences = [open_sentences[index] for index in going_on]
        totals = totals[going_on]
        rows = parents.gather(1, chosen)[going_on].flatten()
        written = torch.cat([written[rows], tokens.gather(1, chosen)[going_on].view(-1, 1)], dim=1)
        state = state.select(rows)
    if not all(sentence.hypotheses for sentence in finished):
        raise SeqmillError(
            "The model's scores are not finite: its weights diverged or are damaged."
        )
    return [sentence.hypotheses[:n_best] for sentence in finished]
