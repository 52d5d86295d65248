"""What a reader takes (`ReadOptions`), yields (`CorpusRecord`) and raises (`FormatError`)."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from seqcore.base.errors import InputError
from seqcore.tasks.spec import LABEL, TAGS
from seqcore.text.filters.reasons import Reason
from seqmill.config.data import Column

# These limits keep memory bounded, whatever a file holds.
MAX_ROW_BYTES = 16 << 20
MAX_CHUNK_BYTES = 128 << 20


@dataclass(frozen=True)
class ReadOptions:
    """Everything besides a file's bytes that decides its rows."""

    format: str
    encoding: str = "utf-8"
    chunk_lines: int = 100_000
    languages: tuple[str, ...] = ()  # One for each side. The last may be LABEL or TAGS.
    columns: tuple[Column, ...] | None = None
    score_column: Column | None = None
    separator: str | None = None
    sheet: str | None = None
    is_open: bool = False  # The file may have any two or more of `languages`.
    # Only `narrowed` sets these two, when it turns open options into those of one table.
    among: tuple[str, ...] = ()  # The job's languages. `languages` are then the table's own.
    rows_state_languages: bool = False  # Each row has two of `among`, and says which.

    @property
    def is_tagged(self) -> bool:
        return self.languages[-1:] == (TAGS,)

    @property
    def is_labelled(self) -> bool:
        return self.languages[-1:] == (LABEL,)

    @property
    def text_languages(self) -> tuple[str, ...]:
        return self.languages[:-1] if self.is_tagged or self.is_labelled else self.languages

    @property
    def wanted_columns(self) -> tuple[Column, ...]:
        return self.columns or self.languages


class CorpusRecord(NamedTuple):
    """One row of a structured file, with a text for each side and the lines that it spans."""

    line: int
    last_line: int
    texts: Sequence[str]
    reason: Reason = Reason.KEPT
    score: str = ""  # The number that a file gives a row: its `score_column`, or a TMX unit's date.
    key: str = ""  # A segment's id. Aligned files, which hold one side each, must agree on it.

    @classmethod
    def malformed(cls, line: int, last_line: int, text: str, sides: int) -> "CorpusRecord":
        """A broken row keeps its whole text on the first side, for `show dropped`."""
        return cls(line, last_line, [text, *[""] * (sides - 1)], Reason.MALFORMED)


def as_text(value: object) -> str:
    return "" if value is None else str(value)


def without_surrogates(text: str) -> str:
    """Replace the surrogates that stand for undecodable bytes, since Arrow refuses them."""
    return text.encode(errors="replace").decode()


def as_words(values: Iterable[object]) -> str:
    """Join words or tags with spaces. A space inside a value, or an empty value, becomes "_"."""
    return " ".join("_".join(as_text(each).split()) or "_" for each in values)


class FormatError(Exception):
    """A fault at a line of a file. `naming_file` adds the file's name."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"{line}: {problem}")
        self.line, self.problem = line, problem


@contextmanager
def naming_file(file: object) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise InputError(f"{file}:{error}") from None


def check_row_size(size: float, line: int) -> None:
    if size > MAX_ROW_BYTES:
        fix = "Remove it, and check that the file has one sentence per row."
        raise FormatError(line, f"the row is over {MAX_ROW_BYTES >> 20} MiB long. {fix}")
