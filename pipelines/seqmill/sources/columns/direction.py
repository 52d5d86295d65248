"""Which way a table's rows run: by its language fields, or else by a look at its text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.filters.config import Reason, mark
from seqcore.text.languages import base_code, closeness, parse
from seqmill.engine.tables import side_columns
from seqmill.sources.columns.cell_kinds import Kind, filled
from seqmill.sources.columns.matching import order_of
from seqmill.sources.columns.names import LONGEST_NAME, fits_any, is_language
from seqmill.sources.columns.sample import SAMPLE_ROWS, Sample
from seqmill.sources.decoding import FormatError
from seqmill.sources.records import ReadOptions

_BETWEEN = re.compile(r"\s*(?:->|[-_2>→|/: ])\s*")


def _split_pair(cell: str, languages: tuple[str, ...]) -> tuple[str, str] | None:
    """Split a direction such as de-en or en_US>de_DE."""
    for gap in _BETWEEN.finditer(cell[:LONGEST_NAME]):
        pair = cell[: gap.start()], cell[gap.end() :]
        if all(is_language(each, languages) for each in pair) and not closeness(*pair):
            return pair
    return None


@dataclass(frozen=True)
class LanguageFields:
    """The columns in which each row states its languages."""

    # One for each side, or None. The same one twice holds a direction, such as de-en.
    by_side: tuple[int | None, ...]
    languages: tuple[str, ...]  # The job's.

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(each for each in self.by_side if each is not None))

    def order(self, cells: Sequence[str]) -> tuple[int, ...] | None:
        """From a row's cells in `columns`, return its sides in the job's order, if they fit."""
        stated = dict(zip(self.columns, (cell.strip() for cell in cells), strict=True))
        tags = ["" if each is None else stated[each][:LONGEST_NAME] for each in self.by_side]
        if len(tags) == 1:
            return (0,) if not filled(tags) or fits_any(tags[0], self.languages) else None
        if self.by_side[0] == self.by_side[1]:
            tags = list(_split_pair(tags[0], self.languages) or tags)
        source, target = (tag if filled([tag]) else None for tag in tags)
        return order_of(source, target, ReadOptions("", languages=self.languages))

    def arrange(self, columns: Sequence[pa.Array], reasons: np.ndarray) -> list[pa.Array]:
        """From the sides and then these fields, return the sides in the job's order.

        Rows in other languages are marked in `reasons`.
        """
        sides, fields = columns[: len(self.by_side)], columns[len(self.by_side) :]
        plain = (pc.replace_substring(each, "\t", " ") for each in fields)
        joined = pc.binary_join_element_wise(*plain, pa.scalar("\t", pa.large_string()))
        coded = joined.dictionary_encode()
        orders = [self.order(each.split("\t")) for each in coded.dictionary.to_pylist()]
        rows = coded.indices.to_numpy()
        mark(reasons, np.array([not each for each in orders], bool)[rows], Reason.OTHER_LANGUAGE)
        is_reversed = np.array([each == (1, 0) for each in orders], bool)[rows]
        return [pc.if_else(is_reversed, *pair) for pair in zip(sides[::-1], sides, strict=True)]

    def none_fit(self, line: int) -> FormatError:
        numbers = " and ".join(str(each + 1) for each in self.columns)
        return FormatError(
            line,
            f"the job asks for {' and '.join(self.languages)}, and by the language codes in column "
            f"{numbers} no row has that. Correct `languages`, or set the source's `columns` to "
            "read every row as it is.",
        )


def in_job_order(tables: Iterable[pa.Table], fields: LanguageFields | None) -> Iterator[pa.Table]:
    """Take tables of records whose texts are the sides and then the language fields."""
    if not fields:
        yield from tables
        return
    first_line, has_ours = 0, False
    for table in tables:
        reasons = table["reason"].to_numpy().copy()
        sides = fields.arrange(side_columns(table, "text"), reasons)
        first_line = first_line or table["line"][0].as_py()
        has_ours = has_ours or not reasons.all()
        own = {name: table[name] for name in table.column_names if not name.startswith("text_")}
        texts = {f"text_{index}": side for index, side in enumerate(sides)}
        yield pa.table(own | {"reason": reasons} | texts)
    if first_line and not has_ours:
        raise fields.none_fit(first_line)


def _holds_languages(sample: Sample, column: int) -> bool:
    if sample.name(column).is_language_field:
        values = filled(sample.cells(column))
        return sum(len(v) < LONGEST_NAME and bool(parse(v)) for v in values) > len(values) / 2
    return sample.kind(column) == Kind.LANGUAGE


def holds_directions(sample: Sample, column: int) -> bool:
    """en-DE is also English as used in Germany, so a locale's spelling needs further signs."""
    values = set(filled(sample.cells(column)))
    if not values or any(len(each) > 2 * len("zho_Hant_TW") + 4 for each in values):
        return False
    pairs = [_split_pair(each, sample.languages) for each in values]
    is_named = not {"pair", "langpair", "lp", "direction"}.isdisjoint(sample.name(column).words)
    has_ours = any(all(fits_any(tag, sample.languages) for tag in each) for each in pairs if each)
    is_locale = any(re.fullmatch(r"[a-z]{2,3}[-_][A-Z]{2}", each) for each in values)
    shares_one = any(fits_any(tag, sample.languages) for each in pairs if each for tag in each)
    return all(pairs) and (has_ours or is_named or (shares_one and not is_locale))


