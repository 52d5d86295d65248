"""The table of network families. A new family is a file in this folder and a line in `FAMILIES`.

A family has any of four networks, which decide the tasks that it can do. The table names their
classes as "module:Class", so that reading a job file imports no torch.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

NetworkRole = Literal["one_way", "two_way", "translator", "vectors"]


def _default_rate(dim: int, is_fine_tuning: bool) -> float:
    rate: float = min(0.004 * (128 / dim) ** 0.75, 0.008)
    return rate / 4 if is_fine_tuning else rate


def _bert_rate(dim: int, is_fine_tuning: bool) -> float:
    """BERT has its layer norms after each sublayer, so it trains stably only at lower rates."""
    default = _default_rate(dim, is_fine_tuning)
    return min(0.04 / dim, default) if is_fine_tuning else default / 2


@dataclass(frozen=True, kw_only=True)
class Family:
    one_way: str | None = None  # A `CausalEncoder`.
    two_way: str | None = None  # An `Encoder` whose every token sees the whole row.
    translator: str | None = None  # An `EncoderDecoder`.
    vectors: str | None = None  # A `Word2Vec`.
    keys: tuple[str, ...] = ()  # The family-specific keys of [model] that it reads.
    has_heads: bool = False
    is_bert: bool = False  # It has BERT's embeddings, bounded positions and pretraining.
    backend: str = "native"  # What builds and stores its networks.
    tokenizer: str = "bpe"  # The default `tokenizer.kind`.
    learning_rate: Callable[[int, bool], float] = _default_rate  # Of dim and is_fine_tuning.
    defaults: Mapping[str, int] = field(default_factory=dict)  # Its own defaults for [model].

    def has_any(self, roles: tuple[NetworkRole, ...]) -> bool:
        return any(getattr(self, role) for role in roles)


_ATTENTION_KEYS = ("layers", "dropout", "heads", "ff", "max_positions")
_RECURRENT = Family(
    one_way="recurrent:OneWayRecurrent",
    two_way="recurrent:TwoWayRecurrent",
    translator="recurrent_translator:RecurrentTranslator",
    keys=("layers", "dropout", "embedding", "one_hot", "bidirectional", "attention"),
    defaults={"layers": 2, "dim": 256},
)

PUBLISHED = "published"  # The kind of every model that Transformers builds.

FAMILIES = {
    "transformer": Family(
        one_way="causal_transformer:CausalTransformer",
        two_way="transformer:TransformerEncoder",
        translator="transformer:Transformer",
        keys=(*_ATTENTION_KEYS, "norm", "positions", "bidirectional", "context"),
        has_heads=True,
    ),
    "bert": Family(
        two_way="bert:Bert",
        keys=_ATTENTION_KEYS,
        has_heads=True,
        is_bert=True,
        learning_rate=_bert_rate,
        defaults={"max_positions": 512},
    ),
    "rnn": _RECURRENT,
    "gru": _RECURRENT,
    "lstm": _RECURRENT,
    "window": Family(
        one_way="window:Window",
        keys=("layers", "dropout", "embedding", "one_hot", "context"),
        defaults={"layers": 1, "dim": 256, "context": 4},
    ),
    "word2vec": Family(
        vectors="word2vec:Word2Vec",
        keys=("context", "objective"),
        tokenizer="word",
        learning_rate=lambda dim, is_fine_tuning: 0.02,
        defaults={"dim": 100, "context": 5},
    ),
    PUBLISHED: Family(keys=("dropout",), backend="transformers"),
}
