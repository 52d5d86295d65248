"""The files that seqmill reads from a Transformers folder, and its weights as one file."""

import pickle
import zipfile
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import torch
from safetensors.torch import save_file

from seqcore.backends.transformers.weights import distinct, read_weights
from seqcore.base.errors import UnusableModelError
from seqcore.base.tensor_file import join_files
from seqcore.tokenizers.published.library import CONFIG_FILE, GENERATION_FILE, read_json

CARD_FILE = "README.md"
_SETTINGS_FILES = (CONFIG_FILE, GENERATION_FILE, "special_tokens_map.json", "added_tokens.json")
_VOCABULARY_FILES = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_OLDER_VOCABULARY_FILES = ("vocab.json", "vocab.txt", "merges.txt", "bpe.codes")
# The first of these that a model has is read.
WEIGHT_FILES = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)


def settings_files(names: Iterable[str]) -> list[str]:
    """Return those that hold the config or the tokenizer. None of them is code or a pickle."""
    known = {*_SETTINGS_FILES, *_VOCABULARY_FILES, *_OLDER_VOCABULARY_FILES}
    return sorted(
        x for x in names if "/" not in x and (x in known or x.endswith((".model", ".spm")))
    )


def weights_entry(names: Collection[str]) -> str:
    """Return the file that holds the weights, or that lists their shards."""
    if entry := next((each for each in WEIGHT_FILES if each in names), None):
        return entry
    raise UnusableModelError(
        "It has neither model.safetensors nor pytorch_model.bin. Load it in Transformers, merge "
        "any adapter, and save it with save_pretrained."
    )


def weight_files(entry: Path) -> list[str]:
    if entry.suffix != ".json":
        return [entry.name]
    shards = sorted(set(read_json(entry)["weight_map"].values()))
    if any(Path(each).name != each for each in shards):
        raise UnusableModelError(f"Its {entry.name} names a file outside of its folder.")
    return shards


def _unpickled(path: Path) -> dict[str, torch.Tensor]:
    try:
        weights = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        return {name: each.clone() for name, each in distinct(weights).items()}
    except (pickle.UnpicklingError, EOFError, RuntimeError, AttributeError) as error:
        raise UnusableModelError(
            f"Its {path.name} is damaged, or is a pickle that holds more than tensors and could "
            "run code. Use a copy of the model that has model.safetensors."
        ) from error


def write_weights(files: Sequence[Path], target: Path) -> None:
    """Write one file, with at most one shard in memory. A safetensors file is only linked."""
    parts, converted = [], []
    for index, file in enumerate(files):
        if file.suffix == ".safetensors":
            read_weights(file)  # This maps the file, and checks its header and its length.
        else:
            converted.append(target.with_suffix(f".{index}"))
            save_file(_unpickled(file), file := converted[-1])
        parts.append(file)
    if len(parts) > 1:
        join_files(parts, target)
    elif converted:
        converted[0].rename(target)
    else:
        target.symlink_to(parts[0].resolve())
    for file in converted:
        file.unlink(missing_ok=True)
