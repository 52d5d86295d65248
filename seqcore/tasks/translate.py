"""Translation: write a text in one language from a text in another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, cast

from seqcore.backends import backend_of
from seqcore.metrics.metric import TextMetric
from seqcore.metrics.table import METRICS, text_metrics
from seqcore.tasks.spec import TaskSpec

if TYPE_CHECKING:
    import torch

    from seqcore.inference.model_folder import ModelSettings
    from seqcore.inference.network import NetworkModel
    from seqcore.inference.network_translator import NetworkTranslator
    from seqcore.inference.text_processor import TextProcessor
    from seqcore.inference.translator import Translator
    from seqcore.models.config import ModelConfig
    from seqcore.tasks.spec import MakeObjective, Params
    from seqcore.training.batching import Shard
    from seqcore.training.config import TrainConfig
    from seqcore.training.objectives.network import NetworkObjective
    from seqcore.training.objectives.translation import TranslationObjective
    from seqcore.training.worker_group import WorkerGroup


class TranslateTask(TaskSpec["Translator"]):
    description = "Translates raw text from"
    command = "translate"
    language_counts = (2,)
    translates = True
    default_kind = "transformer"
    networks = ("translator",)
    filter_defaults: ClassVar = {}
    exclusive_train_options = (
        "consistency",
        "subword_dropout",
        "reverse_epochs",
        "code_rate",
        "fixed_length",
    )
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
        from seqcore.inference.directed_text import DirectedText
        from seqcore.inference.network_translator import NetworkTranslator

        text = DirectedText(settings, processor)
        settings, processor = text.directed(settings, settings.row_languages)
        network = backend_of(settings).translator(settings, processor)
        model = NetworkTranslator(settings, processor, device, network)
        model.text = text
        return model

    def objective(self, processor: TextProcessor, config: TrainConfig) -> MakeObjective:
        from seqcore.training.objectives.translation import TranslationObjective

        sides = processor.tokenizers if config.subword_dropout else ()
        return partial(TranslationObjective, halves=[side.halves() for side in sides])

    def new_objective(
        self,
        model: NetworkModel[Any],
        shards: Sequence[Shard],
        config: TrainConfig,
        worker_group: WorkerGroup,
        seed: int,
    ) -> NetworkObjective[Any, Any]:
        translator = cast("Translator", model)
        text, slots = translator.text, [each.for_training() for each in translator.slots]
        specials = [text[each].processor.tokenizers[0].special for each in text.directions]
        objective = super().new_objective(model, shards, config, worker_group, seed)
        return replace(cast("TranslationObjective", objective), by_direction=specials, slots=slots)

    def request_defaults(self, settings: ModelSettings) -> Params:
        from seqcore.inference.request_options import request_defaults

        return request_defaults(settings)

    def serve(self, model: Translator, lines: list[str], params: Params) -> list[str]:
        from seqcore.inference.request_options import search_options

        return model.translate(lines, **search_options(model.settings, params))
