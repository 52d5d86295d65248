"""Slots: the few tokens that stand for codes in a model's input and output.

Placeholders take the slots in turn, and so do pairs of tags. A slot is one character that Unicode
keeps for a program's own use, so no text has it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import cycle

import regex

from seqcore.text.codes.matching import (
    candidate_rows,
    with_last_branches,
    with_rows,
)
from seqcore.text.codes.syntax import Code, Kind, parse
from seqcore.text.columns import Words
from seqcore.text.spans import replace_spans

# Models are trained on these, so neither their number nor their order may change.
SLOTS = "".join(map(chr, range(0xFDD0, 0xFDDC)))
PLACEHOLDER_SLOTS, OPENING_SLOTS, CLOSING_SLOTS = SLOTS[:6], SLOTS[6:9], SLOTS[9:]

_SPACED_TAGS = regex.compile(rf"\s*+(?:[{OPENING_SLOTS}{CLOSING_SLOTS}]\s*+)++")


def assign_slots(kinds: Iterable[Kind]) -> list[str]:
    """Return a slot for each code of a text whose tags are well nested."""
    placeholders = cycle(PLACEHOLDER_SLOTS)
    pairs, slots, unclosed = cycle(zip(OPENING_SLOTS, CLOSING_SLOTS, strict=True)), [], []
    for kind in kinds:
        if kind == Kind.OPENING:
            opening, closing = next(pairs)
            unclosed.append(closing)
            slots.append(opening)
        else:
            slots.append(unclosed.pop() if kind == Kind.CLOSING else next(placeholders))
    return slots


def with_tags_before_spaces(text: str) -> str:
    """Put each tag at the end of the word before it, so that the next word keeps its tokens."""

    def moved(run: regex.Match[str]) -> str:
        tags = "".join(run[0].split())
        return tags + " " * (tags != run[0] or not run.start())

    return _SPACED_TAGS.sub(moved, text)


def spaced(code: Code, stand_in: str) -> str:
    """A code such as <br> separates words, and so must its stand-in."""
    return f" {stand_in} " if code.kind == Kind.BETWEEN_WORDS else stand_in


def _shared(source: Sequence[Code], target: Sequence[Code]) -> dict[int, int]:
    """Return the index in the target of each source code that it has too."""
    unused = defaultdict[str, list[int]](list)
    for index, code in reversed(list(enumerate(target))):
        unused[code.key].append(index)
    shared: dict[int, int] = {}
    for index, code in enumerate(source):
        if code.kind != Kind.CLOSING and (others := unused[code.key]):
            other = target[at := others.pop()]
            if other.kind == code.kind:
                shared |= {index: at} | ({code.partner: other.partner} if code.is_paired else {})
    return dict(sorted(shared.items()))


def mask_pair(source: str, target: str, words: Collection[str] = ()) -> tuple[str, str] | None:
    """Return a pair with slots for the codes that both sides have, or None if they share none."""
    texts = [with_last_branches(each, words) for each in (source, target)]
    sides = [parse(each, words).codes for each in texts]
    if not (shared := _shared(*sides)):
        return None
    slots, masked = assign_slots(sides[0][index].kind for index in shared), []
    for text, codes, indices in zip(
        texts, sides, (list(shared), list(shared.values())), strict=True
    ):
        chosen = [(codes[at], slot) for at, slot in sorted(zip(indices, slots, strict=True))]
        text = replace_spans(text, (code for code, _ in chosen), (spaced(*x) for x in chosen))
        masked.append(with_tags_before_spaces(text))
    return masked[0], masked[1]


def mask_rows(sides: Sequence[Words], words: Collection[str] = ()) -> tuple[list[Words], int]:
    """Return the two sides with slots for their codes, and how many rows have any."""
    rows = candidate_rows(sides[:1])
    pairs = zip(rows.tolist(), *(x.take(rows).text().to_pylist() for x in sides), strict=True)
    masked = {row: pair for row, *texts in pairs if (pair := mask_pair(texts[0], texts[1], words))}
    texts_of = [{row: pair[side] for row, pair in masked.items()} for side in (0, 1)]
    return list(map(with_rows, sides, texts_of)), len(masked)
