"""The `Backend` of seqmill's own networks."""

from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file

from seqcore.backends.ctranslate2_spec import write_spec
from seqcore.backends.interface import Backend
from seqcore.backends.warm_start import copy_parent_weights
from seqcore.base.errors import InputError
from seqcore.inference.model_folder import ModelSettings
from seqcore.inference.network import NetworkModel
from seqcore.inference.network_language_model import NetworkLanguageModel
from seqcore.inference.text_processor import TextProcessor
from seqcore.models.building import build_translator, build_with_head
from seqcore.models.heads import CausalLm, LabelClassifier, MaskedLm
from seqcore.models.interfaces import EncoderDecoder, VocabularyHead
from seqcore.tokenizers.code_slots import SlotTokenizer
from seqcore.training.objectives.sampled_softmax import smoothed_counts

H = TypeVar("H", bound=VocabularyHead)


def _at_frequencies(network: H, text: TextProcessor) -> H:
    """Start the output at the tokens' frequencies, which would take many steps to learn."""
    if network.output_bias is not None:
        counts = smoothed_counts(text.tokenizers[-1].vocabulary.counts)
        network.output_bias.data.copy_(torch.from_numpy(np.log(counts / counts.mean())))
    return network


class NativeBackend(Backend):
    def translator(self, settings: ModelSettings, text: TextProcessor) -> EncoderDecoder:
        network = build_translator(settings.network, text.sizes)
        network.special = text.tokenizers[0].special
        _at_frequencies(network, text)
        slots = SlotTokenizer.of(text.tokenizers[-1]) if settings.learns_codes else None
        if slots and network.output_bias is not None:  # The counts leave the slots out.
            network.output_bias.data[list(slots.ids)] = 0
        return network

    def language_model(
        self, settings: ModelSettings, text: TextProcessor, device: torch.device
    ) -> NetworkLanguageModel:
        network = _at_frequencies(build_with_head(CausalLm, settings.network, text.sizes), text)
        return NetworkLanguageModel(settings, text, device, network)

    def masked_model(self, settings: ModelSettings, text: TextProcessor) -> MaskedLm:
        return _at_frequencies(build_with_head(MaskedLm, settings.network, text.sizes), text)

    def labeller(self, settings: ModelSettings, text: TextProcessor) -> LabelClassifier:
        return build_with_head(LabelClassifier, settings.network, text.sizes)

    def load(self, model: NetworkModel[Any], weights: Path) -> None:
        model.model.load_state_dict(load_file(weights))

    def start_from(self, model: NetworkModel[Any], parent: Path, dtype: torch.dtype) -> bool:
        return "output_bias" in copy_parent_weights(model, parent)

    def write_ctranslate2(
        self, source: Path, settings: ModelSettings, folder: Path, quantization: str | None
    ) -> None:
        write_spec(source, settings, folder, quantization)

    def write_transformers(self, source: Path, settings: ModelSettings, folder: Path) -> None:
        raise InputError(
            "Transformers has no class for seqmill's own networks. Only a model that started from "
            "a published one can be exported to it."
        )
