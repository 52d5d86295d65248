"""A metric of the user's: a function from sources, outputs and references to a number a row."""

from collections.abc import Callable
from dataclasses import dataclass

from seqcore.base.batch_function import BatchFunction, Columns, numbers_for_rows
from seqcore.base.importing import import_function
from seqcore.metrics.sums import Sums
from seqcore.metrics.table import own_sums


@dataclass(frozen=True)
class OwnMetric:
    name: str
    path: str
    function: BatchFunction

    @classmethod
    def load(cls, name: str, path: str) -> "OwnMetric":
        return cls(name, path, import_function(path))

    def row_sums(self, texts: Columns, locate: Callable[[int], str]) -> list[Sums]:
        """`texts` are the sources, the outputs and the references."""
        title = f"the metric {self.name} ({self.path})"
        values = numbers_for_rows(self.function, texts, title, locate)
        return [own_sums(self.name, value) for value in values.tolist()]
