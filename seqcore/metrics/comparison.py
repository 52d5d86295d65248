"""Two models' scores on the same rows, as `compare` and the gate both report them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from seqcore.metrics.significance import Draws, RowSums
from seqcore.metrics.sums import mean_of_each

Changes = dict[str, dict[str, Any]]  # By metric.


class ScoredSet(NamedTuple):
    metrics: Mapping[str, float]
    row_sums: pa.Array


def change(before: float | None, after: float | None) -> dict[str, Any]:
    difference = None if before is None or after is None else after - before
    return {"before": before, "after": after, "change": difference}


def untested_change(before: float | None, after: float | None) -> dict[str, Any]:
    return change(before, after) | {"interval": None, "p_value": None}


def _tested(
    old: Mapping[str, float], new: Mapping[str, float], metrics: Sequence[str], draws: Draws
) -> Changes:
    changes = {name: untested_change(old.get(name), new.get(name)) for name in metrics}
    for name, test in draws.test().items():
        changes[name] |= vars(test)
    return changes


@dataclass(frozen=True)
class SetComparison:
    """Two models on one set. `Metric.obstacle` says which `metrics` may be compared."""

    old: ScoredSet
    new: ScoredSet
    metrics: Sequence[str]

    @cached_property
    def draws(self) -> Draws:
        return Draws.of(RowSums.of(self.old.row_sums), RowSums.of(self.new.row_sums), self.metrics)

    def changes(self) -> Changes:
        """Return each metric's change, with its interval and p-value where it can be tested."""
        return _tested(self.old.metrics, self.new.metrics, self.metrics, self.draws)


def changes_in_mean(directions: Sequence[SetComparison]) -> Changes:
    """Return the change in each metric's mean over the directions of a set."""
    metrics = [x for x in directions[0].metrics if all(x in each.metrics for each in directions)]
    old = mean_of_each([each.old.metrics for each in directions])
    new = mean_of_each([each.new.metrics for each in directions])
    return _tested(old, new, metrics, Draws.of_mean([each.draws for each in directions]))


def format_p_value(value: float | None) -> str:
    return "" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"
