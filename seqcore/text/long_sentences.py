"""Cutting an over-long sentence into parts that a model can translate, and joining its outputs."""

from collections.abc import Callable, Sequence

import numpy as np
import regex

from seqcore.text.scripts import ANY_UNSPACED

_PAUSE = regex.compile(r"(?<=[.!?,;:])\s|(?<=[。！？，；、])")
_SPACE = regex.compile(r"\s")
_OUTSIDE_A_NUMBER = regex.compile(r"(?<!\d)")
_TIGHT_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}ー]"
_TIGHT_MARK = regex.compile(r"[。．！？，、；：」』）]\p{P}*$")
_ENDS_TIGHT = regex.compile(rf"{_TIGHT_LETTER}\p{{P}}*$")
_UNSPACED_START = regex.compile(rf"\p{{P}}*{ANY_UNSPACED}")
_LOOKED_BACK = 8  # Characters: enough for a sentence's last letter, its mark and closing quotes.


def _halves(text: str) -> list[str]:
    """Cut at a pause near the middle, or else at any space, so that a word or URL stays whole."""
    middle, quarter = len(text) // 2, max(len(text) // 4, 1)
    for pattern, margin in ((_PAUSE, quarter), (_SPACE, 1), (_OUTSIDE_A_NUMBER, quarter)):
        if places := [each.start() for each in pattern.finditer(text, margin, len(text) - margin)]:
            middle = min(places, key=lambda place: abs(place - len(text) / 2))
            break
    return [text[:middle].rstrip(), text[middle:].lstrip()]


def in_parts(line: str, limit: int, lengths: Callable[[Sequence[str]], np.ndarray]) -> list[str]:
    """Return parts with a length of at most `limit`, or of one character."""
    parts = [line.strip()]
    while True:
        sized = zip(parts, lengths(parts).tolist(), strict=True)
        cut = [_halves(text) if size > limit and len(text) > 1 else [text] for text, size in sized]
        if sum(map(len, cut)) == len(parts):
            return parts
        parts = [part for each in cut for part in each]


def spaced(before: str, after: str) -> str:
    """Return what belongs between the two: a space, unless the script has none."""
    ending = before[-_LOOKED_BACK:]
    is_tight = _TIGHT_MARK.search(ending) or (
        _ENDS_TIGHT.search(ending) and _UNSPACED_START.match(after)
    )
    return "" if is_tight or not before or not after else " "


def joined(parts: Sequence[str]) -> str:
    parts = list(filter(None, parts))
    return "".join(spaced(*pair) + pair[1] for pair in zip(["", *parts], parts, strict=False))
