"""The commands that measure and explain: evaluate, compare, report, lineage and models."""

import json
import logging
import shutil
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from seqcore.base.paths import write_whole
from seqmill.base.json_values import JsonDict
from seqmill.cli.model_input import chosen
from seqmill.cli.printing import print_json, print_table
from seqmill.reports import lineage as origins
from seqmill.reports import metric_format
from seqmill.reports.metric_format import TITLES, figure
from seqmill.workflows import evaluate as evaluation

log = logging.getLogger(__name__)

_SENTENCES_ON_A_TERMINAL = 3


def _print_evaluation(found: JsonDict) -> None:
    names = list(found["signatures"])
    rows = [
        (TITLES[m], figure(m, found[m]), metric_format.interval(m, found["intervals"].get(m)), text)
        for m, text in found["signatures"].items()
    ]
    print_table([("", "score", "95% interval", "signature"), *rows], "<>><")
    buckets = [
        (metric_format.words(each), f"{each['lines']:,}", *(figure(m, each[m]) for m in names))
        for each in found["by_length"]
    ]
    print()
    print_table([("words", "lines", *map(TITLES.get, names)), *buckets], "<>" + ">" * len(names))
    print()
    for fault, lines in found["faulty_lines"].items():
        some = f", such as line {', '.join(map(str, lines[:5]))}" if lines else ""
        print(f"{len(lines):,} {metric_format.FAULTS[fault]}{some}")
    if "copied" not in found["faults"]:
        print("With --source, copied lines and lost numbers are counted too.")


def evaluate(options: Namespace) -> None:
    names = "ref", "hyp", "source", "language", "lowercase", "tokenizer", "ter", "beam", "encoding"
    given = chosen(options, *names, "chrf_plus_plus", "store")
    with tempfile.TemporaryDirectory() as scratch:
        if options.hyp == "-":
            given["hyp"] = Path(scratch, "stdin")
            with given["hyp"].open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
        found = evaluation.evaluate(options.model, **given)
    print_json(found) if options.json else _print_evaluation(found)


def _shown(value: object) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)


def _line(text: str) -> str:
    """A corpus must not steer the terminal."""
    return "".join(" " if each < " " or "\x7f" <= each <= "\x9f" else each for each in text)


def _print_sentences(name: str, found: JsonDict) -> None:
    metric = found["metric"]
    counts = f"{found['better']:,} of {found['lines']:,} rows are better by {TITLES[metric]}"
    print(f"\nIn {name}, {counts}, and {found['worse']:,} worse.")
    for end in ("gained", "lost"):
        for row in found[end][:_SENTENCES_ON_A_TERMINAL]:
            moved = metric_format.interval(metric, [row["before"], row["after"]])
            print(f"Row {row['line']} {end}: {moved}")
            for key in filter(row.get, ("source", "reference", "output_before", "output_after")):
                print(f"  {key.removeprefix('output_'):9}  {_line(row[key])}")


def _print_comparison(found: JsonDict) -> None:
    changed = [(key, *map(_shown, each.values())) for key, each in found["settings"].items()]
    if changed:
        print_table([("setting", "before", "after"), *changed], "<<<")
    else:
        print("The settings are the same.")
    data = found["data"]
    print(
        "",
        *metric_format.corpus_changes(data),
        *metric_format.vocabulary_changes(data),
        "",
        sep="\n",
    )
    counts = {"read": data["rows"]["read"], **data["rows"]["dropped"], "kept": data["rows"]["kept"]}
    rows = [(k, *"{before:,} {after:,} {change:+,}".format(**v).split()) for k, v in counts.items()]
    print_table([("rows", "before", "after", "change"), *rows], "<>>>")
    scores = [
        (
            *(name, TITLES[m], figure(m, each["before"]), figure(m, each["after"])),
            *(figure(m, each["change"], "+"), metric_format.interval(m, each["interval"], "+")),
            *(metric_format.p_value(each["p_value"]), metric_format.verdict(m, each)),
        )
        for name, own in metric_format.by_set(found["metrics"]).items()
        for m, each in own.items()
    ]
    print()
    head = "set", "metric", "before", "after", "change", "95% interval", "p", ""
    print_table([head, *scores], "<<>>>>><")
    for name, each in found["sentences"].items():
        _print_sentences(name, each)


def compare(options: Namespace) -> None:
    from seqmill.workflows import compare as runs

    found = runs.compare(options.before, options.after, output=options.output, store=options.store)
    print_json(found) if options.json else _print_comparison(found)
    for each in found["warnings"]:
        log.warning("%s", each)
    if options.output:
        log.info("Wrote %s.", options.output)


def report(options: Namespace) -> None:
    from seqmill.workflows import compare as runs

    runs.report(options.run, options.output, store=options.store)
    print_json({"path": options.output}) if options.json else print(f"Wrote {options.output}.")


def _print_lineage(found: JsonDict) -> None:
    code = "{version}, code {code}".format(**found["seqmill"])
    about = {"model": found["uri"], "run": found["run_id"], "seqmill": code}
    about |= {"weights": found["weights_sha256"], **found["parents"], **found["user_code"]}
    print_table(list(about.items()), "<<")
    files = [
        (each["split"], f"{file['lines']:,}", file["sha256"], file["file"])
        for each in found["sources"]
        for file in each["files"]
    ]
    print()
    print_table([("split", "lines", "SHA-256", "file"), *files], "<><<")
    tables: dict[str, list[str]] = {}
    for key, value in found["settings"].items():
        table, _, name = key.rpartition(".")
        if table != "data" or not isinstance(value, list):  # The sources are above.
            tables.setdefault(table or "job", []).append(f"{name}={_shown(value)}")
    print()
    print_table([(table, " ".join(own)) for table, own in tables.items()], "<<")


def lineage(options: Namespace) -> None:
    found = origins.lineage(options.model, store=options.store)
    if options.output:
        write_whole(options.output, [found["job"].encode()], options.overwrite)
    print_json(found) if options.json else _print_lineage(found)
    if options.output:
        log.info("Wrote %s, which makes this model again.", options.output)
    elif not options.json:
        log.info("For a job file that makes it again, add: -o again.toml")


def _uses(found: JsonDict) -> str:
    how = (" of its ".join([use["split"], *use["through"][::-1]]) for use in found.get("uses", ()))
    return ", ".join(dict.fromkeys(how))


def models(options: Namespace) -> None:
    listed = origins.list_models(trained_on=options.trained_on, store=options.store)
    if options.json:
        for each in listed:
            print_json(each)
    elif listed:
        rows = [
            (e["uri"], ", ".join(e["aliases"]), e["gate_decision"] or "", e["run_id"], _uses(e))
            for e in listed
        ]
        head = "model", "aliases", "gate", "run", "used in" * bool(options.trained_on)
        print_table([head, *rows], "<" * 5)
    if not listed:
        log.info("No registered model %s.", "comes from that" if options.trained_on else "is there")
