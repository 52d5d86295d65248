"""Finding a table's header and the columns of its sides. The readers of all tables use this."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from seqcore.tasks.spec import LABEL
from seqcore.text.languages import best_fits, is_surely_a_language, parse
from seqmill.sources.base.interface import FormatError, ReadOptions
from seqmill.sources.columns.by_content import (
    Sides,
    pairs_text_with_ids,
    sides_by_content,
    unclear_columns_error,
)
from seqmill.sources.columns.by_name import OPENING_ROWS, find_score, find_sides, mismatch_error
from seqmill.sources.columns.cell_kinds import NOT_TEXT, CellKind
from seqmill.sources.columns.language_fields import LanguageFields, find_language_fields
from seqmill.sources.columns.many_languages import as_stated_by_rows, narrowed, narrowed_by_names
from seqmill.sources.columns.names import ColumnName, fits_any, parse_name
from seqmill.sources.columns.sample import SampleRow, TableSample, cells_at, width_of
from seqmill.sources.columns.swapped_sides import check_in_order, check_not_swapped

log = logging.getLogger(__name__)

_ONE_NAME = re.compile(r"[^\W\d][\w-]*")
# If more rows than this above a row of names have text on every side, that row may be data too.
_MAX_FULL_TITLE_ROWS = 2


@dataclass(frozen=True)
class TableLayout:
    """Where a table's data is. Columns are counted from 0."""

    line: int  # The header's line, or 0 if there is no header.
    sides: Sides
    score: int | None
    width: int
    fields: LanguageFields | None = None
    # If the table has only some of the job's many languages, each of those says whether it does.
    has_language: tuple[bool, ...] = ()

    @property
    def picked(self) -> tuple[int, ...]:
        return self.sides + (self.fields.columns if self.fields else ())

    @property
    def needed(self) -> int:
        """The number of columns up to the last that is read."""
        return max(*self.picked, self.score or 0) + 1


def _checked_layout(sample: TableSample, sides: Sides, score: int | None) -> TableLayout:
    """Build the layout. Without `columns`, find language fields or check for swapped sides."""
    options, width = sample.options, max(len(sample.names), max(*sides, score or 0) + 1)
    if options.rows_state_languages:
        of_all = replace(sample, options=replace(options, languages=options.among))
        if sample.rows and not (fields := find_language_fields(of_all, sides)):
            raise mismatch_error(sample.first_line, sample.names, options)
        return TableLayout(sample.line, sides, score, width, fields if sample.rows else None)
    has_language = tuple(each in options.languages for each in options.among)
    if options.columns or options.is_labelled or options.is_tagged or not sample.rows:
        return TableLayout(sample.line, sides, score, width, None, has_language)
    texts = {f"column {col + 1}": sample.cells(col) for col in sides}
    if len(sides) > 2:
        check_in_order(texts, sample.languages, sample.first_line)
        return TableLayout(sample.line, sides, score, width, None, has_language)
    fields = find_language_fields(sample, sides)
    if len(sides) == 2 and not fields:  # Named sides too, since a row of data can look like names.
        numbers = [col + 1 for col in sides]
        fix = f"Set the source's `columns` to {numbers[::-1]}, or to {numbers} if they are right."
        check_not_swapped(texts, sample.languages, sample.first_line, fix)
    return TableLayout(sample.line, sides, score, width, fields, has_language)


def _find_all_sides(names: Sequence[str], options: ReadOptions, line: int) -> Sides | None:
    columns = find_sides(names, options, line)
    return None if None in columns else tuple(col for col in columns if col is not None)


def _named_sides(sample: TableSample) -> Sides | None:
    """Find the sides by name. Text columns are preferred, but `en` may hold numbers too."""
    options, line = sample.options, sample.line
    if options.columns:
        return _find_all_sides(sample.names, options, line)
    named = [col for col in range(len(sample.names)) if sample.name(col).may_be_a_side]
    try:
        if not _find_all_sides(sample.names, options, line):
            return None
    except FormatError:  # Two names fit one side. Their columns' contents may tell them apart.
        stated = [name.language for name in map(sample.name, named) if name.language]
        if not all(best_fits(language, stated) for language in options.text_languages):
            return None  # The row is data, such as "English" beside "Englisch".
    misnamed = {col for col in named if sample.is_misnamed(col)}
    labels = [col for col in sample.of_kind(named, CellKind.LABEL) if not sample.name(col).language]
    for hidden in (misnamed.union(labels, sample.of_kind(named, *NOT_TEXT)), misnamed):
        names = ["" if col in hidden else name for col, name in enumerate(sample.names)]
        if sides := _find_all_sides(names, options, line):
            is_stated = all(sample.name(col).language for col in sides)
            is_pair = len(options.text_languages) == len(sides)
            if is_pair and not is_stated and pairs_text_with_ids(sample, sides):
                raise unclear_columns_error(sample)
            return sides
    return None


