"""A translator with random weights, whose outputs are as wrong as they can be."""

from functools import cache

import torch

from seqcore.decoding.config import DecodeConfig
from seqcore.inference.model_folder import ModelSettings
from seqcore.inference.text_processor import TextProcessor
from seqcore.models.config import ModelConfig
from seqcore.tasks import TASKS
from seqcore.text.cleaning import CleanConfig
from seqcore.text.columns import Words, text_array
from seqcore.tokenizers.config import SplitterConfig, TokenizerConfig
from seqcore.tokenizers.learning import count_tokens, learn_tokenizer

TEXT = "the cat sees a dog. The girl likes red, my car today and Go! % { } < > / ' # s d 1 2 0"


@cache
def untrained(learns_codes):
    config = TokenizerConfig(size=330)
    tokenizer = learn_tokenizer(
        config, count_tokens(Words.split(text_array([TEXT])), SplitterConfig())
    )
    own = ModelSettings(
        task="translate",
        languages=("en", "fr"),
        clean=CleanConfig(),
        tokenizer=config,
        model=ModelConfig(layers=1, dim=16, heads=1).resolved(),
        decode=DecodeConfig(beam=2, max_length_ratio=1, max_length_extra=2),
        max_length=24,
        learns_codes=learns_codes,
    )
    torch.manual_seed(0)
    return TASKS["translate"].new_model(own, TextProcessor([tokenizer] * 2), torch.device("cpu"))
