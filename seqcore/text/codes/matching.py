"""Compares the codes of a text with those of its translation, and finds the rows that have any."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import regex

from seqcore.text.codes.icu import Branch
from seqcore.text.codes.patterns import MAY_HAVE_CODE
from seqcore.text.codes.syntax import Code, parse
from seqcore.text.columns import Words, matches, text_array
from seqcore.text.spans import replace_spans

_PERCENT_FIRST = regex.compile(r"%(\d+)")


def is_percentage(code: Code, other_text: str) -> bool:
    """Say whether "%5" is the other text's number, written as Turkish writes a percentage."""
    number = _PERCENT_FIRST.fullmatch(code.text)
    return bool(number and regex.search(rf"(?<![\d%]){number[1]}(?!\d)", other_text))


def _unmatched(codes: Sequence[Code], others: Sequence[Code], other_text: str) -> list[str]:
    surplus = Counter(each.key for each in codes) - Counter(each.key for each in others)
    by_key = {each.key: each for each in codes if not is_percentage(each, other_text)}
    return [by_key[key].text for key in surplus if key in by_key]


def mismatches(source: str, target: str, words: Collection[str] = ()) -> tuple[str, str]:
    """Return for each side a code that the other lacks or has out of place, or "".

    If only one side is malformed, and has no such code, its problem is given.
    """
    given, written = parse(source, words), parse(target, words)
    lost = _unmatched(given.codes, written.codes, target)
    added = _unmatched(written.codes, given.codes, source)
    if bool(given.problem) != bool(written.problem):
        (lost if given.problem else added).append(given.problem or written.problem or "")
    return "".join(lost[:1]), "".join(added[:1])


def candidate_rows(sides: Iterable[Words]) -> np.ndarray:
    """Return the indices of the rows that may have a code. Each distinct word is searched once."""
    totals = [side.total(matches(side.dictionary, MAY_HAVE_CODE)) for side in sides]
    return np.flatnonzero(np.any(totals, axis=0))


def mismatches_by_row(sides: Sequence[Words], words: Collection[str] = ()) -> np.ndarray:
    """Return `mismatches` for each row of a source and a target: (2, rows)."""
    rows, found = candidate_rows(sides), np.full((2, len(sides[0])), "", object)
    texts = (side.take(rows).text().to_pylist() for side in sides)
    for row, source, target in zip(rows.tolist(), *texts, strict=True):
        found[:, row] = mismatches(source, target, words)
    return found


def with_rows(side: Words, texts: Mapping[int, str]) -> Words:
    """Return the side with new texts for some of its rows."""
    if not texts:
        return side
    lines = side.text().to_pylist()
    for row, text in texts.items():
        lines[row] = text
    return Words.split(text_array(lines))


def with_last_branches(text: str, words: Collection[str] = (), branch: Branch | None = None) -> str:
    """Return the text as a reader could see it: each ICU message becomes its last branch.

    A plural's number is written as "{#}", which is a code outside its message too.
    """

    def shown(code: Code) -> str:
        if not code.branches:
            return "{#}" if code.text == "#" else code.text
        last = next((x for x in code.branches if x.selector == "other"), code.branches[-1])
        return with_last_branches(code.text[last.start : last.end], words, last)

    codes = parse(text, words, branch).codes
    return replace_spans(text, codes, map(shown, codes))


def without_codes(side: Words) -> Words:
    """Return the side's words alone, for the rules that judge its language."""
    rows, texts = candidate_rows([side]), {}
    for row, whole in zip(rows.tolist(), side.take(rows).text().to_pylist(), strict=True):
        if codes := parse(text := with_last_branches(whole)).codes:
            texts[row] = replace_spans(text, codes, ("" if x.is_paired else " " for x in codes))
    return with_rows(side, texts)