def find_language_fields(sample: Sample, sides: Sequence[int], line: int) -> LanguageFields | None:
    languages = sample.languages
    if not all(map(parse, languages)) or any(sample.name(at).language for at in sides):
        return None
    others = [at for at in sample.columns if at not in sides]
    if len(sides) == 2 and (both := [at for at in others if holds_directions(sample, at)]):
        return LanguageFields((both[0], both[0]), languages)
    # The language in which a text was first written says nothing about the columns.
    found = [
        at
        for at in others
        if _holds_languages(sample, at)
        and not any(word.startswith("orig") for word in sample.name(at).words)
    ]
    if len(sides) == 1:
        own = [at for at in found if sample.name(at).is_language_field or not sample.names]
        return LanguageFields((own[0],), languages) if len(own) == 1 else None
    named = [[at for at in found if sample.name(at).side_of_language == side] for side in (0, 1)]
    if any(named) and all(len(each) <= 1 for each in named):
        return LanguageFields(tuple(each[0] if each else None for each in named), languages)
    if len(found) == 2:
        return LanguageFields(tuple(found if sides[0] < sides[1] else found[::-1]), languages)
    for column in found:
        stated = set(filled(sample.cells(column)))
        if len(set(map(base_code, stated))) > 1 or not fits_any(min(stated), languages):
            raise FormatError(
                line,
                f"column {column + 1} has the language codes {', '.join(sorted(stated)[:10])}, "
                "and it is unclear which side they belong to. Name it source_lang or target_lang, "
                "or set the source's `columns` to read every row as it is.",
            )
    return None


def are_reversed(first: Sequence[str], second: Sequence[str], languages: Sequence[str]) -> bool:
    """Say whether the texts are clearly in the second language and the first."""
    from seqcore.text.filters.language_id import (
        are_swapped,  # Tasks that split rows need no identifier.
    )

    return len(languages) == 2 and are_swapped(first, second, languages)


def in_checked_order(tables: Iterator[pa.Table], reading: ReadOptions) -> Iterator[pa.Table]:
    """Pass records through, unless the first show that source and target are swapped."""
    first = next(tables, None)
    if first is None:
        return
    if not reading.columns and len(reading.text_languages) == 2:
        kept = first.filter(pc.equal(first["reason"], int(Reason.KEPT)))[:SAMPLE_ROWS]
        sources, targets = (kept[f"text_{side}"].to_pylist() for side in (0, 1))
        if are_reversed(sources, targets, reading.languages):
            raise FormatError(
                kept["line"][0].as_py(),
                f"the sides seem swapped: what is taken for {reading.languages[0]} reads as "
                f"{reading.languages[1]}. Set the source's `columns` to [2, 1] if the file's "
                f"targets are {reading.languages[0]}, or to [1, 2] if its sources are.",
            )
    yield first
    yield from tables


def require_order(sample: Sample, sides: Sequence[int], line: int) -> None:
    """Refuse two sides whose text clearly runs the other way."""
    first, second = sides
    if are_reversed(sample.cells(first), sample.cells(second), sample.languages):
        source, target = sample.languages
        raise FormatError(
            line,
            f"the sides seem swapped: column {first + 1} reads as {target} and column {second + 1} "
            f"as {source}. Set the source's `columns` to [{second + 1}, {first + 1}], or to "
            f"[{first + 1}, {second + 1}] if they are right as they are.",
        )
