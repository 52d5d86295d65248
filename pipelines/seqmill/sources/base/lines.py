"""Decoding a stream of bytes into UTF-8, and cutting it into whole lines and chunks of lines."""

import codecs
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa

from seqcore.text.byte_kernels import find_byte
from seqcore.text.native import strings_of
from seqmill.sources.base.cutting import Batch, Cutter, GivenCutter
from seqmill.sources.base.interface import FormatError, check_row_size

BLOCK_BYTES = 4 << 20
_CR_WITHIN_A_LINE = re.compile(rb"\r(?<=[^\r\n]\r)\r*+[^\r\n]")
_QUOTED = re.compile(rb'"[^"]*"')
_CR_SAMPLE_BYTES = 1 << 20
_LINES_AT_ONCE = 256

# This handler keeps undecodable bytes invalid in UTF-8, so one check serves all encodings.
codecs.register_error("seqmill.keep_invalid", lambda error: ("\udcff", error.end))


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name == "utf-8"


def utf8_blocks(stream: IO[bytes], encoding: str) -> Iterator[bytes]:
    blocks = iter(lambda: stream.read(BLOCK_BYTES), b"")
    if is_utf8(encoding):
        return blocks
    texts = codecs.iterdecode(blocks, encoding, "seqmill.keep_invalid")
    return (text.encode(errors="surrogateescape") for text in texts)


def line_ends(data: bytes) -> np.ndarray:
    """Return the offset just past each LF."""
    return find_byte(data, b"\n") + 1


def lines_with_ends(text: bytes) -> pa.Array:
    """Cut text into lines without a copy, so each keeps its line end."""
    return strings_of(text, np.append(0, line_ends(text)))


def is_valid_utf8(data: bytes) -> bool:
    """Check with Arrow, which is eight times faster than `bytes.decode` and releases the GIL."""
    try:
        strings_of(data, np.array([0, len(data)], np.int64)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _count_lines(text: bytes) -> int:
    return sum(1 for line in text.split(b"\n") if line.strip())


def _is_mostly_cut_by_cr(text: bytes) -> bool:
    return len(_CR_WITHIN_A_LINE.findall(text)) >= 2 * _count_lines(text)


def _check_line_ends(opening: bytes) -> None:
    """Refuse a file whose lines end in CR alone. A few stray CRs count as text."""
    # NULs mean UTF-16, which is reported later.
    if b"\r" not in opening or b"\0" in opening or not _CR_WITHIN_A_LINE.search(opening):
        return
    # A table whose rows end in CR may still have LFs inside its quoted cells.
    texts = opening, _QUOTED.sub(b'""', opening)
    if _count_lines(opening) == 1 or any(map(_is_mostly_cut_by_cr, texts)):
        raise FormatError(1, "lines end in CR alone. Save it with LF or CRLF line ends.")


def _whole_lines(blocks: Iterable[bytes], line: int) -> Iterator[tuple[bytes, Batch]]:
    """Regroup blocks so that each ends with a line end. `line` is the number of the first line."""
    open_line = b""
    for block in chain(filter(None, blocks), [b""]):
        if line == 1 and not open_line:
            _check_line_ends(block[:_CR_SAMPLE_BYTES])
        end = block.rfind(b"\n") + 1
        check_row_size(len(open_line) + (block.find(b"\n") + 1 or len(block)), line)
        if end or (open_line and not block):
            text = b"".join([open_line, memoryview(block)[:end] or b"\n"])
            sizes = np.diff(line_ends(text), prepend=0)
            yield text, Batch(line + np.arange(len(sizes)), sizes, partial(_plain_lines, text))
            open_line, line = b"", line + len(sizes)
        open_line += block[end:]


def _plain_lines(text: bytes) -> pa.Array:
    """Leave out CRs and a BOM, so that a copy that was saved on Windows has the same cuts."""
    for unwanted in (b"\r", codecs.BOM_UTF8):
        if unwanted[:1] in text:  # Looking for one byte is many times faster than `replace`.
            text = text.replace(unwanted, b"")
    return lines_with_ends(text)


def cut_into_chunks(blocks: Iterable[bytes], cutter: Cutter, line: int = 1) -> Iterator[bytes]:
    """Regroup blocks, which start at that line, into raw chunks of whole lines."""
    pending = deque[memoryview]()

    def take(is_last: bool) -> Iterator[bytes]:
        for cut in cutter.cuts(is_last):
            parts, missing = [], cut.size
            while missing:
                first = pending.popleft()
                parts.append(first[:missing])
                if len(first) > missing:
                    pending.appendleft(first[missing:])
                missing -= len(parts[-1])
            yield b"".join(parts)

    for text, batch in _whole_lines(blocks, line):
        pending.append(memoryview(text))
        cutter.add(batch)
        yield from take(is_last=False)
    yield from take(is_last=True)


def line_batches(blocks: Iterable[bytes]) -> Iterator[bytes]:
    return cut_into_chunks(blocks, GivenCutter(_LINES_AT_ONCE))


def text_lines(stream: IO[bytes], encoding: str) -> Iterator[str]:
    return lines_of(utf8_blocks(stream, encoding))


def lines_of(blocks: Iterator[bytes]) -> Iterator[str]:
    """Yield lines with no CR or LF. Bytes that do not fit the encoding become surrogates."""
    for index, batch in enumerate(line_batches(blocks)):
        if index == 0 and batch.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise FormatError(1, 'the file is UTF-16. Set the source\'s encoding = "utf-16".')
        text = batch.decode("utf-8" if index else "utf-8-sig", "surrogateescape")
        yield from text.replace("\r\n", "\n").replace("\r", " ").split("\n")[:-1]
