"""The [ngram] table: what is counted, and how a model is estimated from the counts."""

from dataclasses import dataclass
from typing import Literal

from seqcore.base.errors import ConfigError, require_positive

MAX_ORDER = 6


@dataclass(frozen=True, kw_only=True)
class NgramConfig:
    order: int = 3
    smoothing: Literal["kneser_ney", "add_k", "stupid_backoff", "mle"] = "kneser_ney"
    prune: tuple[int, ...] = ()
    add_k: float = 1.0
    backoff: float = 0.4

    def __post_init__(self) -> None:
        if not 1 <= self.order <= MAX_ORDER:
            raise ConfigError("order", f"is {self.order}; use 1 to {MAX_ORDER}")
        require_positive(self, "add_k")
        if not 0 < self.backoff <= 1:
            raise ConfigError("backoff", f"is {self.backoff}; use a number above 0, up to 1")
        for key, smoothing in (("add_k", "add_k"), ("backoff", "stupid_backoff")):
            if getattr(self, key) != getattr(NgramConfig, key) and self.smoothing != smoothing:
                raise ConfigError(key, f'is for smoothing = "{smoothing}"')
        if len(self.prune) > self.order:
            raise ConfigError("prune", f"has more entries than there are orders ({self.order})")
        if self.prune and self.prune[0]:
            raise ConfigError("prune", "must start with 0; tokenizer.min_freq drops rare tokens")
        # Otherwise an n-gram could be kept while its context is pruned.
        if list(self.prune) != sorted(self.prune):
            raise ConfigError("prune", "must not fall from one order to the next; try [0, 0, 1]")

    def threshold(self, order: int) -> int:
        """Return the count up to which n-grams are pruned. The last entry covers higher orders."""
        return self.prune[:order][-1] if self.prune else 0


@dataclass(frozen=True, kw_only=True)
class NgramModelConfig(NgramConfig):
    kind: Literal["ngram"] = "ngram"
