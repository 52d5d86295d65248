"""Collects the labels of the training rows, and checks the valid and test sets against them."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.base.errors import InputError
from seqcore.inference.tagger import split_tags
from seqcore.inference.text_processor import LABELS_FILE, read_labels, write_labels
from seqcore.text.cleaning import clean_labels
from seqcore.text.columns import text_array
from seqcore.tokenizers.config import SplitterConfig
from seqcore.tokenizers.learning import count_tokens
from seqcore.tokenizers.vocabulary import count_table, sum_counts
from seqmill.engine.exchange import Parts, merge_down
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, side_columns, write_table
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.filter.results import Filtered, KeptRows
from seqmill.stages.filter.settings import SPLITS
from seqmill.stages.vocab.counts import COUNTS
from seqmill.store import StoredFolder, StoredPath, UnitMetadata, local_paths

log = logging.getLogger(__name__)

MAX_LABELS = 50_000
_FEWEST_ROWS_TO_JUDGE, _MAX_LISTED = 20, 8
_FIX = "Name the text's column and then the label's in the source's `columns`."


def _listed(labels: Sequence[str]) -> str:
    shown = ", ".join(repr(each[:40]) for each in labels[:_MAX_LISTED])
    return f"{shown} and others" if len(labels) > _MAX_LISTED else shown


def count(folder: Path, kept: KeptRows, is_tagged: bool) -> None:
    side = kept.read()[1][-1]
    if is_tagged:
        counts = count_tokens(side, SplitterConfig())
    else:
        counts = sum_counts([count_table(side.text(), np.ones(len(side)))])
    write_table(folder / COUNTS, counts)


def _sum_of(parts: Parts) -> pa.Table:
    counts = count_table(text_array([]), np.empty(0))
    for path in parts.paths():
        counts = sum_counts([counts, read_table(path)])
        if len(counts) > MAX_LABELS:
            raise InputError(f"The training rows have over {MAX_LABELS:,} labels. {_FIX}")
    return counts


def add_up(folder: Path, parts: Parts) -> None:
    write_table(folder / COUNTS, _sum_of(parts))


def join(folder: Path, parts: Parts) -> UnitMetadata:
    counts = _sum_of(parts)
    labels = counts["token"].to_pylist()
    uses, first = counts["count"].to_numpy().sum(), min(labels)[:60]
    if len(labels) == 1:
        raise InputError(f"Every training row has the label {first!r}. {_FIX}")
    if uses >= _FEWEST_ROWS_TO_JUDGE and len(labels) > 0.9 * uses:
        raise InputError(f"Hardly any label is used twice; one is {first!r}. {_FIX}")
    write_labels(folder / LABELS_FILE, sorted(labels))
    spellings = Counter(label.casefold() for label in labels)
    alike = sorted(
        (x for x in labels if spellings[x.casefold()] > 1), key=lambda x: (x.casefold(), x)
    )
    return {"labels": len(labels), "some": _listed(sorted(labels)), "alike": _listed(alike)}


def compare(
    folder: Path, labels: StoredPath, parts: Sequence[StoredPath], is_tagged: bool
) -> UnitMetadata:
    """Count a set's labels, and how many of them no training row has."""
    counts: Counter[str] = Counter()
    for path in local_paths(parts):
        raw = side_columns(read_table(path), "raw")[-1].to_pylist()
        counts.update(chain(*split_tags(raw)) if is_tagged else filter(None, clean_labels(raw)))
    unseen = sorted(counts.keys() - read_labels(labels.path))
    return {
        "labels": counts.total(),
        "unseen": sum(map(counts.__getitem__, unseen)),
        "some": _listed(unseen),
    }


COUNT = Step("vocab.labels", 2, count)
ADD_UP = Step("vocab.sum_labels", 1, add_up)
JOIN = Step("vocab.all_labels", 2, join)
COMPARE = Step("vocab.unseen_labels", 1, compare)


def _report(joined: StoredFolder, compared: Mapping[str, StoredFolder]) -> None:
    if not joined.digest:  # A plan does not know the labels yet.
        return
    log.info("Training has %d labels: %s.", joined.metadata["labels"], joined.metadata["some"])
    if alike := joined.metadata["alike"]:
        log.warning("Some labels differ only in case, and count as different: %s.", alike)
    for split, unit in compared.items():
        if not (unseen := unit.metadata.get("unseen")):
            continue
        total, some = unit.metadata["labels"], unit.metadata["some"]
        problem = f"{unseen:,} of {total:,} {split} labels are none of training's, such as {some}."
        if split == "valid" and unseen == total:
            raise InputError(f"{problem} Spell them as training does: {joined.metadata['some']}.")
        log.warning("%s No model can predict them.", problem)


def run(runner: Runner, cleaned: Cleaned, filtered: Filtered, is_tagged: bool) -> StoredPath:
    calls = [{"kept": kept, "is_tagged": is_tagged} for kept in filtered.kept]
    counts = [unit.file(COUNTS) for unit in runner.map(COUNT, calls, cleaned.origins)]
    joined = runner.one(JOIN, parts=merge_down(runner, ADD_UP, counts, COUNTS))
    labels = joined.file(LABELS_FILE)
    sets = {s: [part.rows for part in filtered.parts(s)] for s in SPLITS if filtered.parts(s)}
    calls = [{"labels": labels, "parts": parts, "is_tagged": is_tagged} for parts in sets.values()]
    _report(joined, dict(zip(sets, runner.map(COMPARE, calls), strict=True)))
    return labels
