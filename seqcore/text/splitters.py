"""The rules that turn words into tokens and tokens back into text, with nothing to learn."""

import re
from collections.abc import Callable, Sequence
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.words import Words, text_array


class Splitter(Protocol):
    def split(self, words: list[str]) -> Words:
        """Return one row of tokens for each distinct word."""

    def whole(self, word: str) -> list[str]:
        """Return the tokens of a word that must stay in one piece."""

    def join(self, tokens: Sequence[str]) -> str:
        """Return the text for a row's tokens. Extra spaces do no harm."""


def token_lists(lists: Sequence[Sequence[str]]) -> Words:
    return Words.from_arrow(pa.array(lists, pa.large_list(pa.large_string())))


class SpaceSplitter:
    def split(self, words: list[str]) -> Words:
        return Words.split(text_array(words))

    def whole(self, word: str) -> list[str]:
        return [word]

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class WordSplitter(SpaceSplitter):
    """Starts a token at each , . ! ? unless it stands between two digits."""

    _MARK = re.compile(r"(?=[,.!?])(?:(?<!\d)|(?!.\d))")
    _SPACE_BEFORE_MARK = re.compile(r" (?=[,.!?](?!\d))")

    def split(self, words: list[str]) -> Words:
        spaced = self._MARK.sub(" ", "\n".join(words)).split("\n")
        return super().split(spaced[: len(words)])

    def join(self, tokens: Sequence[str]) -> str:
        return self._SPACE_BEFORE_MARK.sub("", " ".join(tokens))


class CharSplitter:
    """Each word gives a space and then its characters; the caller drops a row's first space."""

    def split(self, words: list[str]) -> Words:
        # Cleaned text has no control characters, so one can serve as the separator.
        separated = text_array(["\n".join(f" {word}") for word in words])
        return Words.from_arrow(pc.split_pattern(separated, "\n"))

    def whole(self, word: str) -> list[str]:
        return [" ", word]

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(tokens)


SPLITTERS: dict[str, Callable[[], Splitter]] = {
    "word": WordSplitter,
    "space": SpaceSplitter,
    "char": CharSplitter,
}
