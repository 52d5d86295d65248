"""Works out which columns of a file hold text, in which languages, and which hold labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from seqcore.tasks.spec import LABEL
from seqcore.text.filters.language_id import identify
from seqcore.text.languages import are_close_relatives
from seqmill.sources.base.interface import ReadOptions
from seqmill.sources.columns.by_name import OPENING_ROWS
from seqmill.sources.columns.cell_kinds import CellKind, filled_cells, kind_of
from seqmill.sources.columns.names import is_language, parse_name
from seqmill.sources.columns.sample import TableSample, cells_at
from seqmill.sources.files.name_languages import TAG
from seqmill.sources.formats import READERS
from seqmill.sources.survey import Survey

_DATA = (CellKind.ADDRESS, CellKind.NUMBER, CellKind.DATE)
_MACHINE_OUTPUT = re.compile(r"(?i)(?<![a-z])(mt|machine)(?![a-z])")
_GRID_FORMATS = ("tsv", "csv", "xlsx")  # In these, a language keeps its column from row to row.
_MOST_LABELS = 20  # A column of numbers with more values holds scores or ids.


@dataclass(frozen=True)
class TextColumn:
    number: int  # Counted from 1. For line-aligned files, it is the file's number.
    name: str  # It is empty without a header.
    language: str | None
    is_stated: bool  # The file names the language, which is otherwise a guess from the text.
    mean_bytes: float


@dataclass(frozen=True)
class Contents:
    texts: list[TextColumn]
    label: int | None = None  # The number of the column that holds labels or tags.
    header_rows: int = 0
    row_languages: tuple[str, ...] = ()  # Those that its rows state, if each states its own.
    passed_over: tuple[str, ...] = ()  # Other named columns in the languages of `texts`.


@dataclass(frozen=True)
class FoundCorpus:
    files: Sequence[Survey]
    contents: Contents

    @property
    def shown(self) -> str:
        return " and ".join(each.location.name for each in self.files)

    def _rows_with(self, column: TextColumn) -> int:
        if len(self.files) > 1:
            return self.files[column.number - 1].rows
        file, header_rows = self.files[0], self.contents.header_rows
        if file.format not in _GRID_FORMATS:
            return max(file.rows - header_rows, 0)
        header = sum(any(cells_at([column.number - 1], x)) for x in file.opening[:header_rows])
        return max(round(file.rows * file.filled_shares.get(column.number, 0)) - header, 0)

    @property
    def _rows_by_side(self) -> list[int]:
        return sorted(map(self._rows_with, self.contents.texts))

    @property
    def rows(self) -> int:
        """A pair counts only if it has both sides. With more languages, gaps are usual."""
        by_side = self._rows_by_side
        return by_side[0 if len(by_side) == 2 else -1]

    @property
    def untranslated_rows(self) -> int:
        return self._rows_by_side[-1] - self.rows

    @property
    def languages(self) -> list[str | None]:
        return [*self.contents.row_languages] or [each.language for each in self.contents.texts]


def _is_header(sample: TableSample) -> bool:
    """Say whether the row has two usual column names, and no number, date or URL.

    In the first row of a table with one or two columns, one such name is enough.
    """
    columns = [x for x, cell in enumerate(sample.names) if cell]
    if any(kind_of([sample.names[x]], ()) in _DATA for x in columns):
        return False
    names = [sample.name(x) for x in columns if not sample.resembles_its_name(x)]
    usual = [x for x in names if x.is_usual or (x.language and len(x.words) == 1)]
    # A lone word such as "hi" is more likely a greeting than a language.
    is_first = sample.line == 1 and any(x.words for x in usual) and len(columns) <= 2
    return len(usual) >= 2 or is_first


def _with_header(rows: Sequence[Sequence[str]]) -> TableSample:
    numbered, options = list(enumerate(rows, start=1)), ReadOptions("tsv")
    tried = (TableSample(numbered[n:], options, cells, n) for n, cells in numbered[:OPENING_ROWS])
    return next(filter(_is_header, tried), TableSample(numbered, options))


def _stated_language(sample: TableSample, column: int) -> str | None:
    name = sample.name(column)
    return name.language if name.may_be_a_side and not sample.is_misnamed(column) else None


def _text_column(sample: TableSample, column: int) -> TextColumn:
    cells, stated = filled_cells(sample.cells(column)), _stated_language(sample, column)
    name = sample.names[column] if column < len(sample.names) else ""
    mean_bytes = sum(len(each.encode()) for each in cells) / max(len(cells), 1)
    return TextColumn(column + 1, name, stated or identify(cells), bool(stated), mean_bytes)


def _is_machine_output(sample: TableSample, column: int) -> bool:
    """In a post-editing export, "mt" is no code for Maltese, and its text is not to be learnt."""
    name = sample.names[column] if column < len(sample.names) else ""
    return bool(_MACHINE_OUTPUT.search(name)) and identify(sample.cells(column)) != "mt"


def _text_columns(sample: TableSample) -> list[int]:
    """Names say which columns are the sides. Without names, the columns full of text are."""
    filled = [x for x in sample.columns if sample.kind(x) != CellKind.EMPTY]
    filled = [x for x in filled if not _is_machine_output(sample, x)]
    stated = [x for x in filled if _stated_language(sample, x)]
    dense = [x for x in filled if sample.is_dense(x) and not sample.name(x).is_metadata]
    texts = sample.of_kind(dense, CellKind.TEXT, CellKind.WORD)
    sides = [x for x in texts if sample.name(x).side is not None]
    if len(stated) >= 2:
        return stated
    if len(named := sorted({*stated, *sides})) >= 2:
        return sorted(named, key=lambda x: sample.name(x).side == 1)
    return sample.of_kind(texts, CellKind.TEXT) or texts or dense[:1]


def _label_column(sample: TableSample, texts: Sequence[int]) -> int | None:
    others = [x for x in sample.columns if x not in texts and sample.is_dense(x)]
    named = [x for x in others if sample.name(x).words == (LABEL,)]
    few = [
        x
        for x in sample.of_kind(others, CellKind.LABEL, CellKind.NUMBER)
        if 1 < len(set(sample.cells(x))) <= min(_MOST_LABELS, len(sample.rows) / 2)
    ]
    return next((x + 1 for x in (*named, *few)), None)


def _row_languages(sample: TableSample) -> tuple[str, ...]:
    """Return the languages in columns such as source_lang, those of the sources first."""
    fields = [x for x in sample.columns if sample.name(x).is_language_field]
    fields = fields or sample.of_kind(sample.columns, CellKind.LANGUAGE)
    fields = sorted(fields, key=lambda x: sample.name(x).side_of_language == 1)
    values = (cell for x in fields for cell in sample.cells(x) if is_language(cell, ()))
    return tuple(dict.fromkeys(values)) if len(fields) == 2 else ()


def pair_in_name(name: str) -> tuple[str, str] | None:
    """Return the languages of a name such as news.en-de.tsv."""
    for first, second in pairwise(TAG.finditer(name)):
        tags = [parse_name(each[0], ()).language for each in (first, second)]
        if name[first.end() : second.start()] in ("-", "_", "2") and tags[0] and tags[1]:
            return tags[0], tags[1]
    return None


def with_named_pair(texts: Sequence[TextColumn], name: str) -> list[TextColumn]:
    """Prefer the languages in a file's name to guesses. The text still says which is which."""
    if len(texts) < 2 or not (pair := pair_in_name(name)) or all(x.is_stated for x in texts):
        return list(texts)

    def agreement(tags: Sequence[str]) -> int:
        guesses = ((x.language, tag) for x, tag in zip(texts, tags, strict=False))
        return sum(bool(guess and are_close_relatives(guess, tag)) for guess, tag in guesses)

    tags = max((pair, pair[::-1]), key=agreement)
    if not agreement(tags) and any(each.language for each in texts):
        return list(texts)  # The name's words only look like languages.
    named = [replace(x, language=tag) for x, tag in zip(texts, tags, strict=False)]
    return sorted(named, key=lambda each: each.language != pair[0])


