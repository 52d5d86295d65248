"""Two models' scores on the same rows, as `compare` and the gate both report them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from seqcore.metrics.significance import RowSums, paired_test


class ScoredSet(NamedTuple):
    metrics: Mapping[str, float]
    row_sums: pa.Array


def change(before: float | None, after: float | None) -> dict[str, Any]:
    difference = None if before is None or after is None else after - before
    return {"before": before, "after": after, "change": difference}


def untested_change(before: float | None, after: float | None) -> dict[str, Any]:
    return change(before, after) | {"interval": None, "p_value": None}


def compare_sets(
    old: ScoredSet, new: ScoredSet, metrics: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """Return each metric's change, with its interval and p-value where it can be tested.

    `Metric.obstacle` says which metrics may be passed.
    """
    changes = {m: untested_change(old.metrics.get(m), new.metrics.get(m)) for m in metrics}
    tests = paired_test(RowSums.of(old.row_sums), RowSums.of(new.row_sums), metrics)
    for name, test in tests.items():
        changes[name] |= vars(test)
    return changes


def format_p_value(value: float | None) -> str:
    return "" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"
