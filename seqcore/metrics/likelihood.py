"""How likely a model finds lines of text."""

import math
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from seqcore.base.ragged import Ragged
from seqcore.text.words import Words
from seqcore.tokenizers.special_tokens import UNK


def perplexity_of(log_prob: float, tokens: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.exp(-np.float64(log_prob) / tokens))


@dataclass(frozen=True)
class Likelihood:
    """Sums over lines, which add up with +. Logarithms are natural, and each line has an <eos>."""

    log_prob: float = 0.0
    log_prob_without_oov: float = 0.0
    tokens: int = 0
    oov: int = 0
    characters: int = 0  # Of the cleaned text, with one for each line's end.

    def __add__(self, other: "Likelihood") -> "Likelihood":
        return Likelihood(*(value + getattr(other, name) for name, value in vars(self).items()))

    @property
    def perplexity(self) -> float:
        return perplexity_of(self.log_prob, self.tokens)

    @property
    def perplexity_without_oov(self) -> float:
        return perplexity_of(self.log_prob_without_oov, self.tokens - self.oov)

    @property
    def bits_per_character(self) -> float:
        return -self.log_prob / math.log(2) / self.characters if self.characters else math.nan


@dataclass(frozen=True)
class LineScores:
    """Arrays with one entry for each line."""

    log_probs: np.ndarray
    log_probs_without_oov: np.ndarray = field(repr=False)
    tokens: np.ndarray
    oov: np.ndarray
    characters: np.ndarray

    @classmethod
    def of(cls, ids: Ragged, log_probs: np.ndarray, words: Words) -> "LineScores":
        """`log_probs` has an entry for each of the rows' ids, and then for the row's <eos>."""
        starts = ids.offsets[:-1] + np.arange(len(ids))
        unknown = np.flatnonzero(ids.values == UNK)
        owners = np.searchsorted(ids.offsets, unknown, side="right") - 1
        known = log_probs.copy()
        known[unknown + owners] = 0
        sums = (np.add.reduceat(each, starts) for each in (log_probs, known))
        spelled = words.total(pc.utf8_length(words.dictionary).to_numpy() + 1).clip(min=1)
        oov = np.bincount(owners, minlength=len(ids))
        return cls(next(sums), next(sums), ids.lengths + 1, oov, spelled)

    @property
    def total(self) -> Likelihood:
        return Likelihood(*(each.sum().item() for each in vars(self).values()))

    @property
    def perplexity(self) -> float:
        return self.total.perplexity

    @property
    def perplexity_without_oov(self) -> float:
        return self.total.perplexity_without_oov

    @property
    def bits_per_character(self) -> float:
        return self.total.bits_per_character

    @property
    def sums(self) -> list[dict[str, float]]:
        """Each line's."""
        names, columns = [*vars(Likelihood()), "words"], [*vars(self).values(), self.tokens - 1]
        rows = zip(*(each.tolist() for each in columns), strict=True)
        return [dict(zip(names, row, strict=True)) for row in rows]
