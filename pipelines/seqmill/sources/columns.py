"""Which of a file's columns, keys or language tags hold the job's sides."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from seqcore.text.languages import closeness, is_surely_a_language
from seqmill.sources.config import LABEL, TAGS, Column
from seqmill.sources.records import Reading
from seqmill.sources.text import FormatError

log = logging.getLogger(__name__)

OPENING_ROWS = 20
# Names that state no language, by the number of sides.
_NEUTRAL: dict[int, list[tuple[str, ...]]] = {
    1: [("text",), ("sentence",)],
    2: [("source", "target"), ("src", "tgt"), ("src", "trg")],
}
_SIDE_WORDS = {name for names in _NEUTRAL[2] for name in names}
_TAGGED = list(product(("text", "sentence", "words", "tokens"), (TAGS, "labels", "upos")))
_LABELLED: dict[int, list[tuple[str, ...]]] = {
    2: list(product(("text", "sentence"), (LABEL, "class", "category"))),
    3: [
        (*texts, LABEL)
        for texts in (
            *_NEUTRAL[2],
            ("premise", "hypothesis"),
            ("question", "sentence"),
            *((f"{name}1", f"{name}2") for name in ("text", "sentence", "question")),
        )
    ],
}
_LABEL = re.compile(r"[^\W\d][\w-]*")
_ADDRESS = re.compile(r"https?://\S+")
_LONGEST_NAME = 100
_MOST_LISTED = 20
# With more rows above it that have text on every side, a row of names may be data like them.
_MOST_FULL_TITLE_ROWS = 2

Indexes = tuple[int | None, ...]


def mismatch(line: int, found: Sequence[str], reading: Reading) -> FormatError:
    wanted = [*(reading.columns or reading.languages), *filter(None, [reading.score_column])]
    listed = ", ".join(repr(name[:40]) for name in found[:_MOST_LISTED])
    parts = "each language"
    if reading.is_labelled or reading.is_tagged:
        wanted = wanted if reading.columns else ["text", *wanted[len(reading.languages) - 1 :]]
        parts = f"each text and then for the {reading.languages[-1]}"
    return FormatError(
        line,
        f"the job asks for {' and '.join(map(str, wanted))}, and the file has "
        f"{listed or 'no names'}. Set the source's `columns` to one name, or one number from 1, "
        f"for {parts}.",
    )


def _index(wanted: Column, names: Sequence[str], line: int, preferred: str = "") -> int | None:
    if isinstance(wanted, int):
        return wanted - 1 if wanted <= len(names) else None
    fits = [closeness(wanted, name) if len(name) < _LONGEST_NAME else 0 for name in names]
    closest = max([1, *fits])
    best = [index for index, fit in enumerate(fits) if fit == closest]
    best = [index for index in best if names[index].casefold() == preferred] or best
    if len({names[index].casefold() for index in best}) > 1:
        choices = " and ".join(f'"{names[index]}"' for index in best)
        raise FormatError(
            line, f'{choices} both fit "{wanted}". Choose with the source\'s `columns`.'
        )
    return best[0] if best else None


def find_sides(names: Sequence[str], reading: Reading, line: int, preferred: str = "") -> Indexes:
    """Return each side's place among the names, or None. `preferred` wins among equal fits."""
    found = tuple(
        _index(each, names, line, preferred) for each in reading.columns or reading.languages
    )
    if reading.columns or (None not in found and len(set(found)) == len(found)):
        return found
    plain = [name.strip().casefold() for name in names]
    by_count = _LABELLED if reading.is_labelled else _NEUTRAL
    for neutral in _TAGGED if reading.is_tagged else by_count.get(len(found), []):
        if set(neutral) <= set(plain):
            return tuple(map(plain.index, neutral))
    return tuple(None if index in found[:side] else index for side, index in enumerate(found))


def find_score(names: Sequence[str], reading: Reading, line: int) -> int | None:
    return _index(reading.score_column, names, line) if reading.score_column else None


class Finder:
    """For formats in which each record has names of its own, and may lack some."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._known: dict[tuple[str, ...], Indexes] = {}
        self._names: dict[str, None] = {}
        self._unseen = set(range(len(reading.languages) + bool(reading.score_column)))
        self._first_line = 0

    def places(self, names: tuple[str, ...], line: int, preferred: str = "") -> Indexes:
        """Return the place of each side, and last of the score."""
        if names not in self._known:
            if len(self._known) > 4096:
                self._known.clear()
            sides = find_sides(names, self._reading, line, preferred)
            self._known[names] = found = (*sides, find_score(names, self._reading, line))
            self._unseen -= {index for index, place in enumerate(found) if place is not None}
            if len(self._names) < _MOST_LISTED:
                self._names |= dict.fromkeys(names)
            self._first_line = self._first_line or line
        return self._known[names]

    def require_all_seen(self) -> None:
        if self._first_line and self._unseen:
            raise mismatch(self._first_line, list(self._names), self._reading)


def order_of(source: str | None, target: str | None, reading: Reading) -> tuple[int, ...] | None:
    """Return, for each side, 0 for a bilingual file's source or 1 for its target."""
    stated, wanted = (source, target), reading.columns or reading.languages

    def fit(side: Column, place: int) -> float:
        if isinstance(side, int):
            return side - 1 == place
        if side.casefold() in ("source", "target"):
            return side.casefold() == ("source", "target")[place]
        return closeness(side, tag) if (tag := stated[place]) else 0.5

    orders = [(0, 1), (1, 0)] if len(wanted) == 2 else [(1,), (0,)]
    fits = {order: list(map(fit, wanted, order)) for order in orders}
    return max((o for o in orders if all(fits[o])), key=lambda o: sum(fits[o]), default=None)


