"""What one score for a whole set hides: how it varies with length, and kinds of faulty output."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from seqcore.metrics.sums import Sums, add_up
from seqcore.metrics.table import metrics_of
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.filters.measures import bare_hashes, length_in_words, repeats_over
from seqcore.text.words import Words, text_array

_LENGTHS = (0, 10, 20, 30, 50)  # Where each bucket starts.
_MOST_REPEATS = 2
_FOR_ONE_ROW = ("chrf", "accuracy", "bits_per_character")
_DIGITS = re.compile(r"\d+")
_THOUSANDS = re.compile(r"(?<=\d)[,.' ’](?=\d{3}(?!\d))")


def _words(lines: Sequence[str]) -> Words:
    return clean(text_array(lines), CleanConfig())


def by_length(lines: Sequence[str], rows: Sequence[Sums]) -> list[dict[str, Any]]:
    """Score the rows in groups, by how many words their lines have."""
    buckets = np.searchsorted(_LENGTHS, length_in_words(_words(lines)), side="right") - 1
    ends = [*(each - 1 for each in _LENGTHS[1:]), None]
    return [
        {"min_words": _LENGTHS[bucket], "max_words": ends[bucket], "lines": len(own)}
        | metrics_of(add_up(rows[index] for index in own))
        for bucket in np.unique(buckets).tolist()
        for own in [np.flatnonzero(buckets == bucket).tolist()]
    ]


def row_scores(rows: Sequence[Sums]) -> tuple[str | None, np.ndarray]:
    """Return a metric that means something for a single row, and each row's value or NaN."""
    found = [metrics_of(row) for row in rows]
    name = next((name for name in _FOR_ONE_ROW if any(name in each for each in found)), None)
    return name, np.array([each.get(name or "", np.nan) for each in found], float)


def _numbers(line: str) -> Counter[str]:
    """1,000.5 and 1 000,5 have the same, in any script's digits."""
    runs = _DIGITS.findall(_THOUSANDS.sub("", line))
    return Counter("".join(str(unicodedata.digit(d)) for d in run).lstrip("0") for run in runs)


def _loses_numbers(source: Words, output: Words, references: Sequence[Words]) -> np.ndarray:
    """A number counts only if every reference keeps it, since some are rightly spelled out."""
    lost = []
    texts = (side.text().to_pylist() for side in (output, source, *references))
    for written, wanted, *others in (map(_numbers, row) for row in zip(*texts, strict=True)):
        for each in others:
            wanted &= each
        lost.append(bool(wanted - written))
    return np.array(lost, bool)


def faulty_lines(
    outputs: Sequence[str], references: Sequence[Sequence[str]], sources: Sequence[str] | None
) -> dict[str, list[int]]:
    """Return the numbers of the lines with each fault. What a reference does too is no fault."""
    written, wanted = _words(outputs), list(map(_words, references))
    tests = {
        "empty": lambda side: side.rows.lengths == 0,
        "repeating": lambda side: repeats_over(side, _MOST_REPEATS),
    }
    if sources is not None:
        given = _words(sources)
        tests["copied"] = lambda side: (bare_hashes(side) == bare_hashes(given)).all(axis=0)
    found = {
        name: test(written) & ~np.any(list(map(test, wanted)), axis=0)
        for name, test in tests.items()
    }
    if sources is not None:
        found["lost_numbers"] = _loses_numbers(given, written, wanted)
    return {name: (np.flatnonzero(rows) + 1).tolist() for name, rows in found.items()}
