"""Why a row is dropped. Each row has one `Reason`, which takes a byte."""

from enum import IntEnum

import numpy as np


class Reason(IntEnum):
    """Shards and masks store these numbers, so they must never change."""

    KEPT = 0
    UNDECODABLE = 1
    MALFORMED = 2
    EMPTY = 3
    TOO_LONG = 4
    RATIO = 5
    DUPLICATE = 6
    HOLDOUT = 7
    OVERLAP = 8
    FUZZY = 9
    OBSOLETE = 10
    OTHER_LANGUAGE = 11
    TOO_SHORT = 12
    LONG_WORD = 13
    LETTERS = 14
    SCRIPT = 15
    COPY = 16
    NUMBERS = 17
    MARKUP = 18
    REPETITION = 19
    PATTERN = 20
    SCORE = 21
    WRONG_LANGUAGE = 22
    FUNCTION = 23
    NEAR_DUPLICATE = 24
    OUT_OF_DOMAIN = 25
    UNTRANSLATED = 26
    OVER_MAX_LENGTH = 27
    GARBLED = 28
    KEYWORDS = 29
    OMISSION = 30
    CODES = 31
    SUPERSEDED = 32

    @property
    def label(self) -> str:
        return self.name.lower()


def mark_dropped(reasons: np.ndarray, is_dropped: np.ndarray, reason: Reason) -> None:
    """Drop the rows where `is_dropped` is true. A row keeps the first reason it was given."""
    reasons[is_dropped & (reasons == Reason.KEPT)] = reason


def count_reasons(reasons: np.ndarray) -> dict[str, int]:
    counts = np.bincount(reasons, minlength=len(Reason))
    return {reason.label: int(counts[reason]) for reason in Reason if counts[reason]}
