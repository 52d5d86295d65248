"""Word embedding: learn a vector for each word from the words around it."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from seqcore.base.errors import ConfigError, InputError
from seqcore.tasks.spec import TaskSpec

if TYPE_CHECKING:
    import torch

    from seqcore.inference.model_folder import ModelSettings
    from seqcore.inference.text_processor import TextProcessor
    from seqcore.inference.word_vectors import WordVectors
    from seqcore.tasks.spec import MakeObjective, Params
    from seqcore.tokenizers.config import TokenizerConfig
    from seqcore.training.config import TrainConfig


class EmbedTask(TaskSpec["WordVectors"]):
    description = "Gives vectors for words in"
    command = "neighbours"
    default_kind = "word2vec"
    networks = ("vectors",)
    train_defaults: ClassVar = {
        "negatives": 5,
        "batch_tokens": 32768,
        "steps": 500,
        "weight_decay": 0.0,
    }
    exclusive_train_options = ("negatives",)
    train_keys_read = ("subsample",)
    best_by = gate_by = ("loss",)
    scores_own_tokens = True
    answer_type = "vector"

    def check(self, train: TrainConfig, tokenizer: TokenizerConfig) -> None:
        if not train.negatives:
            raise ConfigError("train.negatives", "is 0; use 1 or more")

    def reads_running_text(self, train: TrainConfig) -> bool:
        return True

    def new_model(
        self, settings: ModelSettings, processor: TextProcessor, device: torch.device
    ) -> WordVectors:
        from seqcore.inference.word_vectors import WordVectors
        from seqcore.models.building import build_word_vectors

        network = build_word_vectors(settings.network, processor.sizes)
        return WordVectors(settings, processor, device, network)

    def objective(self, processor: TextProcessor, config: TrainConfig) -> MakeObjective:
        from seqcore.training.objectives.word_contexts import WordContextObjective

        return partial(WordContextObjective, counts=processor.tokenizers[0].vocabulary.counts)

    def serve(self, model: WordVectors, lines: list[str], params: Params) -> np.ndarray:
        """A word that is not in the vocabulary gets a vector of zeros."""
        vectors = np.zeros((len(lines), model.vectors.shape[1]), np.float32)
        for row, line in enumerate(lines):
            with suppress(InputError):
                vectors[row] = model.vector(line)
        return vectors
