"""Writes one of seqmill's own Transformer translators in CTranslate2's format."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from seqcore.base.errors import ConfigError
from seqcore.inference.ctranslate2 import library, token_names
from seqcore.inference.model_folder import (
    WEIGHTS_FILE,
    ModelSettings,
    loading,
    tokenizer_folders,
)
from seqcore.models.config import ModelConfig
from seqcore.models.kernels import EPSILON
from seqcore.tokenizers.renumbered import with_own_tokens
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD, SPECIAL_TOKENS, UNK
from seqcore.tokenizers.vocabulary import VOCABULARY_FILE, Vocabulary

Weights = dict[str, np.ndarray]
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


def _spec(settings: ModelSettings, weights: Weights, vocabularies: list[Vocabulary]) -> Any:
    specs, config = library().specs, settings.network
    shape: dict[str, Any] = {"pre_norm": config.norm == "pre"}
    if config.positions == "rotary":
        shape |= {"rotary_dim": 0, "rotary_interleave": False}
    encoder = specs.TransformerEncoderSpec(config.layers, config.heads, **shape)
    decoder = specs.TransformerDecoderSpec(config.decoder_depth, config.heads, **shape)
    tags = list(vocabularies[-1].language_tags.values())
    _fill_stack(encoder, "encoder", weights, config, settings.max_length + 1 + bool(tags))
    _fill_stack(decoder, "decoder", weights, config, settings.decode.limit(settings.max_length) + 1)
    encoder.embeddings[0].weight = weights["tokens.table"]
    decoder.embeddings.weight = table = weights.get("target.table", weights["tokens.table"])
    decoder.projection.weight = weights.get("output_table", table)
    # Tokens are banned by a bias, so that the ban also holds when CTranslate2 is called directly.
    decoder.projection.bias = np.zeros(len(table), np.float32)
    banned = [PAD, BOS] if vocabularies[-1].counts[UNK] else [PAD, BOS, UNK]
    decoder.projection.bias[banned + tags] = _BANNED_LOGIT
    spec = specs.TransformerSpec(encoder, decoder)
    spec.register_source_vocabulary(token_names(vocabularies[0].tokens))
    spec.register_target_vocabulary(token_names(vocabularies[-1].tokens))
    spec.config.unk_token, spec.config.eos_token = SPECIAL_TOKENS[UNK], SPECIAL_TOKENS[EOS]
    spec.config.bos_token = spec.config.decoder_start_token = SPECIAL_TOKENS[BOS]
    spec.config.add_source_eos, spec.config.layer_norm_epsilon = True, EPSILON
    return spec


def _vocabulary(folder: Path, settings: ModelSettings) -> Vocabulary:
    stored = Vocabulary.load(folder / VOCABULARY_FILE)
    return with_own_tokens(stored) if settings.tokenizer.is_published else stored


def write_spec(
    source: Path, settings: ModelSettings, folder: Path, quantization: str | None
) -> None:
    _check(settings)
    with loading(source):
        vocabularies = [_vocabulary(x, settings) for x in tokenizer_folders(source, settings)]
        spec = _spec(settings, load_file(source / WEIGHTS_FILE), vocabularies)
        spec.validate()
    spec.optimize(quantization=quantization)
    spec.save(str(folder))
