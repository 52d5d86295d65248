"""Finds pairs whose sides have different numbers, allowing for the ways to write a number."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, product

import numpy as np

from seqcore.base.hashing import splitmix64
from seqcore.text.columns import Words, matches
from seqcore.text.filters.number_words import has_number_words, spells_out

_RAISED_OR_LOWERED = "¹²³⁰⁴-⁹₀-₉"
_DIGIT = re.compile(rf"[\d{_RAISED_OR_LOWERED}]")
# A run of over 18 digits is not an amount, and is compared in parts.
_NUMBER = re.compile(rf"\d{{1,3}}(?:[,.' ’]\d{{3}}){{1,5}}(?!\d)|\d{{1,18}}|[{_RAISED_OR_LOWERED}]")
_TIME_OF_DAY = re.compile(
    r"\d ?(?:[ap]\.? ?m\b|h\b|uhr\b|uur\b|heures\b|o.clock|[時时点點시])|\d[:h]\d\d|\d\.[03]0\b",
    re.IGNORECASE,
)
_UNIT_WITH_POWER = re.compile(r"(?:[mм]|ft)[23²³](?!\d)")
# The English names of units that translators convert, and how to convert each to metric.
_TO_METRIC: dict[re.Pattern[str], Callable[[int], float]] = {
    re.compile(rf"\d[ -]?(?:{names})\b"): convert
    for names, convert in {
        "miles?|mph": lambda miles: miles * 1.609,
        "yards?": lambda yards: yards * 0.914,
        "feet|foot|ft": lambda feet: feet * 0.305,
        "inch(?:es)?": lambda inches: inches * 2.54,
        "pounds?|lbs?": lambda pounds: pounds * 0.454,
        "acres?": lambda acres: acres * 0.405,
        "gallons?": lambda gallons: gallons * 3.785,
        "degrees?|°? ?F": lambda fahrenheit: (fahrenheit - 32) / 1.8,
    }.items()
}
# Signs that equal amounts may differ by a zero or two: 5 million is 500万, and 1.50 is 1,5.
_SCALE = re.compile(
    r"[百千万萬億亿兆백천만억조]|illi?[oóa]|hundred|thousand|lakh|crore"
    r"|\d ?(?:k|m|bn)\b|\d[.,:]\d*0\b",
    re.IGNORECASE,
)
_CONVERSION_TOLERANCE = 0.1
_MAX_NUMBERS = 100  # A row with more is a table, and its sides must agree exactly.
_MAX_PARTS = 4  # Of one number, as in 1億2500万 or 030 12 34 56.


def _numbers(text: str) -> list[int]:
    """Return the runs of digits, in any script, other than 0. Thousands separators are allowed."""
    digits = (map(unicodedata.digit, _DIGIT.findall(each)) for each in _NUMBER.findall(text))
    return [number for each in digits if (number := int("".join(map(str, each))))]


def _sum_of_hashes(side: Words) -> np.ndarray:
    """Return a value for each row that depends on its numbers, and not on their order."""
    places = np.flatnonzero(matches(side.dictionary, r"\pN"))
    numbers = list(map(_numbers, side.dictionary.take(places).to_pylist()))
    lengths = np.fromiter(map(len, numbers), np.int64, len(numbers))
    hashes = splitmix64(np.fromiter(chain.from_iterable(numbers), np.uint64))
    by_word = np.zeros(len(side.dictionary), np.uint64)
    np.add.at(by_word, np.repeat(places, lengths), hashes)
    return side.total(by_word)


def _is_made_of(number: int, parts: Sequence[int], has_scale: bool) -> bool:
    """Say whether the parts spell the number apart from zeros, as in "1.5 million" or 1:05."""
    whole, joined = str(number), "".join(map(str, parts))
    if len(parts) == 1:
        is_plausible = has_scale or abs(len(whole) - len(joined)) not in (1, 2)
        return is_plausible and whole.rstrip("0") == joined.rstrip("0")
    return whole.replace("0", "") == joined.replace("0", "")


def _cancel_in_parts(numbers: list[int], others: list[int], has_scale: bool) -> None:
    """Remove from both lists each number that `others` has too, perhaps in several parts."""
    for number in list(numbers):
        sizes, starts = range(1, _MAX_PARTS + 1), range(len(others))
        spans = (slice(start, start + size) for size, start in product(sizes, starts))
        fitting = (each for each in spans if _is_made_of(number, others[each], has_scale))
        if span := next(fitting, None):
            numbers.remove(number)
            del others[span]


def _cancel(numbers: list[int], others: list[int], convert: Callable[[int], int | None]) -> None:
    """Remove from both lists each number that `others` has in its converted form."""
    for number in list(numbers):
        if (other := convert(number)) and other in others:
            numbers.remove(number)
            others.remove(other)


def _on_a_12_hour_clock(hour: int) -> int | None:
    return hour - 12 if 12 < hour <= 24 else None


def _without_century(year: int) -> int | None:
    return year % 100 if 1900 < year < 2100 else None


def _is_converted(text: str, numbers: Sequence[int], others: Sequence[int]) -> bool:
    """Say whether `others` has one of the text's imperial amounts, converted to metric."""
    units = (convert for unit, convert in _TO_METRIC.items() if unit.search(text))
    return any(
        math.isclose(convert(amount), metric, rel_tol=_CONVERSION_TOLERANCE)
        for convert, amount, metric in product(units, numbers, others)
    )


