"""Chooses the rows of the first training source that become the valid and test sets.

The parity of a source text's hash decides its split, and the lowest hashes are taken first. So all
translations of a sentence land in the same split, whatever the order and chunking of the rows.
Training loses each row that matches a chosen one, so a text that many rows share is never chosen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.hashing import hash_together
from seqmill.engine.runner import Step
from seqmill.engine.tables import read_table, write_table
from seqmill.stages.filter.seen_rows import SeenRows, seen_by_any
from seqmill.stages.filter.settings import SPLITS
from seqmill.stages.filter.text_hashes import MatchRule
from seqmill.store import StoredPath, UnitMetadata

CHOSEN = "chosen.arrow"
DEFAULT_ROWS = 1000
# A set gets at most one in this many of the source's rows: by default, and with `data.holdout`.
_DEFAULT_SHARE, _MAX_SHARE = 10, 4
# At most one in this many rows is dropped for matching a set, in the same two cases.
_DEFAULT_LOSS_SHARE, _MAX_LOSS_SHARE = 10, 5
_MAX_LOST_PER_SENTENCE = 20
# A source with fewer rows gets no sets by default: they would cost too much and tell too little.
_MIN_SOURCE_ROWS = 100
_MIN_SET_ROWS = 5
_CANDIDATES_PER_ROW = 10

_ORDER = [(name, "ascending") for name in ("source", "target", "chunk", "row")]


@dataclass(frozen=True)
class _Limits:
    splits: Sequence[str]
    size: int  # The rows wanted in each set.
    lost_rows: int  # How many training rows may be dropped for matching each set.


def match_rule_of(chosen: pa.Table) -> MatchRule:
    return MatchRule[chosen.schema.metadata[b"match"].decode()]


def _candidates(
    keys: Sequence[StoredPath], count: int, avoided: Sequence[SeenRows], match: MatchRule
) -> pa.Table:
    """Return the unseen rows with the lowest source hashes, with one chunk in memory at a time."""
    lowest = None
    for index, file in enumerate(keys):
        rows = read_table(file.path)
        rows = rows.append_column("chunk", pa.array(np.full(len(rows), index)))
        if lowest is not None and len(lowest) >= count:
            rows = rows.filter(pc.less_equal(rows["source"], lowest["source"][-1]))
        rows = rows.filter(~seen_by_any(avoided, rows, match))
        lowest = (rows if lowest is None else pa.concat_tables([lowest, rows])).sort_by(_ORDER)
        if len(lowest) > count:  # Keep all rows of the last sentence, even beyond `count`.
            lowest = lowest.filter(pc.less_equal(lowest["source"], lowest["source"][count - 1]))
    return lowest


def _key_columns(rows: pa.Table, match: MatchRule) -> list[np.ndarray]:
    """Return the keys of the source, of the target, and of the two together."""
    sides = [rows[match.value[side]].to_numpy() for side in (0, -1)]
    return [*sides, hash_together(sides)]


def _rows_sharing(candidates: pa.Table, keys: Sequence[StoredPath], match: MatchRule) -> np.ndarray:
    """Count, in the whole source, the rows with each of a candidate's `_key_columns`."""
    wanted = [np.unique_inverse(each) for each in _key_columns(candidates, match)]
    counts = np.zeros((len(wanted), len(candidates)), np.int64)
    for file in keys:
        columns = _key_columns(read_table(file.path), match)
        for totals, column, (values, places) in zip(counts, columns, wanted, strict=True):
            hits = pc.index_in(column, value_set=pa.array(values)).drop_null().to_numpy()
            totals += np.bincount(hits, minlength=len(values))[places]
    return counts


def _sentences(candidates: pa.Table) -> Iterator[range]:
    starts = np.unique(candidates["source"].to_numpy(), return_index=True)[1]
    return (range(*ends) for ends in pairwise([*starts.tolist(), len(candidates)]))


def _pick(
    keys: Sequence[StoredPath], limits: _Limits, avoided: Sequence[SeenRows], match: MatchRule
) -> pa.Table:
    """Fill the sets a sentence at a time, in hash order, skipping sentences that cost too much."""
    candidates = _candidates(keys, max(limits.size, 1) * _CANDIDATES_PER_ROW, avoided, match)
    sources, targets, _ = (each.tolist() for each in _key_columns(candidates, match))
    by_source, by_target, by_both = _rows_sharing(candidates, keys, match).tolist()
    parities = (candidates["source"].to_numpy() % 2).tolist()
    picked: dict[str, list[int]] = {split: [] for split in limits.splits}
    lost, split_of_text = dict.fromkeys(picked, 0), dict[tuple[str, int], str]()
    for rows in _sentences(candidates):
        split, first = SPLITS[parities[rows[0]]], rows[0]
        if split not in picked or len(picked[split]) >= limits.size:
            continue
        # For each of the sentence's texts, the rows that training would lose by matching it.
        costs = {("target", targets[row]): by_target[row] - by_both[row] for row in rows}
        costs["source", sources[first]] = by_source[first]
        cost = sum(count for key, count in costs.items() if key not in split_of_text) - len(rows)
        if (
            len(picked[split]) + len(rows) <= 2 * limits.size
            and cost <= min(_MAX_LOST_PER_SENTENCE, limits.lost_rows - lost[split])
            and all(split_of_text.get(key, split) == split for key in costs)
        ):
            picked[split] += rows
            lost[split] += cost
            split_of_text |= dict.fromkeys(costs, split)
    places = np.array([row for rows in picked.values() for row in rows], np.int64)
    splits = pa.array([split for split, rows in picked.items() for _ in rows], pa.string())
    chosen = candidates.take(places).append_column("split", splits)
    return chosen.replace_schema_metadata({"match": match.name})


def _smallest_set(chosen: pa.Table, splits: Sequence[str]) -> int:
    return min(map(chosen["split"].to_pylist().count, splits))


def choose(
    folder: Path,
    keys: Sequence[StoredPath],
    splits: Sequence[str],
    rows: int | None,
    drops_overlap: bool,
    avoided: Sequence[SeenRows],
) -> UnitMetadata:
    """Choose about `rows` rows for each split, none of which the `avoided` runs trained on."""
    total = sum(len(read_table(file.path)) for file in keys)
    if rows:
        size, lost = min(rows, total // _MAX_SHARE), total // _MAX_LOSS_SHARE
    else:
        size = min(DEFAULT_ROWS, total // _DEFAULT_SHARE) if total >= _MIN_SOURCE_ROWS else 0
        lost = total // _DEFAULT_LOSS_SHARE
    limits, least = _Limits(splits, size, lost if drops_overlap else 0), min(size, _MIN_SET_ROWS)
    # If all rows follow a few templates, only a stricter match rule leaves anything to hold out.
    for match in MatchRule:
        chosen = _pick(keys, limits, (), match)
        if (possible := _smallest_set(chosen, splits)) >= least:
            break
    if avoided:
        chosen = _pick(keys, limits, avoided, match)
    write_table(folder / CHOSEN, chosen)
    smallest = _smallest_set(chosen, splits)
    return {
        "rows": smallest,  # The size of the smaller set.
        "possible": possible,  # The size that it would have if no row were avoided.
        "wanted": size,
        "too_few_unseen": smallest < min(possible, _MIN_SET_ROWS),
    }


CHOOSE = Step("filter.holdout_choice", 1, choose)
