"""The commands that measure and explain: evaluate, compare, report and lineage."""

import logging
import re
import shutil
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from seqcore.base.errors import InputError
from seqcore.base.paths import write_atomically
from seqcore.metrics.comparison import format_p_value
from seqcore.metrics.metric import Metric
from seqcore.metrics.table import METRICS
from seqmill.base.json_values import JsonDict
from seqmill.cli.arguments import given_flags
from seqmill.cli.printing import print_json, print_table
from seqmill.config.data import SOURCE_LISTS
from seqmill.reports import lineage as origins
from seqmill.reports.differences import describe_corpora, describe_vocabularies, format_setting
from seqmill.reports.metric_format import (
    FAULTS,
    by_set,
    format_bucket,
    format_range,
    listed_once,
    shown,
    verdict,
)
from seqmill.workflows import evaluate as evaluation

log = logging.getLogger(__name__)

_ROWS_ON_A_TERMINAL = 3


def _print_evaluation(scores: JsonDict) -> None:
    metrics, intervals, signatures = shown(scores), scores["intervals"], scores["signatures"]
    rows = [
        (
            metric.title,
            metric.format(scores[metric.name]),
            format_range(metric, intervals.get(metric.name)),
            signatures.get(metric.name, ""),
        )
        for metric in metrics
    ]
    print_table([("", "score", "95% interval", "signature"), *rows], "<>><")
    buckets = [
        (format_bucket(each), f"{each['lines']:,}", *(m.format(each[m.name]) for m in metrics))
        for each in scores["by_length"]
    ]
    print()
    head = "words", "lines", *(metric.title for metric in metrics)
    print_table([head, *buckets], "<>" + ">" * len(metrics))
    print()
    for fault, lines in scores["faulty_lines"].items():
        examples = (
            f", such as line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:5]))}"
            if lines
            else ""
        )
        print(f"{len(lines):,} {FAULTS[fault]}{examples}")
    if "copied" not in scores["faults"]:
        print("With --source, copied lines and wrong numbers are counted too.")


def evaluate(options: Namespace) -> None:
    names = "ref", "hyp", "source", "language", "lowercase", "tokenizer", "ter", "beam", "encoding"
    given = given_flags(options, *names, "chrf_plus_plus", "store")
    given |= given_flags(options, "source_language", "target_language", "prompt")
    if unnamed := [each for each in options.metric if "=" not in each]:
        raise InputError(f"--metric {unnamed[0]} needs a name, as in mine={unnamed[0]}.")
    given["metrics"] = dict(each.partition("=")[::2] for each in options.metric)
    with tempfile.TemporaryDirectory() as scratch:
        if options.hyp == "-":
            given["hyp"] = Path(scratch, "stdin")
            with given["hyp"].open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
        scores = evaluation.evaluate(options.model, **given)
    print_json(scores) if options.json else _print_evaluation(scores)


def _without_controls(text: str) -> str:
    """Blank out control characters, so that a corpus cannot send commands to the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _print_row_changes(name: str, changes: JsonDict) -> None:
    metric = METRICS[changes["metric"]]
    counts = f"{changes['better']:,} of {changes['lines']:,} rows are better by {metric.title}"
    print(f"\nIn {name}, {counts}, and {changes['worse']:,} worse.")
    for end in ("gained", "lost"):
        for row in changes[end][:_ROWS_ON_A_TERMINAL]:
            print(f"Row {row['line']} {end}: {format_range(metric, [row['before'], row['after']])}")
            for key in filter(row.get, ("source", "reference", "output_before", "output_after")):
                print(f"  {key.removeprefix('output_'):9}  {_without_controls(row[key])}")


def _score_cells(metric: Metric, change: JsonDict) -> list[str]:
    return [
        metric.title,
        metric.format(change["before"]),
        metric.format(change["after"]),
        metric.format(change["change"], "+"),
        format_range(metric, change["interval"], "+"),
        format_p_value(change["p_value"]),
        verdict(metric, change),
    ]


def _print_comparison(comparison: JsonDict) -> None:
    data, settings, repeated = (comparison[key] for key in ("data", "settings", "same_as_valid"))
    if changed := [(key, *map(format_setting, each.values())) for key, each in settings.items()]:
        print_table([("setting", "before", "after"), *changed], "<<<")
    else:
        print("The settings are the same.")
    print("", *describe_corpora(data), *describe_vocabularies(data), "", sep="\n")
    counts = {"read": data["rows"]["read"], **data["rows"]["dropped"], "kept": data["rows"]["kept"]}
    rows = [(k, *"{before:,} {after:,} {change:+,}".format(**v).split()) for k, v in counts.items()]
    print_table([("rows", "before", "after", "change"), *rows], "<>>>")
    scores = [
        (name, *_score_cells(metric, changes[metric.name]))
        for name, changes in by_set(listed_once(comparison["metrics"], repeated)).items()
        for metric in shown(changes)
    ]
    print()
    head = "set", "metric", "before", "after", "change", "95% interval", "p", ""
    print_table([head, *scores], "<<>>>>><")
    for name, changes in listed_once(comparison["sentences"], repeated).items():
        _print_row_changes(name, changes)


def compare(options: Namespace) -> None:
    from seqmill.workflows.compare import compare  # It imports MLflow, which is slow.

    comparison = compare(options.before, options.after, output=options.output, store=options.store)
    print_json(comparison) if options.json else _print_comparison(comparison)
    for warning in comparison["warnings"]:
        log.warning("%s", warning)
    if options.output:
        log.info("Wrote %s.", options.output)


def report(options: Namespace) -> None:
    from seqmill.workflows.compare import report

    report(options.run, options.output, store=options.store)
    print_json({"path": options.output}) if options.json else print(f"Wrote {options.output}.")


def _print_lineage(model: JsonDict) -> None:
    code = "{version}, code {code}".format(**model["seqmill"])
    about = {"model": model["uri"], "run": model["run_id"], "seqmill": code}
    about |= {"weights": model["weights_sha256"], **model["parents"], **model["user_code"]}
    print_table(list(about.items()), "<<")
    files = [
        (each["split"], f"{file['lines']:,}", file["sha256"], file["file"])
        for each in model["sources"]
        for file in each["files"]
    ]
    print()
    print_table([("split", "lines", "SHA-256", "file"), *files], "<><<")
    tables: dict[str, list[str]] = {}
    for key, value in model["settings"].items():
        table, _, name = key.rpartition(".")
        if table != "data" or name not in SOURCE_LISTS:  # The sources are shown above.
            tables.setdefault(table or "job", []).append(f"{name}={format_setting(value)}")
    print()
    print_table([(table, " ".join(keys)) for table, keys in tables.items()], "<<")


def lineage(options: Namespace) -> None:
    model = origins.lineage(options.model, store=options.store)
    if options.output:
        write_atomically(options.output, [model["job"].encode()], options.overwrite)
    print_json(model) if options.json else _print_lineage(model)
    if options.output:
        log.info("Wrote %s, which makes this model again.", options.output)
    elif not options.json:
        log.info("For a job file that makes it again, add: -o again.toml")