def _only_languages(options: ReadOptions) -> ReadOptions:
    return ReadOptions(options.format, languages=options.languages)


def _is_second_header(rows: Sequence[SampleRow], sides: Sides, options: ReadOptions) -> bool:
    """Say whether the first of `rows` names the sides again, like codes below language names."""
    (line, names), *below = [(line, cells_at(sides, cells)) for line, cells in rows]
    return bool(_named_sides(TableSample(below, _only_languages(options), names, line)))


def _may_be_a_name(cell: str, languages: tuple[str, ...]) -> bool:
    return parse_name(cell, languages) != ColumnName() or fits_any(cell, languages)


def find_header(rows: Sequence[SampleRow], options: ReadOptions) -> TableLayout | None:
    """Return the layout if one of the table's first rows names the job's sides.

    Like `infer_layout`, it takes options that are `narrowed` already.
    """
    is_by_name = any(isinstance(c, str) for c in (*(options.columns or ()), options.score_column))
    is_by_number = bool(options.columns) and not is_by_name
    for index, (line, cells) in enumerate(rows[:OPENING_ROWS]):
        is_prose = not any(_may_be_a_name(cell, options.languages) for cell in cells)
        if is_prose and not (options.columns or options.score_column):
            continue
        below = rows[index + 1 :]
        others = below if len(below) >= index else [*rows[:index], *below]
        sample = TableSample(others, options, cells, line)
        sides, score = _named_sides(sample), find_score(cells, options, line)
        if not sides or (options.score_column and score is None):
            continue
        picked = cells_at(sides, cells)
        if is_by_number:
            are_languages = all(map(is_surely_a_language, picked))
            is_named = are_languages or _find_all_sides(picked, _only_languages(options), line)
            if not is_named or any(map(sample.resembles_its_name, sides)):
                continue
        full_above = [row for row in rows[:index] if all(cells_at(sides, row[1]))]
        if is_by_number and full_above:
            return None
        is_phrase = any(" " in cell for cell in picked) and not sample.name(sides[0]).language
        if is_phrase and len(full_above) > _MAX_FULL_TITLE_ROWS and not is_by_name:
            continue  # The row is data, like "Original text" among a program's strings.
        is_repeated = bool(below) and cells_at(sides, below[0][1]) == picked
        if is_repeated or (len(full_above) > _MAX_FULL_TITLE_ROWS and not is_by_name):
            suspect = full_above[0] if is_repeated and full_above else (line, cells)
            raise mismatch_error(*suspect, options)
        if full_above:
            title = " ".join(full_above[0][1])[:60]
            log.warning("%r is taken for a title above the header, and is no row.", title)
        if below and _is_second_header(below, sides, options):
            line, below = below[0][0], below[1:]
        return _checked_layout(TableSample(below, options, cells, line), sides, score)
    return None


def _hints_at_sides(sample: TableSample) -> bool:
    """Say whether the names mention two languages or sides, even if not the job's."""
    hints = set()
    for column in sample.columns[: len(sample.names)]:
        name = sample.name(column)
        if not (name.language or name.side is not None) or len(name.stem) > 2:
            continue
        if any(map(str.isdecimal, name.stem)) or sample.is_misnamed(column):
            continue
        if sample.lists_languages(column):
            continue
        is_sure = not name.language or is_surely_a_language(name.language)
        if is_sure or sample.kind(column) == CellKind.TEXT:
            # "English" beside "Englisch" is a translation, so each language counts once.
            hints.add(str(parse(name.language)) if name.language else name.side)
    return len(hints) > 1


def _looks_like_header(sample: TableSample, expects_header: bool) -> bool:
    """Say whether the sample's names are a header, although they do not name the job's sides."""
    columns = [col for col in sample.columns[: len(sample.names)] if sample.names[col].strip()]
    names = [sample.name(col) for col in columns]
    if _hints_at_sides(sample):
        return True
    if not sample.rows or not all(name.words or name.language for name in names):
        return False
    meanings = {(name.language, name.side, name.stem) for name in names}
    is_usual = all(name.is_usual for name in names) and len(meanings) > 1
    is_numbered = any(word.isdecimal() for name in names for word in name.words)
    if is_usual and not (is_numbered and all(map(sample.resembles_its_name, columns))):
        like_names = (TableSample((), sample.options, cells) for _, cells in sample.rows)
        usual_rows = sum(all(each.name(col).is_usual for col in columns) for each in like_names)
        return usual_rows <= len(sample.rows) / 2
    is_one_name = [bool(_ONE_NAME.fullmatch(sample.names[col].strip())) for col in columns]
    above_data = (
        is_name and sample.kind(col) in (CellKind.NUMBER, CellKind.DATE, CellKind.ADDRESS)
        for col, is_name in zip(columns, is_one_name, strict=True)
        if sample.names[col].strip().casefold() not in ("nan", "null", "none", "na")
    )
    if any(above_data) and (all(is_one_name) or any(name.is_usual for name in names)):
        return True
    rows = (cells_at(columns, cells) for _, cells in sample.rows)
    like_names_below = sum(all(map(_ONE_NAME.fullmatch, cells)) for cells in rows)
    return expects_header and all(is_one_name) and like_names_below < len(sample.rows) / 2