def _one_for_each_language(texts: Sequence[TextColumn]) -> list[TextColumn]:
    """Take the longest of named columns, such as a body over its title, and else the first."""
    by_language: dict[str | None, TextColumn] = {}
    for each in texts:
        other = by_language.setdefault(each.language, each)
        if each.is_stated and each.mean_bytes > other.mean_bytes:
            by_language[each.language] = each
    known = [each for language, each in by_language.items() if language]
    return known if len(known) > 1 else list(texts[:2])


def contents_of(file: Survey) -> Contents:
    sides = len(READERS[file.format].fixed_sides) if file.format in READERS else 0
    if file.format == "text" or sides:
        header = int(sides > 1)
        sample = TableSample(list(enumerate(file.opening[header:])), ReadOptions("text"))
        return Contents([_text_column(sample, 0)], sides if header else None, header)
    sample = _with_header(file.opening)
    columns = _text_columns(sample)
    candidates = [_text_column(sample, x) for x in columns]
    texts = _one_for_each_language(with_named_pair(candidates, file.location.name))
    taken, languages = {x.number for x in texts}, {x.language for x in texts}
    others = [x.name for x in candidates if x.number not in taken and x.language in languages]
    others += [x for n, x in enumerate(sample.names) if _is_machine_output(sample, n)]
    row_languages = () if any(each.is_stated for each in texts) else _row_languages(sample)
    return Contents(
        texts,
        _label_column(sample, columns),
        sample.line,
        row_languages,
        tuple(filter(None, others)),
    )
