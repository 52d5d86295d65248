"""Joins texts with a space, or without one where Chinese or Japanese has none."""

from collections.abc import Sequence
from itertools import pairwise

import regex

from seqcore.text.scripts import ANY_UNSPACED

_ENDS_IN_WIDE_MARK = regex.compile(r"[。．！？，、；：」』）]\p{P}*$")
_ENDS_IN_CJK = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー]\p{P}*$")
_STARTS_UNSPACED = regex.compile(rf"\p{{P}}*{ANY_UNSPACED}")
_ENDING_CHARS = 8  # Enough for a sentence's last letter, its full stop and closing quotes.


def _separator(before: str, after: str) -> str:
    ending = before[-_ENDING_CHARS:]
    is_unspaced = _ENDS_IN_WIDE_MARK.search(ending) or (
        _ENDS_IN_CJK.search(ending) and _STARTS_UNSPACED.match(after)
    )
    return "" if is_unspaced or not before else " "


def join_texts(texts: Sequence[str]) -> str:
    """Join the texts that are not empty, with a space wherever their script uses one."""
    pairs = pairwise(["", *filter(None, texts)])
    return "".join(_separator(before, after) + after for before, after in pairs)
