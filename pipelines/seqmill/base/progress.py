"""Progress on stderr: a bar on a terminal, and an occasional line anywhere else."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

log = logging.getLogger(__name__)

console = Console(stderr=True, highlight=False)
_SECONDS_BETWEEN_LINES = 20


class ProgressBar:
    def __init__(self, display: Progress, label: str, total: int) -> None:
        self._display, self._label, self._total = display, label, total
        self._task = display.add_task(label, total=total, note="")
        self._last_line = time.monotonic()

    def show(self, done: int, note: str = "") -> None:
        self._display.update(self._task, completed=done, note=note)
        if self._display.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            log.info("%s %d/%d %s", self._label, done, self._total, note)


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[ProgressBar]:
    display = Progress(
        TextColumn("{task.description}"),
        BarColumn(bar_width=24),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}"),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
        disable=not (console.is_terminal and log.isEnabledFor(logging.INFO)),
    )
    with display:
        yield ProgressBar(display, label, total)
