"""How often training reads each shard: by its source's weight, and by its direction's size."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqcore.text.directions import Direction
from seqcore.training.mixing import temperature_weights
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.filter.results import Filtered
from seqmill.stages.filter.row_counts import kept_rows, rows_by_direction


@dataclass(frozen=True)
class Mix:
    weights: Sequence[dict[Direction, float]]  # For each cleaned shard, in each of its directions.
    rows: dict[Direction, int]
    shares: dict[Direction, float]  # Of the rows that training draws.

    @classmethod
    def of(cls, cleaned: Cleaned, filtered: Filtered, temperature: float) -> "Mix":
        rows = rows_by_direction(cleaned, filtered)
        factors = dict(
            zip(rows, temperature_weights(list(rows.values()), temperature), strict=True)
        )
        weights = [
            {each: shard.source.source.weight * factors[each] for each in shard.directions}
            for shard in cleaned.training
        ]
        drawn = dict.fromkeys(rows, 0.0)
        for own, count in zip(weights, kept_rows(filtered), strict=True):
            for direction, weight in own.items():
                drawn[direction] += count * weight
        total = sum(drawn.values()) or 1
        return cls(weights, rows, {direction: each / total for direction, each in drawn.items()})
