"""Generates parallel text with the statistics of real news, of any size.

A row is a run of phrases, and a phrase a run of words. Both are drawn from power laws that have no
last rank, so the vocabulary and the n-grams keep growing. Every choice is a hash of the seed and
the row's number, so rows can be made in any order, and a small corpus is the start of a large one.
"""

import argparse
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.hashing import splitmix64
from seqcore.base.ragged import Ragged, offsets_of

REPEATED_SHARE = 0.05
_ROWS_AT_ONCE = 10_000
_COMMON_WORDS = 2**17  # These are spelled once, and the others wherever they occur.
_DRAWS = 2**16  # A table of this many values is indexed by the top bits of a hash.


def _hashes(values: np.ndarray, salt: int) -> np.ndarray:
    """Return 64 random bits for each value. Each salt gives independent ones."""
    return splitmix64(values ^ splitmix64(np.array([salt], np.uint64)))


def _hashes_within(parents: np.ndarray, counts: np.ndarray) -> Ragged:
    """Return a row of `counts[i]` hashes that depend only on `parents[i]`."""
    offsets = offsets_of(counts)
    firsts = np.repeat(parents - offsets[:-1].astype(np.uint64), counts)
    return Ragged(splitmix64(firsts + np.arange(len(firsts), dtype=np.uint64)), offsets)


def _uniform(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(11)) / 2**53


class _Choice:
    """Turns hashes into the indexes of `weights`, each as often as its weight says."""

    def __init__(self, weights: Sequence[float] | np.ndarray) -> None:
        shares = np.cumsum(weights) / np.sum(weights)
        self._table = np.searchsorted(shares, (np.arange(_DRAWS) + 0.5) / _DRAWS).astype(np.uint8)

    def __call__(self, hashes: np.ndarray) -> np.ndarray:
        return self._table.take((hashes >> np.uint64(48)).view(np.int64))


class _PowerLaw:
    """Turns hashes into ranks from 2**first. An octave is the ranks from 2**n up to 2**(n + 1).

    Up to the octave `knee`, each is as likely as the last, which is Zipf's law. After it, each is
    `decay` times as likely, so that N draws give about N ** (1 / (1 - log2(decay))) distinct ranks.
    """

    def __init__(self, knee: float, decay: float, first: int = 0) -> None:
        octaves = np.arange(48)
        self._octave = _Choice(decay ** (octaves - knee).clip(min=0) * (octaves >= first))

    def __call__(self, hashes: np.ndarray) -> np.ndarray:
        lowest = np.uint64(1) << self._octave(hashes).astype(np.uint64)
        return lowest | (hashes & (lowest - np.uint64(1)))


_PHRASE_COUNTS = np.arange(60.0)
_PHRASES_IN_ROW = _Choice(
    _PHRASE_COUNTS**3.2 * np.exp(-_PHRASE_COUNTS / 2.3) * (_PHRASE_COUNTS > 1)
)
_PHRASE_RANK = _PowerLaw(knee=7, decay=0.96, first=7)
_WORDS_IN_PHRASE = _Choice([0, 25, 30, 24, 13, 8])
_SYLLABLE_RANK = _PowerLaw(knee=7.5, decay=0.4, first=2)
_COMMON_ROW_RANK = _PowerLaw(knee=10, decay=0.5)
_MARKS = {"": 930, ",": 55, ":": 3, ";": 2, "”": 3, ")": 2, "'s": 5}
_ENDS = {".": 88, "?": 3, "!": 1, ".”": 4, "": 4}
_MARK, _END = _Choice(list(_MARKS.values())), _Choice(list(_ENDS.values()))
_CAPITALIZED_SHARE, _NUMBER_SHARE, _REWORDED_SHARE = 0.3, 0.03, 0.4


def _joined(*columns: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*columns, "")


def _join_rows(strings: pa.Array, offsets: np.ndarray, separator: str) -> pa.Array:
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, strings), separator)


