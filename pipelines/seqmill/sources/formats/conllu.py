"""CoNLL-U, and the grouping into sentences that all files with one word per line share."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import IO

from seqmill.sources.base.interface import (
    CorpusRecord,
    FormatError,
    ReadOptions,
    as_words,
    check_row_size,
)
from seqmill.sources.base.lines import text_lines
from seqmill.sources.columns.by_name import mismatch_error

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
WORD_NUMBER = re.compile(r"\d+([-.]\d+)?")

NumberedLine = tuple[int, str]
# Takes a line's number and text. Returns its word and tag, or None if the line holds no word.
LineParser = Callable[[int, str], Sequence[str] | None]


def nonempty_cells(line: str) -> list[str]:
    """Split at tabs if the line has any, so that cells can hold spaces, or else at spaces."""
    parts = line.split("\t") if "\t" in line else line.split(" ")
    return [each.strip(" ") for each in parts if each.strip(" ")]


def sentences(lines: Iterable[NumberedLine], parse: LineParser) -> Iterator[CorpusRecord]:
    """Yield a record for each sentence. A blank line ends a sentence."""
    words: list[Sequence[str]] = []
    first = last = size = 0
    for number, line in chain(lines, [(0, "")]):
        if not line.strip():
            if words:
                yield CorpusRecord(first, last, list(map(as_words, zip(*words, strict=True))))
            words, size = [], 0
        elif cells := parse(number, line):
            first, last, size = first if words else number, number, size + len(line)
            words.append(cells)
            check_row_size(size, first)


def line_parser(options: ReadOptions) -> LineParser:
    columns = []
    for wanted in options.columns or ("form", "upos")[: len(options.languages)]:
        if isinstance(wanted, str) and wanted.lower() in COLUMNS:
            wanted = COLUMNS.index(wanted.lower()) + 1
        if isinstance(wanted, str) or wanted > len(COLUMNS):
            raise mismatch_error(1, COLUMNS, options)
        columns.append(wanted - 1)

    def parse(number: int, line: str) -> list[str] | None:
        if line.lstrip().startswith("#"):
            return None
        cells = nonempty_cells(line)
        if len(cells) != len(COLUMNS) or not WORD_NUMBER.fullmatch(cells[0]):
            raise FormatError(
                number,
                f"expected CoNLL-U's 10 columns, from a word's number on, but found {len(cells)} "
                f"from {line[:20]!r} on. Write _ in an empty one, and # before a comment. For "
                'other columns, set the source\'s format = "tagged".',
            )
        # Skip multiword tokens (1-2), whose words follow, and empty nodes (1.1).
        return [cells[col] for col in columns] if cells[0].isdecimal() else None

    return parse


def read(stream: IO[bytes], options: ReadOptions) -> Iterator[CorpusRecord]:
    lines = enumerate(text_lines(stream, options.encoding), start=1)
    return sentences(lines, line_parser(options))
