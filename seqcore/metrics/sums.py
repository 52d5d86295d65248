"""Statistics that can be added, so that a set scores the same however it is split into batches."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

Sums = dict[str, float]
REPAIRED = "repaired_codes"


class ScoredRow(NamedTuple):
    """The statistics of one row of a valid or test set, and what the model wrote for it."""

    sums: Sums
    output: str = ""


def repair_sums(is_repaired: bool) -> Sums:
    """Return the statistic that says whether a translation's inline codes were repaired."""
    return {REPAIRED: int(is_repaired)}


def mean_of_each(scores: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return each metric's mean, over those of the directions' scores that have the metric."""
    counts = add_up(dict.fromkeys(each, 1) for each in scores)
    return {name: total / counts[name] for name, total in add_up(scores).items()}


def add_up(parts: Iterable[Mapping[str, float]]) -> Sums:
    total: Sums = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total.get(name, 0) + value
    return total
