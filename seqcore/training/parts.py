"""How a tensor is divided among workers, in memory and in checkpoints."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Part:
    """One of `count` runs of a tensor's rows, cut as by `fully_shard`. It may be empty."""

    index: int = 0
    count: int = 1

    def rows(self, total: int) -> slice:
        size = -(-total // self.count)
        return slice(min(self.index * size, total), min((self.index + 1) * size, total))

    def of(self, tensor: Tensor) -> Tensor:
        """Return a view of this part. Every part has the whole of a single number."""
        return tensor[self.rows(len(tensor))] if tensor.ndim else tensor


WHOLE = Part()
