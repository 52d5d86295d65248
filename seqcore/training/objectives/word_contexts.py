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
from seqcore.models.devices import to_device, upload
from seqcore.models.word2vec import ContextBlocks, Word2Vec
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
    is_pair: np.ndarray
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
        return noise_distribution(self._word_counts).cumsum()[:-1]

    def draw(self, text: np.ndarray, random: np.random.Generator) -> ContextArrays:
        """Cut the text into blocks of examples. No pair spans an <eos> or a <pad>."""
        context = self.config.context
        is_kept = random.random(len(text)) < self.keep_probabilities[text]
        ids, rows = text[is_kept], (text < UNK).cumsum()[is_kept]
        margins = context, context + _CENTRES - len(ids) % _CENTRES
        block_ids, line_numbers = (
            sliding_window_view(np.pad(each, margins, constant_values=fill), _CENTRES + 2 * context)
            for each, fill in ((ids, PAD), (rows, -1))
        )
        block_ids, line_numbers = block_ids[::_CENTRES], line_numbers[::_CENTRES]
        distances = np.abs(np.arange(block_ids.shape[1]) - context - np.arange(_CENTRES)[:, None])
        # Each word draws its own window size, so that nearer words are paired more often.
        window_sizes = random.integers(1, context + 1, (len(block_ids), _CENTRES, 1))
        centres = line_numbers[:, context:-context, None]
        is_near = (distances <= window_sizes) & (distances > 0)
        is_pair = is_near & (centres == line_numbers[:, None]) & (centres >= 0)
        draws = random.random((len(block_ids), _NOISE_WORDS))
        return ContextArrays(block_ids, is_pair, np.searchsorted(self._noise_cdf, draws, "right"))

    def examples(self, is_pair: np.ndarray) -> int:
        return int(np.count_nonzero(is_pair.any(2) if self.config.objective == "cbow" else is_pair))


def context_batches(
    drawn: ContextArrays, blocks: np.ndarray, device: torch.device
) -> list[ContextBlocks]:
    parts = (blocks[at : at + _BLOCKS_AT_ONCE] for at in range(0, len(blocks), _BLOCKS_AT_ONCE))
    return [
        ContextBlocks(
            to_device(drawn.ids[part], device),
            upload(drawn.is_pair[part], device),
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
            counts = {"loss": contexts.examples(drawn.is_pair)}
            yield self.share(np.ones(len(drawn.ids)), batches_of, counts, words, 0.0, after)

    def losses(self, batch: ContextBlocks) -> dict[str, Tensor]:
        return {"loss": self.model(batch, self.config.negatives)}
