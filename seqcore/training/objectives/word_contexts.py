"""word2vec as a task: tell a word's neighbours from noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from seqcore.models.config import ModelConfig
from seqcore.models.packing import to_device
from seqcore.models.word2vec import Blocks, Word2Vec
from seqcore.tokenizers.special_tokens import PAD, SPECIAL_TOKENS, UNK
from seqcore.training.batching import Position
from seqcore.training.objective import Update
from seqcore.training.objectives.network import NetworkObjective
from seqcore.training.objectives.sampled_softmax import noise_shares
from seqcore.training.streams import plan_stretches

_CENTRES, _NOISE_WORDS, _STRETCH = 16, 16, 512
_BLOCKS_AT_ONCE = 4096


@dataclass(frozen=True)
class ContextBatch:
    """Draws examples from text, by the vocabulary's counts."""

    config: ModelConfig
    counts: Sequence[int]
    subsample: float

    @cached_property
    def _word_counts(self) -> np.ndarray:
        counts = np.asarray(self.counts, np.float64).clip(min=1)
        counts[: len(SPECIAL_TOKENS)] = 0
        return counts

    @cached_property
    def keep_chances(self) -> np.ndarray:
        """By the formula of word2vec's own code, which gensim has too. Special ids never stay."""
        counts = self._word_counts
        ratios = (self.subsample or 1) * counts.sum() / counts.clip(min=1)
        return np.where(counts > 0, np.sqrt(ratios) + ratios, 0).clip(max=1)

    @cached_property
    def _noise_edges(self) -> np.ndarray:
        return noise_shares(self._word_counts).cumsum()[:-1]

    def draw(self, text: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        """Return the fields of `Blocks`. No pair spans an <eos> or a <pad>."""
        reach, is_kept = self.config.context, random.random(len(text)) < self.keep_chances[text]
        ids, rows = text[is_kept], (text < UNK).cumsum()[is_kept]
        margins = reach, reach + _CENTRES - len(ids) % _CENTRES
        around, owners = (
            sliding_window_view(np.pad(each, margins, constant_values=fill), _CENTRES + 2 * reach)
            for each, fill in ((ids, PAD), (rows, -1))
        )
        around, owners = around[::_CENTRES], owners[::_CENTRES]
        distances = np.abs(np.arange(around.shape[1]) - reach - np.arange(_CENTRES)[:, None])
        # Each word draws its own reach, so that nearer words count for more.
        reaches = random.integers(1, reach + 1, (len(around), _CENTRES, 1))
        centres = owners[:, reach:-reach, None]
        is_near = (distances <= reaches) & (distances > 0)
        is_pair = is_near & (centres == owners[:, None]) & (centres >= 0)
        draws = random.random((len(around), _NOISE_WORDS))
        return [around, is_pair, np.searchsorted(self._noise_edges, draws, side="right")]

    def examples(self, is_pair: np.ndarray) -> int:
        return int(np.count_nonzero(is_pair.any(2) if self.config.objective == "cbow" else is_pair))


def in_batches(drawn: Sequence[np.ndarray], blocks: np.ndarray, on: torch.device) -> list[Blocks]:
    around, is_pair, noise = drawn
    parts = (blocks[at : at + _BLOCKS_AT_ONCE] for at in range(0, len(blocks), _BLOCKS_AT_ONCE))
    return [
        Blocks(
            to_device(around[part], on),
            torch.from_numpy(is_pair[part]).to(on, non_blocking=True),
            to_device(noise[part], on),
        )
        for part in parts
    ]


@dataclass(frozen=True)
class WordContextObjective(NetworkObjective[Word2Vec, Blocks]):
    counts: Sequence[int] = ()

    def updates(self, start: Position) -> Iterator[Update[Blocks]]:
        contexts = ContextBatch(self.model.config, self.counts, self.config.subsample)
        length = min(_STRETCH, self.config.batch_tokens)
        shape = self.config.batch_tokens // length, length, False
        for found, after in plan_stretches(self.shards, *shape, self.seed, start):
            text = np.pad(found.targets, ((0, 0), (0, 1)), constant_values=PAD).ravel()
            drawn = contexts.draw(text, self.random(after))
            batches = in_batches(drawn, self.share(len(drawn[0])), self.worker_group.device)
            words = int(np.count_nonzero(text >= UNK))
            yield Update(batches, {"loss": contexts.examples(drawn[1])}, words, after)

    def losses(self, batch: Blocks) -> dict[str, Tensor]:
        return {"loss": self.model(batch, self.config.negatives)}
