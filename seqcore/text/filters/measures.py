"""A number for each row, for the filter's rules to compare with their limits."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.hashing import hash_strings, hash_together
from seqcore.text.cleaning import JOINERS, NOT_LETTERS
from seqcore.text.scripts import (
    ANY_UNSPACED,
    CLASSES_BY_CHARS_PER_WORD,
    CLASSES_BY_LETTERS_PER_CHAR,
)
from seqcore.text.words import Words, text_array

_LETTER = rf"[\p{{L}}\p{{M}}{JOINERS}]"
_LONGEST_PHRASE = 4
_FEWEST_KEYWORDS = 5
_KEYWORD = "[^ ,]+( [^ ,]+){0,2}"
_KEYWORD_LIST = f"^({_KEYWORD}, ){{{_FEWEST_KEYWORDS - 1},}}{_KEYWORD}$"
_MENU_MARK = "^[|»›→>•·]$"
_LATIN_ONLY = r"^[\x00-\x{2ff}]*$"


def _count(strings: pa.Array, pattern: str) -> np.ndarray:
    counts: np.ndarray = pc.count_substring_regex(strings, pattern).to_numpy()
    return counts


def _count_beyond_latin(strings: pa.Array, characters: str) -> np.ndarray:
    """Large character classes are slow to compile and to match, and most words need neither."""
    counts = np.zeros(len(strings), np.int64)
    others = np.flatnonzero(~matches(strings, _LATIN_ONLY))
    if len(others):
        counts[others] = _count(strings.take(others), f"[{characters}]")
    return counts


def matches(strings: pa.Array, pattern: str) -> np.ndarray:
    found: np.ndarray = pc.match_substring_regex(strings, pattern).to_numpy(zero_copy_only=False)
    return found


def _row_of_each_word(side: Words) -> np.ndarray:
    return np.repeat(np.arange(len(side)), side.rows.lengths)


def _rewritten(side: Words, change: Callable[[str], str]) -> Words:
    return side.replace(Words.split(text_array(list(map(change, side.dictionary.to_pylist())))))


def length_of_each_word(words: pa.Array) -> np.ndarray:
    """Return 1 for most, and an estimate of the words in a run of text that has no spaces."""
    classes = CLASSES_BY_CHARS_PER_WORD.items()
    estimate = sum(_count_beyond_latin(words, characters) / per for per, characters in classes)
    lengths: np.ndarray = np.maximum(np.ceil(estimate), 1).astype(np.int64)
    return lengths


def length_in_words(side: Words) -> np.ndarray:
    """Count each row's words, estimating them for scripts that have no spaces."""
    lengths = length_of_each_word(side.dictionary)
    return side.total(lengths) if (lengths > 1).any() else side.rows.lengths


def length_in_chars(side: Words) -> np.ndarray:
    with_space = pc.utf8_length(side.dictionary).to_numpy() + 1
    return np.maximum(side.total(with_space) - 1, 0)


def _as_if_alphabetic(words: pa.Array) -> np.ndarray:
    classes = CLASSES_BY_LETTERS_PER_CHAR.items()
    more = sum(_count_beyond_latin(words, each) * (letters - 1) for letters, each in classes)
    lengths: np.ndarray = pc.utf8_length(words).to_numpy() + more
    return lengths


def length_as_if_alphabetic(side: Words) -> np.ndarray:
    return np.maximum(side.total(_as_if_alphabetic(side.dictionary) + 1) - 1, 0)


def words_longer_than(side: Words, chars: int) -> np.ndarray:
    """Text in a script without spaces is no long word."""
    is_long = pc.utf8_length(side.dictionary).to_numpy() > chars
    return side.total((is_long & ~matches(side.dictionary, ANY_UNSPACED)).astype(np.int64))


def letter_share(side: Words) -> np.ndarray:
    """Of the characters other than spaces."""
    characters = side.total(pc.utf8_length(side.dictionary).to_numpy())
    return side.total(_count(side.dictionary, _LETTER)) / np.maximum(characters, 1)


