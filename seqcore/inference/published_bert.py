"""A Hugging Face BERT as a model folder that a job can start from. It needs no torch."""

import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from seqcore.base.checksums import file_digest
from seqcore.inference.model_folder import UNKNOWN_LANGUAGE, ModelSettings, write_folder
from seqcore.models.config import BERT_EPSILON, ModelConfig
from seqcore.text.cleaning import CleanConfig
from seqcore.tokenizers.config import TokenizerConfig
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS
from seqcore.tokenizers.tokenizer import BERT_FILE, VOCABULARY_FILE
from seqcore.tokenizers.vocabulary import Vocabulary

CONFIG_FILE, _WEIGHTS_FILE = "config.json", "model.safetensors"
FILES = (CONFIG_FILE, _WEIGHTS_FILE, "vocab.txt", "tokenizer.json", "tokenizer_config.json")

_SPECIALS, _MASK = ("[PAD]", "[CLS]", "[SEP]", "[UNK]"), "[MASK]"
_REQUIRED = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "layer_norm_eps": BERT_EPSILON,
    "position_embedding_type": "absolute",
    "type_vocab_size": 2,
    "is_decoder": False,
}
_MODULES = {
    "encoder.norm": "embeddings.LayerNorm",
    "pooler": "pooler.dense",
    "transform": "cls.predictions.transform.dense",
    "norm": "cls.predictions.transform.LayerNorm",
    "is_next": "cls.seq_relationship",
}
_LAYER_MODULES = {
    "self_attention.output": "attention.output.dense",
    "after_self": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "after_feed": "output.LayerNorm",
}


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _config(folder: Path) -> ModelConfig:
    theirs = _read_json(folder / CONFIG_FILE)
    for key, value in _REQUIRED.items():
        if theirs.get(key, value) != value:
            raise ValueError(
                f"its {key} is {json.dumps(theirs[key])}, and only {json.dumps(value)} is read. "
                "Use a BERT, such as google-bert/bert-base-uncased."
            )
    if not (folder / _WEIGHTS_FILE).exists():
        raise ValueError(f"it has no {_WEIGHTS_FILE}. Load it in Transformers and save it again.")
    return ModelConfig(
        kind="bert",
        layers=theirs["num_hidden_layers"],
        dim=theirs["hidden_size"],
        heads=theirs["num_attention_heads"],
        ff=theirs["intermediate_size"],
        max_positions=theirs["max_position_embeddings"],
        bidirectional=True,
    )


def _tokenizer(folder: Path) -> Tokenizer:
    """It knows no special tokens, so that text that is spelled like one stays text."""
    if saved := _read_json(folder / "tokenizer.json"):
        if saved["model"].get("type", "WordPiece") != "WordPiece":
            raise ValueError(f"it is {saved['model']['type']}, and only WordPiece is read.")
        return Tokenizer.from_str(
            json.dumps(
                saved
                | dict.fromkeys(("padding", "truncation", "post_processor"))
                | {"added_tokens": []}
            )
        )
    options = _read_json(folder / "tokenizer_config.json")
    tokenizer = Tokenizer(models.WordPiece.from_file(str(folder / "vocab.txt"), unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=options.get("tokenize_chinese_chars", True),
        strip_accents=options.get("strip_accents"),
        lowercase=options.get("do_lower_case", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return tokenizer


def _plain_name(name: str) -> str:
    """Older files say gamma and beta, and those with a head put "bert." before the rest."""
    return re.sub(r"gamma$", "weight", re.sub(r"beta$", "bias", name.removeprefix("bert.")))


def _weights(
    theirs: Mapping[str, np.ndarray], layers: int, rows: list[int], mask: int
) -> dict[str, np.ndarray]:
    """The heads are taken where the file has them. `rows` has their id for each of ours."""
    table = theirs["embeddings.word_embeddings.weight"]
    ours = {
        "tokens.table": table[rows],
        "blank": table[mask],
        "segment_table": theirs["embeddings.token_type_embeddings.weight"],
        "encoder.position_table": theirs["embeddings.position_embeddings.weight"],
    }
    if "cls.predictions.bias" in theirs:
        ours["output_bias"] = theirs["cls.predictions.bias"][rows]
    for part in ("weight", "bias"):
        for name, other in _MODULES.items():
            if name.startswith("encoder") or f"{other}.{part}" in theirs:
                ours[f"{name}.{part}"] = theirs[f"{other}.{part}"]
        for index in range(layers):
            layer, source = f"encoder.layers.{index}", f"encoder.layer.{index}"
            ours[f"{layer}.self_attention.query_key_value.{part}"] = np.concatenate(
                [theirs[f"{source}.attention.self.{r}.{part}"] for r in ("query", "key", "value")]
            )
            for name, other in _LAYER_MODULES.items():
                own = "gain" if name.startswith("after") and part == "weight" else part
                ours[f"{layer}.{name}.{own}"] = theirs[f"{source}.{other}.{part}"]
    return {name: value.astype(np.float32) for name, value in ours.items()}


def convert_bert(source: Path, folder: Path) -> None:
    """Fill an empty folder from one that has `FILES`."""
    config = _config(source)
    try:
        tokenizer = _tokenizer(source)
    except Exception as error:  # The library raises nothing narrower.
        raise ValueError(f"its tokenizer cannot be read: {error}") from error
    ids = tokenizer.get_vocab()
    words = sorted(set(ids) - {*_SPECIALS, _MASK}, key=ids.__getitem__)
    theirs = {_plain_name(name): each for name, each in load_file(source / _WEIGHTS_FILE).items()}
    weights = _weights(theirs, config.layers, [ids[t] for t in (*_SPECIALS, *words)], ids[_MASK])
    settings = ModelSettings(
        task="mlm",
        languages=(UNKNOWN_LANGUAGE,),
        clean=CleanConfig(),
        tokenizer=TokenizerConfig(kind="bert"),
        model=config,
        max_length=config.max_positions - 3,
    )
    with tempfile.TemporaryDirectory() as scratch:
        learnt, saved = Path(scratch, "tokenizer"), Path(scratch, "weights")
        learnt.mkdir()
        tokens = [*SPECIAL_TOKENS, *words]
        Vocabulary(tokens, [0] * len(tokens)).save(learnt / VOCABULARY_FILE)
        tokenizer.save(str(learnt / BERT_FILE), pretty=False)
        save_file(weights, saved)
        origin = {name: file_digest(source / name) for name in FILES if (source / name).exists()}
        provenance = {"weights_sha256": file_digest(saved), "hugging_face_files": origin}
        write_folder(folder, settings, [learnt], saved, provenance)
