"""Moore-Lewis data selection (2010): scores how much a row resembles an in-domain sample.

The score is the row's cross-entropy under a model of the sample, minus that under a model of as
much general text. There are two general models, so that neither scores a row that it learnt from.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seqcore.base.ragged import Ragged
from seqcore.counted.ngram.config import NgramConfig
from seqcore.counted.ngram.model import NgramModel
from seqcore.counted.ngram.weights import open_weights, write_model
from seqcore.text.columns import Words
from seqcore.tokenizers.config import SplitterConfig, TokenizerConfig
from seqcore.tokenizers.learning import count_tokens, learn_tokenizer
from seqcore.tokenizers.vocabulary import sum_counts
from seqcore.tokenizers.wordwise import WordwiseTokenizer, load_wordwise

# docs/benchmarks.md says how these were chosen.
_TOKENIZER = TokenizerConfig(kind="bpe", size=768)
_MODEL = NgramConfig(order=2)
_NAMES = ("in-domain", "general-0", "general-1")


def learn_domain(folder: Path, sample: Words, halves: Sequence[Words]) -> None:
    """Write one language's tokenizer and models. `halves` are two sets of general rows."""
    counts = sum_counts([count_tokens(each, SplitterConfig()) for each in (sample, *halves)])
    tokenizer = learn_tokenizer(_TOKENIZER, counts)
    tokenizer.save(folder)
    for name, words in zip(_NAMES, (sample, *halves), strict=True):
        path = folder / f"{name}.safetensors"
        write_model(path, tokenizer.encode(words), len(tokenizer.vocabulary), _MODEL)


def _cross_entropy(model: NgramModel, ids: Ragged) -> np.ndarray:
    starts = ids.offsets[:-1] + np.arange(len(ids))
    return -np.add.reduceat(model.log_probs(ids), starts) / (ids.lengths + 1)


@dataclass(frozen=True)
class DomainModels:
    tokenizer: WordwiseTokenizer
    models: list[NgramModel]

    @classmethod
    def load(cls, folder: Path) -> "DomainModels":
        [tokenizer] = load_wordwise([folder], _TOKENIZER, [SplitterConfig()])
        paths = (folder / f"{name}.safetensors" for name in _NAMES)
        return cls(tokenizer, [open_weights(p, _MODEL, len(tokenizer.vocabulary)) for p in paths])

    def distances(self, words: Words, halves: np.ndarray) -> np.ndarray:
        """Return each row's score in nats per token. A lower score is closer to the sample.

        `halves` says which half of the general text each row is in. The other half's model scores
        it.
        """
        ids = self.tokenizer.encode(words)
        scores = _cross_entropy(self.models[0], ids)
        for half, general in enumerate(self.models[1:]):
            scores[halves != half] -= _cross_entropy(general, ids.where(halves != half))
        return scores
