"""The rules that turn words into tokens and tokens back into text, with nothing to learn."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import InputError
from seqcore.base.importing import import_function
from seqcore.base.ragged import Ragged
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.words import Words, text_array

DEFAULT_PUNCTUATION = ",.!?"


def token_lists(lists: Sequence[Sequence[str]]) -> Words:
    return Words.from_arrow(pa.array(lists, pa.large_list(pa.large_string())))


class Splitter:
    """Leaves words as they are. Every other splitter builds on this one."""

    def units(self, words: Words, is_whole: np.ndarray) -> Words:
        """Return what `split` needs to see at once. Entries where `is_whole` must stay alone."""
        return words

    def split(self, words: list[str]) -> Words:
        """Return one row of tokens for each distinct unit."""
        return Words.split(text_array(words))

    def whole(self, word: str) -> list[str]:
        """Return the tokens of a word that must stay in one piece."""
        return [word]

    def join(self, tokens: Sequence[str]) -> str:
        """Return the text for a row's tokens. Extra spaces do no harm."""
        return " ".join(tokens)


class WordSplitter(Splitter):
    """Starts a token at each mark, unless it stands between two digits.

    A mark other than , . ! ? may open a phrase, as brackets and quotes do, so it ends a token too.
    """

    def __init__(self, marks: str = DEFAULT_PUNCTUATION) -> None:
        others = set(marks) - set(DEFAULT_PUNCTUATION)
        self._spaced = {mark: f" {mark} " if mark in others else f" {mark}" for mark in marks}
        self._in_number = re.compile(rf"[{re.escape(marks)}](?<=\d.)(?=\d)")
        closing = re.escape("".join(sorted(set(marks) & set(",.!?;:)]}。，、！？；："))) or "\0")
        opening = re.escape("".join(sorted(set(marks) & set("([{¿¡"))) or "\0")
        self._extra_space = re.compile(rf" (?=[{closing}](?!\d))|(?<=[{opening}]) ")

    def split(self, words: list[str]) -> Words:
        # Cleaned text has no control characters, so one can flag the marks that stay put.
        text = self._in_number.sub("\x01\\g<0>", "\n".join(words))
        for mark, spaced in self._spaced.items():
            text = text.replace(mark, spaced).replace(f"\x01{spaced}", mark)
        return super().split(text.split("\n")[: len(words)])

    def join(self, tokens: Sequence[str]) -> str:
        return self._extra_space.sub("", " ".join(tokens))


class CharSplitter(Splitter):
    """Each word gives a space and then its characters; the caller drops a row's first space."""

    def split(self, words: list[str]) -> Words:
        # Cleaned text has no control characters, so one can serve as the separator.
        separated = text_array(["\n".join(f" {word}") for word in words])
        return Words.from_arrow(pc.split_pattern(separated, "\n"))

    def whole(self, word: str) -> list[str]:
        return [" ", word]

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(tokens)


class CustomSplitter(Splitter):
    """A user's function from a line to its tokens, and perhaps one for the way back."""

    def __init__(self, function: str, detokenizer: str | None) -> None:
        self._name, self._function = function, import_function(function)
        self._joiner = detokenizer
        self._join = import_function(detokenizer) if detokenizer else " ".join

    def units(self, words: Words, is_whole: np.ndarray) -> Words:
        values, offsets = words.rows.values, words.rows.offsets
        alone = np.flatnonzero(is_whole[values])
        edges = np.unique(np.concatenate([offsets, alone, alone + 1]))
        runs = pc.dictionary_encode(Words(Ragged(values, edges), words.dictionary).text())
        rows = Ragged(runs.indices.to_numpy(), np.searchsorted(edges, offsets))
        return Words(rows, runs.dictionary)

    def _tokens(self, text: str) -> str:
        try:
            tokens = self._function(text)
            return tokens if isinstance(tokens, str) else " ".join(map(str, tokens))
        except Exception as error:
            raise InputError(
                f"{self._name} failed on {text[:80]!r}: {type(error).__name__}: {error}. It gets "
                "a line of text, and must return its tokens."
            ) from error

    def split(self, words: list[str]) -> Words:
        return clean(text_array(list(map(self._tokens, words))), CleanConfig())

    def join(self, tokens: Sequence[str]) -> str:
        try:
            return str(self._join(list(tokens)))
        except Exception as error:
            raise InputError(
                f"{self._joiner} failed on {list(tokens)[:20]}: {type(error).__name__}: {error}. "
                "It gets a list of tokens, and must return their text."
            ) from error
