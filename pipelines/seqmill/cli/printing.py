"""Results as text for people."""

import shlex
from collections.abc import Sequence
from typing import Any

from seqmill.result import Result

_SCORE_TITLES = {
    "perplexity": "perplexity",
    "bleu": "BLEU",
    "chrf": "chrF",
    "tokenized_bleu": "tokenized BLEU",
}


def _print_table(rows: Sequence[Sequence[object]], alignments: str) -> None:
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
    _print_table(rows, "<>><")


def print_summary(result: Result, store: str | None) -> None:
    stages = [(n, s.computed, s.reused, f"{s.seconds:.1f}") for n, s in result.stages.items()]
    _print_table([("stage", "computed", "reused", "seconds"), *stages], "<>>>")
    if rows := result.rows:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in rows.dropped.items())
        print(f"\nRead {rows.read:,} rows, kept {rows.kept:,}, dropped {reasons or 'none'}.")
    if metrics := result.metrics:
        present = {key.rpartition(".")[2] for key in metrics}
        kinds = {kind: title for kind, title in _SCORE_TITLES.items() if kind in present}
        scores = [
            (name, *(f"{metrics[f'{name}.{kind}']:.2f}" for kind in kinds))
            for name in dict.fromkeys(key.rpartition(".")[0] for key in metrics)
        ]
        print()
        _print_table([("set", *kinds.values()), *scores], "<" + ">" * len(kinds))
        print(f"BLEU signature: {result.signatures[f'{scores[0][0]}.bleu']}")
    flag = f" --store {shlex.quote(store)}" if store else ""
    if result.run_id:
        print(f"\nMLflow run {result.run_id}. To see it: seqmill ui{flag}")
    if model := result.model:
        print(f"Model folder {model.path}")
        print(f"Registered. To use it: seqmill translate {shlex.quote(model.uri)}{flag}")


def as_line(record: dict[str, Any]) -> str:
    """Return one of `show`'s records as tab-separated text."""
    fields = [f"{record['file']}:{record['line']}"] if "file" in record else []
    for name, value in record.items():
        if name == "text":
            fields += value
        elif name == "tokens" and "text" not in record:
            fields.append(" ".join(value))
        elif name not in ("file", "line", "tokens"):
            fields.append(str(value))
    return "\t".join(fields)
