"""The table of model kinds."""

from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.transformer import Transformer

EncoderDecoder = Transformer

FAMILIES = {"transformer": Transformer}


def build_model(config: ModelConfig, sizes: VocabularySizes) -> EncoderDecoder:
    return FAMILIES[config.kind](config, sizes)
