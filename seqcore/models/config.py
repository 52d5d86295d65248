"""A network's settings. They are apart from its code, so that reading a job imports no torch."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from seqcore.base.errors import ConfigError, require_at_least, require_at_most, require_fraction
from seqcore.models.families import FAMILIES, PUBLISHED, Family

BERT_EPSILON = 1e-12  # The epsilon of BERT's layer norms.
BERT_SPECIAL_POSITIONS = 3  # A row also holds one <bos> and up to two <eos> tokens.

# Transformer-Tiny (Wu et al. 2021), and the two shapes of Vaswani et al. (2017).
PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {"layers": 4, "dim": 128, "heads": 4, "ff": 256},
    "base": {"layers": 6, "dim": 512, "heads": 8, "ff": 2048},
    "big": {"layers": 6, "dim": 1024, "heads": 16, "ff": 4096},
}


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """The settings of all families. Each ignores those of the others, so `kind` can be swapped."""

    kind: str = "transformer"
    layers: int = 4
    decoder_layers: int | None = None
    dim: int = 128
    heads: int = 4
    ff: int | None = None
    dropout: float = 0.1
    norm: Literal["pre", "post"] = "pre"
    positions: Literal["sinusoidal", "learned", "rotary"] = "sinusoidal"
    max_positions: int = 1024
    tie_embeddings: bool = True
    embedding: int | None = None
    one_hot: bool = False
    context: int = 64
    bidirectional: bool | None = None
    attention: Literal["additive", "dot", "gaussian", "none"] = "additive"
    objective: Literal["skipgram", "cbow"] = "skipgram"
    lora: int | None = None

    def __post_init__(self) -> None:
        require_at_least(self, layers=1, dim=2, heads=1, ff=1, max_positions=1)
        require_at_least(self, embedding=1, context=1, lora=1, decoder_layers=1)
        # These are far above any real model. Without them, a typing slip would fill the memory.
        require_at_most(self, layers=256, dim=2**14, embedding=2**14, ff=2**16)
        require_at_most(self, max_positions=2**16, context=2**16, lora=2**12, decoder_layers=256)
        require_fraction(self, "dropout")
        if self.dim % 2 and not self.family.vectors:
            raise ConfigError("dim", f"is {self.dim}; use an even number")
        if self.family.has_heads and self.dim % self.heads:
            raise ConfigError("heads", f"is {self.heads}; use a divisor of dim ({self.dim})")
        is_rotary = self.positions == "rotary" or self.bidirectional is False
        if self.kind == "transformer" and is_rotary and self.dim // self.heads % 2:
            raise ConfigError(
                "heads", f"is {self.heads}; rotary positions need an even dim / heads"
            )

    @property
    def family(self) -> Family:
        """The family of `kind`, or a family without networks if `kind` is not a network."""
        return FAMILIES.get(self.kind, Family())

    @property
    def is_published(self) -> bool:
        return self.kind == PUBLISHED

    @property
    def has_free_input(self) -> bool:
        """Whether the input vectors may have a width other than `dim`."""
        return not (self.family.has_heads or self.family.vectors)

    @property
    def decoder_depth(self) -> int:
        return self.decoder_layers or self.layers

    @property
    def ff_width(self) -> int:
        return self.ff or 4 * self.dim

    @property
    def embedding_width(self) -> int:
        return (self.has_free_input and self.embedding) or self.dim

    def resolved(self) -> "ModelConfig":
        """Return these settings, with `one_hot` and `bidirectional` as the family allows."""
        if self.is_published:  # Its own config decides these.
            return self
        family = self.family
        is_one_way = self.bidirectional is False and bool(family.one_way)
        return replace(
            self,
            one_hot=self.one_hot and self.has_free_input,
            bidirectional=bool(family.two_way) and not is_one_way,
        )


@dataclass(frozen=True)
class VocabularySizes:
    source: int
    target: int
    shared: bool
    labels: int = 0
