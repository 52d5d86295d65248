"""Rules that judge each row on its own, and the reasons a row can be dropped for."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow.compute as pc

from seqcore.errors import require_at_least
from seqcore.text.words import Words

# Characters of scripts written without spaces, and how many of them make an average word.
_UNSPACED = (
    (r"[\p{Han}\p{Hiragana}\p{Katakana}]", 2),
    (r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]", 5),
)


class Reason(IntEnum):
    """What became of a row. Shards store these numbers, so they never change."""

    KEPT = 0
    UNDECODABLE = 1
    MALFORMED = 2
    EMPTY = 3
    TOO_LONG = 4
    RATIO = 5
    DUPLICATE = 6
    HOLDOUT = 7
    OVERLAP = 8

    @property
    def label(self) -> str:
        return self.name.lower()


@dataclass(frozen=True, kw_only=True)
class FilterConfig:
    enabled: bool = True
    dedup: bool = True
    max_words: int = 250
    max_chars: int = 2000
    max_ratio: float = 3.0

    def __post_init__(self) -> None:
        require_at_least(self, max_words=1, max_chars=1, max_ratio=1)


def mark(reasons: np.ndarray, rows: np.ndarray, reason: Reason) -> None:
    """Drop the rows where the mask `rows` is true. A row keeps the first reason it was given."""
    reasons[rows & (reasons == Reason.KEPT)] = reason


def count_reasons(reasons: np.ndarray) -> dict[str, int]:
    counts = np.bincount(reasons, minlength=len(Reason))
    return {reason.label: int(counts[reason]) for reason in Reason if counts[reason]}


def length_in_words(side: Words) -> np.ndarray:
    """Count each row's words, estimating them for scripts that have no spaces."""
    estimate = sum(
        pc.count_substring_regex(side.dictionary, characters).to_numpy() / per_word
        for characters, per_word in _UNSPACED
    )
    return side.total(np.maximum(np.ceil(estimate), 1).astype(np.int64))


def length_in_chars(side: Words) -> np.ndarray:
    with_space = pc.utf8_length(side.dictionary).to_numpy() + 1
    return np.maximum(side.total(with_space) - 1, 0)


def apply_rules(sides: Sequence[Words], rules: FilterConfig, reasons: np.ndarray) -> None:
    """Mark in `reasons` the rows that are too long or badly proportioned."""
    words = np.stack([length_in_words(side) for side in sides])
    chars = np.stack([length_in_chars(side) for side in sides])
    longest, shortest = words.max(axis=0), words.min(axis=0)
    too_long = (longest > rules.max_words) | (chars.max(axis=0) > rules.max_chars)
    mark(reasons, too_long, Reason.TOO_LONG)
    # One word is added to each side, or "Thanks!" could not become "Je vous remercie !".
    mark(reasons, longest + 1 > rules.max_ratio * (shortest + 1), Reason.RATIO)
