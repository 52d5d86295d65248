"""What one score for a whole set hides: how it varies with length, and kinds of faulty output."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from seqcore.metrics.metric import Metric
from seqcore.metrics.sums import REPAIRED, Sums, add_up
from seqcore.metrics.table import METRICS, metrics_of
from seqcore.metrics.wrong_language import WRONG_LANGUAGE
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.codes.matching import mismatches_by_row, without_codes
from seqcore.text.columns import Words, text_array
from seqcore.text.filters.row_measures import has_repetition, length_in_words, letter_hashes
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS

BROKEN_CODES = "broken_codes"
_BUCKET_STARTS = (0, 10, 20, 30, 50)  # In words.
_MAX_REPEATS = 2
# These mean something for a single row. The first that a set has ranks its rows.
_ROW_METRICS = ("chrf", "accuracy", "bits_per_character")
_DIGITS = re.compile(r"\d+")
_THOUSANDS = re.compile(r"(?<=\d)[,.' ’](?=\d{3}(?!\d))")


def _words(lines: Sequence[str]) -> Words:
    return clean(text_array(lines), CleanConfig())


def by_length(lines: Sequence[str], rows: Sequence[Sums]) -> list[dict[str, Any]]:
    """Score the rows in buckets, by how many words their lines have."""
    buckets = np.searchsorted(_BUCKET_STARTS, length_in_words(_words(lines)), side="right") - 1
    ends = [*(start - 1 for start in _BUCKET_STARTS[1:]), None]
    scores = []
    for bucket in np.unique(buckets).tolist():
        members = [rows[index] for index in np.flatnonzero(buckets == bucket).tolist()]
        limits = {"min_words": _BUCKET_STARTS[bucket], "max_words": ends[bucket]}
        scores.append(limits | {"lines": len(members)} | metrics_of(add_up(members)))
    return scores


def row_scores(rows: Sequence[Sums]) -> tuple[Metric | None, np.ndarray]:
    """Return the metric that ranks single rows, and each row's value or NaN."""
    for metric in (METRICS[name] for name in _ROW_METRICS):
        values = list(map(metric.value, rows))
        if any(value is not None for value in values):
            return metric, np.array(values, float)
    return None, np.full(len(rows), np.nan)


def _numbers(line: str) -> Counter[str]:
    """Count a line's runs of digits, in any script. 1,000.5 and 1 000,5 give the same runs."""
    runs = _DIGITS.findall(_THOUSANDS.sub("", line))
    return Counter("".join(str(unicodedata.digit(d)) for d in run).lstrip("0") for run in runs)


def _number_faults(source: Words, output: Words, references: Sequence[Words]) -> np.ndarray:
    """Say for each row whether the output lacks a number of the source, and whether it adds one.

    A lost number counts only if every reference keeps it, since some are rightly spelled out. An
    added one counts only if no reference has it.
    """
    faults = []
    texts = (without_codes(side).text().to_pylist() for side in (output, source, *references))
    for written, wanted, *in_references in (map(_numbers, row) for row in zip(*texts, strict=True)):
        added = set(written).difference(wanted, *in_references)
        for numbers in in_references:
            wanted &= numbers
        faults.append((bool(wanted - written), bool(added)))
    return np.array(faults, bool).reshape(-1, 2).T


def _repeats(side: Words) -> np.ndarray:
    parts = side.replace(Words.split(pc.replace_substring_regex(side.dictionary, r"[-‐/_]", " ")))
    return has_repetition(parts, _MAX_REPEATS)


def _breaks_codes(given: Words, side: Words) -> np.ndarray:
    return np.any(mismatches_by_row([given, side], SPECIAL_TOKENS) != "", axis=0)


def faulty_lines(
    outputs: Sequence[str], references: Sequence[Sequence[str]], sources: Sequence[str] | None
) -> dict[str, list[int]]:
    """Return the numbers of the lines with each fault, unless a reference has that fault too."""
    written, wanted = _words(outputs), list(map(_words, references))
    tests = {"empty": lambda side: side.rows.lengths == 0, "repeating": _repeats}
    if sources is not None:
        given = _words(sources)
        tests["copied"] = lambda side: (letter_hashes(side) == letter_hashes(given)).all(axis=0)
        tests[BROKEN_CODES] = lambda side: _breaks_codes(given, side)
    faults = {
        name: test(written) & ~np.any(list(map(test, wanted)), axis=0)
        for name, test in tests.items()
    }
    if sources is None:
        faults[BROKEN_CODES] = np.all([_breaks_codes(each, written) for each in wanted], axis=0)
    else:
        faults["lost_numbers"], faults["invented_numbers"] = _number_faults(given, written, wanted)
    return {name: (np.flatnonzero(rows) + 1).tolist() for name, rows in faults.items()}


def flagged_lines(rows: Sequence[Sums]) -> dict[str, list[int]]:
    """Return further entries for `faulty_lines`, from the faults that the rows' statistics have."""
    names = (x for x in (WRONG_LANGUAGE.name, REPAIRED) if any(x in row for row in rows))
    return {name: [at for at, row in enumerate(rows, 1) if row.get(name)] for name in names}
