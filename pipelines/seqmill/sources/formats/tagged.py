"""Words with their tags, in whichever layout a file's opening lines show."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from statistics import mode
from typing import IO, Any

import pyarrow as pa

from seqmill.sources.columns.matching import OPENING_ROWS, mismatch
from seqmill.sources.decoding import FormatError, text_lines
from seqmill.sources.formats import conllu
from seqmill.sources.formats.conllu import Line, Parse, filled_cells, sentences
from seqmill.sources.records import ReadOptions, Record, in_tables

_TITLES = re.compile(r"(word|token|form)s?"), re.compile(r"(\w+_)?(tag|label|[ux]?pos|ner)s?")
_COMMENT = re.compile(r"# [a-z_]{4,}")  # "#" can be a word too.
_WITH_DOUBLED_QUOTES = re.compile(r'"[^"]*(""[^"]*)+"')
_OPENING_LINES = 200
_LAYOUTS = (
    "Write one word a line, then a tab and its tag, with a blank line after each sentence. Or "
    "write one sentence a line, as word/TAG word/TAG."
)

Split = Callable[[str], list[str]]


def _joined(lines: Iterable[Line], mark: str, sides: int) -> Iterator[Record]:
    for number, line in lines:
        if parts := [token.rpartition(mark) for token in line.split()]:
            for token in ("".join(each) for each in parts if not all(each)):
                raise FormatError(number, f"{token[:40]!r} has no tag. Write it as word{mark}TAG.")
            words, _, tags = zip(*parts, strict=True)
            yield Record(number, number, [" ".join(words), " ".join(tags)][:sides])


def _separator(lines: Sequence[str]) -> str:
    shared = (mark for mark in "\t ;," if sum(mark in line for line in lines) > len(lines) / 2)
    return next(shared, " ")


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _WITH_DOUBLED_QUOTES.fullmatch(cell) else cell


def _splitter(separator: str, is_quoted: bool) -> Split:
    quoting: Any = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE

    def split(line: str) -> list[str]:
        try:
            cells = next(csv.reader([line], delimiter=separator, quoting=quoting))
        except csv.Error:  # A stray CR, or a cell of over 128 KiB.
            cells = line.split(separator)
        # pandas quotes only the few words that hold a quote.
        return [_unquoted(cell.strip(" ")) if not is_quoted else cell.strip(" ") for cell in cells]

    return filled_cells if separator == " " else split


def _places(header: Sequence[str], line: int, reading: ReadOptions) -> list[int] | None:
    """Return where the word and its tag are, if these cells are a header."""
    names = [cell.lower() for cell in header]
    found = [[at for at, name in enumerate(names) if title.fullmatch(name)] for title in _TITLES]
    if not all(found):
        return None
    if not reading.columns:
        found = found[: len(reading.languages)]
    else:
        keys = list(enumerate(names, start=1))
        wanted = (each.lower() if isinstance(each, str) else each for each in reading.columns)
        found = [[key[0] - 1 for key in keys if each in key] for each in wanted]
    if any(len(each) != 1 for each in found):
        raise mismatch(line, header, reading)
    return [place for [place] in found]


def _parser(split: Split, places: Sequence[int], widths: range) -> Parse:
    def parse(number: int, line: str) -> list[str] | None:
        cells = split(line)
        if line.startswith("-DOCSTART-") or _COMMENT.match(line):
            return None
        if len(cells) in widths and all(found := [cells[place] for place in places]):
            return found
        if line.startswith("#"):
            return None
        count = len(list(filter(None, cells)))
        raise FormatError(number, f"found {count} column(s), not {widths[-1]}. {_LAYOUTS}")

    return parse


def _without_header(texts: Sequence[str], split: Split, reading: ReadOptions) -> Parse:
    def filled(line: str) -> list[str]:
        return list(filter(None, split(line)))

    rows = list(filter(None, map(filled, texts)))
    width = max(mode(list(map(len, rows)) or [0]), 2)
    if sum(" " in cells[0] for cells in rows) > len(rows) / 2:
        raise FormatError(1, 'its rows are whole sentences. Set the source\'s format = "tsv".')
    is_numbered = width > 2 and all(conllu.WORD_NUMBER.fullmatch(cells[0]) for cells in rows)
    if is_numbered and width == len(conllu.COLUMNS):
        return conllu.parser(reading)
    numbers = reading.columns or (1 + is_numbered, width)[: len(reading.languages)]
    places = [each - 1 for each in numbers if isinstance(each, int) and each <= width]
    if len(places) < len(numbers):
        raise FormatError(1, f"it has {width} columns. Give `columns` as numbers from 1 to that.")
    return _parser(filled, places, range(width, width + 1))


def _in_columns(
    opening: Sequence[Line], lines: Iterable[Line], reading: ReadOptions
) -> Iterator[Record]:
    rows = [(number, line) for number, line in opening if line.strip() and line[:2] != "# "]
    separator = _separator(texts := [line for _, line in rows])
    if len(opening) == _OPENING_LINES and all(line.strip(f"{separator} ") for _, line in opening):
        raise FormatError(1, f"its first {_OPENING_LINES} lines have no blank one. {_LAYOUTS}")
    is_quoted = separator in ";," or sum(line[0] == '"' for line in texts) > len(texts) / 2
    split, above = _splitter(separator, is_quoted), 0
    for number, line in rows[:OPENING_ROWS]:
        if places := _places(header := split(line), number, reading):
            parse, above = _parser(split, places, range(max(places) + 1, len(header) + 1)), number
            break
    else:
        parse = _without_header(texts, split, reading)
    # A spreadsheet saves a blank row with its separators.
    below = ((n, line if line.strip(f'{separator}"') else "") for n, line in lines if n > above)
    return sentences(below, parse)


def read(stream: IO[bytes], reading: ReadOptions) -> Iterator[pa.Table]:
    numbered = enumerate(text_lines(stream, reading.encoding), start=1)
    rest = dropwhile(lambda each: not each[1].strip(), numbered)
    opening = list(islice(rest, _OPENING_LINES))
    tokens, lines = [token for _, line in opening for token in line.split()], chain(opening, rest)
    for mark in "/_":
        if sum(all(token.rpartition(mark)) for token in tokens) >= 0.75 * len(tokens):
            return in_tables(_joined(lines, mark, len(reading.languages)))
    return in_tables(_in_columns(opening, lines, reading))
