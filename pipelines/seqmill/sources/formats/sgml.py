"""WMT's SGML, which has one side per file. It is not XML: a bare & or < is text."""

import re
from collections.abc import Iterator
from typing import IO
from xml.sax.saxutils import unescape

from seqmill.sources.base.interface import CorpusRecord, FormatError, ReadOptions, check_row_size
from seqmill.sources.base.lines import text_lines

_TAG = re.compile(r"<(doc|seg|/seg)(\s[^<>]*)?>", re.IGNORECASE)
_ID = re.compile(r"""\s(?:doc)?id\s*=\s*["']?([^"'\s]*)""", re.IGNORECASE)
_QUOTES = {"&quot;": '"', "&apos;": "'"}


def _unclosed_error(line: int) -> FormatError:
    return FormatError(line, "a <seg> and its </seg> do not pair up. Add the missing tag.")


def read(stream: IO[bytes], options: ReadOptions) -> Iterator[CorpusRecord]:
    document = key = ""
    parts: list[str] = []
    open_line = size = 0
    for number, line in enumerate(text_lines(stream, options.encoding), start=1):
        position = 0
        for tag in _TAG.finditer(line):
            name, id_match = tag[1].lower(), _ID.search(tag[2] or "")
            if (name == "/seg") != bool(open_line):
                raise _unclosed_error(open_line or number)
            if name == "doc":
                document = id_match[1] if id_match else ""
            elif name == "seg":
                open_line, size, parts = number, 0, []
                key = ascii([document, id_match and id_match[1]])
            else:
                text = unescape(" ".join([*parts, line[position : tag.start()]]), _QUOTES)
                yield CorpusRecord(open_line, number, [text], key=key)
                open_line = 0
            position = tag.end()
        if open_line:
            parts.append(line[position:])
            size += len(line) + 1
            check_row_size(size, open_line)
    if open_line:
        raise _unclosed_error(open_line)
