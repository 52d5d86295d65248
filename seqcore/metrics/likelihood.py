"""How likely a model finds lines of text: perplexity, bits per character, loss, unknown words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow.compute as pc

from seqcore.base.ragged import Ragged
from seqcore.metrics.metric import Metric, ratio
from seqcore.metrics.sums import Sums
from seqcore.text.columns import Words
from seqcore.tokenizers.special_tokens import UNK


def _perplexity_of(log_prob: float, tokens: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.exp(-np.float64(log_prob) / tokens))


def _bits_of(log_prob: float, characters: float) -> float:
    return -log_prob / math.log(2) / characters if characters else math.nan


@dataclass(frozen=True)
class LineScores:
    """Arrays with an entry for each line. Logarithms are natural, and each line has an <eos>."""

    log_probs: np.ndarray
    log_probs_without_oov: np.ndarray = field(repr=False)
    tokens: np.ndarray
    oov: np.ndarray
    characters: np.ndarray  # Of the cleaned text, with one for the line's end.

    @classmethod
    def of(cls, ids: Ragged, log_probs: np.ndarray, words: Words, unk: int = UNK) -> "LineScores":
        """Sum `log_probs` by line. It has an entry for each of a line's ids and for its <eos>."""
        starts = ids.offsets[:-1] + np.arange(len(ids))
        unknown = np.flatnonzero(ids.values == unk)
        unknown_lines = np.searchsorted(ids.offsets, unknown, side="right") - 1
        without_oov = log_probs.copy()
        without_oov[unknown + unknown_lines] = 0
        return cls(
            log_probs=np.add.reduceat(log_probs, starts),
            log_probs_without_oov=np.add.reduceat(without_oov, starts),
            tokens=ids.lengths + 1,
            oov=np.bincount(unknown_lines, minlength=len(ids)),
            characters=words.total(pc.utf8_length(words.dictionary).to_numpy() + 1).clip(min=1),
        )

    @property
    def perplexity(self) -> float:
        return _perplexity_of(self.log_probs.sum(), self.tokens.sum())

    @property
    def perplexity_without_oov(self) -> float:
        return _perplexity_of(self.log_probs_without_oov.sum(), (self.tokens - self.oov).sum())

    @property
    def bits_per_character(self) -> float:
        return _bits_of(self.log_probs.sum().item(), self.characters.sum().item())

    @property
    def _columns(self) -> dict[str, np.ndarray]:
        names = "log_prob", "log_prob_without_oov", "tokens", "oov", "characters", "words"
        return dict(zip(names, [*vars(self).values(), self.tokens - 1], strict=True))

    @property
    def total(self) -> Sums:
        return {name: column.sum().item() for name, column in self._columns.items()}

    @property
    def sums(self) -> list[Sums]:
        """Each line's statistics, as the metrics read them."""
        columns = self._columns
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]


def _perplexity(sums: Mapping[str, float]) -> float | None:
    """A language model counts "tokens". A translator or a masked model counts "answers"."""
    if "log_prob" not in sums:
        return None
    return _perplexity_of(sums["log_prob"], sums["tokens" if "tokens" in sums else "answers"])


def _perplexity_without_oov(sums: Mapping[str, float]) -> float | None:
    if "log_prob_without_oov" not in sums:
        return None
    return _perplexity_of(sums["log_prob_without_oov"], sums["tokens"] - sums["oov"])


def _bits_per_character(sums: Mapping[str, float]) -> float | None:
    return _bits_of(sums["log_prob"], sums["characters"]) if "characters" in sums else None


PERPLEXITY = Metric(
    name="perplexity",
    title="perplexity",
    value=_perplexity,
    lower_is_better=True,
    progress_format="perplexity {:.2f}",
    is_per_token=True,
)
PERPLEXITY_WITHOUT_OOV = Metric(
    name="perplexity_without_oov",
    title="without unknown",
    value=_perplexity_without_oov,
    lower_is_better=True,
    is_per_token=True,
)
BITS_PER_CHARACTER = Metric(
    name="bits_per_character",
    title="bits/char",
    value=_bits_per_character,
    lower_is_better=True,
    number_format=".3f",
    is_per_character=True,
)
OOV_RATE = Metric(
    "oov_rate", "unknown", ratio("oov", "words"), lower_is_better=True, number_format=".2%"
)
LOSS = Metric(
    name="loss",
    title="loss",
    value=ratio("loss", "examples"),
    lower_is_better=True,
    number_format=".3f",
    progress_format="loss {:.3f}",
)

# These three describe a translator's data and not the model. The evaluate stage computes them
# directly for a whole set, so they have no formula.
NGRAM_PERPLEXITY = replace(
    PERPLEXITY, name="ngram_perplexity", title="n-gram perplexity", value=lambda sums: None
)
SOURCE_OOV_RATE = replace(
    OOV_RATE, name="source_oov_rate", title="unknown in source", value=lambda sums: None
)
TARGET_OOV_RATE = replace(SOURCE_OOV_RATE, name="target_oov_rate", title="unknown in target")