@dataclass(frozen=True)
class Header:
    """Where a table's data is. `line` is the header's, or 0 if it has none."""

    line: int
    sides: tuple[int, ...]
    score: int | None
    width: int


def _width(cells: Sequence[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _names_sides(cells: Sequence[str], reading: Reading, line: int) -> bool:
    plain = Reading(reading.format, languages=reading.languages)
    return None not in find_sides(cells, plain, line)


def _at(places: Sequence[int], cells: Sequence[str]) -> list[str]:
    return [cells[place].strip() if place < len(cells) else "" for place in places]


def _hints_at_a_side(cell: str) -> bool:
    """Such as text_de, source_text or German (Germany)."""
    parts = re.findall(r"[^\W_]+", cell.casefold())
    if "_" in cell and " " not in cell.strip():
        return any(is_surely_a_language(part) or part in _SIDE_WORDS for part in parts)
    is_name = 0 < len(parts) <= 3 and len(parts[0]) > 2 and is_surely_a_language(parts[0])
    return is_name or is_surely_a_language(cell)


def find_header(rows: Sequence[tuple[int, Sequence[str]]], reading: Reading) -> Header | None:
    """Look among a table's first rows, each with its line, for one that names the sides."""
    is_by_name = any(isinstance(c, str) for c in (*(reading.columns or ()), reading.score_column))
    is_by_number = bool(reading.columns) and not is_by_name
    for index, (line, cells) in enumerate(rows):
        sides, score = find_sides(cells, reading, line), find_score(cells, reading, line)
        places = tuple(place for place in sides if place is not None)
        if len(places) < len(sides) or (reading.score_column and score is None):
            continue
        picked = _at(places, cells)
        is_named = all(map(is_surely_a_language, picked)) or _names_sides(picked, reading, line)
        if is_by_number and not is_named:
            continue
        full = [row for row in rows[:index] if all(_at(places, row[1]))]
        next_line, following = rows[index + 1] if index + 1 < len(rows) else (0, ())
        if is_by_number and full:
            return None
        is_repeated = _at(places, following) == picked  # Then these columns hold language tags.
        if is_repeated or (len(full) > _MOST_FULL_TITLE_ROWS and not is_by_name):
            raise mismatch(*(full[0] if is_repeated and full else (line, cells)), reading)
        if full:
            log.warning(
                "%r is taken for a title above the header, and is no row.",
                " ".join(full[0][1])[:60],
            )
        if _names_sides(_at(places, following), reading, next_line):
            line = next_line  # Names above codes, or codes above names.
        return Header(line, places, score, len(cells))
    return None


def without_header(
    rows: Sequence[tuple[int, Sequence[str]]], reading: Reading, expects_header: bool
) -> Header:
    """Take the columns by number, unless the table seems to name others."""
    count = len(reading.languages)
    wide = [(line, cells) for line, cells in rows if _width(cells) >= count]
    width = max((_width(cells) for _, cells in rows), default=count)
    line, first = max(wide or rows or [(1, [])], key=lambda row: _width(row[1]) > width / 2)
    first = first[: _width(first)]
    numbers = reading.columns or tuple(range(1, count + 1))
    places = tuple(number - 1 for number in numbers if isinstance(number, int))
    score = reading.score_column
    if len(places) < count or isinstance(score, str):
        raise mismatch(line, first, reading)
    cells_per_row = max((len(cells) for _, cells in rows), default=0)
    if expects_header and max(*places, (score or 0) - 1) >= cells_per_row > 0:
        raise mismatch(line, first, reading)
    addresses = [row for _, row in wide if all(map(_ADDRESS.fullmatch, row[:count]))]
    if not reading.columns and width > count and len(addresses) > len(wide) / 2:
        raise FormatError(
            line,
            f"the first of its {width} columns hold URLs. Set the source's `columns` to the "
            "numbers of those with the text, such as [3, 4].",
        )
    if reading.is_labelled and not reading.columns:
        names = [cell.strip().casefold() for cell in first]
        if LABEL in names:  # A header, whose other names say nothing unless they are the only ones.
            if len(names) != count:
                raise mismatch(line, first, reading)
            places = tuple(sorted(places, key=lambda place: names[place] == LABEL))
            return Header(line, places, score and score - 1, count)
        if len(first) > count + bool(score):
            raise mismatch(line, first, reading)
    elif wide and not reading.columns:
        labels = [
            all(_LABEL.fullmatch(cell.strip()) for cell in cells[:count]) for _, cells in wide
        ]
        stands_out = labels[0] and sum(labels[1:]) < len(labels[1:]) / 2
        is_unclear = expects_header and (stands_out or len(first) > count + bool(score))
        if is_unclear or sum(map(_hints_at_a_side, first)) >= 2:
            raise mismatch(line, first, reading)
    return Header(0, places, score and score - 1, max(len(first), max(places) + 1, score or 0))
