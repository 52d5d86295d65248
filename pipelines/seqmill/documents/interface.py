"""What a file to fill in gives, and takes back."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from seqcore.text.directions import Direction

MAX_BYTES = 64 << 20  # A document is held in memory.


class Gap(NamedTuple):
    """A text that lacks its translation."""

    line: int
    text: str


class FilledFile(NamedTuple):
    content: bytes
    unfilled: dict[Gap, str]  # Why each of these could not be written.


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Document(Protocol):
    @property
    def languages(self) -> tuple[str | None, str | None]:
        """The source and target language, as far as the file states them."""

    def gaps(self, direction: Direction) -> list[Gap]:
        """Return what is empty and translatable."""

    def filled(self, direction: Direction, translations: Sequence[str]) -> FilledFile:
        """Return the file with a translation for each gap, marked for review."""


def edited(text: str, edits: Iterable[Edit]) -> str:
    parts, at = list[str](), 0
    for edit in sorted(edits, key=lambda each: each[:2]):
        parts += text[at : edit.start], edit.text
        at = edit.end
    return "".join([*parts, text[at:]])
