"""The `show` command, which looks into a job's data."""

import logging
import math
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
from seqmill.workflows.show import views as show_workflow

log = logging.getLogger(__name__)

_ROWS_ON_A_TERMINAL = 20
_BAR_WIDTH, _EXAMPLE_WIDTH = 12, 60
_EXPLANATION = ("rule", "side", "language", "value", "limit")
# What a rule has found, by the end of its key.
_PHRASES = {
    **dict.fromkeys(("min_words", "max_words"), "{side} has {value} word(s)"),
    **dict.fromkeys(
        ("max_word_ratio", "max_char_ratio"), "{side} is longer, by an adjusted ratio of {value}"
    ),
    **dict.fromkeys(("drop_garbled", "drop_markup", "drop_matching"), '{side} has "{value}"'),
    **dict.fromkeys(("min_score", "min", "keep"), "the score is {value}"),
    "max_chars": "{side} has {value} characters",
    "max_word_chars": "{side} has a word of {value} characters",
    "min_letter_share": "letters make up {value} of {side}",
    "min_script_share": "{value} of the letters of {side} are in its script",
    "max_copied_share": "the share of copied words in {side} is {value}",
    "max_repeats": "{side} repeats a phrase",
    "drop_keyword_lists": "{side} is a list",
    "drop_number_mismatches": "only {side} has the number(s) {value}",
    "drop_code_mismatches": 'only {side} has "{value}"',
    "drop_wrong_language": "the {side} side is in another language",
    "drop_omissions": "{side} {value}",
}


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


def _print_histogram(histogram: dict[str, Any]) -> None:
    bins, languages = histogram["bins"], " and ".join(histogram["languages"])
    print(f"{histogram['score']} of {histogram['source']}, {languages}")
    most, rows = max(max(each["rows"] for each in bins), 1), []
    for each in bins:
        texts = (each["example"] or {}).get("text", ())
        bar = "█" * math.ceil(_BAR_WIDTH * each["rows"] / most)
        example = " | ".join(text[:_EXAMPLE_WIDTH] for text in texts)
        rows.append(
            (f"{each['low']:.12g}", f"{each['rows']:,}", f"{each['dropped']:,}", bar, example)
        )
    print_table([("from", "rows", "dropped", "", "for example"), *rows], ">>><<")
    print()


def _digits_to_tell_apart(value: object, limit: float | None) -> int:
    """Return 4, or more if the value would then look like its limit, and so seem to pass."""
    if not isinstance(value, float) or limit is None:
        return 4
    return next((n for n in range(4, 18) if f"{value:.{n}g}" != f"{limit:.{n}g}"), 4)


def _why(record: dict[str, Any]) -> str:
    """Say what broke a rule, as in "filter.max_words: de has 300 words (limit 250)"."""
    rule, value, limit = record["rule"], record["value"], record["limit"]
    side, value = record["language"] or "it", "missing" if value is None else value
    if not rule:
        return f"{side} is empty" if record["language"] else ""
    digits = _digits_to_tell_apart(value, limit)
    shown = f"{value:.{digits}g}" if isinstance(value, float) else value
    phrase = _PHRASES.get(rule.rpartition(".")[2], "")
    why = f"{rule}: {phrase.format(side=side, value=shown)}" if phrase else rule
    return why if limit is None else f"{why} (limit {limit:.{max(digits, 6)}g})"


def _as_line(record: dict[str, Any]) -> str:
    """Return one of `show`'s records as tab-separated text."""
    fields = [f"{record['file']}:{record['line']}"] if "file" in record else []
    for name, value in record.items():
        if value is None or name in _EXPLANATION:
            continue
        if name == "text":
            fields += value
        elif name == "scores":
            fields += (f"{score:.6g}" for score in value.values())
        elif name == "languages" or (name == "tokens" and "text" not in record):
            fields.append(" ".join(value))
        elif name not in ("file", "files", "line", "tokens"):
            fields.append(str(value))
    return "\t".join([*fields, why] if "rule" in record and (why := _why(record)) else fields)


def show(options: Namespace) -> None:
    job = load_job(options.job, options.overrides)
    keywords = given_flags(options, "split", "reason", "side", "order", "store")
    records = show_workflow.show(job, options.view, options.place, **keywords)
    is_limited = sys.stdout.isatty() and options.view not in ("funnel", "histograms")
    limit = options.limit or (_ROWS_ON_A_TERMINAL if is_limited else None)
    with redirect_stdout(sys.stderr):  # Missing stages run while the first record is made.
        first = list(islice(records, 1))
    if options.view == "funnel" and not options.json:
        _print_funnel([*first, *records])
        return
    for record in islice(chain(first, records), limit):
        if options.json:
            print_json(record)
        elif options.view == "histograms":
            _print_histogram(record)
        else:
            print(_as_line(record))
    if not options.limit and next(records, None):
        log.info("There are more. Use --limit, or send the output to a file or a pipe.")