def script_share(side: Words, script_class: str) -> np.ndarray:
    """Of the letters that belong to a script. A row with none has a share of 1.

    A Han character outweighs a letter, or one name in Latin letters would outweigh a sentence.
    """
    letters = pc.replace_substring_regex(
        side.dictionary, r"[^\pL\pM]|[\p{Common}\p{Inherited}]", ""
    )
    own = pc.replace_substring_regex(letters, f"[^{script_class}]", "")
    total, in_script = (side.total(_as_if_alphabetic(each)) for each in (letters, own))
    return np.where(total > 0, in_script / np.maximum(total, 1), 1.0)


def bare_words(side: Words) -> Words:
    """Return the words without case, punctuation or digits."""
    letters = pc.replace_substring_regex(side.dictionary, NOT_LETTERS, "")
    return _rewritten(Words(side.rows, letters), str.casefold)


def bare_hashes(side: Words) -> np.ndarray:
    """Return 128 bits for each row's letters alone, in shape (2, rows)."""
    return hash_strings(bare_words(side).text("").to_pylist())


def _in_row(side: Words) -> np.ndarray:
    """Return a hash for each word and the row that it is in."""
    spellings = hash_strings(side.dictionary.to_pylist())[0]
    return hash_together([_row_of_each_word(side), spellings[side.rows.values]])


def _found_in(words: Words, others: Words) -> np.ndarray:
    """Count each row's words that the same row of `others` has too."""
    found = pc.is_in(pa.array(_in_row(words)), value_set=pa.array(_in_row(others)))
    lengths = length_of_each_word(words.dictionary)[words.rows.values]
    return words.rows.with_values(lengths * found.to_numpy(zero_copy_only=False)).sums()


def copied_share(source: Words, target: Words) -> np.ndarray:
    """Return the share of the target's bare words that are in the source, or 1 for equal rows."""
    words = bare_words(target)
    share = _found_in(words, bare_words(source)) / np.maximum(length_in_words(words), 1)
    return np.where((source.hashes() == target.hashes()).all(axis=0), 1.0, share)


def count_words_like(side: Words, pattern: str) -> np.ndarray:
    return side.total(matches(side.dictionary, pattern).astype(np.int64))


def are_keyword_lists(sides: Sequence[Words]) -> np.ndarray:
    """Say where a side is a list of tags or a site's menu, and neither ends as a sentence does."""
    commas = np.max([count_words_like(side, ",$") for side in sides], axis=0)
    found: np.ndarray = np.max([count_words_like(s, _MENU_MARK) for s in sides], axis=0) >= 2
    suspects = np.flatnonzero(found | (commas >= _FEWEST_KEYWORDS - 1))
    texts = [side.take(suspects).text() for side in sides]
    is_list = np.any([matches(each, _KEYWORD_LIST) for each in texts], axis=0)
    is_sentence = np.any([matches(each, r"[^\PP)\]]$|\|$") for each in texts], axis=0)
    found[suspects] = (found[suspects] | is_list) & ~is_sentence
    return found


def repeats_over(side: Words, times: int) -> np.ndarray:
    """Say whether a word or short phrase comes more than `times` in a row."""
    words = bare_words(side)
    values, rows, found = words.rows.values, _row_of_each_word(words), np.zeros(len(side), bool)
    for length in range(1, _LONGEST_PHRASE + 1):
        again = (values[length:] == values[:-length]) & (rows[length:] == rows[:-length])
        running, needed = np.append(0, np.cumsum(again)), length * times
        found[rows[np.flatnonzero(running[needed:] - running[:-needed] == needed)]] = True
    if matches(side.dictionary, ANY_UNSPACED).any():
        phrase = re.compile(rf"([^\W\d\x00-\u0dff]{{1,{2 * _LONGEST_PHRASE}}})\1{{{times}}}")
        in_word = [bool(phrase.search(word)) for word in words.dictionary.to_pylist()]
        found |= words.total(np.array(in_word, np.int64)) > 0
    return found
