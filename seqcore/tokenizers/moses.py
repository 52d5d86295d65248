"""Moses' tokenizer and detokenizer, run once per distinct word and kind of neighbour."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc
from sacremoses import MosesDetokenizer, MosesTokenizer

from seqcore.text.cleaning import JOINERS
from seqcore.text.filters.measures import matches
from seqcore.text.languages import base_code
from seqcore.text.words import Words, text_array
from seqcore.tokenizers.splitters import Splitter, token_lists

# Moses looks past a word's edge only from a period, comma or apostrophe, and only to see whether
# a neighbour is there and how the next one starts. These words stand in for the real neighbours.
_NEXT = ("", "a", "1", "A")
_AT_THE_END, _LOWER_CASE, _DIGIT, _OTHER = range(4)
_PLAIN = re.compile("[0-9A-Za-zÀ-ÖØ-öø-ÿ]+")
_APART = "\t"  # Cleaned text has none.


class MosesSplitter(Splitter):
    def __init__(self, language: str, joiners: str = "keep") -> None:
        """With `joiners="split"`, U+200C and U+200D are tokens of their own, as in Moses."""
        code = base_code(language)
        self._tokenizer, self._detokenizer = MosesTokenizer(code), MosesDetokenizer(code)
        if joiners == "keep":
            symbol, padded = self._tokenizer.PAD_NOT_ISALNUM
            self._tokenizer.PAD_NOT_ISALNUM = re.compile(f"(?![{JOINERS}]){symbol.pattern}"), padded

    def units(self, words: Words, is_whole: np.ndarray) -> Words:
        spellings, rows = words.dictionary, words.rows
        starts = np.where(matches(spellings, "^[0-9]"), _DIGIT, _OTHER)
        lower = text_array(list(self._tokenizer.IsLower))
        is_lower = pc.is_in(pc.utf8_slice_codeunits(spellings, 0, 1), value_set=lower)
        starts[is_lower.to_numpy(zero_copy_only=False)] = _LOWER_CASE
        following = np.roll(starts[rows.values], -1)
        following[rows.offsets[1:][rows.lengths > 0] - 1] = _AT_THE_END
        looks_on = (matches(spellings, "[.,']$") & ~is_whole)[rows.values]
        looks_back = (matches(spellings, "^[.,']") & ~is_whole)[rows.values]
        context = looks_on * following * 2 + (looks_back & (rows.positions() > 0))
        distinct, values = np.unique(
            rows.values.astype(np.int64) * 8 + context, return_inverse=True
        )
        texts = spellings.take(distinct // 8).to_pylist()
        entries = [
            f"{'A' * (kind % 2)}{_APART}{text}{_APART}{_NEXT[kind // 2]}" if kind else text
            for text, kind in zip(texts, (distinct % 8).tolist(), strict=True)
        ]
        return Words(rows.with_values(values.astype(np.int32)), text_array(entries))

    def _tokens(self, unit: str) -> list[str]:
        if _PLAIN.fullmatch(unit):
            return [unit]
        before, word, after = unit.split(_APART) if _APART in unit else ("", unit, "")
        tokens: list[str] = self._tokenizer.tokenize(f"{before} {word} {after}", escape=False)
        return tokens[bool(before) : len(tokens) - bool(after)]

    def split(self, words: list[str]) -> Words:
        return token_lists(list(map(self._tokens, words)))

    def join(self, tokens: Sequence[str]) -> str:
        return str(self._detokenizer.detokenize(list(tokens), unescape=False))
