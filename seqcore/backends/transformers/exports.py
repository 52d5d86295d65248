"""Writes a published model, fine-tuned or not, for plain Transformers or for CTranslate2."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import metadata_save

from seqcore.backends.transformers.checkpoint_files import CARD_FILE, settings_files
from seqcore.backends.transformers.settings import auto_class_of, with_labels
from seqcore.backends.transformers.weights import build_model, read_weights
from seqcore.base.errors import InputError
from seqcore.inference.ctranslate2 import library
from seqcore.inference.model_folder import (
    WEIGHTS_FILE,
    ModelSettings,
    published_origin,
    read_processor,
    read_provenance,
    tokenizer_folder,
)
from seqcore.tokenizers.published.abilities import EXPORT_KEY, Abilities
from seqcore.tokenizers.published.library import (
    CONFIG_FILE,
    GENERATION_FILE,
    TOKENIZER_SETTINGS_FILE,
    quiet_transformers,
    read_json,
    update_json,
)
from seqcore.tokenizers.published.tokenizer import PublishedTokenizer

# A chat model's own settings would make `generate` sample its translations.
_SAMPLING_KEYS = ("do_sample", "temperature", "top_k", "top_p", "min_p", "repetition_penalty")


def _open(source: Path, settings: ModelSettings) -> tuple[Any, list[PublishedTokenizer]]:
    """Return the network, and the source's tokenizer for each direction, the default first."""
    processor = read_processor(source, settings)
    first = processor.tokenizers[0]
    assert isinstance(first, PublishedTokenizer)
    config = with_labels(first.parts.config, processor.labels)
    weights = read_weights(source / WEIGHTS_FILE)
    model, _ = build_model(auto_class_of(settings, config), config, weights, torch.float32)
    return model, [first.for_side(0, each) for each in settings.directions] or [first]


def _set_direction(folder: Path, tokenizers: list[PublishedTokenizer]) -> None:
    """Make the first direction the one that `generate` and the tokenizer take by default."""
    tokenizer = tokenizers[0]
    languages, special = tokenizer.config.languages, tokenizer.special
    own, *others = (
        {"languages": x.config.languages, "prompt": x.config.prompt} for x in tokenizers
    )
    update_json(folder / CONFIG_FILE, {EXPORT_KEY: own | ({"others": others} if others else {})})
    stated = read_json(folder / GENERATION_FILE)
    generation = {key: value for key, value in stated.items() if key not in _SAMPLING_KEYS}
    ends = (each for each in special.other_ends if each in special.control)
    generation["eos_token_id"] = [special.eos, *ends]
    if tokenizer.parts.architecture == "encoder-decoder":
        forced = next(iter(special.target.before), None)
        generation |= {"decoder_start_token_id": special.start, "forced_bos_token_id": forced}
    (folder / GENERATION_FILE).write_text(json.dumps(generation, indent=2))
    if (codes := Abilities(tokenizer.parts).codes) and codes.style.is_in_frames:
        # M2M-100's tokenizer takes "de" for its code __de__, and only the codes that it came with.
        known = getattr(tokenizer.parts.tokenizer, "lang_code_to_token", None)
        names = (
            {code: name for name, code in known.items()} if known else {x: x for x in codes.tags}
        )
        source, target = (names.get(codes.find(each)) for each in languages)
        update_json(folder / TOKENIZER_SETTINGS_FILE, {"src_lang": source, "tgt_lang": target})


def write_transformers(source: Path, settings: ModelSettings, folder: Path) -> None:
    (model, tokenizers), own_files = _open(source, settings), tokenizer_folder(source)
    with quiet_transformers():
        model.save_pretrained(folder)
    for name in set(settings_files(each.name for each in own_files.iterdir())) - {CONFIG_FILE}:
        shutil.copyfile(own_files / name, folder / name)
    if tokenizers[0].config.languages:
        _set_direction(folder, tokenizers)
    origin = published_origin(read_provenance(source))
    card = {"base_model": origin.get("name"), "license": origin.get("licence")}
    metadata_save(folder / CARD_FILE, {key: value for key, value in card.items() if value})


@torch.no_grad()
def _start_from_zeros(model: Any) -> None:
    """CTranslate2 starts a Marian decoder from zeros, and fine-tuning moves the <pad> that does.

    Only the first position ever sees that token, so its vector can go into the positions' table.
    """
    decoder = model.get_decoder()
    start = decoder.embed_tokens.weight[model.config.decoder_start_token_id]
    decoder.embed_positions.weight[0] += start * decoder.embed_scale


def write_ctranslate2(
    source: Path, settings: ModelSettings, folder: Path, quantization: str | None
) -> None:
    if settings.task not in ("translate", "lm"):
        raise InputError("CTranslate2 has no heads for an encoder. Export it --to transformers.")
    model, tokenizers = _open(source, settings)
    tokenizer = tokenizers[0]
    if model.config.model_type == "marian":
        _start_from_zeros(model)
    elif model.config.model_type == "mbart":  # The converter reads a key that Transformers dropped.
        model.config.normalize_before = True
    with tempfile.TemporaryDirectory() as scratch, quiet_transformers():
        model.config.save_pretrained(scratch)
        converter = library().converters.TransformersConverter(scratch)
        converter.load_model = lambda *_, **__: model
        converter.load_tokenizer = lambda *_, **__: tokenizer.parts.tokenizer
        try:
            converter.convert(str(folder), quantization=quantization, force=True)
        except (ValueError, NotImplementedError, AttributeError) as error:
            cause = str(error).partition(" (supported")[0]
            raise InputError(f"CTranslate2 cannot convert this model: {cause}.") from error
    # The converter leaves mBART's first token unset, and CTranslate2 then fails on an unset <s>.
    stated, tokens = read_json(folder / CONFIG_FILE), tokenizer.vocabulary.tokens
    if unset := [
        key for key in ("decoder_start_token", "bos_token") if stated.get(key, "") is None
    ]:
        start = tokenizer.special.start if tokenizer.config.languages else tokenizer.special.eos
        update_json(folder / CONFIG_FILE, dict.fromkeys(unset, tokens[start]))
    # mBART-25 starts with the target's code. Without a first token, each request gives its own.
    if len({each.special.start for each in tokenizers}) > 1:
        update_json(folder / CONFIG_FILE, {"decoder_start_token": None})
