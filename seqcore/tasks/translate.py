"""Translation: write a text in one language from a text in another."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from seqcore.backends import backend_of
from seqcore.metrics.metric import TextMetric
from seqcore.metrics.table import METRICS, text_metrics
from seqcore.tasks.spec import TaskSpec

if TYPE_CHECKING:
    import torch

    from seqcore.inference.model_folder import ModelSettings
    from seqcore.inference.network_translator import NetworkTranslator
    from seqcore.inference.text_processor import TextProcessor
    from seqcore.inference.translator import Translator
    from seqcore.models.config import ModelConfig
    from seqcore.tasks.spec import MakeObjective
    from seqcore.training.config import TrainConfig


class TranslateTask(TaskSpec["Translator"]):
    description = "Translates raw text from"
    command = "translate"
    language_counts = (2,)
    translates = True
    default_kind = "transformer"
    networks = ("translator",)
    filter_defaults: ClassVar = {}
    exclusive_train_options = ("consistency", "subword_dropout", "fixed_length")
    best_by = (*(metric.name for metric in text_metrics()), "perplexity")
    # A gate needs a signature, which shows that both models were scored in the same way.
    gate_by = (
        *(m.name for m in METRICS.values() if isinstance(m, TextMetric) and m.signature),
        "perplexity",
    )

    def network_config(self, config: ModelConfig) -> ModelConfig:
        if config.kind == "transformer":  # Only a recurrent translator can read its source one way.
            config = replace(config, bidirectional=True)
        return config.resolved()

    def new_model(
        self, settings: ModelSettings, processor: TextProcessor, device: torch.device
    ) -> NetworkTranslator:
        from seqcore.inference.network_translator import NetworkTranslator

        network = backend_of(settings).translator(settings, processor)
        return NetworkTranslator(settings, processor, device, network)

    def objective(self, processor: TextProcessor, config: TrainConfig) -> MakeObjective:
        from seqcore.training.objectives.translation import TranslationObjective

        sides = processor.tokenizers if config.subword_dropout else ()
        return partial(TranslationObjective, halves=[side.halves() for side in sides])

    def serve(self, model: Translator, lines: list[str]) -> list[str]:
        return model.translate(lines)
