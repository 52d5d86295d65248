"""Decoding a stream of bytes into UTF-8, and cutting it into whole lines and chunks of lines."""

import codecs
import re
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from seqmill.sources.base.interface import FormatError, check_chunk_size, check_row_size

BLOCK_BYTES = 4 << 20
_CR_WITHIN_A_LINE = re.compile(rb"\r(?<=[^\r\n]\r)\r*+[^\r\n]")
_CR_SAMPLE_BYTES = 1 << 20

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
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1


def is_valid_utf8(data: bytes) -> bool:
    """Check with Arrow, which is eight times faster than `bytes.decode` and releases the GIL."""
    ends = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, ends, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _check_line_ends(opening: bytes) -> None:
    """Refuse a file whose lines end in CR alone. A few stray CRs count as text."""
    if b"\r" in opening and b"\0" not in opening:  # NULs mean UTF-16, which is reported later.
        lone_crs = len(_CR_WITHIN_A_LINE.findall(opening))
        lines = sum(1 for line in opening.split(b"\n") if line.strip())
        if lone_crs and (lines == 1 or lone_crs >= 2 * lines):
            raise FormatError(1, "lines end in CR alone. Save it with LF or CRLF line ends.")


def cut_into_chunks(blocks: Iterator[bytes], lines: int) -> Iterator[bytes]:
    """Regroup blocks into raw chunks of `lines` whole lines. The last chunk may have fewer."""
    pending: list[memoryview] = []
    lines_seen = open_line_bytes = 0
    for index, block in enumerate(blocks):
        if index == 0:
            _check_line_ends(block[:_CR_SAMPLE_BYTES])
        ends, view = line_ends(block), memoryview(block)
        check_row_size(open_line_bytes + (ends[0] if len(ends) else len(block)), lines_seen + 1)
        open_line_bytes = len(block) - ends[-1] if len(ends) else open_line_bytes + len(block)
        start = 0
        for end in ends[lines - 1 - lines_seen % lines :: lines].tolist():
            yield b"".join([*pending, view[start:end]])
            pending, start = [], end
        pending.append(view[start:])
        lines_seen += len(ends)
        check_chunk_size(sum(map(len, pending)), lines_seen % lines, lines_seen)
    if rest := b"".join(pending):
        yield rest + b"\n" if open_line_bytes else rest


def text_lines(stream: IO[bytes], encoding: str) -> Iterator[str]:
    return lines_of(utf8_blocks(stream, encoding))


def lines_of(blocks: Iterator[bytes]) -> Iterator[str]:
    """Yield lines with no CR or LF. Bytes that do not fit the encoding become surrogates."""
    for index, batch in enumerate(cut_into_chunks(blocks, 256)):
        if index == 0 and batch.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise FormatError(1, 'the file is UTF-16. Set the source\'s encoding = "utf-16".')
        text = batch.decode("utf-8" if index else "utf-8-sig", "surrogateescape")
        yield from text.replace("\r\n", "\n").replace("\r", " ").split("\n")[:-1]
