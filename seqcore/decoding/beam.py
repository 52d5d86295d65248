"""Batched beam search. A sentence's result never depends on the others in its batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from seqcore.base.errors import SeqmillError
from seqcore.decoding.hypothesis import Hypothesis
from seqcore.decoding.interface import Decoder, ForbiddenTokens, S, without_gradients
from seqcore.models.devices import download, to_device, upload
from seqcore.models.kernels.ranking import top_tokens
from seqcore.tokenizers.special_tokens import OWN_IDS, SpecialIds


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


@without_gradients()
def beam_search(
    decoder: Decoder[S],
    source: Tensor,
    limits: ArrayLike,
    *,
    width: int,
    length_penalty: float = 1.0,
    n_best: int = 1,
    banned: Sequence[int] = (),
    tries_every_end: bool = False,
    special: SpecialIds = OWN_IDS,
) -> list[list[Hypothesis]]:
    """Return up to `n_best` hypotheses per row of `source`, best first.

    A prefix may end only where <eos> is among the step's best extensions, unless `tries_every_end`.
    """
    device, limits = source.device, np.asarray(limits)
    finished = [_FinishedHypotheses(limit, length_penalty) for limit in limits.tolist()]
    state, forbidden = decoder.start(source), ForbiddenTokens(special, banned, False, device)
    sentences, prefixes = np.arange(len(source)), np.full((len(source), 1), special.start)
    totals = np.zeros((len(source), 1), np.float32)  # Each prefix's log-probability.
    while len(sentences):
        length = prefixes.shape[1]
        log_probs, state = decoder.advance(state, to_device(prefixes[:, -1], device))
        forbidden.mask(log_probs, length - 1, limits[sentences].repeat(totals.shape[1]))
        # Each prefix has only one extension by <eos>, so twice the width leaves a full beam.
        best = _best_extensions(upload(totals, device), log_probs, 2 * width)
        scores, parents, tokens, eos_log_probs = download(*best, log_probs[:, special.eos])

        is_eos = tokens == special.eos
        if tries_every_end:
            end_scores = totals + eos_log_probs.reshape(totals.shape)
            end_rows = np.arange(len(prefixes)).reshape(totals.shape)
        else:
            end_scores, end_rows = np.where(is_eos, scores, -np.inf)[:, :width], parents
        ends = np.nonzero(np.isfinite(end_scores))
        ended = sentences[ends[0]], prefixes[end_rows[ends], 1:], end_scores[ends]
        for sentence, output, total in zip(*(column.tolist() for column in ended), strict=True):
            finished[sentence].add(Hypothesis(output, total))

        scores = np.where(is_eos, -np.inf, scores)
        chosen = np.argsort(is_eos, axis=1, kind="stable")[:, :width]  # The scores are sorted.
        totals, rows, tokens = (np.take_along_axis(x, chosen, 1) for x in (scores, parents, tokens))
        is_open = [
            not finished[sentence].can_stop(best_alive, length, width, n_best)
            for sentence, best_alive in zip(sentences.tolist(), totals[:, 0].tolist(), strict=True)
        ]
        sentences, totals, rows = sentences[is_open], totals[is_open], rows[is_open].ravel()
        prefixes = np.column_stack([prefixes[rows], tokens[is_open].ravel()])
        state = state.select(to_device(rows, device))
    if not all(each.hypotheses for each in finished):
        raise SeqmillError(
            "The model's scores are not finite: its weights diverged or are damaged."
        )
    return [each.hypotheses[:n_best] for each in finished]
