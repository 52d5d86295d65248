"""A sample of a table's first rows, from which the contents of its columns are inferred."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from seqmill.sources.base.interface import ReadOptions
from seqmill.sources.columns.cell_kinds import NOT_TEXT, CellKind, filled_cells, kind_of
from seqmill.sources.columns.names import ColumnName, fits_any, parse_name

SAMPLE_ROWS = 200
SAMPLE_LINES = 2 * SAMPLE_ROWS  # What is sampled of a file whose rows cannot be told apart yet.
_MAX_COLUMNS = 1000

SampleRow = tuple[int, Sequence[str]]  # A row's line number and its cells.


def width_of(cells: Sequence[str]) -> int:
    """Return the number of cells up to the last with text."""
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def cells_at(columns: Sequence[int], cells: Sequence[str]) -> list[str]:
    return [cells[col].strip() if col < len(cells) else "" for col in columns]


def _without_numbers(cell: str) -> str:
    return re.sub(r"\d+", "", cell).strip()


@dataclass
class TableSample:
    """A table's first rows of data, with the names and the line of its header if it has one."""

    rows: Sequence[SampleRow]
    options: ReadOptions
    names: Sequence[str] = ()
    line: int = 0

    def __post_init__(self) -> None:
        self.languages = self.options.languages
        self._kinds: dict[int, CellKind] = {}

    @property
    def first_line(self) -> int:
        return self.line or self.rows[0][0]

    @property
    def columns(self) -> range:
        widest = max((len(cells) for _, cells in self.rows), default=0)
        return range(min(max(widest, len(self.names)), _MAX_COLUMNS))

    def cells(self, column: int) -> list[str]:
        return [cells_at([column], cells)[0] for _, cells in self.rows]

    def kind(self, column: int) -> CellKind:
        if column not in self._kinds:
            self._kinds[column] = kind_of(self.cells(column), self.languages)
        return self._kinds[column]

    def of_kind(self, columns: Iterable[int], *kinds: CellKind) -> list[int]:
        return [col for col in columns if self.kind(col) in kinds]

    def name(self, column: int) -> ColumnName:
        return parse_name(cells_at([column], self.names)[0], self.languages)

    def is_dense(self, column: int) -> bool:
        return len(filled_cells(self.cells(column))) > len(self.rows) / 2

    def is_numbering(self, column: int) -> bool:
        """Say whether the cells differ mostly in their numbers, like "Genesis 1:3"."""
        cells = set(self.cells(column))
        return len(set(map(_without_numbers, cells))) < len(cells) / 2

    def lists_languages(self, column: int) -> bool:
        """Say whether the column's first cells name different languages, as in a language menu."""
        stated = {parse_name(cell, self.languages).language for cell in self.cells(column)[:5]}
        return len(stated - {None}) > min(len(self.rows), 5) / 2

    def holds_job_languages(self, column: int) -> bool:
        """Say whether the column has a job's language code. Other codes may be words, like "no"."""
        return self.kind(column) == CellKind.LANGUAGE and any(
            fits_any(cell, self.languages) for cell in set(self.cells(column))
        )

    def resembles_its_name(self, column: int) -> bool:
        """Say whether the name is really data, as "source 1" is above "source 2" and so on."""
        name, cells = self.name(column), self.cells(column)
        alike = cells.count(self.names[column].strip())
        if name.stem and not name.language and name.side is None:
            alike = list(map(_without_numbers, cells)).count(_without_numbers(self.names[column]))
        elif name.stem:
            parsed = (parse_name(cell, self.languages) for cell in cells)
            alike = sum((each.language, each.side) == (name.language, name.side) for each in parsed)
        return alike > len(cells) / 2

    def is_misnamed(self, column: int) -> bool:
        """Say whether a name only looks like a side, like `source` over URLs or `id` over ids."""
        name, kind = self.name(column), self.kind(column)
        return (
            self.holds_job_languages(column)
            or (kind == CellKind.ADDRESS and (name.side is not None or bool(name.stem)))
            or (kind in NOT_TEXT and name.language in ("id", "no"))
            or self.resembles_its_name(column)
        )

    def describe(self) -> str:
        used = (col for col in self.columns[:20] if self.kind(col) != CellKind.EMPTY)
        return ", ".join(f"{col + 1}: {self.kind(col).value}" for col in used)
