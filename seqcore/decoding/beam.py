"""Batched beam search. A sentence's result never depends on the others in its batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from seqcore.base.errors import SeqmillError
from seqcore.decoding.hypothesis import Hypothesis
from seqcore.decoding.interface import Decoder, S, mask_forbidden
from seqcore.models.kernels.ranking import top_tokens
from seqcore.tokenizers.special_tokens import BOS, EOS


@dataclass
class _FinishedHypotheses:
    """One sentence's hypotheses that have reached <eos>, best first."""

    limit: int
    length_penalty: float
    hypotheses: list[Hypothesis] = field(default_factory=list)

    def add(self, hypothesis: Hypothesis) -> None:
        self.hypotheses.append(hypothesis)
        self.hypotheses.sort(key=lambda each: -each.score(self.length_penalty))

    def can_stop(self, best_alive: float, length: int, width: int, n_best: int) -> bool:
        """Return whether to stop, given the best unfinished prefix's log-probability and length."""
        if not math.isfinite(best_alive):
            return True
        if len(self.hypotheses) < n_best:
            return False
        # At best, a prefix reaches the length limit at no further cost. Once `width` hypotheses
        # have finished, waiting for that bound takes too long, so its present score is used.
        final_length = length if len(self.hypotheses) >= width else self.limit + 1
        to_beat = self.hypotheses[n_best - 1].score(self.length_penalty)
        return best_alive / final_length**self.length_penalty <= to_beat


def _best_extensions(totals: Tensor, log_probs: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the scores, parent rows and tokens of the k best extensions, each (sentences, k).

    totals: (sentences, beam). log_probs: (sentences * beam, vocabulary).
    """
    sentences, beam = totals.shape
    scores, tokens = top_tokens(log_probs, k)
    per_row = tokens.shape[1]
    scores = (scores + totals.reshape(-1, 1)).view(sentences, -1)
    scores, chosen = scores.topk(min(k, beam * per_row), dim=1)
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

    A prefix may end only where <eos> is among the step's best extensions, unless `tries_every_end`.
    """
    finished = [_FinishedHypotheses(limit, length_penalty) for limit in limits.tolist()]
    state = decoder.start(source)
    open_sentences = list(range(len(source)))
    totals = torch.zeros(len(source), 1, device=source.device)  # Each prefix's log-probability.
    prefixes = torch.full((len(source), 1), BOS, device=source.device)
    while open_sentences:
        length = prefixes.shape[1]
        log_probs, state = decoder.advance(state, prefixes[:, -1])
        row_limits = limits[open_sentences].repeat_interleave(totals.shape[1])
        mask_forbidden(log_probs, length - 1, row_limits, banned, may_be_empty)
        # Each prefix has only one extension by <eos>, so twice the width leaves a full beam.
        scores, parents, tokens = _best_extensions(totals, log_probs, 2 * width)

        is_eos = tokens == EOS
        if tries_every_end:
            end_scores = totals + log_probs[:, EOS].view_as(totals)
            end_rows = torch.arange(len(prefixes), device=source.device).view_as(totals)
        else:
            end_scores, end_rows = scores.masked_fill(~is_eos, -torch.inf)[:, :width], parents
        sentence, rank = end_scores.isfinite().nonzero(as_tuple=True)
        ended = (sentence, prefixes[end_rows[sentence, rank], 1:], end_scores[sentence, rank])
        for index, output, total in zip(*(column.tolist() for column in ended), strict=True):
            finished[open_sentences[index]].add(Hypothesis(output, total))

        totals, chosen = scores.masked_fill(is_eos, -torch.inf).topk(min(width, scores.shape[1]))
        unfinished = [
            index
            for index, best in enumerate(totals[:, 0].tolist())
            if not finished[open_sentences[index]].can_stop(best, length, width, n_best)
        ]
        open_sentences = [open_sentences[index] for index in unfinished]
        totals = totals[unfinished]
        rows = parents.gather(1, chosen)[unfinished].flatten()
        next_tokens = tokens.gather(1, chosen)[unfinished].view(-1, 1)
        prefixes = torch.cat([prefixes[rows], next_tokens], dim=1)
        state = state.select(rows)
    if not all(each.hypotheses for each in finished):
        raise SeqmillError(
            "The model's scores are not finite: its weights diverged or are damaged."
        )
    return [each.hypotheses[:n_best] for each in finished]
