"""Moses' tokenizer and detokenizer, run once for each distinct word in each distinct context."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sacremoses import MosesDetokenizer, MosesTokenizer

from seqcore.text.cleaning import JOINERS
from seqcore.text.columns import Words, matches, text_array
from seqcore.text.languages import base_code
from seqcore.tokenizers.splitters import Splitter, token_lists

# Moses looks beyond a word only if it starts or ends with a period, comma or apostrophe. It then
# checks whether there is a neighbour, and how the next word starts. So a span is a word between
# these stand-ins for its neighbours.
_PREVIOUS, _NEXT = ("", "A"), ("", "a", "1", "A")
_AT_THE_END, _LOWER_CASE, _DIGIT, _OTHER = range(4)
_PLAIN = re.compile("[0-9A-Za-zÀ-ÖØ-öø-ÿ]+")
_TAB = "\t"  # Separates a word from its stand-ins. Cleaned text has no tabs.


class MosesSplitter(Splitter):
    def __init__(self, language: str, joiners: str = "keep") -> None:
        """With `joiners="split"`, U+200C and U+200D are tokens of their own, as in Moses."""
        code = base_code(language)
        self._tokenizer, self._detokenizer = MosesTokenizer(code), MosesDetokenizer(code)
        if joiners == "keep":
            symbol, padded = self._tokenizer.PAD_NOT_ISALNUM
            self._tokenizer.PAD_NOT_ISALNUM = re.compile(f"(?![{JOINERS}]){symbol.pattern}"), padded

    def spans(self, words: Words, is_whole: np.ndarray) -> Words:
        spellings, rows = words.dictionary, words.rows
        starts = np.where(matches(spellings, "^[0-9]"), _DIGIT, _OTHER)
        lower = text_array(list(self._tokenizer.IsLower))
        is_lower = pc.is_in(pc.utf8_slice_codeunits(spellings, 0, 1), value_set=lower)
        starts[np.asarray(is_lower)] = _LOWER_CASE
        following = np.roll(starts[rows.values], -1)
        following[rows.offsets[1:][rows.lengths > 0] - 1] = _AT_THE_END
        looks_ahead = (matches(spellings, "[.,']$") & ~is_whole)[rows.values]
        looks_back = (matches(spellings, "^[.,']") & ~is_whole)[rows.values]
        # Eight contexts: four kinds of next word, with or without a previous word.
        context = looks_ahead * following * 2 + (looks_back & (rows.positions() > 0))
        in_context = rows.values.astype(np.int64) * 8 + context
        distinct, values = np.unique(in_context, return_inverse=True)
        texts = spellings.take(distinct // 8).to_pylist()
        entries = [
            _TAB.join((_PREVIOUS[kind % 2], text, _NEXT[kind // 2])) if kind else text
            for text, kind in zip(texts, (distinct % 8).tolist(), strict=True)
        ]
        return Words(rows.with_values(values.astype(np.int32)), text_array(entries))

    def _tokens(self, span: str) -> list[str]:
        if _PLAIN.fullmatch(span):
            return [span]
        before, word, after = span.split(_TAB) if _TAB in span else ("", span, "")
        tokens = self._tokenizer.tokenize(f"{before} {word} {after}", escape=False)
        return tokens[bool(before) : len(tokens) - bool(after)]

    def split(self, words: pa.Array) -> Words:
        return token_lists(list(map(self._tokens, words.to_pylist())))

    def join(self, tokens: Sequence[str]) -> str:
        return str(self._detokenizer.detokenize(list(tokens), unescape=False))