def _readings(number: int, is_time: bool) -> set[int]:
    """Return the values that words for the number may name: "twenty" for 2万, "five" for 500万."""
    leading = int(str(number).rstrip("0"))
    hour = _on_a_12_hour_clock(number) if is_time else None
    return {number, leading, 10 * leading, hour or number}


def _unmatched(texts: Sequence[str], languages: Sequence[str]) -> list[list[int]]:
    first, second = sides = list(map(_numbers, texts))
    if max(len(first), len(second)) > _MAX_NUMBERS:
        return [list((Counter(a) - Counter(b)).elements()) for a, b in (sides, sides[::-1])]
    is_time = any(map(_TIME_OF_DAY.search, texts))
    _cancel(first, second, lambda number: number)
    for numbers, others in ((first, second), (second, first)):
        if is_time:
            _cancel(numbers, others, _on_a_12_hour_clock)
        _cancel_in_parts(numbers, others, any(map(_SCALE.search, texts)))
        _cancel(numbers, others, _without_century)
    implied: set[int] = set()
    if not (first and second):
        if not all(map(has_number_words, languages)):
            return [[], []]  # The side that lacks a number may have it in words that are not known.
        # An article can mean 1, and noon, midnight, square and cubic have words of their own.
        implied = {1, 12, 24} if is_time else {1}
        if any(map(_UNIT_WITH_POWER.search, texts)):
            implied |= {2, 3}
    elif _is_converted(texts[0], first, second) or _is_converted(texts[1], second, first):
        return [[], []]

    def is_written(number: int, text: str, language: str) -> bool:
        return any(spells_out(text, each, language) for each in _readings(number, is_time))

    # Each number that is left must be written in words on the other side.
    return [
        [each for each in numbers if not (each in implied or is_written(each, text, language))]
        for numbers, text, language in zip(sides, texts[::-1], languages[::-1], strict=True)
    ]


def unmatched_numbers(sides: Sequence[Words], languages: Sequence[str]) -> np.ndarray:
    """Return the numbers that the other side lacks, both in digits and in words.

    The result has a text for each side and row, such as "3, 47", which is empty if there are none.
    Most rows have the same numbers on both sides, and only the rest are read one by one.
    """
    found = np.full((2, len(sides[0])), "", object)
    suspects = np.flatnonzero(_sum_of_hashes(sides[0]) != _sum_of_hashes(sides[1]))
    texts = (side.take(suspects).text().to_pylist() for side in sides)
    for row, *pair in zip(suspects, *texts, strict=True):
        found[:, row] = [", ".join(map(str, each)) for each in _unmatched(pair, languages)]
    return found
