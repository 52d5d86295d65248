"""Masked language modelling: predict hidden tokens from the text on both sides of them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from seqcore.backends import backend_of
from seqcore.tasks.spec import ENCODER_DEFAULTS, TaskSpec

if TYPE_CHECKING:
    import torch

    from seqcore.inference.masked_model import MaskedModel
    from seqcore.inference.model_folder import ModelSettings
    from seqcore.inference.text_processor import TextProcessor
    from seqcore.tasks.spec import MakeObjective, Params
    from seqcore.training.config import TrainConfig


class MlmTask(TaskSpec["MaskedModel"]):
    description = "Fills blanks in raw text in"
    command = "fill"
    splits_long_rows = True
    packs_files = False  # A passage ends with its chunk, and must not run into the next document.
    default_kind = "bert"
    networks = ("two_way",)
    train_defaults = ENCODER_DEFAULTS | {"max_length": 128}
    exclusive_train_options = ("next_sentence",)
    train_keys_read = ("mask_rate",)
    min_length = 2
    best_by = gate_by = ("perplexity", "accuracy")
    scores_own_tokens = True

    def reads_running_text(self, train: TrainConfig) -> bool:
        return bool(train.next_sentence)

    def new_model(
        self, settings: ModelSettings, processor: TextProcessor, device: torch.device
    ) -> MaskedModel:
        from seqcore.inference.masked_model import MaskedModel

        network = backend_of(settings).masked_model(settings, processor)
        return MaskedModel(settings, processor, device, network)

    def objective(self, processor: TextProcessor, config: TrainConfig) -> MakeObjective:
        from seqcore.training.objectives.masked_lm import MaskedLmObjective

        return MaskedLmObjective

    def serve(self, model: MaskedModel, lines: list[str], params: Params) -> list[str]:
        return [filled.text for filled in model.fill(lines)]
