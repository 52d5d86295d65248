"""Runs the configured search over any number of sources, in batches of similar length."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from seqcore.base.memory import is_out_of_memory
from seqcore.base.ragged import Ragged
from seqcore.base.work_done import current_listener
from seqcore.decoding.beam import beam_search
from seqcore.decoding.config import CPU_BATCH_SIZE, DecodeConfig, SamplingConfig
from seqcore.decoding.exact import exact_search
from seqcore.decoding.greedy import greedy_search
from seqcore.decoding.hypothesis import Hypothesis
from seqcore.decoding.interface import S, SizedDecoder
from seqcore.decoding.sampling import Sampler
from seqcore.decoding.threads import CancellableDecoder, map_in_threads
from seqcore.models.devices import free_memory, to_device
from seqcore.tokenizers.special_tokens import OWN_IDS, SpecialIds

# More rows than this no longer speed a GPU up, and each adds to the host's work at every step.
_MAX_GPU_TOKENS = 32768


def _gpu_batches(
    decoder: SizedDecoder[S], lengths: np.ndarray, config: DecodeConfig, free_bytes: int
) -> list[np.ndarray]:
    """Return the rows in batches that fill at most half of the free memory, the longest first."""
    order, batches = np.argsort(-lengths, kind="stable"), []
    while len(order):
        longest = int(lengths[order[0]]) + 1
        each = config.beam * decoder.search_bytes(longest, config.limit(longest))
        size = max(min(free_bytes // 2 // each, _MAX_GPU_TOKENS // longest), 1)
        batches.append(order[:size])
        order = order[size:]
    return batches


def _sampler(config: SamplingConfig, rows: np.ndarray, batch: Ragged) -> Sampler:
    """Seed each batch from its rows, or all batches would draw with the same random numbers."""
    own_seed = zlib.crc32(rows.tobytes() + batch.values.tobytes())
    return Sampler(replace(config, seed=config.seed << 32 | own_seed))


def search_rows(
    decoder: SizedDecoder[S],
    sources: Ragged,
    config: DecodeConfig,
    device: torch.device,
    n_best: int = 1,
    batch_size: int | None = None,
    banned: Sequence[int] = (),
    exact: bool = False,
    special: SpecialIds = OWN_IDS,
    sampling: SamplingConfig | None = None,
) -> list[list[Hypothesis]]:
    """Return each source's hypotheses, best first. A batch that runs out of memory is halved."""
    cancellable, report_done = CancellableDecoder(decoder), current_listener()

    def search(rows: np.ndarray) -> list[list[Hypothesis]]:
        batch = sources.take(rows)
        source = to_device(special.source.around(batch).padded(special.pad), device)
        limits = [config.limit(length) for length in batch.lengths]
        if exact:
            limit, penalty = limits[0], config.length_penalty
            return [exact_search(cancellable, source, limit, penalty, n_best, banned, special)]
        if sampling or config.beam == 1:
            sample = _sampler(sampling, rows, batch) if sampling else None
            found = greedy_search(cancellable, source, limits, banned, False, sample, special)
            return [[best] for best in found]
        return beam_search(
            cancellable,
            source,
            limits,
            width=config.beam,
            length_penalty=config.length_penalty,
            n_best=n_best,
            banned=banned,
            special=special,
        )

    def search_or_halve(rows: np.ndarray) -> list[list[Hypothesis]]:
        try:
            found = search(rows)
            report_done(len(rows))
            return found
        except (RuntimeError, MemoryError) as error:
            if len(rows) == 1 or not is_out_of_memory(error):
                raise
        # Only outside the handler has the failed search's memory been freed.
        return [each for half in np.array_split(rows, 2) for each in search_or_halve(half)]

    if exact or batch_size or device.type == "cpu":
        size = 1 if exact else batch_size or CPU_BATCH_SIZE
        order = np.argsort(sources.lengths, kind="stable")
        # The longest batches go first, so that the threads finish at about the same time.
        batches = [order[at : at + size] for at in reversed(range(0, len(order), size))]
    else:
        batches = _gpu_batches(decoder, sources.lengths, config, free_memory(device))
    results = map_in_threads(search_or_halve, batches, device, cancellable.cancelled)
    by_row: dict[int, list[Hypothesis]] = {}
    for rows, hypotheses in zip(batches, results, strict=True):
        by_row.update(zip(rows.tolist(), hypotheses, strict=True))
    return [by_row[row] for row in range(len(sources))]
