"""Classification: give a label to a text, or to a pair of texts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from seqcore.backends import backend_of
from seqcore.base.errors import ConfigError
from seqcore.tasks.spec import ENCODER_DEFAULTS, LABEL, TaskSpec

if TYPE_CHECKING:
    import torch

    from seqcore.inference.classifier import Classifier
    from seqcore.inference.model_folder import ModelSettings
    from seqcore.inference.text_processor import TextProcessor
    from seqcore.tasks.spec import MakeObjective, Params
    from seqcore.tokenizers.config import TokenizerConfig
    from seqcore.training.config import TrainConfig


class ClassifyTask(TaskSpec["Classifier"]):
    description = "Labels raw text in"
    command = "predict"
    language_counts = (1, 2)
    label_side = LABEL
    joins_texts = True
    default_kind = "transformer"
    networks = ("one_way", "two_way")
    starts_from_any_encoder = True
    train_defaults = ENCODER_DEFAULTS
    best_by = gate_by = ("accuracy", "f1")

    def check(self, train: TrainConfig, tokenizer: TokenizerConfig) -> None:
        if not tokenizer.shared:
            raise ConfigError("tokenizer.shared", "must be true, as one encoder reads both texts")

    def new_model(
        self, settings: ModelSettings, processor: TextProcessor, device: torch.device
    ) -> Classifier:
        from seqcore.inference.classifier import Classifier

        network = backend_of(settings).labeller(settings, processor)
        return Classifier(settings, processor, device, network)

    def objective(self, processor: TextProcessor, config: TrainConfig) -> MakeObjective:
        from seqcore.training.objectives.labelling import LabellingObjective

        return LabellingObjective

    def serve(self, model: Classifier, lines: list[str], params: Params) -> list[str]:
        return model.predict(model.rows_from(lines))