@dataclass(frozen=True, kw_only=True)
class _Language:
    salt: int
    onsets: str
    vowels: str
    codas: str
    word_rank: _PowerLaw
    octaves_per_syllable: float  # Rarer words are longer.

    @cached_property
    def _syllables(self) -> pa.Array:
        """Every syllable, with the short ones mostly first."""
        parts = ["", *self.onsets.split()], self.vowels.split(), ["", *self.codas.split()]
        syllables = pa.array(map("".join, product(*parts)))
        noise = _uniform(_hashes(np.arange(len(syllables), dtype=np.uint64), self.salt))
        return syllables.take(np.argsort(np.asarray(pc.binary_length(syllables)) + 4 * noise))

    @cached_property
    def _common_words(self) -> pa.Array:
        return self._spell(np.arange(_COMMON_WORDS, dtype=np.uint64))

    def _spell(self, ranks: np.ndarray) -> pa.Array:
        hashes, octaves = _hashes(ranks, self.salt), np.frexp(ranks)[1]
        counts = (octaves / self.octaves_per_syllable + _uniform(hashes)).astype(np.int64)
        draws = _hashes_within(hashes, counts.clip(1, 7))
        indexes = _SYLLABLE_RANK(draws.values) % np.uint64(len(self._syllables))
        words = _join_rows(self._syllables.take(indexes), draws.offsets, "")
        # The hundred or so commonest words stand for function words, so they stay plain.
        form = np.where(octaves > 7, _uniform(splitmix64(hashes)), 1)
        words = pc.if_else(form < _CAPITALIZED_SHARE, pc.utf8_capitalize(words), words)
        return pc.if_else(form < _NUMBER_SHARE, pa.array(ranks).cast(pa.string()), words)

    def _words(self, hashes: np.ndarray) -> pa.Array:
        """Return a word for each hash. Some have a punctuation mark."""
        indexes = self.word_rank(hashes)
        rare = np.flatnonzero(indexes >= _COMMON_WORDS)
        words = pa.concat_arrays([self._common_words, self._spell(indexes[rare])])
        indexes[rare] = np.arange(_COMMON_WORDS, len(words))
        marks = _MARK(hashes << np.uint64(16))
        marked = np.flatnonzero(marks)
        with_marks = _joined(words.take(indexes[marked]), pc.take(list(_MARKS), marks[marked]))
        indexes[marked] = np.arange(len(marked)) + len(words)
        return pa.concat_arrays([words, with_marks]).take(indexes)

    def lines(self, phrases: Ragged, ends: pa.Array) -> pa.Array:
        """Put each row's phrases into words. Most phrases have as many words in any language."""
        own = _hashes(phrases.values, self.salt)
        is_reworded = _uniform(own) < _REWORDED_SHARE
        lengths = _WORDS_IN_PHRASE(splitmix64(np.where(is_reworded, own, phrases.values)))
        draws = _hashes_within(_hashes(own, self.salt), lengths)
        lines = _join_rows(self._words(draws.values), draws.offsets[phrases.offsets], " ")
        lines = pc.utf8_rtrim(lines, ",:;")
        initials = pc.utf8_upper(pc.utf8_slice_codeunits(lines, 0, 1))
        return _joined(initials, pc.utf8_replace_slice(lines, 0, 1, ""), ends)


_LANGUAGES = (
    _Language(
        salt=10,
        onsets="b c d f g h l m n p r s t v w th st pr sh ch tr",
        vowels="a e i o u y ea ou",
        codas="n r s t l d m ng nt st ll ck",
        word_rank=_PowerLaw(knee=12, decay=0.66),
        octaves_per_syllable=4.9,
    ),
    _Language(
        salt=11,
        onsets="b d f g h k l m n p r s t v w z st sch pf tr",
        vowels="a e i o u ei au ie ä ü",
        codas="n r s t l m ch ng nd st ß cht",
        word_rank=_PowerLaw(knee=13, decay=0.7, first=1),
        octaves_per_syllable=4.3,
    ),
)


def _originals(rows: np.ndarray, seed: int) -> np.ndarray:
    """Return the first row that has each row's text. That is the row itself, unless it repeats."""
    hashes = _hashes(rows, seed)
    is_repeat = (_uniform(hashes) < REPEATED_SHARE) & (rows > 0)
    if not is_repeat.any():
        return rows
    repeats, draws = rows[is_repeat], _hashes(hashes[is_repeat], 1)
    near = repeats - (repeats ** _uniform(draws)).astype(np.uint64)
    anywhere, common = draws % repeats, _COMMON_ROW_RANK(draws) % repeats
    kinds = (splitmix64(draws) % np.uint64(3)).astype(np.int64)
    originals = rows.copy()
    originals[is_repeat] = _originals(np.choose(kinds, [near, anywhere, common]), seed)
    return originals


def pairs(rows: range, seed: int = 0) -> list[pa.Array]:
    """Return the source and target lines of these rows, which must be under a few million."""
    originals = _originals(np.arange(rows.start, rows.stop, dtype=np.uint64), seed)
    hashes = _hashes(_hashes(originals, seed), 2)
    draws = _hashes_within(_hashes(hashes, 3), _PHRASES_IN_ROW(hashes))
    phrases = draws.with_values(splitmix64(_PHRASE_RANK(draws.values)))
    ends = pc.take(list(_ENDS), _END(_hashes(hashes, 4)))
    return [language.lines(phrases, ends) for language in _LANGUAGES]


def blocks(count: int, seed: int = 0) -> Iterator[list[pa.Array]]:
    """Yield the first `count` pairs, a block at a time. Every core makes one block ahead."""
    rows, threads = range(count), os.cpu_count() or 1
    ranges = [rows[start : start + _ROWS_AT_ONCE] for start in rows[::_ROWS_AT_ONCE]]
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(ranges), threads):
            yield from pool.map(partial(pairs, seed=seed), ranges[first : first + threads])


def as_text(*sides: pa.Array) -> pa.Buffer:
    """Return a line for each row, with a tab between its sides."""
    lines = _joined(pc.binary_join_element_wise(*sides, "\t"), "\n")
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]


def write_pairs(files: Sequence[Path], count: int, seed: int = 0) -> None:
    """Write one file with a tab between the sides, or a file for each side."""
    with ExitStack() as cleanup:
        outputs = [cleanup.enter_context(file.open("wb")) for file in files]
        for sides in blocks(count, seed):
            texts = [as_text(*sides)] if len(files) == 1 else map(as_text, sides)
            for output, text in zip(outputs, texts, strict=True):
                output.write(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=int)
    parser.add_argument("file", type=Path, help="gets both sides, with a tab between them")
    parser.add_argument("target", type=Path, nargs="?", help="gets the target side instead")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    write_pairs(list(filter(None, [options.file, options.target])), options.pairs, options.seed)


if __name__ == "__main__":
    main()
