"""Where a command's output goes: results to stdout as UTF-8, and log messages to stderr."""

import io
import logging
import sys

from seqmill.base.credentials import redact
from seqmill.base.progress import console


class _ConsoleHandler(logging.Handler):
    """Prints through the console that draws the progress bars, so that the two do not collide."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        text = prefix + redact(record.getMessage())
        console.print(text, markup=False, emoji=False, soft_wrap=True)


def set_up_output(is_verbose: bool) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    for package in ("seqmill", "seqcore"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_ConsoleHandler()], False
        logger.setLevel(logging.DEBUG if is_verbose else logging.INFO)
