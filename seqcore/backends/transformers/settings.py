"""Translates between a Transformers config and seqmill's settings for the same model."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from itertools import chain
from typing import Any

from seqcore.base.errors import UnusableModelError
from seqcore.decoding.config import DecodeConfig
from seqcore.inference.model_folder import UNKNOWN_LANGUAGE, ModelSettings
from seqcore.models.config import ModelConfig
from seqcore.models.families import PUBLISHED
from seqcore.text.cleaning import CleanConfig
from seqcore.text.directions import Direction
from seqcore.tokenizers.config import UNDIRECTED, PublishedTokenizerConfig
from seqcore.tokenizers.published.abilities import Abilities
from seqcore.tokenizers.published.framing import framing_of
from seqcore.tokenizers.published.library import PublishedParts, architecture_of

log = logging.getLogger(__name__)

# The tasks that each kind of network can be trained for. The first is what it does as published.
TASKS_OF = {
    "encoder-decoder": ("translate",),
    "causal": ("lm", "translate"),
    "encoder": ("mlm", "classify", "tag"),
}
_HEADS = {"classify": "ForSequenceClassification", "tag": "ForTokenClassification"}
_FEED_FORWARD_KEYS = ("intermediate_size", "d_ff", "encoder_ffn_dim", "n_inner", "hidden_dim")
# A vocabulary that was learnt mostly from English spells some scripts letter by letter or byte by
# byte, so a translation can have several times the tokens of its source.
PUBLISHED_DECODE = DecodeConfig(max_length_ratio=6.0)
_LONGEST_ROW = 1024


def predicts_next_sentences(config: Any) -> bool:
    auto = import_module("transformers.models.auto.modeling_auto")
    return config.model_type in auto.MODEL_FOR_NEXT_SENTENCE_PREDICTION_MAPPING_NAMES


def plain_class_of(config: Any) -> str:
    names = {"encoder-decoder": "Seq2SeqLM", "causal": "CausalLM", "encoder": "MaskedLM"}
    return f"AutoModelFor{names[architecture_of(config)]}"


def auto_class_of(settings: ModelSettings, config: Any) -> str:
    if head := _HEADS.get(settings.task):
        return f"AutoModel{head}"
    return "AutoModelForPreTraining" if settings.is_running_text else plain_class_of(config)


def with_labels(config: Any, labels: Sequence[str]) -> Any:
    config = copy.deepcopy(config)
    if labels:
        config.id2label = dict(enumerate(labels))
        config.label2id = {label: index for index, label in enumerate(labels)}
    return config


def _dropouts(config: Any) -> dict[str, float]:
    rates = vars(config.get_text_config()).items()
    return {k: v for k, v in rates if ("dropout" in k or "pdrop" in k) and isinstance(v, float)}


def _main_dropout(config: Any) -> float:
    rates = [rate for name, rate in _dropouts(config).items() if "classif" not in name]
    return max(rates, default=0.0)


def for_training(config: Any, dropout: float) -> Any:
    """Return the config to train with. A rate other than the model's own replaces all its rates."""
    text = (config := copy.deepcopy(config)).get_text_config()
    changes = dict.fromkeys(_dropouts(config), dropout) if dropout != _main_dropout(config) else {}
    # Workers that skipped different layers would wait for each other's shards forever.
    text.update(changes | {key: 0.0 for key in vars(text) if key.endswith("layerdrop")})
    return config


def learning_rate(parts: PublishedParts, has_lora: bool) -> float:
    """Return a peak rate for fine-tuning. It falls with the width, as for any Transformer."""
    width: int = parts.config.get_text_config().hidden_size
    if has_lora:
        return min(0.5 / width, 0.001)
    # T5 scales neither its attention nor its embeddings, so its weights are larger than others'.
    return min(0.04 / width, 0.001) * (4 if "t5" in parts.config.model_type else 1)


