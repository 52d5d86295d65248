"""What a file to fill in gives, and takes back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

from seqcore.text.directions import Direction
from seqcore.text.spans import replace_spans
from seqmill.documents.source_text import SourceText

MAX_BYTES = 64 << 20  # A document is held in memory.
LOST_CODES = "its codes could not be kept"


class FilledFile(NamedTuple):
    content: bytes
    unfilled: dict[int, str]  # By the index of each gap that could not be written, the reason.


class Gaps(NamedTuple):
    """What is empty and translatable in a document."""

    texts: list[SourceText]
    # Takes a translation of each text's `line`, and writes them in, marked for review.
    fill: Callable[[Sequence[str]], FilledFile]


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Document(Protocol):
    @property
    def languages(self) -> tuple[str | None, str | None]:
        """The source and target language, as far as the file states them."""

    def gaps(self, direction: Direction) -> Gaps: ...


def numbered_groups(translations: Sequence[str], sizes: Iterable[int]) -> Iterator[dict[int, str]]:
    """Yield groups of these sizes, with each translation under the index of its gap."""
    numbered = enumerate(translations)
    return (dict(islice(numbered, size)) for size in sizes)


def edited(text: str, edits: Iterable[Edit]) -> str:
    in_order = sorted(edits, key=lambda each: each[:2])
    return replace_spans(text, in_order, (each.text for each in in_order))
