"""The `Backend` of published models, on Transformers and peft."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch

from seqcore.backends.interface import Backend
from seqcore.backends.transformers import exports
from seqcore.backends.transformers.encoders import (
    PublishedEncoder,
    PublishedLabeller,
    PublishedMaskedLm,
)
from seqcore.backends.transformers.language_model import CausalRows, PublishedLanguageModel
from seqcore.backends.transformers.lora import add_lora
from seqcore.backends.transformers.memory import require_room_to_open
from seqcore.backends.transformers.network import PublishedNetwork
from seqcore.backends.transformers.new_rows import axes_of, with_rows
from seqcore.backends.transformers.settings import auto_class_of, for_training, with_labels
from seqcore.backends.transformers.translators import EncoderDecoderTranslator, PromptedTranslator
from seqcore.backends.transformers.weights import build_model, empty_model, read_weights
from seqcore.base.errors import UnusableModelError
from seqcore.inference.model_folder import (
    WEIGHTS_FILE,
    ModelSettings,
    read_settings,
    tokenizer_folder,
)
from seqcore.inference.network import NetworkModel
from seqcore.inference.text_processor import TextProcessor, labels_in
from seqcore.models.interfaces import TranslatorNetwork
from seqcore.tokenizers.published.library import read_config
from seqcore.tokenizers.published.tokenizer import parts_of
from seqcore.tokenizers.vocabulary import VOCABULARY_FILE, Vocabulary

N = TypeVar("N", bound=PublishedNetwork)


def _network(kind: type[N], settings: ModelSettings, text: TextProcessor) -> N:
    parts, special = parts_of(text.tokenizers[0]), text.tokenizers[0].special
    network = kind(settings.network, parts, special, auto_class_of(settings, parts.config))
    if isinstance(network, PublishedEncoder):
        network.reads_segments = "token_type_ids" in parts.tokenizer.model_input_names
    return network


def _storage_dtype(config: Any, dtype: torch.dtype) -> torch.dtype:
    """A model that was published in bf16 loses nothing in it, and takes half the memory."""
    return dtype if dtype == config.dtype == torch.bfloat16 else torch.float32


def _one_more_token(config: Any) -> None:
    config.get_text_config().vocab_size += 1


def _one_more_label(config: Any) -> None:
    config.num_labels += 1


class TransformersBackend(Backend):
    def translator(self, settings: ModelSettings, text: TextProcessor) -> TranslatorNetwork:
        if parts_of(text.tokenizers[0]).architecture == "causal":
            return _network(PromptedTranslator, settings, text)
        return _network(EncoderDecoderTranslator, settings, text)

    def language_model(
        self, settings: ModelSettings, text: TextProcessor, device: torch.device
    ) -> PublishedLanguageModel:
        return PublishedLanguageModel(settings, text, device, _network(CausalRows, settings, text))

    def masked_model(self, settings: ModelSettings, text: TextProcessor) -> PublishedMaskedLm:
        return _network(PublishedMaskedLm, settings, text)

    def labeller(self, settings: ModelSettings, text: TextProcessor) -> PublishedLabeller:
        return _network(PublishedLabeller, settings, text)

    def load(self, model: NetworkModel[Any], weights: Path) -> None:
        network = model.model
        config = with_labels(parts_of(model.tokenizer).config, model.processor.labels)
        dtype = _storage_dtype(config, model.search_dtype)
        require_room_to_open(config, dtype, model.device)
        network.model, missing = build_model(
            network.auto_class, config, read_weights(weights), dtype
        )
        if missing:
            raise UnusableModelError(
                "It is an encoder with no layer that predicts tokens or labels. Name it in a job's "
                "model.from, which trains one."
            )
        network.to(model.device).eval()

    def start_from(self, model: NetworkModel[Any], parent: Path, dtype: torch.dtype) -> bool:
        network, settings, labels = model.model, model.settings.network, model.processor.labels
        own = with_labels(parts_of(model.tokenizer).config, labels)
        config = for_training(own, settings.dropout)
        dtype = _storage_dtype(config, dtype) if settings.lora else torch.float32
        has_same_head = read_settings(parent).task == model.settings.task
        old_labels: Sequence[str] = (has_same_head and labels_in(parent)) or labels
        old_config = with_labels(read_config(tokenizer_folder(parent)), old_labels)
        old_tokens = Vocabulary.load(tokenizer_folder(parent) / VOCABULARY_FILE).tokens
        # Transformers first renames the parent's tensors, if they have an older release's names.
        old, missing = build_model(
            network.auto_class, old_config, read_weights(parent / WEIGHTS_FILE), dtype
        )
        weights, tokens = old.state_dict(), model.tokenizer.vocabulary.tokens
        for before, after, size, grow in (
            (old_tokens, tokens, network.output_shape[0], _one_more_token),
            (old_labels, labels, len(labels), _one_more_label),
        ):
            if list(before) != list(after):
                axes = axes_of(network.auto_class, old_config, grow)
                weights = with_rows(weights, axes, before, after, size)
        network.model, _ = build_model(network.auto_class, config, weights, dtype)
        # Loading makes every weight trainable, even a table of sinusoids that is never saved.
        for name, weight in empty_model(network.auto_class, config).named_parameters():
            network.model.get_parameter(name).requires_grad_(weight.requires_grad)
        if settings.lora:
            known = set(old_tokens)
            new_ids = [index for index, token in enumerate(tokens) if token not in known]
            body = f"{old.base_model_prefix}."
            head = [name for name in weights if labels and not name.startswith(body)]
            add_lora(network.model, settings.lora, new_ids, {*missing, *head})
        network.to(model.device).eval()
        return bool(missing) and not labels

    def write_ctranslate2(
        self, source: Path, settings: ModelSettings, folder: Path, quantization: str | None
    ) -> None:
        exports.write_ctranslate2(source, settings, folder, quantization)

    def write_transformers(self, source: Path, settings: ModelSettings, folder: Path) -> None:
        exports.write_transformers(source, settings, folder)
