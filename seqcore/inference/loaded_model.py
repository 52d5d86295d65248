"""The base class of every model that `load_model` returns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from seqcore.base.errors import ConfigError
from seqcore.metrics.sums import ScoredRow, Sums, add_up

_PUBLIC_METHODS = (
    *("translate", "n_best", "score", "predict", "rank", "generate", "tokenize", "fill"),
    *("features", "ensemble", "neighbours", "vector", "export_arpa", "export_word2vec"),
    "in_direction",
)
_BLOCKS = 100  # A set that cannot be measured row by row is cut into about this many blocks.


class LoadedModel:
    """A model that can be scored. A subclass must override `measure_rows` or `measure`."""

    title: ClassVar[str]  # How messages refer to the model, such as "a translator".
    commands: ClassVar[tuple[str, ...]]  # The commands that can use the model.
    is_measured_by_row: ClassVar[bool] = True  # False if its examples span rows.

    def measure_rows(self, sides: Sequence[Sequence[str]]) -> list[ScoredRow]:
        """Return the metrics' statistics for each raw row of a valid or test set.

        This default is for a model whose examples span rows. It measures blocks of rows, and gives
        each block's statistics to the block's first row.
        """
        rows = [ScoredRow({})] * len(sides[0])
        size = max(len(rows) // _BLOCKS, 1)
        for at in range(0, len(rows), size):
            rows[at] = ScoredRow(self.measure([side[at : at + size] for side in sides]))
        return rows

    def measure(self, sides: Sequence[Sequence[str]]) -> Sums:
        """Return the metrics' statistics, summed over the rows."""
        return add_up(each.sums for each in self.measure_rows(sides))

    if not TYPE_CHECKING:  # A type checker that saw `__getattr__` would accept any attribute.

        def __getattr__(self, name):
            if name not in _PUBLIC_METHODS:
                return super().__getattribute__(name)
            methods = ", ".join(each for each in _PUBLIC_METHODS if hasattr(type(self), each))
            raise AttributeError(f"This is {self.title}, which has no `{name}`. It has: {methods}.")


def check_top(top: int) -> None:
    if top < 1:
        raise ConfigError("top", f"is {top}; use 1 or more")
