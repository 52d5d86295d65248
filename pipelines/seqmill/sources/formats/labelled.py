"""A label, a space and a text on each line, as in TREC's files and in fastText's."""

from collections.abc import Iterator
from typing import IO

from seqcore.tasks.spec import LABEL
from seqmill.sources.base.interface import CorpusRecord, FormatError, ReadOptions
from seqmill.sources.base.lines import text_lines

_FASTTEXT_PREFIX = "__label__"


def read(stream: IO[bytes], options: ReadOptions) -> Iterator[CorpusRecord]:
    if options.columns or options.languages[1:] not in ((), (LABEL,)):
        raise FormatError(1, 'this format gives one text and its label. Use format = "tsv".')
    for number, line in enumerate(text_lines(stream, options.encoding), start=1):
        label, text = [*line.split(maxsplit=1), "", ""][:2]
        if text.startswith(_FASTTEXT_PREFIX):
            raise FormatError(number, "the row has several labels. Keep one.")
        if label:
            sides = [text, label.removeprefix(_FASTTEXT_PREFIX)]
            yield CorpusRecord(number, number, sides[: len(options.languages)])
