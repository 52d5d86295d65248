"""What a table's column holds, judged from a sample of its cells."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum

from seqmill.sources.columns.names import fits_any, is_language


class Kind(Enum):
    """Each value is what a message calls such cells."""

    TEXT = "text"
    WORD = "single words"  # Terms or names. Only the other columns can tell which.
    LABEL = "labels"
    LANGUAGE = "language codes"
    NUMBER = "numbers"
    DATE = "dates"
    ADDRESS = "URLs, domains or paths"
    KEY = "ids or keys"
    CREDIT = "credits"
    EMPTY = "nothing"


NOT_TEXT = (Kind.LANGUAGE, Kind.NUMBER, Kind.DATE, Kind.ADDRESS, Kind.KEY, Kind.CREDIT)

_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M| ?Z| ?UTC| ?[-+]\d\d:?\d\d)?"
_DAY = (
    r"(\d{1,4}([-/.])(\d\d?|[A-Z][a-z]{2})\2\d{1,4}"
    r"|([A-Z][a-z]{2,8} \d\d?,|\d\d?\.? [A-Z][a-z]{2,8}) \d{4})"
)
# The first that matches a whole cell gives its kind. All but URLs and credits are ASCII, since
# a sentence of a script without spaces would otherwise pass for a key.
_PATTERNS = {
    Kind.DATE: rf"{_DAY}([ T]{_TIME})?|{_TIME}",
    Kind.NUMBER: r"[-+#]?[.,]?\d[\d.,]*([eE][-+]?\d+)? ?%?",
    Kind.ADDRESS: (
        r"(\w+://|www\.|urn:)\S+|[\w.+-]+@[\w.-]+|([a-z\d-]+\.)+[a-z]{2,}([/:]\S*)?"
        r"|(\.{0,2}/|[A-Z]:\\)\S+"
    ),
    Kind.KEY: (
        r"(?=.*(\d|_|[a-z][A-Z]|\w[.:/#|]+\w))[{<#@$]?[\w.:/#|@+=~-]*[\w=][}>]?"
        r"|[a-f]{16,}|[a-z]+(-[a-z]+){2,}"
    ),
    Kind.CREDIT: r"(CC[- ]BY|CC0|Attribution:).*",
    Kind.WORD: r"[A-Za-z][A-Za-z-]*",
}
_MATCHERS = {kind: re.compile(each, re.ASCII).fullmatch for kind, each in _PATTERNS.items()}
_NO_VALUE = {"", "-", "\\n", "n/a", "na", "nan", "null", "none"}
_LONGEST_JUDGED = 2000
_USUAL_SHARE = 0.8
_SHORT_PHRASE = re.compile(r"[^\s.!?。！？]{1,30}( [^\s.!?]{1,30}){0,2}")
_MOST_LABELS = 60
_MOST_NUMBER_WORDS = 60


def _kind_of_cell(cell: str) -> Kind:
    if len(cell) > _LONGEST_JUDGED:
        return Kind.TEXT if " " in cell or "://" not in cell else Kind.ADDRESS
    return next((kind for kind, matches in _MATCHERS.items() if matches(cell)), Kind.TEXT)


def filled(cells: Sequence[str]) -> list[str]:
    """Leave out what databases and spreadsheets write for no value."""
    return [cell for cell in cells if cell.casefold() not in _NO_VALUE]


def kind_of(cells: Sequence[str], languages: tuple[str, ...]) -> Kind:
    """The cells are stripped, and `languages` are the job's."""
    values = filled(cells)
    if not values:
        return Kind.WORD if any(cells) and len(cells) < 3 else Kind.EMPTY
    distinct, enough = Counter(values), _USUAL_SHARE * len(values)
    repeats = len(distinct) <= len(values) / 2
    if repeats or all(fits_any(each, languages) for each in distinct):
        tags = (count for each, count in distinct.items() if is_language(each, languages))
        if sum(tags) >= enough:
            return Kind.LANGUAGE
    kinds = Counter(map(_kind_of_cell, values))
    if sum(kinds[each] for each in NOT_TEXT) >= enough:
        return max(NOT_TEXT, key=kinds.__getitem__)
    is_few = repeats and len(values) > 2 and len(distinct) <= _MOST_LABELS
    if is_few and all(map(_SHORT_PHRASE.fullmatch, distinct)):
        return Kind.LABEL
    is_words = kinds[Kind.TEXT] <= len(values) - enough
    return Kind.WORD if is_words else Kind.TEXT


def _spell_out(numbers: Sequence[str], texts: Sequence[str]) -> bool:
    """In the names of numbers, most words always come with one digit, as "twenty" does with 2."""
    everywhere = set.intersection(*map(set, numbers))
    digits_with: dict[str, set[str]] = {}
    for number, text in zip(numbers, texts, strict=True):
        for word in re.split(r"[\s,-]+", text):
            digits_with[word] = digits_with.get(word, set(number) - everywhere) & set(number)
    is_words = len(digits_with) <= _MOST_NUMBER_WORDS and all(map(str.isalpha, digits_with))
    return is_words and sum(map(bool, digits_with.values())) > len(digits_with) / 2


def is_a_task_on(values: Sequence[str], texts: Sequence[str]) -> bool:
    """Say whether numbers, dates or symbols are what is translated, as in 12+7 to 19.

    The other cases are a date written in two ways, and a number and its name.
    """
    if not any(map(str.isalpha, "".join(texts))):
        return True
    if all(map(str.isdecimal, values)):
        return _spell_out(values, texts)
    numbers = ([set(re.findall(r"[1-9]\d*", cell)) for cell in side] for side in (values, texts))
    shared = sum(bool(ours & theirs) for ours, theirs in zip(*numbers, strict=True))
    return shared >= _USUAL_SHARE * len(values)
