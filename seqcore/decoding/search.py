"""Runs the configured search over any number of sources, in batches of similar length."""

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
from seqcore.decoding.threads import CancellableDecoder, map_in_threads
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
    cancellable = CancellableDecoder(decoder)

    def search(rows: np.ndarray) -> list[list[Hypothesis]]:
        batch = sources.take(rows)
        source = torch.from_numpy(batch.framed(last=EOS).padded(PAD)).to(device)
        limits = torch.tensor([config.limit(length) for length in batch.lengths], device=device)
        if exact:
            limit, penalty = int(limits[0]), config.length_penalty
            return [exact_search(cancellable, source, limit, penalty, n_best, banned)]
        if config.beam == 1:
            return [[best] for best in greedy_search(cancellable, source, limits, banned)]
        return beam_search(
            cancellable,
            source,
            limits,
            width=config.beam,
            length_penalty=config.length_penalty,
            n_best=n_best,
            banned=banned,
        )

    batch_size = 1 if exact else batch_size
    order = np.argsort(sources.lengths, kind="stable")
    # The longest batches go first, so that the threads finish at about the same time.
    batches = [order[at : at + batch_size] for at in reversed(range(0, len(order), batch_size))]
    results = map_in_threads(search, batches, device, cancellable.cancelled)
    by_row: dict[int, list[Hypothesis]] = {}
    for rows, hypotheses in zip(batches, results, strict=True):
        by_row.update(zip(rows.tolist(), hypotheses, strict=True))
    return [by_row[row] for row in range(len(sources))]
