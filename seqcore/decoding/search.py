"""Searches any number of rows, in batches of similar lengths."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch

from seqcore.decoding.beam import beam_search
from seqcore.decoding.config import DecodeConfig
from seqcore.decoding.greedy import greedy_search
from seqcore.decoding.interface import Decoder, Hypothesis, S
from seqcore.ragged import Ragged
from seqcore.specials import EOS, PAD

DEFAULT_BATCH_SIZE = 64
_MOST_BATCHES_AT_ONCE = 4  # Each holds its own cache, and all share Python's lock.

T = TypeVar("T")


def side_by_side(
    work: Callable[[np.ndarray], T], batches: Sequence[np.ndarray], device: torch.device
) -> list[T]:
    """Give a CPU's threads a batch each. A step of search is too small for them to share well."""
    threads = torch.get_num_threads()
    at_once = min(threads, len(batches), _MOST_BATCHES_AT_ONCE) if device.type == "cpu" else 1
    if at_once < 2:
        return list(map(work, batches))
    try:
        with ThreadPoolExecutor(
            at_once, "search", torch.set_num_threads, (threads // at_once,)
        ) as pool:
            return list(pool.map(work, batches))
    finally:
        torch.set_num_threads(threads)  # Threads that start later take the last number set.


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

    def search(rows: np.ndarray) -> list[list[Hypothesis]]:
        batch = sources.take(rows)
        source = torch.from_numpy(batch.framed(last=EOS).padded(PAD)).to(device)
        limits = torch.tensor([config.limit(length) for length in batch.lengths], device=device)
        if config.beam == 1:
            return [[best] for best in greedy_search(decoder, source, limits, banned)]
        return beam_search(
            decoder,
            source,
            limits,
            width=config.beam,
            length_penalty=config.length_penalty,
            n_best=n_best,
            banned=banned,
        )

    order = np.argsort(sources.lengths, kind="stable")
    # The longest go first, so that no thread is left alone with them at the end.
    batches = [order[start : start + batch_size] for start in range(0, len(order), batch_size)][
        ::-1
    ]
    found: dict[int, list[Hypothesis]] = {}
    for rows, hypotheses in zip(batches, side_by_side(search, batches, device), strict=True):
        found.update(zip(rows.tolist(), hypotheses, strict=True))
    return [found[row] for row in range(len(sources))]
