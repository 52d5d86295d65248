"""Where a table's sides are. Every reader of a table asks here, with a sample of its rows."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from seqcore.text.languages import best_fits, is_surely_a_language, parse
from seqmill.config.data import LABEL
from seqmill.sources.columns.by_content import has_one_side_of_data, sides_by_kind, unclear_columns
from seqmill.sources.columns.cell_kinds import NOT_TEXT, Kind
from seqmill.sources.columns.direction import LanguageFields, find_language_fields, require_order
from seqmill.sources.columns.matching import OPENING_ROWS, find_score, find_sides, mismatch
from seqmill.sources.columns.sample import Row, Sample, cells_at, width_of
from seqmill.sources.decoding import FormatError
from seqmill.sources.records import ReadOptions

log = logging.getLogger(__name__)

_ONE_NAME = re.compile(r"[^\W\d][\w-]*")
# With more rows above it that have text on every side, a row of names may be data like them.
_MOST_FULL_TITLE_ROWS = 2


@dataclass(frozen=True)
class Header:
    """Where a table's data is. `line` is the header's, or 0 if it has none."""

    line: int
    sides: tuple[int, ...]
    score: int | None
    width: int
    fields: LanguageFields | None = None

    @property
    def picked(self) -> tuple[int, ...]:
        return self.sides + (self.fields.columns if self.fields else ())

    @property
    def needed(self) -> int:
        """The number of columns up to the last that is read."""
        return max(*self.picked, self.score or 0) + 1


def _header(
    sample: Sample, reading: ReadOptions, line: int, sides: tuple[int, ...], score: int | None
) -> Header:
    """Settle the direction, unless `columns` has. A row that is data can look like names."""
    width = max(len(sample.names), *(at + 1 for at in (*sides, score or 0)))
    if reading.columns or reading.is_labelled or reading.is_tagged or not sample.rows:
        return Header(line, sides, score, width)
    first_line = line or sample.rows[0][0]
    fields = find_language_fields(sample, sides, first_line)
    if len(sides) == 2 and not fields:
        require_order(sample, sides, first_line)
    return Header(line, sides, score, width, fields)


def _places(names: Sequence[str], reading: ReadOptions, line: int) -> tuple[int, ...] | None:
    found = find_sides(names, reading, line)
    return None if None in found else tuple(at for at in found if at is not None)


def _is_misnamed(sample: Sample, column: int) -> bool:
    """Such as a `source` of URLs, an `id` of numbers, or a language code above more of them."""
    name, kind = sample.name(column), sample.kind(column)
    return (
        sample.holds_our_codes(column)
        or (kind == Kind.ADDRESS and (name.side is not None or bool(name.stem)))
        or (kind in NOT_TEXT and name.language in ("id", "no"))
        or sample.resembles_its_name(column)
    )


def _named_sides(sample: Sample, reading: ReadOptions, line: int) -> tuple[int, ...] | None:
    """Columns of text come first. A plain name, such as `en`, is believed for numbers too."""
    if reading.columns:
        return _places(sample.names, reading, line)
    named = [at for at in range(len(sample.names)) if sample.name(at).may_be_a_side]
    try:
        if not _places(sample.names, reading, line):
            return None
    except FormatError:  # Two names fit one side. They may differ in what their columns hold.
        stated = [name.language for name in map(sample.name, named) if name.language]
        if not all(best_fits(language, stated) for language in reading.text_languages):
            return None  # As in the row "English" and "Englisch".
    misnamed = {at for at in named if _is_misnamed(sample, at)}
    not_text = {
        at
        for at in named
        if sample.kind(at) in NOT_TEXT
        or (sample.kind(at) == Kind.LABEL and not sample.name(at).language)
    }
    for hidden in (misnamed | not_text, misnamed):
        names = ["" if at in hidden else name for at, name in enumerate(sample.names)]
        if places := _places(names, reading, line):
            is_stated = all(sample.name(at).language for at in places)
            is_pair = len(reading.text_languages) == len(places)
            if is_pair and not is_stated and has_one_side_of_data(sample, places):
                raise unclear_columns(sample, reading)
            return places
    return None


def _names_sides(cells: Sequence[str], reading: ReadOptions, line: int) -> bool:
    return bool(_places(cells, ReadOptions(reading.format, languages=reading.languages), line))


def _is_second_header(rows: Sequence[Row], places: Sequence[int], reading: ReadOptions) -> bool:
    """Say whether the first row names the sides again, as codes below names do."""
    if not rows:
        return False
    below = [(line, cells_at(places, cells)) for line, cells in rows[1:]]
    sample = Sample(below, reading.languages, cells_at(places, rows[0][1]))
    plain = ReadOptions(reading.format, languages=reading.languages)
    return bool(_named_sides(sample, plain, rows[0][0]))


def find_header(rows: Sequence[Row], reading: ReadOptions) -> Header | None:
    """Look among a table's first rows for one that names the sides."""
    is_by_name = any(isinstance(c, str) for c in (*(reading.columns or ()), reading.score_column))
    is_by_number = bool(reading.columns) and not is_by_name
    for index, (line, cells) in enumerate(rows[:OPENING_ROWS]):
        below = rows[index + 1 :]
        others = below if len(below) >= index else [*rows[:index], *below]
        sample = Sample(others, reading.languages, cells)
        places, score = _named_sides(sample, reading, line), find_score(cells, reading, line)
        if not places or (reading.score_column and score is None):
            continue
        picked = cells_at(places, cells)
        if is_by_number:
            is_named = all(map(is_surely_a_language, picked)) or _names_sides(picked, reading, line)
            if not is_named or any(map(sample.resembles_its_name, places)):
                continue
        full = [row for row in rows[:index] if all(cells_at(places, row[1]))]
        if is_by_number and full:
            return None
        is_phrase = any(" " in cell for cell in picked) and not sample.name(places[0]).language
        if is_phrase and len(full) > _MOST_FULL_TITLE_ROWS and not is_by_name:
            continue  # As "Original text" and "Translation" among a program's strings.
        is_repeated = bool(below) and cells_at(places, below[0][1]) == picked
        if is_repeated or (len(full) > _MOST_FULL_TITLE_ROWS and not is_by_name):
            raise mismatch(*(full[0] if is_repeated and full else (line, cells)), reading)
        if full:
            log.warning(
                "%r is taken for a title above the header, and is no row.",
                " ".join(full[0][1])[:60],
            )
        if _is_second_header(below, places, reading):
            line, below = below[0][0], below[1:]
        return _header(Sample(below, reading.languages, cells), reading, line, places, score)
    return None


