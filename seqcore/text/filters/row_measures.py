"""Lengths, shares and counts for each row, which the filter rules compare with their limits."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.hashing import hash_together
from seqcore.text.byte_kernels import hash_strings
from seqcore.text.characters import count_characters, have_any_byte
from seqcore.text.cleaning import JOINERS, NOT_LETTERS
from seqcore.text.columns import Words, matches, text_array
from seqcore.text.scripts import (
    ANY_UNSPACED,
    CLASSES_BY_CHARS_PER_WORD,
    CLASSES_BY_LETTERS_PER_CHAR,
)

_LETTER = rf"[\p{{L}}\p{{M}}{JOINERS}]"
_MAX_PHRASE_WORDS = 4
_MIN_KEYWORDS = 5
_KEYWORD = "[^ ,]+( [^ ,]+){0,2}"
_KEYWORD_LIST = f"^({_KEYWORD}, ){{{_MIN_KEYWORDS - 1},}}{_KEYWORD}$"
_MENU_MARK = "^[|»›→>•·]$"
_SENTENCE_END = r"[^\PP)\]]$|\|$"
_BEYOND_LATIN = range(0xCC, 0x100)  # In UTF-8, the first bytes of U+0300 and above.


def _count_beyond_latin(strings: pa.Array, characters: str) -> np.ndarray:
    """Count non-Latin `characters`. Strings that are all Latin are skipped, which saves time."""
    counts = np.zeros(len(strings), np.int64)
    others = np.flatnonzero(have_any_byte(strings, _BEYOND_LATIN))
    if len(others):
        counts[others] = count_characters(strings.take(others), f"[{characters}]")
    return counts


def length_of_each_word(words: pa.Array) -> np.ndarray:
    """Return 1 for an ordinary word, and an estimate of the words in a run of unspaced text."""
    classes = CLASSES_BY_CHARS_PER_WORD.items()
    estimate = sum(_count_beyond_latin(words, characters) / per for per, characters in classes)
    return np.maximum(np.ceil(estimate), 1).astype(np.int64)


def length_in_words(side: Words) -> np.ndarray:
    """Count each row's words, estimating them for scripts that have no spaces."""
    lengths = length_of_each_word(side.dictionary)
    return side.total(lengths) if (lengths > 1).any() else side.rows.lengths


def length_in_chars(side: Words) -> np.ndarray:
    with_space = pc.utf8_length(side.dictionary).to_numpy() + 1
    return np.maximum(side.total(with_space) - 1, 0)


def _alphabetic_lengths(words: pa.Array) -> np.ndarray:
    classes = CLASSES_BY_LETTERS_PER_CHAR.items()
    more = sum(_count_beyond_latin(words, each) * (letters - 1) for letters, each in classes)
    return pc.utf8_length(words).to_numpy() + more


def alphabetic_length(side: Words) -> np.ndarray:
    """Count characters, but count a Han character or a syllable as several letters."""
    return np.maximum(side.total(_alphabetic_lengths(side.dictionary) + 1) - 1, 0)


def _word_chars(side: Words) -> np.ndarray:
    """Return the length of each distinct word. A run of unspaced text is not a word, and gets 0."""
    return pc.utf8_length(side.dictionary).to_numpy() * ~matches(side.dictionary, ANY_UNSPACED)


def count_long_words(side: Words, chars: int) -> np.ndarray:
    return side.total((_word_chars(side) > chars).astype(np.int64))


def longest_word(side: Words) -> np.ndarray:
    longest = np.zeros(len(side), np.int64)
    np.maximum.at(longest, side.rows.rows_of_values(), _word_chars(side)[side.rows.values])
    return longest


def letter_share(side: Words) -> np.ndarray:
    """Return the share of letters among each row's characters other than spaces."""
    characters = side.total(pc.utf8_length(side.dictionary).to_numpy())
    return side.total(count_characters(side.dictionary, _LETTER)) / np.maximum(characters, 1)


