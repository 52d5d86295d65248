"""Progress on stderr: a bar at a terminal, and a line every few seconds anywhere else.

Bars nest, and the innermost one is shown. A thread of its own shows it, so a command that waits for
one long call is not silent either.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from seqcore.base.work_done import reporting_to

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.live import Live

log = logging.getLogger(__name__)

BYTES = "bytes"
SECONDS_BETWEEN_LINES = 10.0
_SECONDS_BETWEEN_FRAMES = 0.5
_SECONDS_BEFORE_A_BAR = 1.0  # Quick work would only flicker.


@cache
def console() -> "Console":
    from rich.console import Console  # Slow to import, and many commands never need it.

    return Console(stderr=True, highlight=False)


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def _format_rate(per_second: float, unit: str) -> str:
    rate, period = (per_second, "s") if per_second >= 0.5 else (60 * per_second, "min")
    return f"{rate:,.{0 if rate >= 10 else 1}f} {unit}/{period}"


class ProgressBar:
    """Some work and how far it has come. With no `unit`, only the time that it takes is shown."""

    def __init__(self, label: str, total: int | None = None, unit: str = "") -> None:
        self.label, self.total, self.unit, self.done, self.note = label, total, unit, 0, ""
        self.opened = self._timed_since = time.monotonic()
        self._done_before_timing = 0
        self.is_idle = False  # While the work waits for its input, nothing is shown.
        self.may_draw = True  # If not, a terminal gets lines too, since results may go there.

    def advance(self, amount: int) -> None:
        self.done += amount

    def time_from(self, done: int) -> None:
        """Measure the rate from here on, so that it leaves out start-up and resumed work."""
        self.done = self._done_before_timing = done
        self._timed_since = time.monotonic()

    def figures(self, now: float) -> str:
        elapsed = f"{format_duration(now - self.opened)} so far"
        if not self.unit:
            return elapsed
        scale, unit = (1e6, "MB") if self.unit == BYTES else (1, self.unit)
        done = min(self.done, self.total or self.done)
        amounts = (f"{each / scale:,.0f}" for each in (done, self.total) if each is not None)
        parts = [f"{'/'.join(amounts)} {unit}"]
        rate = (done - self._done_before_timing) / max(now - self._timed_since, 1e-9)
        if rate > 0:
            parts.append(_format_rate(rate / scale, unit))
        if rate > 0 and self.total and done < self.total:
            return ", ".join([*parts, f"{format_duration((self.total - done) / rate)} left"])
        return ", ".join([*parts, elapsed])

    def line(self, now: float) -> str:
        return f"{self.label}: {self.figures(now)}" + (f"; {self.note}" if self.note else "")

    def drawn(self, now: float) -> "RenderableType":
        from rich.console import Group
        from rich.progress_bar import ProgressBar as Bar
        from rich.table import Table
        from rich.text import Text

        row = Table.grid(padding=(0, 1))
        row.add_row(Text(self.label), Bar(self.total, self.done, width=16), Text(self.figures(now)))
        return Group(row, Text(f"  {self.note}")) if self.note else row


class TaskBar(ProgressBar):
    """A bar over tasks of the given sizes. Without sizes, it counts the tasks themselves."""

    def __init__(self, label: str, tasks: int, sizes: Sequence[int] = (), unit: str = "") -> None:
        self._has_sizes, self._sizes = bool(sizes), sizes or [1] * tasks
        # A size of 0 is one that is not known, as for a file on the web.
        total = sum(self._sizes) if all(self._sizes) else None
        super().__init__(label, total, unit if sizes else "tasks")
        self._counted, self._lock = [0] * tasks, threading.Lock()

    def add(self, task: int, amount: int) -> None:
        self.show(task, self._counted[task] + amount)

    def show(self, task: int, amount: int) -> None:
        """Count the part of its size that a running task has done."""
        if self._has_sizes:
            is_first = not self.done
            self._count(task, min(amount, self._sizes[task] or amount))
            if is_first:  # The task may have spent its time so far on loading a model.
                self.time_from(self.done)

    def finish(self, task: int) -> None:
        self._count(task, self._sizes[task])

    def _count(self, task: int, amount: int) -> None:
        with self._lock:
            more = max(amount - self._counted[task], 0)
            self._counted[task] += more
            self.advance(more)


class _Display:
    def __init__(self) -> None:
        self._bars: list[ProgressBar] = []
        self._lock = threading.Lock()
        self._live: Live | None = None
        self._closed = threading.Event()
        self._last_line = self._last_closed = -SECONDS_BETWEEN_LINES

    def open(self, bar: ProgressBar) -> None:
        with self._lock:
            self._bars.append(bar)
            if len(self._bars) > 1 or not log.isEnabledFor(logging.INFO):
                return
            # If another bar has only just closed, the time since its last line still counts.
            if time.monotonic() - self._last_closed > _SECONDS_BEFORE_A_BAR:
                self._last_line = time.monotonic()
            self._closed = threading.Event()
            threading.Thread(target=self._keep_showing, args=[self._closed], daemon=True).start()

    def close(self, bar: ProgressBar) -> None:
        with self._lock:
            self._bars.remove(bar)
            if not self._bars:
                self._closed.set()
                live, self._live, self._last_closed = self._live, None, time.monotonic()
                if live:
                    live.stop()

    def _keep_showing(self, closed: threading.Event) -> None:
        closed.wait(_SECONDS_BEFORE_A_BAR - _SECONDS_BETWEEN_FRAMES)
        while not closed.wait(_SECONDS_BETWEEN_FRAMES):
            screen = console()  # It may import rich, which must not happen under the lock.
            with self._lock:
                if not closed.is_set():
                    # A bar that has only just opened says less than the one around it.
                    settled = time.monotonic() - _SECONDS_BEFORE_A_BAR
                    bars = [self._bars[0], *(x for x in self._bars if x.opened < settled)]
                    self._show(bars[-1], screen)

    def _show(self, bar: ProgressBar, screen: "Console") -> None:
        now = time.monotonic()
        if bar.is_idle:
            self._last_line = now
        elif screen.is_interactive and bar.may_draw:
            if not self._live:
                from rich.live import Live

                self._live = Live(
                    console=screen, auto_refresh=False, transient=True, redirect_stdout=False
                )
                self._live.start()
            self._live.update(bar.drawn(now), refresh=True)
        elif now - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = now
            log.info("%s", bar.line(now))


_display = _Display()


@contextmanager
def showing(bar: ProgressBar) -> Iterator[None]:
    """Show the bar during the block. While it is drawn, nothing may print to stdout's terminal."""
    _display.open(bar)
    try:
        yield
    finally:
        _display.close(bar)


@contextmanager
def counting_rows(label: str, rows: int) -> Iterator[None]:
    """Show a bar over the rows that a model in this process reports as done."""
    with showing(bar := ProgressBar(label, rows, "rows")), reporting_to(bar.advance):
        yield


@contextmanager
def working(label: str) -> Iterator[None]:
    """Show how long the block has run, whenever no bar inside it says more. It can decorate."""
    with showing(ProgressBar(label)):
        yield
