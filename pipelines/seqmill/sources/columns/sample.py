"""A table's first rows, by which its columns are judged."""

import re
from collections.abc import Sequence

from seqmill.sources.columns.cell_kinds import Kind, filled, kind_of
from seqmill.sources.columns.names import Name, fits_any, read_name

SAMPLE_ROWS = 200
_MOST_COLUMNS = 1000

Row = tuple[int, Sequence[str]]  # Its line and its cells.


def width_of(cells: Sequence[str]) -> int:
    """Return the number of cells up to the last with text."""
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def cells_at(places: Sequence[int], cells: Sequence[str]) -> list[str]:
    return [cells[place].strip() if place < len(cells) else "" for place in places]


def _without_numbers(cell: str) -> str:
    return re.sub(r"\d+", "", cell).strip()


class Sample:
    """Rows of data, under the `names` of their header if they have one."""

    def __init__(
        self, rows: Sequence[Row], languages: tuple[str, ...], names: Sequence[str] = ()
    ) -> None:
        self.rows, self.languages, self.names = rows, languages, names
        self._kinds: dict[int, Kind] = {}

    @property
    def columns(self) -> range:
        widest = max((len(cells) for _, cells in self.rows), default=0)
        return range(min(max(widest, len(self.names)), _MOST_COLUMNS))

    def cells(self, column: int) -> list[str]:
        return [cells_at([column], cells)[0] for _, cells in self.rows]

    def kind(self, column: int) -> Kind:
        if column not in self._kinds:
            self._kinds[column] = kind_of(self.cells(column), self.languages)
        return self._kinds[column]

    def name(self, column: int) -> Name:
        return read_name(cells_at([column], self.names)[0], self.languages)

    def is_dense(self, column: int) -> bool:
        return len(filled(self.cells(column))) > len(self.rows) / 2

    def is_numbering(self, column: int) -> bool:
        """Say whether the cells differ in little but their numbers, as "Genesis 1:3" does."""
        cells = set(self.cells(column))
        return len(set(map(_without_numbers, cells))) < len(cells) / 2

    def lists_languages(self, column: int) -> bool:
        """Say whether it names one language after another, as a program's menu does."""
        stated = {read_name(cell, self.languages).language for cell in self.cells(column)[:5]}
        return len(stated - {None}) > min(len(self.rows), 5) / 2

    def holds_our_codes(self, column: int) -> bool:
        """Words such as "no" and "hi" are codes too, so this asks for one of the job's."""
        return self.kind(column) == Kind.LANGUAGE and any(
            fits_any(cell, self.languages) for cell in set(self.cells(column))
        )

    def resembles_its_name(self, column: int) -> bool:
        """Then the name is data too, as in a generated corpus of "source 1" and "source 2"."""
        name, cells = self.name(column), self.cells(column)
        alike = cells.count(self.names[column].strip())
        if name.stem and not name.language and name.side is None:
            alike = list(map(_without_numbers, cells)).count(_without_numbers(self.names[column]))
        elif name.stem:
            read = (read_name(cell, self.languages) for cell in cells)
            alike = sum((each.language, each.side) == (name.language, name.side) for each in read)
        return alike > len(cells) / 2

    def describe(self) -> str:
        held = ((at, self.kind(at)) for at in self.columns[:20])
        return ", ".join(f"{at + 1}: {kind.value}" for at, kind in held if kind != Kind.EMPTY)
