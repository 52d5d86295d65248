"""A model's settings, apart from its code so that reading a job file loads no torch."""

from dataclasses import dataclass
from typing import Any, Literal

from seqcore.errors import ConfigError, require_at_least, require_fraction

# Transformer-Tiny (Wu et al. 2021), and the two shapes of Vaswani et al. (2017).
PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {"layers": 4, "dim": 128, "heads": 4, "ff": 256},
    "base": {"layers": 6, "dim": 512, "heads": 8, "ff": 2048},
    "big": {"layers": 6, "dim": 1024, "heads": 16, "ff": 4096},
}


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    kind: Literal["transformer"] = "transformer"
    layers: int = 4
    dim: int = 128
    heads: int = 4
    ff: int | None = None
    dropout: float = 0.1
    norm: Literal["pre", "post"] = "pre"
    positions: Literal["sinusoidal", "learned", "rotary"] = "sinusoidal"
    max_positions: int = 1024
    tie_embeddings: bool = True

    def __post_init__(self) -> None:
        require_at_least(self, layers=1, dim=2, heads=1, ff=1, max_positions=1)
        require_fraction(self, "dropout")
        if self.dim % 2:
            raise ConfigError("dim", f"is {self.dim}; use an even number")
        if self.dim % self.heads:
            raise ConfigError("heads", f"is {self.heads}; use a divisor of dim ({self.dim})")
        if self.positions == "rotary" and self.dim // self.heads % 2:
            raise ConfigError(
                "heads", f"is {self.heads}; rotary positions need an even dim / heads"
            )

    @property
    def ff_width(self) -> int:
        return self.ff or 4 * self.dim


@dataclass(frozen=True)
class VocabularySizes:
    source: int
    target: int
    shared: bool
