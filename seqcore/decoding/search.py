"""Searches any number of rows, in batches of similar lengths."""

from collections.abc import Sequence

import numpy as np
import torch

from seqcore.decoding.beam import beam_search
from seqcore.decoding.config import DecodeConfig
from seqcore.decoding.greedy import greedy_search
from seqcore.decoding.interface import Decoder, Hypothesis, S
from seqcore.ragged import Ragged
from seqcore.specials import EOS, PAD

DEFAULT_BATCH_SIZE = 64


def search_rows(
    decoder: Decoder[S],
    sources: Ragged,
    config: DecodeConfig,
    device: torch.device,
    n_best: int = 1,
    batch_size: int = DEFAULT_BATCH_SIZE,
    banned: Sequence[int] = (),
) -> list[list[Hypothesis]]:
    """Return each source's hypotheses, best first."""
    found: dict[int, list[Hypothesis]] = {}
    order = np.argsort(sources.lengths, kind="stable")
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        batch = sources.take(rows)
        source = torch.from_numpy(batch.framed(last=EOS).padded(PAD)).to(device)
        limits = torch.tensor([config.limit(length) for length in batch.lengths], device=device)
        if config.beam == 1:
            hypotheses = [[best] for best in greedy_search(decoder, source, limits, banned)]
        else:
            hypotheses = beam_search(
                decoder,
                source,
                limits,
                width=config.beam,
                length_penalty=config.length_penalty,
                n_best=n_best,
                banned=banned,
            )
        found.update(zip(rows.tolist(), hypotheses, strict=True))
    return [found[row] for row in range(len(sources))]
