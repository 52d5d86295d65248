"""Building a family's networks, with random weights."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, TypeVar

from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.heads import MakeEncoder
from seqcore.models.interfaces import EncoderDecoder, Network
from seqcore.models.word2vec import Word2Vec

N = TypeVar("N", bound=Network)


def build_translator(config: ModelConfig, sizes: VocabularySizes) -> EncoderDecoder:
    network: EncoderDecoder = _network_class(config.family.translator)(config.resolved(), sizes)
    return network


def build_word_vectors(config: ModelConfig, sizes: VocabularySizes) -> Word2Vec:
    network: Word2Vec = _network_class(config.family.vectors)(config.resolved(), sizes)
    return network


def build_with_head(
    head: Callable[[ModelConfig, VocabularySizes, MakeEncoder], N],
    config: ModelConfig,
    sizes: VocabularySizes,
) -> N:
    """Return `head` around the family's one-way or two-way encoder."""
    config, family = config.resolved(), config.family
    encoder = _network_class(family.two_way if config.bidirectional else family.one_way)
    return head(config, sizes, encoder)


def _network_class(name: str | None) -> Any:
    return resolve_name(f"{__package__}.{name}")
