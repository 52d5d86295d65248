"""The labels of the training rows: those of each shard (map), and then all together."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow.compute as pc

from seqcore.errors import InputError
from seqcore.lexicon import LABELS_FILE, read_labels, write_labels
from seqmill.runner import Runner, Step
from seqmill.stages.clean import Cleaned
from seqmill.stages.filter import Filtered, KeptRows
from seqmill.store import Facts, Output, Stored

MOST_LABELS = 50_000
_FEWEST_ROWS_TO_JUDGE = 20
_FIX = "Name the text's column and then the label's in the source's `columns`."


def collect(folder: Path, kept: KeptRows, is_tagged: bool) -> Facts:
    side = kept.read()[1][-1]
    found = side.dictionary.filter(side.counts() > 0) if is_tagged else pc.unique(side.text())
    write_labels(folder / LABELS_FILE, found.to_pylist())
    return {"labels": len(side.rows.values) if is_tagged else len(side)}


def join(folder: Path, parts: Sequence[Output]) -> Facts:
    labels: set[str] = set()
    for each in parts:
        labels.update(read_labels(each.path / LABELS_FILE))
        if len(labels) > MOST_LABELS:
            raise InputError(f"The training rows have over {MOST_LABELS:,} labels. {_FIX}")
    uses, first = sum(each.facts["labels"] for each in parts), min(labels)[:60]
    if len(labels) == 1:
        raise InputError(f"Every training row has the label {first!r}. {_FIX}")
    if uses >= _FEWEST_ROWS_TO_JUDGE and len(labels) > 0.9 * uses:
        raise InputError(f"Hardly any label is used twice; one is {first!r}. {_FIX}")
    write_labels(folder / LABELS_FILE, labels)
    return {"labels": len(labels)}


COLLECT = Step("vocab.labels", 1, collect)
JOIN = Step("vocab.all_labels", 1, join)


def run(runner: Runner, cleaned: Cleaned, filtered: Filtered, is_tagged: bool) -> Stored:
    calls = [{"kept": kept, "is_tagged": is_tagged} for kept in filtered.kept]
    return runner.one(JOIN, parts=runner.map(COLLECT, calls, cleaned.origins)).file(LABELS_FILE)
