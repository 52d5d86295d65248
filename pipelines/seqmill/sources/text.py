"""A stream as whole lines of UTF-8, within the limits that keep memory bounded."""

import codecs
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 16 << 20
MAX_CHUNK_BYTES = 128 << 20

# Turns bytes that an encoding rejects into a byte that UTF-8 rejects, so one check finds both.
codecs.register_error("seqmill.keep_invalid", lambda error: ("\udcff", error.end))


class FormatError(Exception):
    """A fault at a line of a file. Whoever opened the file adds its name."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"{line}: {problem}")


def row_too_large(line: int) -> FormatError:
    return FormatError(
        line,
        f"the row is over {MAX_ROW_BYTES >> 20} MiB long. Remove it, and check that the file has "
        "one sentence per row.",
    )


def chunk_too_large(line: int, rows: int) -> FormatError:
    limit = MAX_CHUNK_BYTES >> 20
    return FormatError(line, f"{rows} rows take over {limit} MiB. Lower data.chunk_lines.")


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
    """Arrow checks eight times faster than `bytes.decode`, and lets other threads run."""
    ends = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, ends, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def pieces(blocks: Iterator[bytes], lines: int) -> Iterator[bytes]:
    """Regroup blocks into pieces of `lines` whole lines. The last piece may have fewer."""
    held: list[memoryview] = []
    lines_seen = open_line_bytes = 0
    for block in blocks:
        ends, view = line_ends(block), memoryview(block)
        if open_line_bytes + (ends[0] if len(ends) else len(block)) > MAX_ROW_BYTES:
            raise row_too_large(lines_seen + 1)
        open_line_bytes = len(block) - ends[-1] if len(ends) else open_line_bytes + len(block)
        start = 0
        for end in ends[lines - 1 - lines_seen % lines :: lines].tolist():
            yield b"".join([*held, view[start:end]])
            held, start = [], end
        held.append(view[start:])
        lines_seen += len(ends)
        if sum(map(len, held)) > MAX_CHUNK_BYTES:
            raise chunk_too_large(lines_seen, lines_seen % lines)
    rest = b"".join(held)
    if not lines_seen and b"\r" in rest.strip():
        raise FormatError(1, "lines end in CR alone. Save it with LF or CRLF line ends.")
    if rest:
        yield rest + b"\n" if open_line_bytes else rest


def text_lines(stream: IO[bytes], encoding: str) -> Iterator[str]:
    """Yield lines with no CR or LF. Bytes that do not fit the encoding become surrogates."""
    for index, piece in enumerate(pieces(utf8_blocks(stream, encoding), 256)):
        if index == 0 and piece.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise FormatError(1, 'the file is UTF-16. Set the source\'s encoding = "utf-16".')
        text = piece.decode("utf-8" if index else "utf-8-sig", "surrogateescape")
        yield from text.replace("\r\n", "\n").replace("\r", " ").split("\n")[:-1]
