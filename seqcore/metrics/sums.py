"""Statistics that can be added, so that a set scores the same however it is split into batches."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

Sums = dict[str, float]


class ScoredRow(NamedTuple):
    """The statistics of one row of a valid or test set, and what the model wrote for it."""

    sums: Sums
    output: str = ""


def add_up(parts: Iterable[Mapping[str, float]]) -> Sums:
    total: Sums = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total.get(name, 0) + value
    return total
