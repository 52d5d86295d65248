"""CoNLL-U, and the sentences of any file that has one word a line."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import IO

import pyarrow as pa

from seqmill.sources.columns.matching import mismatch
from seqmill.sources.decoding import MAX_ROW_BYTES, FormatError, row_too_large, text_lines
from seqmill.sources.records import ReadOptions, Record, as_words, in_tables

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
WORD_NUMBER = re.compile(r"\d+([-.]\d+)?")

Line = tuple[int, str]
# Returns a line's word and tag, or None if it holds none.
Parse = Callable[[int, str], Sequence[str] | None]


def filled_cells(line: str) -> list[str]:
    """Only a tab-separated cell can hold a space."""
    parts = line.split("\t") if "\t" in line else line.split(" ")
    return [each.strip(" ") for each in parts if each.strip(" ")]


def sentences(lines: Iterable[Line], parse: Parse) -> Iterator[Record]:
    """A blank line ends a sentence."""
    words: list[Sequence[str]] = []
    first = last = size = 0
    for number, line in chain(lines, [(0, "")]):
        if not line.strip():
            if words:
                yield Record(first, last, list(map(as_words, zip(*words, strict=True))))
            words, size = [], 0
        elif found := parse(number, line):
            first, last, size = first if words else number, number, size + len(line)
            words.append(found)
            if size > MAX_ROW_BYTES:
                raise row_too_large(first)


def parser(reading: ReadOptions) -> Parse:
    places = []
    for wanted in reading.columns or ("form", "upos")[: len(reading.languages)]:
        if isinstance(wanted, str) and wanted.lower() in COLUMNS:
            wanted = COLUMNS.index(wanted.lower()) + 1
        if isinstance(wanted, str) or wanted > len(COLUMNS):
            raise mismatch(1, COLUMNS, reading)
        places.append(wanted - 1)

    def parse(number: int, line: str) -> list[str] | None:
        if line.lstrip().startswith("#"):
            return None
        cells = filled_cells(line)
        if len(cells) != len(COLUMNS) or not WORD_NUMBER.fullmatch(cells[0]):
            raise FormatError(
                number,
                f"expected CoNLL-U's 10 columns, from a word's number on, but found {len(cells)} "
                f"from {line[:20]!r} on. Write _ in an empty one, and # before a comment. For "
                'other columns, set the source\'s format = "tagged".',
            )
        # The others are tokens of several words, which follow, and words that are only implied.
        return [cells[place] for place in places] if cells[0].isdecimal() else None

    return parse


def read(stream: IO[bytes], reading: ReadOptions) -> Iterator[pa.Table]:
    lines = enumerate(text_lines(stream, reading.encoding), start=1)
    return in_tables(sentences(lines, parser(reading)))
