"""Presents a Transformers folder as a model folder, which is all that the rest of seqmill knows."""

import inspect
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import metadata_load
from yaml import YAMLError

from seqcore.backends.transformers import checkpoint_files as files
from seqcore.backends.transformers.settings import auto_class_of, settings_as_published, with_labels
from seqcore.backends.transformers.weights import build_model, read_weights
from seqcore.base.checksums import file_digest, write_checksums
from seqcore.base.errors import UnusableModelError
from seqcore.inference.model_folder import (
    PUBLISHED_ORIGIN,
    WEIGHTS_FILE,
    tokenizer_folder,
    write_documents,
)
from seqcore.inference.text_processor import LABELS_FILE, write_labels
from seqcore.tokenizers.published.library import PublishedParts
from seqcore.tokenizers.published.tokenizer import vocabulary_of
from seqcore.tokenizers.vocabulary import VOCABULARY_FILE


def _licence(card: Path) -> str | None:
    """Return the licence that the model's card states, as the Hub would show it."""
    try:
        stated = (metadata_load(card) if card.exists() else None) or {}
    except (ValueError, YAMLError):
        return None
    licence = stated.get("license_name") or stated.get("license")
    return ", ".join(map(str, licence)) if isinstance(licence, list) else licence and str(licence)


def _check_weights(auto_class: str, config: Any, weights: Path, is_causal: bool) -> None:
    """Try the weights' names and shapes on a model that takes no memory."""
    shapes = {name: each.to("meta") for name, each in read_weights(weights).items()}
    model, _ = build_model(auto_class, config, shapes, torch.float32, device_map="meta")
    if is_causal and "cache" not in inspect.signature(model.forward).parameters:
        raise UnusableModelError("It keeps no cache of keys and values. Name a Transformer.")


def _adopt(source: Path, folder: Path, origin: Mapping[str, str]) -> None:
    names = [each.name for each in source.iterdir() if each.is_file()]
    (tokenizer := tokenizer_folder(folder)).mkdir()
    for name in (small := files.settings_files(names)):
        shutil.copyfile(source / name, tokenizer / name)
    parts = PublishedParts.read(tokenizer)
    vocabulary_of(parts).save(tokenizer / VOCABULARY_FILE)
    settings, labels = settings_as_published(parts)
    if labels:
        write_labels(folder / LABELS_FILE, labels)
    large, weights = files.weight_files(source / files.weights_entry(names)), folder / WEIGHTS_FILE
    files.write_weights([source / name for name in large], weights)
    config, is_causal = with_labels(parts.config, labels), parts.architecture == "causal"
    _check_weights(auto_class_of(settings, config), config, weights, is_causal)
    digests = {name: file_digest(source / name) for name in (*small, *large)}
    provenance = {
        "weights_sha256": digests[large[0]] if weights.is_symlink() else file_digest(weights),
        "hugging_face_files": digests,
        PUBLISHED_ORIGIN: {**origin, "licence": _licence(source / files.CARD_FILE)},
    }
    write_documents(folder, settings, provenance)
    write_checksums(folder)


@contextmanager
def as_model_folder(source: Path, origin: Mapping[str, str] | None = None) -> Iterator[Path]:
    """Yield a temporary model folder. `origin` has the model's name and commit on the Hub."""
    with tempfile.TemporaryDirectory() as scratch:
        _adopt(source, Path(scratch), origin or {})
        yield Path(scratch)
