"""What a model of any kind says of itself, and of being asked for what it cannot do."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from seqcore.base.errors import ConfigError
from seqcore.metrics.sums import ScoredRow, Sums, add_up

_USES = (
    *("translate", "n_best", "score", "predict", "rank", "generate", "tokenize", "fill"),
    *("features", "ensemble", "neighbours", "vector", "export_arpa", "export_word2vec"),
)
_BLOCKS = 100


class LoadedModel:
    title: ClassVar[str]
    commands: ClassVar[tuple[str, ...]]
    is_measured_by_row: ClassVar[bool] = True

    def measure_rows(self, sides: Sequence[Sequence[str]]) -> list[ScoredRow]:
        """Return what `metrics_of` needs, for each raw row of a valid or test set.

        A model that draws its examples across rows has only `measure`. Then the first row of each
        block stands for the block.
        """
        rows = [ScoredRow({})] * len(sides[0])
        size = max(len(rows) // _BLOCKS, 1)
        for at in range(0, len(rows), size):
            rows[at] = ScoredRow(self.measure([side[at : at + size] for side in sides]))
        return rows

    def measure(self, sides: Sequence[Sequence[str]]) -> Sums:
        return add_up(each.sums for each in self.measure_rows(sides))

    if not TYPE_CHECKING:  # A type checker would take any name for valid.

        def __getattr__(self, name):
            if name not in _USES:
                return super().__getattribute__(name)
            own = ", ".join(each for each in _USES if hasattr(type(self), each))
            raise AttributeError(f"This is {self.title}, which has no `{name}`. It has: {own}.")


def check_top(top: int) -> None:
    if top < 1:
        raise ConfigError("top", f"is {top}; use 1 or more")
