"""Splitters turn words into tokens, and tokens back into text. Those here need no training."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import InputError
from seqcore.base.importing import import_function
from seqcore.base.ragged import Ragged
from seqcore.text.characters import have_any_byte
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import Words, text_array

DEFAULT_PUNCTUATION = ",.!?"


def token_lists(lists: Sequence[Sequence[str]]) -> Words:
    return Words.from_arrow(pa.array(lists, pa.large_list(pa.large_string())))


class Splitter:
    """The base of all splitters. Used as it is, it makes one token of each word.

    A splitter runs once for each distinct span of text, and a span is usually one word.
    """

    separator: str | None = None  # A token that `split` puts before the tokens of each span.

    def spans(self, words: Words, is_whole: np.ndarray) -> Words:
        """Return the rows as spans. A dictionary entry that `is_whole` must be a span by itself."""
        return words

    def split(self, words: pa.Array) -> Words:
        """Return one row of tokens for each span."""
        return Words.split(words)

    def learnt_rules(self) -> object:
        """Return, as plain data, whatever was learnt besides the tokens and decides a split."""
        return None

    def expand(self, spans: Words, table: Ragged) -> Ragged:
        """Replace each span by its row of `table`. No separator precedes a row's first span."""
        rows = spans.expand(table)
        return rows.without_first() if self.separator else rows

    def count(self, spans: Words, tokens: Words) -> np.ndarray:
        """Count each of `tokens`' entries as `expand` would give them, but without expanding."""
        counts = tokens.counts(row_weights=spans.counts())
        if self.separator and (rows := np.count_nonzero(spans.rows.lengths)):
            counts[pc.index(tokens.dictionary, self.separator).as_py()] -= rows
        return counts

    def join(self, tokens: Sequence[str]) -> str:
        """Return the text for a row's tokens. The caller removes any extra spaces."""
        return " ".join(tokens)


class WordSplitter(Splitter):
    """Starts a token at each punctuation mark, unless the mark is between two digits.

    A mark other than , . ! ? may open a phrase, as brackets and quotes do, so it ends a token too.
    """

    def __init__(self, marks: str = DEFAULT_PUNCTUATION) -> None:
        others = set(marks) - set(DEFAULT_PUNCTUATION)
        self._spaced = {mark: f" {mark} " if mark in others else f" {mark}" for mark in marks}
        self._in_number = re.compile(rf"[{re.escape(marks)}](?<=\d.)(?=\d)")
        closing = re.escape("".join(sorted(set(marks) & set(",.!?;:)]}。，、！？；："))) or "\0")
        opening = re.escape("".join(sorted(set(marks) & set("([{¿¡"))) or "\0")
        self._extra_space = re.compile(rf" (?=[{closing}](?!\d))|(?<=[{opening}]) ")

    def split(self, words: pa.Array) -> Words:
        may_be_marked = have_any_byte(words, (mark.encode()[-1] for mark in self._spaced))
        marked = words.filter(may_be_marked).to_pylist()
        # Cleaned text has no control characters, so one can flag the marks inside numbers.
        text = self._in_number.sub("\x01\\g<0>", "\n".join(marked))
        for mark, spaced in self._spaced.items():
            text = text.replace(mark, spaced).replace(f"\x01{spaced}", mark)
        respelled = text_array(text.split("\n")[: len(marked)])
        return super().split(pc.replace_with_mask(words, may_be_marked, respelled))

    def join(self, tokens: Sequence[str]) -> str:
        return self._extra_space.sub("", " ".join(tokens))


class CharSplitter(Splitter):
    """Makes a token of each character, including the space between two words."""

    separator = " "

    def split(self, words: pa.Array) -> Words:
        # Cleaned text has no control characters, so a newline can mark the cuts.
        separated = text_array(["\n".join(f" {word}") for word in words.to_pylist()])
        return Words.from_arrow(pc.split_pattern(separated, "\n"))

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(tokens)


class CustomSplitter(Splitter):
    """Calls a user's tokenizer function, and their detokenizer if they gave one."""

    def __init__(self, function: str, detokenizer: str | None) -> None:
        self._name, self._function = function, import_function(function)
        self._join_name = detokenizer
        self._join = import_function(detokenizer) if detokenizer else " ".join

    def spans(self, words: Words, is_whole: np.ndarray) -> Words:
        """The function sees whole lines, cut only around the words that must stay whole."""
        values, offsets = words.rows.values, words.rows.offsets
        alone = np.flatnonzero(is_whole[values])
        edges = np.unique(np.concatenate([offsets, alone, alone + 1]))
        spans = pc.dictionary_encode(Words(Ragged(values, edges), words.dictionary).text())
        rows = Ragged(spans.indices.to_numpy(), np.searchsorted(edges, offsets))
        return Words(rows, spans.dictionary)

    def _tokens(self, text: str) -> str:
        try:
            tokens = self._function(text)
            return tokens if isinstance(tokens, str) else " ".join(map(str, tokens))
        except Exception as error:
            raise InputError(
                f"{self._name} failed on {text[:80]!r}: {type(error).__name__}: {error}. It gets "
                "a line of text, and must return its tokens."
            ) from error

    def split(self, words: pa.Array) -> Words:
        return clean(text_array(list(map(self._tokens, words.to_pylist()))), CleanConfig())

    def join(self, tokens: Sequence[str]) -> str:
        try:
            return str(self._join(list(tokens)))
        except Exception as error:
            raise InputError(
                f"{self._join_name} failed on {list(tokens)[:20]}: {type(error).__name__}: "
                f"{error}. It gets a list of tokens, and must return their text."
            ) from error
