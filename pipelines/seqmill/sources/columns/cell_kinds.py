"""Classifying a column as text, numbers, URLs and so on, from a sample of its cells."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum

from seqmill.sources.columns.names import fits_any, is_language


class CellKind(Enum):
    """What a column holds. Each value is the wording that messages use."""

    TEXT = "text"
    WORD = "single words"  # Terms or identifiers: only the other columns can tell which.
    LABEL = "labels"
    LANGUAGE = "language codes"
    NUMBER = "numbers"
    DATE = "dates"
    ADDRESS = "URLs, domains or paths"
    KEY = "ids or keys"
    CREDIT = "credits"
    EMPTY = "nothing"


_TEXT_OR_EMPTY = (CellKind.TEXT, CellKind.WORD, CellKind.LABEL, CellKind.EMPTY)
NOT_TEXT = tuple(kind for kind in CellKind if kind not in _TEXT_OR_EMPTY)

_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M| ?Z| ?UTC| ?[-+]\d\d:?\d\d)?"
_DAY = (
    r"(\d{1,4}([-/.])(\d\d?|[A-Z][a-z]{2})\2\d{1,4}"
    r"|([A-Z][a-z]{2,8} \d\d?,|\d\d?\.? [A-Z][a-z]{2,8}) \d{4})"
)
# The first pattern that matches a whole cell gives its kind. \w matches only ASCII here, since a
# sentence in a script without spaces would otherwise pass for a key.
_PATTERNS = {
    CellKind.DATE: rf"{_DAY}([ T]{_TIME})?|{_TIME}",
    CellKind.NUMBER: r"[-+#]?[.,]?\d[\d.,]*([eE][-+]?\d+)? ?%?",
    CellKind.ADDRESS: (
        r"(\w+://|www\.|urn:)\S+|[\w.+-]+@[\w.-]+|([a-z\d-]+\.)+[a-z]{2,}([/:]\S*)?"
        r"|(\.{0,2}/|[A-Z]:\\)\S+"
    ),
    CellKind.KEY: (
        r"(?![^ ]* )"  # This rules out a sentence at once, which the next look-ahead would search.
        r"(?=.*(\d|_|[a-z][A-Z]|\w[.:/#|]+\w))[{<#@$]?[\w.:/#|@+=~-]*[\w=][}>]?"
        r"|[a-f]{16,}|[a-z]+(-[a-z]+){2,}"
    ),
    CellKind.CREDIT: r"(CC[- ]BY|CC0|Attribution:).*",
    CellKind.WORD: r"[A-Za-z][A-Za-z-]*",
}
_MATCHERS = {kind: re.compile(each, re.ASCII).fullmatch for kind, each in _PATTERNS.items()}
_NO_VALUE = {"", "-", "\\n", "n/a", "na", "nan", "null", "none"}
_LONGEST_JUDGED = 2000
_USUAL_SHARE = 0.8
_SHORT_PHRASE = re.compile(r"[^\s.!?。！？]{1,30}( [^\s.!?]{1,30}){0,2}")
_MAX_LABELS = 60
_MAX_NUMBER_WORDS = 60


def _kind_of_cell(cell: str) -> CellKind:
    if len(cell) > _LONGEST_JUDGED:
        return CellKind.TEXT if " " in cell or "://" not in cell else CellKind.ADDRESS
    return next((kind for kind, matches in _MATCHERS.items() if matches(cell)), CellKind.TEXT)


def filled_cells(cells: Sequence[str]) -> list[str]:
    """Return the cells with a value, leaving out markers such as "NULL" and "n/a"."""
    return [cell for cell in cells if cell.casefold() not in _NO_VALUE]


def kind_of(cells: Sequence[str], languages: tuple[str, ...]) -> CellKind:
    """Classify a column by its stripped cells. `languages` are the job's."""
    values = filled_cells(cells)
    if not values:
        return CellKind.WORD if any(cells) and len(cells) < 3 else CellKind.EMPTY
    distinct, enough = Counter(values), _USUAL_SHARE * len(values)
    repeats = len(distinct) <= len(values) / 2
    if repeats or all(fits_any(each, languages) for each in distinct):
        tags = (count for each, count in distinct.items() if is_language(each, languages))
        if sum(tags) >= enough:
            return CellKind.LANGUAGE
    kinds = Counter(map(_kind_of_cell, values))
    if sum(kinds[each] for each in NOT_TEXT) >= enough:
        return max(NOT_TEXT, key=kinds.__getitem__)
    is_few = repeats and len(values) > 2 and len(distinct) <= _MAX_LABELS
    if is_few and all(map(_SHORT_PHRASE.fullmatch, distinct)):
        return CellKind.LABEL
    is_words = kinds[CellKind.TEXT] <= len(values) - enough
    return CellKind.WORD if is_words else CellKind.TEXT


def _spell_out(numbers: Sequence[str], texts: Sequence[str]) -> bool:
    """Say whether the texts spell out the numbers: "twenty" always comes with the digit 2."""
    everywhere = set.intersection(*map(set, numbers))
    digits_with: dict[str, set[str]] = {}
    for number, text in zip(numbers, texts, strict=True):
        for word in re.split(r"[\s,-]+", text):
            digits_with[word] = digits_with.get(word, set(number) - everywhere) & set(number)
    is_words = len(digits_with) <= _MAX_NUMBER_WORDS and all(map(str.isalpha, digits_with))
    return is_words and sum(map(bool, digits_with.values())) > len(digits_with) / 2


def is_conversion_task(values: Sequence[str], texts: Sequence[str]) -> bool:
    """Say whether a model is meant to convert between these values and texts.

    Examples are "12+7" and "19", a date written in two ways, and a number and its name.
    """
    if not any(map(str.isalpha, "".join(texts))):
        return True
    if all(map(str.isdecimal, values)):
        return _spell_out(values, texts)
    numbers = ([set(re.findall(r"[1-9]\d*", cell)) for cell in side] for side in (values, texts))
    shared = sum(bool(in_value & in_text) for in_value, in_text in zip(*numbers, strict=True))
    return shared >= _USUAL_SHARE * len(values)
