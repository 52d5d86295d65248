"""Words with their tags, as word/TAG or in columns. A file's first lines show which layout."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from statistics import mode
from typing import IO, Literal

from seqmill.sources.base.interface import CorpusRecord, FormatError, ReadOptions
from seqmill.sources.base.lines import text_lines
from seqmill.sources.columns.by_name import OPENING_ROWS, mismatch_error
from seqmill.sources.formats import conllu
from seqmill.sources.formats.conllu import LineParser, NumberedLine, nonempty_cells, sentences

_HEADER_NAMES = re.compile(r"(word|token|form)s?"), re.compile(r"(\w+_)?(tag|label|[ux]?pos|ner)s?")
_COMMENT = re.compile(r"# [a-z_]{4,}")  # "#" can be a word too.
_WITH_DOUBLED_QUOTES = re.compile(r'"[^"]*(""[^"]*)+"')
_OPENING_LINES = 200
_ADVICE = (
    "Write one word a line, then a tab and its tag, with a blank line after each sentence. Or "
    "write one sentence a line, as word/TAG word/TAG."
)

CellSplitter = Callable[[str], list[str]]


def _inline_records(lines: Iterable[NumberedLine], mark: str, sides: int) -> Iterator[CorpusRecord]:
    for number, line in lines:
        if parts := [token.rpartition(mark) for token in line.split()]:
            if token := next(("".join(each) for each in parts if not all(each)), None):
                raise FormatError(number, f"{token[:40]!r} has no tag. Write it as word{mark}TAG.")
            words, _, tags = zip(*parts, strict=True)
            yield CorpusRecord(number, number, [" ".join(words), " ".join(tags)][:sides])


def _separator(lines: Sequence[str]) -> str:
    shared = (mark for mark in "\t ;," if sum(mark in line for line in lines) > len(lines) / 2)
    return next(shared, " ")


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _WITH_DOUBLED_QUOTES.fullmatch(cell) else cell


def _splitter(separator: str, is_quoted: bool) -> CellSplitter:
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE

    def split(line: str) -> list[str]:
        try:
            cells = next(csv.reader([line], delimiter=separator, quoting=quoting))
        except csv.Error:  # A stray CR, or a cell of over 128 KiB.
            cells = line.split(separator)
        # pandas quotes only the few words that hold a quote.
        return [_unquoted(cell.strip(" ")) if not is_quoted else cell.strip(" ") for cell in cells]

    return nonempty_cells if separator == " " else split


def _header_columns(header: Sequence[str], line: int, options: ReadOptions) -> list[int] | None:
    """Return the columns of the word and its tag, or None if these cells are not a header."""
    keys = [(number, cell.lower()) for number, cell in enumerate(header, start=1)]
    matches = [[n - 1 for n, name in keys if pattern.fullmatch(name)] for pattern in _HEADER_NAMES]
    if not all(matches):
        return None
    if not options.columns:
        matches = matches[: len(options.languages)]
    else:
        wanted = (each.lower() if isinstance(each, str) else each for each in options.columns)
        matches = [[n - 1 for n, name in keys if each in (n, name)] for each in wanted]
    if any(len(each) != 1 for each in matches):
        raise mismatch_error(line, header, options)
    return [col for [col] in matches]


def _line_parser(split: CellSplitter, columns: Sequence[int], widths: range) -> LineParser:
    def parse(number: int, line: str) -> list[str] | None:
        cells = split(line)
        if line.startswith("-DOCSTART-") or _COMMENT.match(line):
            return None
        if len(cells) in widths and all(picked := [cells[col] for col in columns]):
            return picked
        if line.startswith("#"):
            return None
        count = len(list(filter(None, cells)))
        raise FormatError(number, f"found {count} column(s), not {widths[-1]}. {_ADVICE}")

    return parse


def _headerless_parser(
    texts: Sequence[str], split: CellSplitter, options: ReadOptions
) -> LineParser:
    def nonempty(line: str) -> list[str]:
        return list(filter(None, split(line)))

    rows = list(filter(None, map(nonempty, texts)))
    width = max(mode(list(map(len, rows)) or [0]), 2)
    if sum(" " in cells[0] for cells in rows) > len(rows) / 2:
        raise FormatError(1, 'its rows are whole sentences. Set the source\'s format = "tsv".')
    is_numbered = width > 2 and all(conllu.WORD_NUMBER.fullmatch(cells[0]) for cells in rows)
    if is_numbered and width == len(conllu.COLUMNS):
        return conllu.line_parser(options)
    numbers = options.columns or (1 + is_numbered, width)[: len(options.languages)]
    columns = [each - 1 for each in numbers if isinstance(each, int) and each <= width]
    if len(columns) < len(numbers):
        raise FormatError(1, f"it has {width} columns. Give `columns` as numbers from 1 to that.")
    return _line_parser(nonempty, columns, range(width, width + 1))


def _column_records(
    opening: Sequence[NumberedLine], lines: Iterable[NumberedLine], options: ReadOptions
) -> Iterator[CorpusRecord]:
    rows = [(number, line) for number, line in opening if line.strip() and line[:2] != "# "]
    separator = _separator(texts := [line for _, line in rows])
    if len(opening) == _OPENING_LINES and all(line.strip(f"{separator} ") for _, line in opening):
        raise FormatError(1, f"its first {_OPENING_LINES} lines have no blank one. {_ADVICE}")
    is_quoted = separator in ";," or sum(line[0] == '"' for line in texts) > len(texts) / 2
    split, above = _splitter(separator, is_quoted), 0
    for number, line in rows[:OPENING_ROWS]:
        if columns := _header_columns(header := split(line), number, options):
            parse = _line_parser(split, columns, range(max(columns) + 1, len(header) + 1))
            above = number
            break
    else:
        parse = _headerless_parser(texts, split, options)
    # A spreadsheet saves a blank row with its separators.
    below = ((n, line if line.strip(f'{separator}"') else "") for n, line in lines if n > above)
    return sentences(below, parse)


def read(stream: IO[bytes], options: ReadOptions) -> Iterator[CorpusRecord]:
    numbered = enumerate(text_lines(stream, options.encoding), start=1)
    rest = dropwhile(lambda each: not each[1].strip(), numbered)
    opening = list(islice(rest, _OPENING_LINES))
    tokens, lines = [token for _, line in opening for token in line.split()], chain(opening, rest)
    for mark in "/_":
        if sum(all(token.rpartition(mark)) for token in tokens) >= 0.75 * len(tokens):
            return _inline_records(lines, mark, len(options.languages))
    return _column_records(opening, lines, options)