def _hints_at_sides(sample: Sample) -> bool:
    """Say whether the names tell of two sides, though not of the job's."""
    hints = set()
    for column in sample.columns[: len(sample.names)]:
        name = sample.name(column)
        if not (name.language or name.side is not None) or len(name.stem) > 2:
            continue
        if any(map(str.isdecimal, name.stem)) or _is_misnamed(sample, column):
            continue
        if sample.lists_languages(column):
            continue
        is_sure = not name.language or is_surely_a_language(name.language)
        if is_sure or sample.kind(column) == Kind.TEXT:
            # "English" beside "Englisch" is a translation, so each language counts once.
            hints.add(str(parse(name.language)) if name.language else name.side)
    return len(hints) > 1


def _is_header(sample: Sample, expects_header: bool) -> bool:
    """Say whether the sample's names are a header, where they do not name the job's sides."""
    columns = [at for at in sample.columns[: len(sample.names)] if sample.names[at].strip()]
    names = [sample.name(at) for at in columns]
    if _hints_at_sides(sample):
        return True
    if not sample.rows or not all(name.words or name.language for name in names):
        return False
    meanings = {(name.language, name.side, name.stem) for name in names}
    is_usual = all(name.is_usual for name in names) and len(meanings) > 1
    is_numbered = any(word.isdecimal() for name in names for word in name.words)
    if is_usual and not (is_numbered and all(map(sample.resembles_its_name, columns))):
        like_names = (Sample((), sample.languages, cells) for _, cells in sample.rows)
        usual_rows = sum(all(each.name(at).is_usual for at in columns) for each in like_names)
        return usual_rows <= len(sample.rows) / 2
    is_one_name = [bool(_ONE_NAME.fullmatch(sample.names[at].strip())) for at in columns]
    above_data = (
        is_name and sample.kind(at) in (Kind.NUMBER, Kind.DATE, Kind.ADDRESS)
        for at, is_name in zip(columns, is_one_name, strict=True)
        if sample.names[at].strip().casefold() not in ("nan", "null", "none", "na")
    )
    if any(above_data) and (all(is_one_name) or any(name.is_usual for name in names)):
        return True
    rows = (cells_at(columns, cells) for _, cells in sample.rows)
    like_names_below = sum(all(map(_ONE_NAME.fullmatch, cells)) for cells in rows)
    return expects_header and all(is_one_name) and like_names_below < len(sample.rows) / 2


