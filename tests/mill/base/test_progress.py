import io
import logging
import time

import pytest
from rich.console import Console

from made_up_pairs import as_tsv, made_up_pairs
from seqmill.base import progress
from seqmill.base.progress import BYTES, ProgressBar, TaskBar, showing, working
from workspace import TINY_MODEL, Workspace, wait_until


@pytest.fixture
def lines(monkeypatch):
    """The lines that a log gets, with no wait between them."""
    found, handler = [], logging.Handler()
    handler.emit = lambda record: found.append(record.getMessage())
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(progress, "console", lambda: Console(file=io.StringIO()))
    monkeypatch.setattr(progress.log, "handlers", [handler])
    progress.log.setLevel(logging.INFO)
    yield found
    progress.log.setLevel(logging.NOTSET)


@pytest.mark.parametrize(
    ("total", "unit", "done", "seconds", "expected"),
    [
        (1000, "steps", 100, 50, "100/1,000 steps, 2.0 steps/s, 8 min left"),
        (90_000, "steps", 10, 100, "10/90,000 steps, 6.0 steps/min, 249 h 58 min left"),
        (3 * 10**9, BYTES, 10**9, 20, "1,000/3,000 MB, 50 MB/s, 40 s left"),
        (None, "lines", 5000, 10, "5,000 lines, 500 lines/s, 10 s so far"),
        (8, "rows", 0, 30, "0/8 rows, 30 s so far"),
        (None, "", 0, 120, "2 min so far"),
    ],
)
def test_a_bar_gives_its_rate_and_the_time_left(total, unit, done, seconds, expected):
    bar = ProgressBar("work", total, unit)
    bar.advance(done)
    assert bar.line(time.monotonic() + seconds) == f"work: {expected}"


def test_resumed_work_does_not_count_towards_the_rate():
    bar = ProgressBar("train", 1000, "steps")
    bar.time_from(900)
    bar.advance(10)
    assert bar.figures(time.monotonic() + 5) == "910/1,000 steps, 2.0 steps/s, 45 s left"


def test_a_task_counts_once_and_for_no_more_than_its_size():
    bar = TaskBar("work", 3, [10, 20, 30], "rows")
    for task, amount in (0, 4), (0, 2), (1, 99):
        bar.show(task, amount)
    assert (bar.done, bar.total) == (24, 60)
    for task in range(3):
        bar.finish(task)
    assert bar.done == 60
    assert TaskBar("read", 2, [5, 0], BYTES).total is None


def test_a_log_gets_lines_of_the_innermost_work_although_nothing_advances(lines):
    with working("outer"):
        with showing(ProgressBar("inner", 5, "rows")):
            wait_until(lambda: lines and lines[-1].startswith("inner: "))
        wait_until(lambda: lines[-1].startswith("outer: "))
    assert any(each.startswith("inner: 0/5 rows, ") for each in lines)


def test_a_terminal_gets_a_bar_in_which_a_label_is_plain_text(lines, monkeypatch):
    screen = Console(file=io.StringIO(), force_terminal=True, force_interactive=True, width=80)
    monkeypatch.setattr(progress, "console", lambda: screen)
    bar = ProgressBar("[red]a", 4, "rows")
    bar.done, bar.note = 2, "[/epoch] 3"
    with showing(bar):
        wait_until(lambda: "[/epoch] 3" in screen.file.getvalue())
    assert all(each in screen.file.getvalue() for each in ("[red]a", "━", "2/4 rows", "left"))
    assert lines == []


def test_the_bar_of_held_out_sets_counts_the_rows_that_they_have(
    tmp_path, without_ray, monkeypatch
):
    totals, open_bar = {}, progress._Display.open

    def record(display, bar):
        totals[bar.label] = bar.total
        open_bar(display, bar)

    monkeypatch.setattr(progress._Display, "open", record)
    space = Workspace(tmp_path)
    space.write("a.tsv", as_tsv(made_up_pairs(300)))
    job = space.job("a.tsv", data={"holdout": None}, **TINY_MODEL)
    result = job.run("train.steps=1", until="evaluate")
    assert totals["evaluate.translate"] == result["rows"]["dropped"]["holdout"] == 60
