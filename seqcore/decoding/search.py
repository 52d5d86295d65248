"""Searches any number of rows, in batches of similar lengths."""

from collections.abc import Sequence

import numpy as np
import torch

from seqcore.base.ragged import Ragged
from seqcore.decoding.beam import beam_search
from seqcore.decoding.config import DEFAULT_BATCH_SIZE, DecodeConfig
from seqcore.decoding.exact import exact_search
from seqcore.decoding.greedy import greedy_search
from seqcore.decoding.hypothesis import Hypothesis
from seqcore.decoding.interface import Decoder, S
from seqcore.decoding.threads import Stoppable, side_by_side
from seqcore.tokenizers.special_tokens import EOS, PAD


def search_rows(
    decoder: Decoder[S],
    sources: Ragged,
    config: DecodeConfig,
    device: torch.device,
    n_best: int = 1,
    batch_size: int = DEFAULT_BATCH_SIZE,
    banned: Sequence[int] = (),
    exact: bool = False,
) -> list[list[Hypothesis]]:
    """Return each source's hypotheses, best first."""
    stoppable = Stoppable(decoder)

    def search(rows: np.ndarray) -> list[list[Hypothesis]]:
        batch = sources.take(rows)
        source = torch.from_numpy(batch.framed(last=EOS).padded(PAD)).to(device)
        limits = torch.tensor([config.limit(length) for length in batch.lengths], device=device)
        if exact:
            limit, penalty = int(limits[0]), config.length_penalty
            return [exact_search(stoppable, source, limit, penalty, n_best, banned)]
        if config.beam == 1:
            return [[best] for best in greedy_search(stoppable, source, limits, banned)]
        return beam_search(
            stoppable,
            source,
            limits,
            width=config.beam,
            length_penalty=config.length_penalty,
            n_best=n_best,
            banned=banned,
        )

    batch_size = 1 if exact else batch_size
    order = np.argsort(sources.lengths, kind="stable")
    # The longest go first, so that no thread is left alone with them at the end.
    batches = [order[at : at + batch_size] for at in reversed(range(0, len(order), batch_size))]
    searched = side_by_side(search, batches, device, stoppable.stop)
    found: dict[int, list[Hypothesis]] = {}
    for rows, hypotheses in zip(batches, searched, strict=True):
        found.update(zip(rows.tolist(), hypotheses, strict=True))
    return [found[row] for row in range(len(sources))]
