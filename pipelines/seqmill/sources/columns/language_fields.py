"""Columns in which each row states its own languages, such as `source_lang` or `direction`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.filters.reasons import Reason, mark_dropped
from seqcore.text.languages import base_code, closeness, parse
from seqmill.engine.tables import side_columns
from seqmill.sources.base.interface import FormatError
from seqmill.sources.base.records import with_sides
from seqmill.sources.columns.by_name import ABSENT, side_order
from seqmill.sources.columns.cell_kinds import CellKind, filled_cells
from seqmill.sources.columns.names import LONGEST_NAME, fits_any, is_language
from seqmill.sources.columns.sample import TableSample

_PAIR_SEPARATOR = re.compile(r"\s*(?:->|[-_2>→|/: ])\s*")


def _split_pair(cell: str, languages: tuple[str, ...]) -> tuple[str, str] | None:
    """Split a direction such as de-en or en_US>de_DE."""
    for gap in _PAIR_SEPARATOR.finditer(cell[:LONGEST_NAME]):
        pair = cell[: gap.start()], cell[gap.end() :]
        if all(is_language(each, languages) for each in pair) and not closeness(*pair):
            return pair
    return None


@dataclass(frozen=True)
class LanguageFields:
    """The columns in which each row states its languages."""

    # Each side's column, or None. A column that is listed twice holds directions, such as de-en.
    by_side: tuple[int | None, ...]
    languages: tuple[str, ...]  # The job's languages.

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(each for each in self.by_side if each is not None))

    def order(self, cells: Sequence[str]) -> tuple[int, ...] | None:
        """Return the order of a row's sides, from its cells in `columns`. None drops the row."""
        stated = dict(zip(self.columns, (cell.strip() for cell in cells), strict=True))
        tags = ["" if each is None else stated[each][:LONGEST_NAME] for each in self.by_side]
        if len(tags) == 1:
            return (0,) if not filled_cells(tags) or fits_any(tags[0], self.languages) else None
        if self.by_side[0] == self.by_side[1]:
            tags = list(_split_pair(tags[0], self.languages) or tags)
        source, target = (tag if filled_cells([tag]) else None for tag in tags)
        return side_order(source, target, self.languages)

    def arrange(self, columns: Sequence[pa.Array], reasons: np.ndarray) -> list[pa.Array]:
        """Take the sides followed by these fields, and return the sides in the job's order.

        Rows in other languages are marked in `reasons`.
        """
        sides, fields = columns[: len(self.by_side)], columns[len(self.by_side) :]
        plain = (pc.replace_substring(each, "\t", " ") for each in fields)
        joined = pc.binary_join_element_wise(*plain, pa.scalar("\t", pa.large_string()))
        coded = joined.dictionary_encode()
        orders = [self.order(each.split("\t")) for each in coded.dictionary.to_pylist()]
        rows = coded.indices.to_numpy()
        mark_dropped(
            reasons, np.array([not each for each in orders], bool)[rows], Reason.OTHER_LANGUAGE
        )
        if len(self.languages) > 2:
            absent = (ABSENT,) * len(self.languages)
            positions = np.array([each or absent for each in orders], np.int8).reshape(
                -1, len(absent)
            )
            choices = *sides, pa.scalar("", pa.large_string())
            return [pc.choose((own % len(choices))[rows], *choices) for own in positions.T]
        is_reversed = np.array([each == (1, 0) for each in orders], bool)[rows]
        return [pc.if_else(is_reversed, *pair) for pair in zip(sides[::-1], sides, strict=True)]

    def no_row_error(self, line: int) -> FormatError:
        numbers = " and ".join(str(each + 1) for each in self.columns)
        wanted = "two of " * (len(self.languages) > 2) + " and ".join(self.languages)
        return FormatError(
            line,
            f"the job asks for {wanted}, and by the language codes in column {numbers} no row has "
            "that. Correct `languages`, or set the source's `columns` to read every row as it is.",
        )


def in_job_order(tables: Iterable[pa.Table], fields: LanguageFields | None) -> Iterator[pa.Table]:
    """Apply `LanguageFields.arrange` to tables of records whose last texts are those fields."""
    if not fields:
        yield from tables
        return
    first_line, has_job_pair = 0, False
    for table in tables:
        reasons = table["reason"].to_numpy().copy()
        sides = fields.arrange(side_columns(table, "text"), reasons)
        first_line = first_line or table["line"][0].as_py()
        has_job_pair = has_job_pair or not reasons.all()
        place = table.column_names.index("reason")
        yield with_sides(table.set_column(place, "reason", pa.array(reasons)), sides)
    if first_line and not has_job_pair:
        raise fields.no_row_error(first_line)


def _holds_languages(sample: TableSample, column: int) -> bool:
    name = sample.name(column)
    if any(word.startswith("orig") for word in name.words):
        return False  # The language in which a text was first written belongs to no side.
    if name.is_language_field:
        values = filled_cells(sample.cells(column))
        return sum(len(v) < LONGEST_NAME and bool(parse(v)) for v in values) > len(values) / 2
    return sample.kind(column) == CellKind.LANGUAGE


def _holds_directions(sample: TableSample, column: int) -> bool:
    """Say whether the cells are like de-en. "en-DE" may be a locale, so it needs more evidence."""
    values = set(filled_cells(sample.cells(column)))
    if not values or any(len(each) > 2 * len("zho_Hant_TW") + 4 for each in values):
        return False
    pairs = [_split_pair(each, sample.languages) for each in values]
    fits = [[fits_any(tag, sample.languages) for tag in pair] for pair in pairs if pair]
    is_named = not {"pair", "langpair", "lp", "direction"}.isdisjoint(sample.name(column).words)
    is_locale = any(re.fullmatch(r"[a-z]{2,3}[-_][A-Z]{2}", each) for each in values)
    has_job_pair, has_job_language = any(map(all, fits)), any(map(any, fits))
    return all(pairs) and (has_job_pair or is_named or (has_job_language and not is_locale))


def find_language_fields(sample: TableSample, sides: Sequence[int]) -> LanguageFields | None:
    languages = sample.languages
    if not all(map(parse, languages)) or any(sample.name(col).language for col in sides):
        return None
    others = [col for col in sample.columns if col not in sides]
    for column in others:
        if len(sides) == 2 and _holds_directions(sample, column):
            return LanguageFields((column, column), languages)
    fields = [col for col in others if _holds_languages(sample, col)]
    if len(sides) == 1:
        fields = [col for col in fields if sample.name(col).is_language_field or not sample.names]
        return LanguageFields((fields[0],), languages) if len(fields) == 1 else None
    named = [[col for col in fields if sample.name(col).side_of_language == s] for s in (0, 1)]
    if any(named) and all(len(each) <= 1 for each in named):
        return LanguageFields(tuple(each[0] if each else None for each in named), languages)
    if len(fields) == 2:
        return LanguageFields(tuple(fields if sides[0] < sides[1] else fields[::-1]), languages)
    for column in fields:
        stated = set(filled_cells(sample.cells(column)))
        if len(set(map(base_code, stated))) > 1 or not fits_any(min(stated), languages):
            raise FormatError(
                sample.first_line,
                f"column {column + 1} has the language codes {', '.join(sorted(stated)[:10])}, "
                "and it is unclear which side they belong to. Name it source_lang or target_lang, "
                "or set the source's `columns` to read every row as it is.",
            )
    return None
