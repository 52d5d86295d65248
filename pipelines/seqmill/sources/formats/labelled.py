"""A label, a space and a text on each line, as in TREC's files and, after __label__, fastText's."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from seqmill.config.data import LABEL
from seqmill.sources.decoding import FormatError, text_lines
from seqmill.sources.records import ReadOptions, Record, in_tables

_MARK = "__label__"


def _records(stream: IO[bytes], reading: ReadOptions) -> Iterator[Record]:
    if reading.columns or reading.languages[1:] not in ((), (LABEL,)):
        raise FormatError(1, 'this format gives one text and its label. Use format = "tsv".')
    for number, line in enumerate(text_lines(stream, reading.encoding), start=1):
        label, text = [*line.split(maxsplit=1), "", ""][:2]
        if text.startswith(_MARK):
            raise FormatError(number, "the row has several labels. Keep one.")
        if label:
            yield Record(
                number, number, [text, label.removeprefix(_MARK)][: len(reading.languages)]
            )


def read(stream: IO[bytes], reading: ReadOptions) -> Iterator[pa.Table]:
    return in_tables(_records(stream, reading))
