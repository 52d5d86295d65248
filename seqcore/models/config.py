"""A model's settings, apart from its code so that reading a job file loads no torch."""

from dataclasses import dataclass
from typing import Literal

from seqcore.errors import ConfigError, require_at_least, require_fraction


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    kind: Literal["transformer"] = "transformer"
    layers: int = 4
    dim: int = 128
    heads: int = 4
    ff: int | None = None
    dropout: float = 0.1
    norm: Literal["pre", "post"] = "pre"
    tie_embeddings: bool = True

    def __post_init__(self) -> None:
        require_at_least(self, layers=1, dim=2, heads=1, ff=1)
        require_fraction(self, "dropout")
        if self.dim % 2:
            raise ConfigError("dim", f"is {self.dim}; use an even number")
        if self.dim % self.heads:
            raise ConfigError("heads", f"is {self.heads}; use a divisor of dim ({self.dim})")


@dataclass(frozen=True)
class VocabularySizes:
    source: int
    target: int
    shared: bool
