"""Cutting an over-long line into parts that a model can translate, and joining what it writes."""

from collections.abc import Callable, Sequence

import numpy as np
import regex

from seqcore.text.measures import ANY_UNSPACED

_SENTENCE_END = regex.compile(
    r"(?<=[.!?…।؟]\p{Pf}?[\"')]?)\s+(?!\p{Ll})|(?<=[。！？][」』”]?)(?![」』”])"
)
# Where to cut a sentence, the best first.
_PAUSES = [regex.compile(each) for each in (r"(?<=[.!?,;:])\s|(?<=[，；、])", r"\s", r"(?<!\d)")]
_NO_SPACE_AFTER = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}。！？，、；：」』]$")
_UNSPACED_START = regex.compile(ANY_UNSPACED)


def _cut(text: str) -> list[str]:
    """Return the sentences, or if there is only one, its halves."""
    if len(sentences := list(filter(None, _SENTENCE_END.split(text)))) > 1:
        return sentences
    middle, margin = len(text) // 2, max(len(text) // 4, 1)
    for pause in _PAUSES:
        if places := [each.start() for each in pause.finditer(text, margin, len(text) - margin)]:
            middle = min(places, key=lambda place: abs(place - len(text) / 2))
            break
    return [text[:middle].rstrip(), text[middle:].lstrip()]


def in_parts(line: str, limit: int, lengths: Callable[[Sequence[str]], np.ndarray]) -> list[str]:
    """Return parts with a length of at most `limit`, or of one character."""
    parts = [line.strip()]
    while True:
        sized = zip(parts, lengths(parts).tolist(), strict=True)
        cut = [_cut(part) if size > limit and len(part) > 1 else [part] for part, size in sized]
        if sum(map(len, cut)) == len(parts):
            return parts
        parts = [part for each in cut for part in each]


def spaced(before: str, after: str) -> str:
    """Return what belongs between the two: a space, unless the script has none."""
    is_tight = _NO_SPACE_AFTER.search(before[-1:]) and (
        _UNSPACED_START.match(after) or not before[-1].isalpha()
    )
    return "" if is_tight or not before or not after else " "


def joined(parts: Sequence[str]) -> str:
    parts = list(filter(None, parts))
    return "".join(spaced(*pair) + pair[1] for pair in zip(["", *parts], parts, strict=False))
