"""Words with their tags: CoNLL-U, one word a line, or sentences of word/TAG."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, dropwhile, filterfalse, islice
from statistics import mode
from typing import IO

import pyarrow as pa

from seqmill.sources.columns import mismatch
from seqmill.sources.records import Reading, Record, in_tables
from seqmill.sources.text import MAX_ROW_BYTES, FormatError, row_too_large, text_lines

_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_HEADER = re.compile(r"(?i)(word|token|form)s?\W+(tag|label|pos|upos)s?\W*")
_OPENING_LINES = 200

Line = tuple[int, str]
# Returns a line's word and tag, or None if it holds none.
Parse = Callable[[int, str], Sequence[str] | None]


def _cells(line: str) -> list[str]:
    """Only a tab-separated cell can hold a space."""
    parts = line.split("\t") if "\t" in line else line.split(" ")
    return [each.strip(" ") for each in parts if each.strip(" ")]


def _sentences(lines: Iterable[Line], parse: Parse) -> Iterator[Record]:
    """A blank line ends a sentence."""
    words: list[Sequence[str]] = []
    first = last = size = 0
    for number, line in chain(lines, [(0, "")]):
        if not line.strip():
            if words:
                sides = zip(*words, strict=True)
                texts = [" ".join("_".join(each.split()) or "_" for each in s) for s in sides]
                yield Record(first, last, texts)
            words, size = [], 0
        elif found := parse(number, line):
            first, last, size = first if words else number, number, size + len(line)
            words.append(found)
            if size > MAX_ROW_BYTES:
                raise row_too_large(first)


def read_conllu(stream: IO[bytes], reading: Reading) -> Iterator[pa.Table]:
    places = []
    for wanted in reading.columns or ("form", "upos")[: len(reading.languages)]:
        if isinstance(wanted, str) and wanted.lower() in _CONLLU:
            wanted = _CONLLU.index(wanted.lower()) + 1
        if isinstance(wanted, str) or wanted > len(_CONLLU):
            raise mismatch(1, _CONLLU, reading)
        places.append(wanted - 1)

    def parse(number: int, line: str) -> list[str] | None:
        if line.lstrip().startswith("#"):
            return None
        cells = _cells(line)
        if len(cells) != len(_CONLLU) or not re.fullmatch(r"\d+([-.]\d+)?", cells[0]):
            raise FormatError(
                number,
                f"expected CoNLL-U's 10 columns, from a word's number on, but found {len(cells)} "
                f"from {line[:20]!r} on. Write _ in an empty one, and # before a comment. For "
                'other columns, set the source\'s format = "tagged".',
            )
        # The others are tokens of several words, which follow, and words that are only implied.
        return [cells[place] for place in places] if cells[0].isdecimal() else None

    return in_tables(_sentences(enumerate(text_lines(stream, reading.encoding), start=1), parse))


def _is_slashed(token: str) -> bool:
    return all(token.rpartition("/"))


def _slashed(lines: Iterable[Line], sides: int) -> Iterator[Record]:
    for number, line in lines:
        if tokens := line.split():
            for token in filterfalse(_is_slashed, tokens):
                raise FormatError(number, f"{token[:40]!r} has no tag. Write it as word/TAG.")
            words, _, tags = zip(*(token.rpartition("/") for token in tokens), strict=True)
            yield Record(number, number, [" ".join(words), " ".join(tags)][:sides])


def _in_columns(
    opening: Sequence[Line], lines: Iterable[Line], reading: Reading
) -> Iterator[Record]:
    rows = [_cells(line) for _, line in opening if line.strip() and not line.startswith("# ")]
    width = max(mode(list(map(len, rows)) or [0]), 2)
    if sum(" " in cells[0] for cells in rows) > len(rows) / 2:
        raise FormatError(1, 'its rows are whole sentences. Set the source\'s format = "tsv".')
    if len(opening) == _OPENING_LINES and all(line.strip() for _, line in opening):
        raise FormatError(1, "it seems to lack blank lines. Put one after each sentence.")
    numbers = reading.columns or (1, width)[: len(reading.languages)]
    places = [each - 1 for each in numbers if isinstance(each, int) and each <= width]
    if len(places) < len(numbers):
        raise FormatError(1, f"it has {width} columns. Give `columns` as numbers from 1 to that.")
    first = opening[0][0]

    def parse(number: int, line: str) -> list[str] | None:
        cells = _cells(line)
        is_comment = line.startswith("#") and len(cells) != width  # "#" can be a word too.
        if is_comment or cells[0] == "-DOCSTART-" or (number == first and _HEADER.fullmatch(line)):
            return None
        if len(cells) != width:
            raise FormatError(
                number,
                f"found {len(cells)} column(s), not {width}. Write one word a line, then a tab and "
                "its tag, or one sentence a line as word/TAG word/TAG.",
            )
        return [cells[place] for place in places]

    return _sentences(lines, parse)


def read_tagged(stream: IO[bytes], reading: Reading) -> Iterator[pa.Table]:
    rest = dropwhile(
        lambda each: not each[1].strip(), enumerate(text_lines(stream, reading.encoding), start=1)
    )
    opening = list(islice(rest, _OPENING_LINES))
    tokens, lines = [token for _, line in opening for token in line.split()], chain(opening, rest)
    if sum(map(_is_slashed, tokens)) >= 0.75 * len(tokens):
        return in_tables(_slashed(lines, len(reading.languages)))
    return in_tables(_in_columns(opening, lines, reading))
