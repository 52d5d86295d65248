"""Tagging: give a tag to each word of a text."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from seqcore.backends import backend_of
from seqcore.tasks.spec import ENCODER_DEFAULTS, TAGS, TaskSpec

if TYPE_CHECKING:
    import torch

    from seqcore.inference.model_folder import ModelSettings
    from seqcore.inference.network_tagger import NetworkTagger
    from seqcore.inference.tagger import Tagger
    from seqcore.inference.text_processor import TextProcessor
    from seqcore.tasks.spec import MakeObjective, Params
    from seqcore.training.config import TrainConfig


class TagTask(TaskSpec["Tagger"]):
    description = "Tags words in"
    command = "predict"
    label_side = TAGS
    default_kind = counted_kind = "hmm"
    networks = ("one_way", "two_way")
    starts_from_any_encoder = True
    train_defaults = ENCODER_DEFAULTS
    best_by = ("accuracy", "f1")
    gate_by = ("accuracy", "f1", "span_f1")

    def new_model(
        self, settings: ModelSettings, processor: TextProcessor, device: torch.device
    ) -> NetworkTagger:
        from seqcore.inference.network_tagger import NetworkTagger

        network = backend_of(settings).labeller(settings, processor)
        return NetworkTagger(settings, processor, device, network)

    def open_counted(
        self, settings: ModelSettings, processor: TextProcessor, weights: Path
    ) -> Tagger:
        from seqcore.counted.hmm.model import Hmm
        from seqcore.inference.hmm_tagger import HmmTagger

        vocabulary = processor.tokenizers[-1].vocabulary
        return HmmTagger(Hmm.load(weights, len(vocabulary)), vocabulary, settings.clean)

    def objective(self, processor: TextProcessor, config: TrainConfig) -> MakeObjective:
        from seqcore.training.objectives.labelling import LabellingObjective

        return partial(LabellingObjective, is_tagging=True)

    def serve(self, model: Tagger, lines: list[str], params: Params) -> list[str]:
        return [" ".join(tags) for tags in model.predict(lines)]
