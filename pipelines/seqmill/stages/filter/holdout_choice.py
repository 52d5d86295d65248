"""Which rows of the first training source become the valid and test sets.

A source text's hash names its split by its parity, and the lowest hashes are taken first. So every
translation of one sentence lands in the same split, whatever the order and chunking of the rows.
Training loses each row that matches a chosen one, so a text that many rows share is passed over.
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
from seqmill.stages.filter.text_hashes import MatchRule
from seqmill.store import Stored, UnitMetadata

CHOSEN = "chosen.arrow"
SPLITS = ("valid", "test")
DEFAULT_ROWS = 1000
# A small corpus gives each set at most one row in this many: by default, and when asked for more.
_DEFAULT_SHARE, _GREATEST_SHARE = 10, 4
# Likewise for the training rows that are dropped because they match a set's rows.
_DEFAULT_LOSS_SHARE, _GREATEST_LOSS_SHARE = 10, 5
_MOST_LOST_FOR_A_SENTENCE = 20
# Below this many rows, sets that nobody asked for would cost more than they tell.
_FEWEST_ROWS = 100
_SMALLEST_SET = 5
_CANDIDATES_PER_ROW = 10

_ORDER = [(name, "ascending") for name in ("source", "target", "chunk", "row")]


@dataclass(frozen=True)
class _Limits:
    splits: Sequence[str]
    size: int  # Of each set.
    lost_rows: int  # For each set.


def match_of(chosen: pa.Table) -> MatchRule:
    return MatchRule[chosen.schema.metadata[b"match"].decode()]


def _candidates(
    keys: Sequence[Stored], count: int, avoided: Sequence[SeenRows], match: MatchRule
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
        if len(lowest) > count:  # All of the last sentence's rows stay.
            lowest = lowest.filter(pc.less_equal(lowest["source"], lowest["source"][count - 1]))
    return lowest


def _key_columns(rows: pa.Table, match: MatchRule) -> list[np.ndarray]:
    """Return the keys of the source, of the target, and of the two together."""
    sides = [rows[match.value[side]].to_numpy() for side in (0, -1)]
    return [*sides, hash_together(sides)]


def _rows_sharing(candidates: pa.Table, keys: Sequence[Stored], match: MatchRule) -> np.ndarray:
    """Count, in the whole source, the rows with each of a candidate's `_key_columns`."""
    wanted = [np.unique_inverse(each) for each in _key_columns(candidates, match)]
    counts = np.zeros((len(wanted), len(candidates)), np.int64)
    for file in keys:
        columns = _key_columns(read_table(file.path), match)
        for own, column, (values, places) in zip(counts, columns, wanted, strict=True):
            found = pc.index_in(column, value_set=pa.array(values)).drop_null().to_numpy()
            own += np.bincount(found, minlength=len(values))[places]
    return counts


def _sentences(candidates: pa.Table) -> Iterator[range]:
    starts = np.unique(candidates["source"].to_numpy(), return_index=True)[1]
    return (range(*ends) for ends in pairwise([*starts.tolist(), len(candidates)]))


def _pick(
    keys: Sequence[Stored], limits: _Limits, avoided: Sequence[SeenRows], match: MatchRule
) -> pa.Table:
    candidates = _candidates(keys, max(limits.size, 1) * _CANDIDATES_PER_ROW, avoided, match)
    sources, targets, _ = (each.tolist() for each in _key_columns(candidates, match))
    by_source, by_target, by_both = _rows_sharing(candidates, keys, match).tolist()
    parities = (candidates["source"].to_numpy() % 2).tolist()
    picked: dict[str, list[int]] = {split: [] for split in limits.splits}
    lost, owners = dict.fromkeys(picked, 0), dict[tuple[str, int], str]()
    for rows in _sentences(candidates):
        split, first = SPLITS[parities[rows[0]]], rows[0]
        if split not in picked or len(picked[split]) >= limits.size:
            continue
        # The further rows that each of the sentence's texts would take away from training.
        costs = {("target", targets[row]): by_target[row] - by_both[row] for row in rows}
        costs["source", sources[first]] = by_source[first]
        cost = sum(count for key, count in costs.items() if key not in owners) - len(rows)
        if (
            len(picked[split]) + len(rows) <= 2 * limits.size
            and cost <= min(_MOST_LOST_FOR_A_SENTENCE, limits.lost_rows - lost[split])
            and all(owners.get(key, split) == split for key in costs)
        ):
            picked[split] += rows
            lost[split] += cost
            owners |= dict.fromkeys(costs, split)
    places = np.array([row for rows in picked.values() for row in rows], np.int64)
    splits = pa.array([split for split, rows in picked.items() for _ in rows], pa.string())
    chosen = candidates.take(places).append_column("split", splits)
    return chosen.replace_schema_metadata({"match": match.name})


def _smallest_set(chosen: pa.Table, splits: Sequence[str]) -> int:
    return min(map(chosen["split"].to_pylist().count, splits))


def choose(
    folder: Path,
    keys: Sequence[Stored],
    splits: Sequence[str],
    rows: int | None,
    drops_overlap: bool,
    avoided: Sequence[SeenRows],
) -> UnitMetadata:
    """`rows` is `data.holdout`. No chosen row is among those `avoided`."""
    total = sum(len(read_table(file.path)) for file in keys)
    if rows:
        size, lost = min(rows, total // _GREATEST_SHARE), total // _GREATEST_LOSS_SHARE
    else:
        size = min(DEFAULT_ROWS, total // _DEFAULT_SHARE) if total >= _FEWEST_ROWS else 0
        lost = total // _DEFAULT_LOSS_SHARE
    limits, least = _Limits(splits, size, lost if drops_overlap else 0), min(size, _SMALLEST_SET)
    # Where all rows follow a few templates, only a narrower rule leaves anything to hold out.
    for match in MatchRule:
        if _smallest_set(chosen := _pick(keys, limits, (), match), splits) >= least:
            break
    possible = _smallest_set(chosen, splits)
    if avoided:
        chosen = _pick(keys, limits, avoided, match)
    write_table(folder / CHOSEN, chosen)
    found = _smallest_set(chosen, splits)
    return {
        "rows": found,  # Of the smaller set.
        "possible": possible,  # If no row had to be avoided.
        "wanted": size,
        "too_few_unseen": found < min(possible, _SMALLEST_SET),
    }


CHOOSE = Step("filter.holdout_choice", 1, choose)
