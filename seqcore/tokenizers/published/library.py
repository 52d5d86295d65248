"""Reads a published model's settings and tokenizer with Transformers, without running its code."""

import json
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from seqcore.base.errors import UnusableModelError
from seqcore.base.importing import import_extra

CONFIG_FILE, GENERATION_FILE = "config.json", "generation_config.json"
TOKENIZER_SETTINGS_FILE = "tokenizer_config.json"

Architecture = Literal["encoder-decoder", "causal", "encoder"]


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """Yield the library, without the reports and progress bars that it prints when it loads."""
    library = import_extra("transformers")
    logs = library.utils.logging
    verbosity, had_bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity(logs.CRITICAL)
    with warnings.catch_warnings(action="ignore"):
        logs.disable_progress_bar()
        try:
            yield library
        finally:
            logs.set_verbosity(verbosity)
            if had_bars:
                logs.enable_progress_bar()


def read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def update_json(path: Path, changes: dict[str, Any]) -> None:
    text = json.dumps(read_json(path) | changes, ensure_ascii=False, indent=2)
    path.write_text(text + "\n", encoding="utf-8")


def _without_kernels(table: dict[str, Any]) -> dict[str, Any]:
    """Leave out the keys that can name code on the Hub, which Transformers would fetch and run."""
    return {
        key: _without_kernels(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if "_implementation" not in key and key not in ("auto_map", "transformers_weights")
    }


def _own_code_error(part: str) -> UnusableModelError:
    return UnusableModelError(
        f"Its {part} needs code from its own repository, which seqmill never runs. Use a model "
        "that Transformers supports by itself, or upgrade Transformers if it has added this one."
    )


def read_config(folder: Path) -> Any:
    """Return the model's Transformers config."""
    if not (folder / CONFIG_FILE).exists():
        raise UnusableModelError("It is only an adapter. Merge it into its model with peft first.")
    stated = read_json(folder / CONFIG_FILE)
    with quiet_transformers() as library:
        is_known = stated.get("model_type") in library.CONFIG_MAPPING
        has_classes = all(hasattr(library, name) for name in stated.get("architectures") or ())
        if stated.get("auto_map") and not (is_known and has_classes):
            raise _own_code_error("network")
        if not is_known:
            raise UnusableModelError(
                f"Transformers {library.__version__} does not know its model_type, "
                f"{json.dumps(stated.get('model_type'))}. Upgrade Transformers, or name another."
            )
        if stated.get("quantization_config"):
            raise UnusableModelError(
                "Its weights are quantized. Name the model that it was made from."
            )
        return library.CONFIG_MAPPING[stated["model_type"]].from_dict(_without_kernels(stated))


def architecture_of(config: Any) -> Architecture:
    auto, kind = import_module("transformers.models.auto.modeling_auto"), config.model_type
    if config.is_encoder_decoder:
        if kind in auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
            return "encoder-decoder"
    elif kind in auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES and not vars(config).get("is_decoder"):
        return "encoder"
    elif kind in auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return "causal"
    raise UnusableModelError(
        f'It is a "{kind}" model. Name a translator, a causal language model or an encoder of text.'
    )


def _read_tokenizer(folder: Path, config: Any) -> Any:
    stated = read_json(folder / TOKENIZER_SETTINGS_FILE)
    if stated.get("separate_vocabs"):
        raise UnusableModelError(
            "It has a vocabulary for each side. Name a model whose sides share one."
        )
    with quiet_transformers() as library:
        if stated.get("auto_map") and not hasattr(library, stated.get("tokenizer_class") or "-"):
            raise _own_code_error("tokenizer")
        try:
            tokenizer = library.AutoTokenizer.from_pretrained(
                folder, config=config, trust_remote_code=False, local_files_only=True
            )
        except Exception as error:  # The tokenizers library raises a plain Exception.
            cause = " ".join(str(error).split())
            raise UnusableModelError(f"Its tokenizer cannot be loaded: {cause}") from error
    # Without its files, Transformers makes a tokenizer that has only the special tokens.
    if not any((folder / name).exists() for name in _vocabulary_files(tokenizer)):
        raise UnusableModelError("It has no tokenizer. Save its tokenizer into the same folder.")
    # M2M-100's tokenizer may know its language codes without having them in its vocabulary.
    if codes := list(getattr(tokenizer, "lang_token_to_id", ())):
        tokenizer.add_special_tokens({"extra_special_tokens": codes}, False)
    return tokenizer


def _vocabulary_files(tokenizer: Any) -> list[str]:
    names = {"tokenizer.json", *tokenizer.vocab_files_names.values()} - {TOKENIZER_SETTINGS_FILE}
    return list(names) if tokenizer.vocab_files_names else [TOKENIZER_SETTINGS_FILE]


@dataclass(frozen=True)
class PublishedParts:
    """All of a published model but its weights."""

    config: Any
    generation: dict[str, Any]  # Its settings for generating text.
    tokenizer: Any
    # Transformers switches a tokenizer between source and target by changing it.
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def read(cls, folder: Path) -> "PublishedParts":
        config = read_config(folder)
        generation = read_json(folder / GENERATION_FILE) or read_json(folder / CONFIG_FILE)
        return cls(config, generation, _read_tokenizer(folder, config))

    @cached_property
    def architecture(self) -> Architecture:
        return architecture_of(self.config)

    @cached_property
    def ids(self) -> dict[str, int]:
        return dict(self.tokenizer.get_vocab())

    @cached_property
    def tokens(self) -> list[str]:
        by_id = {index: token for token, index in self.ids.items()}
        return [by_id.get(index, f"<unused {index}>") for index in range(max(by_id) + 1)]

    @cached_property
    def control_ids(self) -> frozenset[int]:
        added = self.tokenizer.added_tokens_decoder
        special = (index for index, token in added.items() if token.special)
        return frozenset([*special, *self.tokenizer.all_special_ids])

    @cached_property
    def positions(self) -> int:
        """The most tokens that the network reads at once, frames included."""
        stated = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        # RoBERTa and its kin count positions from the one after their padding id.
        skipped = 2 if self.architecture == "encoder" and self.config.pad_token_id == 1 else 0
        limit = stated - skipped if stated else self.tokenizer.model_max_length
        return int(min(limit, 2**16))

    def encode(
        self, texts: Sequence[str], is_target: bool = False, **options: Any
    ) -> list[list[int]]:
        given = {"text_target" if is_target else "text": list(texts)}
        masks = {"return_attention_mask": False, "return_token_type_ids": False}
        with self._lock:
            return list(self.tokenizer(**given, **masks, **options, verbose=False)["input_ids"])