def _network_config(parts: PublishedParts) -> ModelConfig:
    text = parts.config.get_text_config()
    width = next(filter(None, map(vars(text).get, _FEED_FORWARD_KEYS)), None)
    return ModelConfig(
        kind=PUBLISHED,
        layers=text.num_hidden_layers,
        dim=text.hidden_size,
        heads=text.num_attention_heads,
        ff=width if isinstance(width, int) else None,
        dropout=_main_dropout(parts.config),
        max_positions=parts.positions,
        bidirectional=parts.architecture != "causal",
    )


def room_for_text(parts: PublishedParts, config: PublishedTokenizerConfig) -> int:
    """Return the most tokens that a text may have, so that it fits the positions with its frame."""
    special = framing_of(parts, config).special
    if not config.languages:
        room = parts.positions - max(len(special.row) + len(special.between), 1)
    elif parts.architecture == "causal":  # Both sides share the positions.
        room = (parts.positions - len(special.source) - len(special.target)) // 2
    else:
        room = parts.positions - max(len(special.source), len(special.target))
    if room < 1:
        raise UnusableModelError(
            f"Its {parts.positions} positions leave no room beside the prompt."
        )
    return room


def settings_as_published(parts: PublishedParts) -> tuple[ModelSettings, list[str]]:
    """Return a published model's settings, which name no language yet, and its labels."""
    config, task = parts.config, TASKS_OF[parts.architecture][0]
    for name, head in _HEADS.items():
        is_head = any(each.endswith(head) for each in config.architectures or ())
        task = name if is_head and name in TASKS_OF[parts.architecture] else task
    labels = [config.id2label[x] for x in sorted(config.id2label)] if task in _HEADS else []
    settings = ModelSettings(
        task=task,
        languages=(UNKNOWN_LANGUAGE,) * (2 if task == "translate" else 1),
        clean=CleanConfig(),
        tokenizer=UNDIRECTED,
        model=_network_config(parts),
        decode=PUBLISHED_DECODE,
        max_length=room_for_text(parts, UNDIRECTED),
    )
    return settings, labels


def translating(
    parts: PublishedParts, languages: Sequence[str], prompt: str | None
) -> PublishedTokenizerConfig:
    """Return the tokenizer's settings for a direction."""
    filled = Abilities(parts).prompt(languages, prompt)
    return replace(UNDIRECTED, languages=tuple(languages), prompt=filled)


def room_in_each(parts: PublishedParts, directions: Sequence[Direction], prompt: str) -> int:
    """Return the most tokens that a text may have in any of the directions."""
    return min(room_for_text(parts, translating(parts, each, prompt)) for each in directions)


def as_multilingual(
    settings: ModelSettings,
    parts: PublishedParts,
    directions: Sequence[Direction],
    prompt: str | None,
) -> ModelSettings:
    """Return the settings with which a model translates in several directions as it is."""
    abilities = Abilities(parts)
    for direction in directions:
        abilities.complete(direction, bool(prompt))  # It refuses one that the model lacks.
    prompt = abilities.shared_prompt(directions, prompt)
    return replace(
        settings,
        task="translate",
        languages=tuple(dict.fromkeys(chain(*directions))),
        directions=tuple(directions),
        tokenizer=replace(UNDIRECTED, prompt=prompt),
        max_length=min(room_in_each(parts, directions, prompt), _LONGEST_ROW),
    )


def as_translator(
    settings: ModelSettings,
    parts: PublishedParts,
    languages: Sequence[str | None],
    prompt: str | None,
) -> ModelSettings:
    """Return the settings with which a model translates as it is, without training."""
    complete = Abilities(parts).complete(languages, bool(prompt))
    if not all(languages):
        flags = (
            flag for flag, given in zip(("--from", "--to"), languages, strict=True) if not given
        )
        log.info("Translating %s to %s. To choose, give %s.", *complete, " and ".join(flags))
    tokenizer = translating(parts, complete, prompt)
    return replace(
        settings,
        task="translate",
        languages=complete,
        tokenizer=tokenizer,
        max_length=min(room_for_text(parts, tokenizer), _LONGEST_ROW),
    )
