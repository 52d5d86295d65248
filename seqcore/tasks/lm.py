"""Language modelling: predict each token from the tokens before it."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from seqcore.backends import backend_of
from seqcore.base.errors import ConfigError
from seqcore.counted.ngram.config import NgramModelConfig
from seqcore.tasks.spec import TaskSpec

if TYPE_CHECKING:
    import torch

    from seqcore.inference.language_model import LanguageModel
    from seqcore.inference.model_folder import ModelSettings
    from seqcore.inference.network import NetworkModel
    from seqcore.inference.text_processor import TextProcessor
    from seqcore.tasks.spec import MakeObjective, Params
    from seqcore.tokenizers.config import TokenizerConfig
    from seqcore.training.config import TrainConfig


class LmTask(TaskSpec["LanguageModel"]):
    description = "Scores and continues raw text in"
    command = "score"
    labels_are_optional = True
    default_kind = counted_kind = "ngram"
    networks = ("one_way",)
    train_defaults: ClassVar = {"label_smoothing": 0.0}
    exclusive_train_options = ("negatives", "calibrate")
    train_keys_read = ("sampling", "sequence_length")
    best_by = ("perplexity",)
    gate_by = ("bits_per_character", "perplexity")
    scores_own_tokens = True
    answer_type = "number"

    def check(self, train: TrainConfig, tokenizer: TokenizerConfig) -> None:
        if train.negatives and train.label_smoothing:
            raise ConfigError("train.label_smoothing", "cannot be used with train.negatives")

    def reads_running_text(self, train: TrainConfig) -> bool:
        return train.sampling != "rows"

    def new_model(
        self, settings: ModelSettings, processor: TextProcessor, device: torch.device
    ) -> NetworkModel[Any]:
        return backend_of(settings).language_model(settings, processor, device)

    def open_counted(
        self, settings: ModelSettings, processor: TextProcessor, weights: Path
    ) -> LanguageModel:
        from seqcore.counted.ngram.weights import open_weights
        from seqcore.inference.ngram_model import NgramLanguageModel

        assert isinstance(settings.model, NgramModelConfig)
        tokenizer = processor.tokenizers[-1]
        model = open_weights(weights, settings.model, len(tokenizer.vocabulary))
        return NgramLanguageModel(model, tokenizer, settings.clean)

    def objective(self, processor: TextProcessor, config: TrainConfig) -> MakeObjective:
        from seqcore.training.objectives.next_token import RowsObjective, RunningTextObjective

        kind = RunningTextObjective if self.reads_running_text(config) else RowsObjective
        return partial(kind, counts=processor.tokenizers[0].vocabulary.counts)

    def serve(self, model: LanguageModel, lines: list[str], params: Params) -> list[float]:
        """Score each line alone. If the model has labels, a line ends in a tab and its label."""
        if not model.labels:
            return list(map(float, model.score(lines, separately=True).log_probs))
        rows = (line.rpartition("\t") for line in lines)
        return [float(model.score([text], label=label).log_probs[0]) for text, _, label in rows]