def _has_default_names(sample: TableSample) -> bool:
    """Say whether the names are 0, 1 and so on, which pandas writes for unnamed columns."""
    names = [name.strip() for name in sample.names if name.strip()]
    is_counted = len(names) > 1 and names == list(map(str, range(len(names))))
    return is_counted and bool(sample.of_kind(sample.columns, CellKind.TEXT, CellKind.WORD))


def _sides_under_other_names(sample: TableSample, score: int | None) -> Sides:
    """Pick sides under unknown names. Guess no pair of texts, which may be a title and a body."""
    options = sample.options
    if len(options.text_languages) == 1 and sample.rows and not options.is_tagged:
        with suppress(FormatError):
            sides = sides_by_content(sample, score, allows_more=False)
            if not sample.name(sides[0]).language:
                return sides
    names = [name.strip().casefold() for name in sample.names]
    if options.is_labelled and LABEL in names and len(names) == len(options.languages):
        return tuple(sorted(range(len(names)), key=lambda col: names[col] == LABEL))
    raise mismatch_error(sample.line, sample.names, options)


def infer_layout(
    rows: Sequence[SampleRow], options: ReadOptions, expects_header: bool
) -> TableLayout:
    """Lay out a table in which no row names the sides, by `columns` or by what the cells hold."""
    count = len(options.languages)
    width = max((width_of(cells) for _, cells in rows), default=count)
    wide = [row for row in rows if width_of(row[1]) >= count] or list(rows) or [(1, [])]
    # A title is narrow, so the table starts at the first row with over half of the full width.
    start = next((i for i, (_, cells) in enumerate(wide) if width_of(cells) > width / 2), 0)
    line, first = wide[start]
    first, score = first[: width_of(first)], options.score_column
    numbers = options.columns or tuple(range(1, count + 1))
    sides = tuple(number - 1 for number in numbers if isinstance(number, int))
    if len(sides) < count or isinstance(score, str):
        raise mismatch_error(line, first, options)
    score = score - 1 if score else None
    cells_per_row = max((len(cells) for _, cells in rows), default=0)
    if expects_header and max(*sides, score or 0) >= cells_per_row > 0:
        raise mismatch_error(line, first, options)
    sample = TableSample(wide[start + 1 :], options, first, line)
    has_label = options.is_labelled and LABEL in (name.strip().casefold() for name in first)
    if _has_default_names(sample):
        sample = TableSample(sample.rows, options, line=line)
    elif has_label or _looks_like_header(sample, expects_header and not options.columns):
        if not options.columns:
            sides = _sides_under_other_names(sample, score)
        return _checked_layout(sample, sides, score)
    else:
        sample = TableSample(wide, options)
    if not options.columns:
        sides = sides_by_content(sample, score, allows_more=not expects_header)
    layout = _checked_layout(sample, sides, score)
    return replace(layout, width=max(len(first), layout.needed))


def find_layout(
    rows: Sequence[SampleRow], options: ReadOptions, expects_header: bool
) -> TableLayout:
    """Lay out a table by its header, or else by what its cells hold."""
    options = narrowed(rows, options)
    return find_header(rows, options) or infer_layout(rows, options, expects_header)


def layout_of_records(
    records: Sequence[tuple[int, Mapping[str, str]]], names: Sequence[str], options: ReadOptions
) -> TableLayout:
    """Lay out JSON, Parquet or Arrow records, whose names are not a row of the table."""
    rows = [(line, [fields.get(name, "") for name in names]) for line, fields in records]
    line = rows[0][0] if rows else 1
    if options.is_open:
        named = narrowed_by_names(TableSample(rows, options, names, line))
        options = named or as_stated_by_rows(options)
    sample = TableSample(rows, options, names, line)
    sides, score = _named_sides(sample), find_score(names, options, line)
    if (options.columns and not sides) or (options.score_column and score is None):
        raise mismatch_error(line, names, options)
    sides = sides or _sides_under_other_names(sample, score)
    if max(sides) >= len(names):
        raise mismatch_error(line, names, options)
    return replace(_checked_layout(sample, sides, score), line=0)
