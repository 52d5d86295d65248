"""The objective of word2vec: tell a word's neighbours from noise words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from seqcore.models.config import ModelConfig
from seqcore.models.devices import to_device
from seqcore.models.kernels.negative_sampling import ContextBlocks
from seqcore.models.word2vec import Word2Vec
from seqcore.tokenizers.special_tokens import PAD, SPECIAL_TOKENS, UNK
from seqcore.training.batching import Position
from seqcore.training.objective import Updates
from seqcore.training.objectives.network import NetworkObjective
from seqcore.training.objectives.sampled_softmax import noise_distribution
from seqcore.training.streams import plan_segments

_CENTRES, _NOISE_WORDS, _SEGMENT_LENGTH = 16, 16, 512
_BLOCKS_AT_ONCE = 4096


class ContextArrays(NamedTuple):
    """The fields of `ContextBlocks`, before they are moved to a device."""

    ids: np.ndarray
    reach: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True)
class ContextSampler:
    """Draws word2vec's examples from text: it subsamples words, and picks pairs and noise words."""

    config: ModelConfig
    counts: Sequence[int]
    subsample: float

    @cached_property
    def _word_counts(self) -> np.ndarray:
        counts = np.asarray(self.counts, np.float64).clip(min=1)
        counts[: len(SPECIAL_TOKENS)] = 0
        return counts

    @cached_property
    def keep_probabilities(self) -> np.ndarray:
        """Each id's chance to survive subsampling, by gensim's formula. Special ids have 0."""
        counts = self._word_counts
        ratios = (self.subsample or 1) * counts.sum() / counts.clip(min=1)
        return np.where(counts > 0, np.sqrt(ratios) + ratios, 0).clip(max=1)

    @cached_property
    def _noise_cdf(self) -> np.ndarray:
        return np.append(noise_distribution(self._word_counts).cumsum()[:-1], np.inf)

    @cached_property
    def _noise_guide(self) -> np.ndarray:
        """The first id in each of many equal parts of the distribution (Chen and Asau 1974)."""
        parts = 1 << (4 * len(self.counts)).bit_length()  # A power of two scales draws exactly.
        return np.searchsorted(self._noise_cdf, np.arange(parts) / parts, "right").astype(np.int32)

    def noise_ids(self, draws: np.ndarray) -> np.ndarray:
        """Return the ids for draws from 0 to 1. The guide spares most of them a binary search."""
        ids: np.ndarray = self._noise_guide[(draws * len(self._noise_guide)).astype(np.intp)]
        later = np.flatnonzero(self._noise_cdf.take(ids) <= draws)
        ids[later] = np.searchsorted(self._noise_cdf, draws[later], "right")
        return ids

    def draw(self, text: np.ndarray, random: np.random.Generator) -> ContextArrays:
        """Cut the text into blocks of examples. No pair spans an <eos> or a <pad>."""
        context = self.config.context
        kept = np.flatnonzero(random.random(len(text)) < self.keep_probabilities.take(text))
        blocks, places = len(kept) // _CENTRES + 1, np.arange(len(kept))
        ids = np.pad(text[kept], (context, context + _CENTRES), constant_values=PAD)
        block_ids = sliding_window_view(ids, _CENTRES + 2 * context)[::_CENTRES]
        # Each word draws its own window size, so that nearer words are paired more often.
        window_sizes = random.integers(1, context + 1, blocks * _CENTRES)[: len(kept)]
        edges = np.concatenate([[0], kept.searchsorted(np.flatnonzero(text < UNK)), [len(kept)]])
        starts, ends = (np.repeat(each, np.diff(edges)) for each in (edges[:-1], edges[1:]))
        reach = np.zeros((blocks * _CENTRES, 2), np.int64)
        reach[: len(kept), 0] = np.minimum(window_sizes, places - starts)
        reach[: len(kept), 1] = np.minimum(window_sizes, ends - 1 - places)
        noise = self.noise_ids(random.random(blocks * _NOISE_WORDS))
        return ContextArrays(block_ids, reach.reshape(blocks, -1, 2), noise.reshape(blocks, -1))

    def examples(self, reach: np.ndarray) -> int:
        pairs = reach[..., 0] + reach[..., 1]
        return int(np.count_nonzero(pairs) if self.config.objective == "cbow" else pairs.sum())


def context_batches(
    drawn: ContextArrays, blocks: np.ndarray, device: torch.device
) -> list[ContextBlocks]:
    parts = (blocks[at : at + _BLOCKS_AT_ONCE] for at in range(0, len(blocks), _BLOCKS_AT_ONCE))
    return [
        ContextBlocks(
            to_device(drawn.ids[part], device),
            to_device(drawn.reach[part], device),
            to_device(drawn.noise[part], device),
        )
        for part in parts
    ]


@dataclass(frozen=True)
class WordContextObjective(NetworkObjective[Word2Vec, ContextBlocks]):
    counts: Sequence[int] = ()

    def updates(self, start: Position) -> Updates[ContextBlocks]:
        contexts = ContextSampler(self.model.config, self.counts, self.config.subsample)
        length = min(_SEGMENT_LENGTH, self.config.batch_tokens)
        shape = self.config.batch_tokens // length, length, False
        load_all = self.worker_group.load_together
        for segments, after in plan_segments(self.shards, *shape, self.seed, start, load_all):
            text = np.pad(segments.targets, ((0, 0), (0, 1)), constant_values=PAD).ravel()
            drawn = contexts.draw(text, self.random(after))
            batches_of = partial(context_batches, drawn, device=self.device)
            words = int(np.count_nonzero(text >= UNK))
            counts = {"loss": contexts.examples(drawn.reach)}
            yield self.share(np.ones(len(drawn.ids)), batches_of, counts, words, 0.0, after)

    def losses(self, batch: ContextBlocks) -> dict[str, Tensor]:
        return {"loss": self.model(batch, self.config.negatives)}
