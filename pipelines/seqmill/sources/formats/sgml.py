"""WMT's SGML, which has one side per file. It is not XML: a bare & or < is text."""

import re
from collections.abc import Iterator
from typing import IO
from xml.sax.saxutils import unescape

import pyarrow as pa

from seqmill.sources.decoding import MAX_ROW_BYTES, FormatError, row_too_large, text_lines
from seqmill.sources.records import ReadOptions, Record, in_tables

_TAG = re.compile(r"<(doc|seg|/seg)(\s[^<>]*)?>", re.IGNORECASE)
_ID = re.compile(r"""\s(?:doc)?id\s*=\s*["']?([^"'\s]*)""", re.IGNORECASE)
_QUOTES = {"&quot;": '"', "&apos;": "'"}


def _unclosed(line: int) -> FormatError:
    return FormatError(line, "a <seg> and its </seg> do not pair up. Add the missing tag.")


def _records(lines: Iterator[str]) -> Iterator[Record]:
    document = key = ""
    parts: list[str] = []
    opened = size = 0
    for number, line in enumerate(lines, start=1):
        position = 0
        for tag in _TAG.finditer(line):
            name, found = tag[1].lower(), _ID.search(tag[2] or "")
            if (name == "/seg") != bool(opened):
                raise _unclosed(opened or number)
            if name == "doc":
                document = found[1] if found else ""
            elif name == "seg":
                opened, size, parts, key = number, 0, [], ascii([document, found and found[1]])
            else:
                text = unescape(" ".join([*parts, line[position : tag.start()]]), _QUOTES)
                yield Record(opened, number, [text], key=key)
                opened = 0
            position = tag.end()
        if opened:
            parts.append(line[position:])
            if (size := size + len(line) + 1) > MAX_ROW_BYTES:
                raise row_too_large(opened)
    if opened:
        raise _unclosed(opened)


def read(stream: IO[bytes], reading: ReadOptions) -> Iterator[pa.Table]:
    return in_tables(_records(text_lines(stream, reading.encoding)))