def script_share(side: Words, script_class: str) -> np.ndarray:
    """Return the share of each row's letters that are in the scripts, or 1 if it has no letters.

    A Han character counts as several letters, so that one Latin name cannot outweigh a sentence.
    """
    letters = pc.replace_substring_regex(
        side.dictionary, r"[^\pL\pM]|[\p{Common}\p{Inherited}]", ""
    )
    wanted = pc.replace_substring_regex(letters, f"[^{script_class}]", "")
    total, in_script = (side.total(_alphabetic_lengths(each)) for each in (letters, wanted))
    return np.where(total > 0, in_script / np.maximum(total, 1), 1.0)


def _letters_only(side: Words) -> Words:
    """Return the words without case, punctuation or digits."""
    letters = pc.replace_substring_regex(side.dictionary, NOT_LETTERS, "")
    return side.replace(Words.split(text_array(list(map(str.casefold, letters.to_pylist())))))


def letter_hashes(side: Words) -> np.ndarray:
    """Return 128 bits for each row's letters alone, in shape (2, rows)."""
    return hash_strings(_letters_only(side).text(""))


def _word_and_row_hashes(side: Words) -> pa.Array:
    """Hash each word together with the number of its row."""
    spellings = hash_strings(side.dictionary)[0]
    return pa.array(hash_together([side.rows.rows_of_values(), spellings[side.rows.values]]))


def _count_shared_words(words: Words, others: Words) -> np.ndarray:
    """Count each row's words that the same row of `others` has too."""
    is_shared = pc.is_in(_word_and_row_hashes(words), value_set=_word_and_row_hashes(others))
    lengths = length_of_each_word(words.dictionary)[words.rows.values]
    return words.rows.with_values(lengths * np.asarray(is_shared)).sums()


def copied_share(source: Words, target: Words) -> np.ndarray:
    """Return the share of the target's words that the source has too, comparing letters only."""
    words, others = _letters_only(target), _letters_only(source)
    share = _count_shared_words(words, others) / np.maximum(length_in_words(words), 1)
    # Equal rows are copies even if they have no letters.
    return np.where((source.hashes() == target.hashes()).all(axis=0), 1.0, share)


def count_matching_words(side: Words, pattern: str) -> np.ndarray:
    return side.total(matches(side.dictionary, pattern).astype(np.int64))


def are_keyword_lists(sides: Sequence[Words]) -> np.ndarray:
    """Say which sides are lists of tags or a site's menu, unless a side ends as a sentence does."""
    commas = np.max([count_matching_words(side, ",$") for side in sides], axis=0)
    is_list = np.array([count_matching_words(side, _MENU_MARK) >= 2 for side in sides])
    suspects = np.flatnonzero(is_list.any(axis=0) | (commas >= _MIN_KEYWORDS - 1))
    texts = [side.take(suspects).text() for side in sides]
    is_list[:, suspects] |= np.array([matches(text, _KEYWORD_LIST) for text in texts])
    is_list[:, suspects] &= ~np.any([matches(text, _SENTENCE_END) for text in texts], axis=0)
    return is_list


def has_repetition(side: Words, times: int) -> np.ndarray:
    """Say which rows have a word or short phrase more than `times` in succession."""
    words = _letters_only(side)
    values, rows = words.rows.values, words.rows.rows_of_values()
    repeats = np.zeros(len(side), bool)
    for length in range(1, _MAX_PHRASE_WORDS + 1):
        again = (values[length:] == values[:-length]) & (rows[length:] == rows[:-length])
        running, needed = np.append(0, np.cumsum(again)), length * times
        repeats[rows[np.flatnonzero(running[needed:] - running[:-needed] == needed)]] = True
    if matches(side.dictionary, ANY_UNSPACED).any():  # Unspaced text repeats inside one "word".
        phrase = re.compile(rf"([^\W\d\x00-\u0dff]{{1,{2 * _MAX_PHRASE_WORDS}}})\1{{{times}}}")
        in_word = [bool(phrase.search(word)) for word in words.dictionary.to_pylist()]
        repeats |= words.total(np.array(in_word, np.int64)) > 0
    return repeats
