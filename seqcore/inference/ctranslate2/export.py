"""Exporting a translator to a folder that both CTranslate2 and `load_model` can open."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from seqcore.base.checksums import write_checksums
from seqcore.base.errors import ConfigError, InputError
from seqcore.inference.ctranslate2 import library, token_names
from seqcore.inference.model_folder import (
    PROVENANCE_FILE,
    SETTINGS_FILE,
    WEIGHTS_FILE,
    ModelSettings,
    is_exported,
    loading,
    read_provenance,
    read_settings,
    tokenizer_folders,
)
from seqcore.models.config import ModelConfig
from seqcore.models.kernels import EPSILON
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD, SPECIAL_TOKENS, UNK
from seqcore.tokenizers.tokenizer import VOCABULARY_FILE
from seqcore.tokenizers.vocabulary import Vocabulary

Weights = dict[str, np.ndarray]
PRECISIONS = {"fp32": None, "int8": "int8"}
_BANNED_LOGIT = -1e4  # Low enough to ban a token, and still within half precision.


def _check(settings: ModelSettings) -> None:
    for key, value, wanted in (
        ("task", settings.task, "translate"),
        ("model.kind", settings.model.kind, "transformer"),
    ):
        if value != wanted:
            raise ConfigError(key, f'is "{value}", and CTranslate2 export takes only "{wanted}"')


def _positions(config: ModelConfig, learnt: np.ndarray | None, longest: int) -> np.ndarray:
    """Return a table of positions, even for sinusoids, as CTranslate2's frequencies differ."""
    places = np.arange(longest)
    if learnt is not None:
        table: np.ndarray = learnt[places.clip(max=len(learnt) - 1)]
        return table
    angles = places[:, None] * 10_000 ** (-2 * np.arange(config.dim // 2) / config.dim)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1).astype(np.float32)


def _fill_stack(spec: Any, name: str, weights: Weights, config: ModelConfig, longest: int) -> None:
    """Copy the weights of the "encoder" or the "decoder" into its CTranslate2 `spec`."""
    sublayers: list[Any] = []
    norms = [f"{name}.entry.norm"] if config.norm == "pre" else []
    for index, layer in enumerate(spec.layer):
        prefix = f"{name}.layers.{index}"
        linears = {
            "self_attention.query_key_value": layer.self_attention.linear[0],
            "self_attention.output": layer.self_attention.linear[1],
            "expand": layer.ffn.linear_0,
            "contract": layer.ffn.linear_1,
        }
        steps = {"self": layer.self_attention, "feed": layer.ffn}
        if name == "decoder":
            parts = (f"source_attention.{part}" for part in ("query", "key_value", "output"))
            linears |= zip(parts, layer.attention.linear, strict=True)
            steps = {"self": layer.self_attention, "source": layer.attention, "feed": layer.ffn}
        for part, linear in linears.items():
            linear.weight = weights[f"{prefix}.{part}.weight"]
            linear.bias = weights[f"{prefix}.{part}.bias"]
        sublayers += steps.values()
        norms += (f"{prefix}.after_{step}" for step in steps)
    # In a pre-norm model, the norm that ends one of our sublayers opens CTranslate2's next.
    for owner, norm in zip([*sublayers, spec], norms, strict=False):
        owner.layer_norm.gamma = weights[f"{norm}.gain"]
        owner.layer_norm.beta = weights[f"{norm}.bias"]
    if config.positions != "rotary":
        learnt = weights.get(f"{name}.position_table")
        spec.position_encodings.encodings = _positions(config, learnt, longest)


def longest_output(settings: ModelSettings) -> int:
    return settings.decode.limit(settings.max_length)


def _spec(settings: ModelSettings, weights: Weights, vocabularies: list[Vocabulary]) -> Any:
    specs, config = library().specs, settings.network
    shape: dict[str, Any] = {"pre_norm": config.norm == "pre"}
    if config.positions == "rotary":
        shape |= {"rotary_dim": 0, "rotary_interleave": False}
    encoder = specs.TransformerEncoderSpec(config.layers, config.heads, **shape)
    decoder = specs.TransformerDecoderSpec(config.layers, config.heads, **shape)
    _fill_stack(encoder, "encoder", weights, config, settings.max_length + 1)
    _fill_stack(decoder, "decoder", weights, config, longest_output(settings) + 1)
    encoder.embeddings[0].weight = weights["tokens.table"]
    decoder.embeddings.weight = table = weights.get("target.table", weights["tokens.table"])
    decoder.projection.weight = weights.get("output_table", table)
    # Tokens are banned by a bias, so that the ban also holds when CTranslate2 is called directly.
    decoder.projection.bias = np.zeros(len(table), np.float32)
    banned = [PAD, BOS] if vocabularies[-1].counts[UNK] else [PAD, BOS, UNK]
    decoder.projection.bias[banned] = _BANNED_LOGIT
    spec = specs.TransformerSpec(encoder, decoder)
    spec.register_source_vocabulary(token_names(vocabularies[0].tokens))
    spec.register_target_vocabulary(token_names(vocabularies[-1].tokens))
    spec.config.unk_token, spec.config.eos_token = SPECIAL_TOKENS[UNK], SPECIAL_TOKENS[EOS]
    spec.config.bos_token = spec.config.decoder_start_token = SPECIAL_TOKENS[BOS]
    spec.config.add_source_eos, spec.config.layer_norm_epsilon = True, EPSILON
    return spec


def _check_free(target: Path, overwrite: bool) -> None:
    if Path.cwd().is_relative_to(target.resolve()):
        raise InputError(f"{target} is the working folder, or holds it. Name a new folder.")
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    if not (is_exported(target) and (target / SETTINGS_FILE).exists()):
        raise InputError(f"{target} holds something else. Name a new or empty folder.")
    if not overwrite:
        raise InputError(f"{target} exists. Name another folder, or add --overwrite.")


def export_ctranslate2(source: Path, target: Path, precision: str, overwrite: bool) -> None:
    """Write the export to `target`, atomically."""
    if precision not in PRECISIONS:
        raise ConfigError("precision", f"is {precision!r}; use {' or '.join(PRECISIONS)}")
    if is_exported(source):
        raise InputError("That is an export already. Name the model that it was made from.")
    with loading(source):
        _check(settings := read_settings(source))
        _check_free(target, overwrite)
        tokenizers = tokenizer_folders(source, settings)
        vocabularies = [Vocabulary.load(each / VOCABULARY_FILE) for each in tokenizers]
        spec = _spec(settings, load_file(source / WEIGHTS_FILE), vocabularies)
        provenance = read_provenance(source)
        spec.validate()
    spec.optimize(quantization=PRECISIONS[precision])
    provenance["export"] = {"ctranslate2": library().__version__, "precision": precision}
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".unfinished-") as scratch:
        (folder := Path(scratch, "new")).mkdir()
        spec.save(str(folder))
        shutil.copyfile(source / SETTINGS_FILE, folder / SETTINGS_FILE)
        for each in tokenizers:
            shutil.copytree(each, folder / each.name)
        (folder / PROVENANCE_FILE).write_text(json.dumps(provenance, indent=2) + "\n")
        write_checksums(folder)
        if target.exists():
            target.rename(Path(scratch, "old"))
        folder.rename(target)
