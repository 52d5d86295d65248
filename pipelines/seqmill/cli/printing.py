"""What commands print: results on stdout, as tables or JSON, and log messages on stderr."""

import io
import json
import logging
import shlex
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from seqcore.metrics.comparison import format_p_value
from seqcore.metrics.table import METRICS
from seqcore.tasks import TASKS
from seqcore.text.filters.reasons import Reason
from seqmill.base.credentials import redact
from seqmill.base.progress import console
from seqmill.reports.metric_format import by_set, shown
from seqmill.reports.result import Result
from seqmill.workflows.gc import GcResult
from seqmill.workflows.submit.jobs_api import JobState
from seqmill.workflows.sweep.driver import SweepResult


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


def print_table(rows: Sequence[Sequence[object]], alignments: str) -> None:
    """Print rows in columns. `alignments` has "<" or ">" for each column."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        columns = zip(row, alignments, widths, strict=True)
        print("  ".join(f"{cell:{align}{width}}" for cell, align, width in columns).rstrip())


def print_plan(result: Result) -> None:
    rows: list[Sequence[object]] = [("stage", "to compute", "reused", "why")]
    for name, stage in result.stages.items():
        to_compute = f"up to {stage.computed}" if stage.undecided else stage.computed
        rows.append((name, to_compute, stage.reused, result.why.get(name, "")))
    print_table(rows, "<>><")
    units = (each for stage in result.stages.values() for each in stage.units)
    by_file = Counter((u["step"], u["file"]) for u in units if "file" in u and not u["undecided"])
    if by_file:
        print()
        counts = [(step, count, PurePath(file).name) for (step, file), count in by_file.items()]
        print_table([("step", "chunks", "of"), *counts], "<><")


def print_funnel(sources: Sequence[dict[str, Any]]) -> None:
    """Print a row for each source, and a column for each rule that dropped a row."""
    reasons = [r.label for r in Reason if any(r.label in each["dropped"] for each in sources)]
    counts = [
        (s["source"], [s["read"], *(s["dropped"].get(r, 0) for r in reasons), s["kept"]])
        for s in sources
    ]
    if len(counts) > 1:
        counts.append(("all", [sum(c) for c in zip(*(row for _, row in counts), strict=True)]))
    rows = [
        (name, *(f"{n:,}" for n in row), f"{row[-1] / max(row[0], 1):.1%}") for name, row in counts
    ]
    print_table([("source", "read", *reasons, "kept", ""), *rows], "<" + ">" * (len(reasons) + 3))


def print_freed(freed: GcResult) -> None:
    rows = [(name, g["units"], f"{g['bytes'] / 1e6:,.1f}") for name, g in freed.groups.items()]
    if rows:
        print_table([("folder", "units", "MB"), *rows], "<>>")
    print(f"{'Would free' if freed.dry_run else 'Freed'} {freed.bytes / 1e6:,.1f} MB.", end=" ")
    print(f"Kept jobs: {', '.join(freed.jobs) or 'none'}. Running now: {freed.running}.")


def _print_scores(result: Result) -> None:
    sets = by_set(result.metrics)
    metrics = shown({name for scores in sets.values() for name in scores})
    rows = [
        (name, *(m.format(scores[m.name]) if m.name in scores else "" for m in metrics))
        for name, scores in sets.items()
    ]
    print()
    print_table([("set", *(m.title for m in metrics)), *rows], "<" + ">" * len(metrics))
    if result.signatures:
        print(f"BLEU signature: {result.signatures[f'{next(iter(sets))}.bleu']}")


def _print_against(changes: Mapping[str, Mapping[str, Any]]) -> None:
    rows = []
    for key, change in changes.items():
        name, _, metric = key.rpartition(".")
        before, after = (METRICS[metric].format(change[each]) for each in ("before", "after"))
        p_value = "" if change["p_value"] is None else format_p_value(change["p_value"])
        rows.append((name, before, after, p_value))
    print_table([("set", "gate.against", "this model", "p"), *rows], "<>>>")


def print_summary(result: Result, task: str, store: str | None) -> None:
    stages = [(n, s.computed, s.reused, f"{s.seconds:.1f}") for n, s in result.stages.items()]
    print_table([("stage", "computed", "reused", "seconds"), *stages], "<>>>")
    if rows := result.rows:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in rows.dropped.items())
        print(f"\nRead {rows.read:,} rows, kept {rows.kept:,}, dropped {reasons or 'none'}.")
    for name, overlap in result.overlap.items():
        if kept := overlap["overlap_kept"]:
            print(f"This model or an ancestor is trained on {kept:,} row(s) of {name}.")
        elif shared := overlap["overlap"]:
            print(
                f"{shared:,} row(s) of {name} also appeared in the training data, "
                "and were removed from it."
            )
    if result.metrics:
        _print_scores(result)
    flag = f" --store {shlex.quote(store)}" if store else ""
    if result.run_id:
        print(f"\nMLflow run {result.run_id}. To see it: {result.run_url or f'seqmill ui{flag}'}")
        print(f"For its page: seqmill report {result.run_id} -o report.html{flag}")
    if model := result.model:
        print(f"Model folder {model.path}")
        command = TASKS[task].command
        print(f"Registered. To use it: seqmill {command} {shlex.quote(model.uri)}{flag}")
    if gate := result.gate:
        print(f"{'Promoted' if gate.promoted else 'Not promoted'} to @{gate.alias}: {gate.reason}")
        if gate.against and gate.metrics:
            _print_against(gate.metrics)


def print_sweep(sweep: SweepResult, task: str, store: str | None) -> None:
    metric = METRICS[sweep.metric.removeprefix("valid.")]
    rows = [
        (
            " ".join(each.overrides),
            "" if each.score is None else metric.format(each.score),
            each.step or "",
            "best" if number == sweep.best else each.status,
        )
        for number, each in enumerate(sweep.trials)
    ]
    print_table([("trial", sweep.metric, "step", "status"), *rows], "<>><")
    print()
    print_summary(sweep.result, task, store)


def print_job(state: Mapping[str, Any]) -> None:
    fields = {**state, "run_id": None if state["run_url"] else state["run_id"]}
    print_table([(k, v) for k, v in fields.items() if v not in (None, "")], "<<")


def print_jobs(states: Sequence[JobState]) -> None:
    rows = [
        (e.job_id, e.status, e.command or "", e.name or "", e.started or "", e.run_url or "")
        for e in states
    ]
    print_table([("job", "status", "command", "name", "started", "MLflow run"), *rows], "<" * 6)


def print_findings(findings: Sequence[Mapping[str, str]]) -> None:
    rows = [(each["status"], each["where"], each["check"], each["message"]) for each in findings]
    print_table(rows, "<<<<")


def as_line(record: dict[str, Any]) -> str:
    """Return one of `show`'s records as tab-separated text."""
    fields = [f"{record['file']}:{record['line']}"] if "file" in record else []
    for name, value in record.items():
        if value is None:
            continue
        if name == "text":
            fields += value
        elif name == "tokens" and "text" not in record:
            fields.append(" ".join(value))
        elif name not in ("file", "line", "tokens"):
            fields.append(str(value))
    return "\t".join(fields)


def print_json(record: Mapping[str, Any]) -> None:
    print(json.dumps(record, ensure_ascii=False))
