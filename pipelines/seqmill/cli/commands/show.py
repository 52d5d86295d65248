"""The `show` command, which looks into a job's data."""

import logging
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from itertools import chain, islice
from typing import Any

from seqcore.text.filters.reasons import Reason
from seqmill.cli.arguments import given_flags
from seqmill.cli.printing import print_json, print_table
from seqmill.config.job_file import load_job
from seqmill.workflows import show as show_workflow

log = logging.getLogger(__name__)

_ROWS_ON_A_TERMINAL = 20


def _title(source: dict[str, Any]) -> str:
    directions = " and ".join(source.get("directions", ()))
    return f"{source['source']}, {directions}" if directions else str(source["source"])


def _print_funnel(sources: Sequence[dict[str, Any]]) -> None:
    """Print a row for each source, and a column for each rule that dropped a row."""
    reasons = [r.label for r in Reason if any(r.label in each["dropped"] for each in sources)]
    counts = [
        (_title(s), [s["read"], *(s["dropped"].get(r, 0) for r in reasons), s["kept"]])
        for s in sources
    ]
    if len(counts) > 1:
        counts.append(("all", [sum(c) for c in zip(*(row for _, row in counts), strict=True)]))
    rows = [
        (name, *(f"{n:,}" for n in row), f"{row[-1] / max(row[0], 1):.1%}") for name, row in counts
    ]
    print_table([("source", "read", *reasons, "kept", ""), *rows], "<" + ">" * (len(reasons) + 3))


def _as_line(record: dict[str, Any]) -> str:
    """Return one of `show`'s records as tab-separated text."""
    fields = [f"{record['file']}:{record['line']}"] if "file" in record else []
    for name, value in record.items():
        if value is None:
            continue
        if name == "text":
            fields += value
        elif name == "languages" or (name == "tokens" and "text" not in record):
            fields.append(" ".join(value))
        elif name not in ("file", "files", "line", "tokens"):
            fields.append(str(value))
    return "\t".join(fields)


def show(options: Namespace) -> None:
    job = load_job(options.job, options.overrides)
    keywords = given_flags(options, "split", "reason", "side", "order", "store")
    records = show_workflow.show(job, options.view, options.place, **keywords)
    is_limited = sys.stdout.isatty() and options.view != "funnel"
    limit = options.limit or (_ROWS_ON_A_TERMINAL if is_limited else None)
    with redirect_stdout(sys.stderr):  # Missing stages run while the first record is made.
        first = list(islice(records, 1))
    if options.view == "funnel" and not options.json:
        _print_funnel([*first, *records])
        return
    for record in islice(chain(first, records), limit):
        print_json(record) if options.json else print(_as_line(record))
    if not options.limit and next(records, None):
        log.info("There are more. Use --limit, or send the output to a file or a pipe.")
