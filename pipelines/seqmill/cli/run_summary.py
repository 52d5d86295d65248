"""The tables that `run` and `plan` print for people."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from seqcore.metrics.comparison import format_p_value
from seqcore.metrics.table import metric_named
from seqmill.base.addresses import without_commit
from seqmill.base.credentials import redact
from seqmill.cli.printing import print_table
from seqmill.config.gate import Decision
from seqmill.config.job import Job
from seqmill.reports.diagnosis import SHOW_COMMAND
from seqmill.reports.metric_format import (
    by_set,
    listed_once,
    repeated_valid_names,
    shown,
    signatures_by_set,
)
from seqmill.reports.result import Result


def _files_of(unit: Mapping[str, Any]) -> str:
    name = PurePath(unit["file"]).name
    return (
        f"a pack of {unit['files']:,} small files, the first being {name}"
        if "files" in unit
        else name
    )


def print_plan(result: Result) -> None:
    rows: list[Sequence[object]] = [("stage", "to compute", "reused", "why")]
    for name, stage in result.stages.items():
        to_compute = f"up to {stage.computed}" if stage.undecided else stage.computed
        rows.append((name, to_compute, stage.reused, result.why.get(name, "")))
    print_table(rows, "<>><")
    units = (each for stage in result.stages.values() for each in stage.units)
    decided = (each for each in units if "file" in each and not each["undecided"])
    if by_file := Counter((each["step"], each["file"], _files_of(each)) for each in decided):
        print()
        counts = [(step, count, files) for (step, _, files), count in by_file.items()]
        print_table([("step", "chunks", "of"), *counts], "<><")


def _print_scores(result: Result) -> None:
    sets = by_set(result.metrics)
    metrics = shown({name for scores in sets.values() for name in scores})
    rows = [
        (name, *(m.format(scores[m.name]) if m.name in scores else "" for m in metrics))
        for name, scores in sets.items()
    ]
    print()
    print_table([("set", *(m.title for m in metrics)), *rows], "<" + ">" * len(metrics))
    signed = {k: {"signatures": {"bleu": v["bleu"]}} for k, v in by_set(result.signatures).items()}
    for title, signature in signatures_by_set(signed):
        print(f"{title}: {signature}")


def _print_gate(gate: Decision, repeated: Sequence[str]) -> None:
    print(f"\n{'Promoted' if gate.promoted else 'Not promoted'} to @{gate.alias}: {gate.reason}")
    rivals = {
        without_commit(gate.against or ""): gate.against_metrics,
        f"version {gate.champion}": gate.metrics,
    }
    rows = []
    for rival, changes in rivals.items():
        for key, change in listed_once(changes, repeated).items():
            name, _, metric = key.rpartition(".")
            before, after = (metric_named(metric).format(change[x]) for x in ("before", "after"))
            p_value = "" if change["p_value"] is None else format_p_value(change["p_value"])
            rows.append((rival, name, before, after, p_value))
    if rows:
        print_table([("against", "set", "its score", "this model", "p"), *rows], "<<>>>")


def print_summary(
    result: Result, job: Job, store: str | None, job_words: Sequence[str] = ("JOB",)
) -> None:
    """`job_words` are the job file and the overrides, for the commands that a diagnosis gives."""
    repeated = repeated_valid_names(job.flat())
    once = {
        key: listed_once(getattr(result, key), repeated)
        for key in ("metrics", "signatures", "overlap")
    }
    result = replace(result, **once)  # type: ignore[arg-type]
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
        command = job.task_spec.command
        print(f"Registered. To use it: seqmill {command} {shlex.quote(model.uri)}{flag}")
    if result.gate:
        _print_gate(result.gate, repeated)
    show = f"seqmill show {shlex.join(map(redact, job_words))}{flag}"
    for each in result.diagnosis:
        print(f"\nDiagnosis: {each.message.replace(SHOW_COMMAND, show)}")