def _has_default_names(sample: Sample) -> bool:
    """pandas calls unnamed columns 0, 1 and so on."""
    names = [name.strip() for name in sample.names if name.strip()]
    is_counted = len(names) > 1 and names == list(map(str, range(len(names))))
    return is_counted and any(sample.kind(at) in (Kind.TEXT, Kind.WORD) for at in sample.columns)


def _under_other_names(
    sample: Sample, reading: ReadOptions, line: int, score: int | None
) -> tuple[int, ...]:
    """One text is plain to see under any name. Two could be anything, as a title and a body."""
    if len(reading.text_languages) == 1 and sample.rows and not reading.is_tagged:
        with suppress(FormatError):
            sides = sides_by_kind(sample, reading, score, allows_more=False)
            if not sample.name(sides[0]).language:
                return sides
    names = [name.strip().casefold() for name in sample.names]
    if reading.is_labelled and LABEL in names and len(names) == len(reading.languages):
        return tuple(sorted(range(len(names)), key=lambda at: names[at] == LABEL))
    raise mismatch(line, sample.names, reading)


def without_header(rows: Sequence[Row], reading: ReadOptions, expects_header: bool) -> Header:
    """For a table in which no row names the sides: go by `columns`, or by what the cells hold."""
    count = len(reading.languages)
    width = max((width_of(cells) for _, cells in rows), default=count)
    wide = [row for row in rows if width_of(row[1]) >= count] or list(rows) or [(1, [])]
    start = max(range(len(wide)), key=lambda at: width_of(wide[at][1]) > width / 2)
    line, first = wide[start]
    first, score = first[: width_of(first)], reading.score_column
    numbers = reading.columns or tuple(range(1, count + 1))
    places = tuple(number - 1 for number in numbers if isinstance(number, int))
    if len(places) < count or isinstance(score, str):
        raise mismatch(line, first, reading)
    score = score - 1 if score else None
    cells_per_row = max((len(cells) for _, cells in rows), default=0)
    if expects_header and max(*places, score or 0) >= cells_per_row > 0:
        raise mismatch(line, first, reading)
    sample = Sample(wide[start + 1 :], reading.languages, first)
    has_label = reading.is_labelled and LABEL in (name.strip().casefold() for name in first)
    if _has_default_names(sample):
        sample = Sample(sample.rows, reading.languages)
    elif has_label or _is_header(sample, expects_header and not reading.columns):
        sides = places if reading.columns else _under_other_names(sample, reading, line, score)
        return _header(sample, reading, line, sides, score)
    else:
        line, sample = 0, Sample(wide, reading.languages)
    if not reading.columns:
        places = sides_by_kind(sample, reading, score, allows_more=not expects_header)
    header = _header(sample, reading, line, places, score)
    return replace(header, width=max(len(first), header.needed))


def header_of_records(
    records: Sequence[tuple[int, Mapping[str, str]]], names: Sequence[str], reading: ReadOptions
) -> Header:
    """For JSON, Parquet and Arrow, whose names are no row."""
    rows = [(line, [fields.get(name, "") for name in names]) for line, fields in records]
    sample, line = Sample(rows, reading.languages, names), rows[0][0] if rows else 1
    sides, score = _named_sides(sample, reading, line), find_score(names, reading, line)
    if (reading.columns and not sides) or (reading.score_column and score is None):
        raise mismatch(line, names, reading)
    sides = sides or _under_other_names(sample, reading, line, score)
    return replace(_header(sample, reading, line, sides, score), line=0)
