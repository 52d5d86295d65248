"""What commands print: results on stdout, as tables or JSON, and log messages on stderr."""

import io
import json
import logging
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from seqmill.base.credentials import redact
from seqmill.base.progress import console


class _ConsoleHandler(logging.Handler):
    """Prints through the console that draws the progress bars, so that the two do not collide."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        text = prefix + redact(record.getMessage())
        console().print(text, markup=False, emoji=False, soft_wrap=True)


def set_up_output(is_verbose: bool) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    for package in ("seqmill", "seqcore"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_ConsoleHandler()], False
        logger.setLevel(logging.DEBUG if is_verbose else logging.INFO)


def print_table(rows: Sequence[Sequence[object]], alignments: str) -> None:
    """Print rows in columns. `alignments` has "<" or ">" for each column."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        columns = zip(row, alignments, widths, strict=True)
        print("  ".join(f"{cell:{align}{width}}" for cell, align, width in columns).rstrip())


def print_json(record: Mapping[str, Any]) -> None:
    print(json.dumps(record, ensure_ascii=False))
