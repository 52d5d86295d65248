"""Converting a Hugging Face BERT, without torch, to a model folder that a job can start from."""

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
from seqcore.models.config import BERT_EPSILON, BERT_SPECIAL_POSITIONS, ModelConfig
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
    bert = _read_json(folder / CONFIG_FILE)
    for key, value in _REQUIRED.items():
        if bert.get(key, value) != value:
            raise ValueError(
                f"its {key} is {json.dumps(bert[key])}, and only {json.dumps(value)} is read. "
                "Use a BERT, such as google-bert/bert-base-uncased."
            )
    if not (folder / _WEIGHTS_FILE).exists():
        raise ValueError(f"it has no {_WEIGHTS_FILE}. Load it in Transformers and save it again.")
    return ModelConfig(
        kind="bert",
        layers=bert["num_hidden_layers"],
        dim=bert["hidden_size"],
        heads=bert["num_attention_heads"],
        ff=bert["intermediate_size"],
        max_positions=bert["max_position_embeddings"],
        bidirectional=True,
    )


def _tokenizer(folder: Path) -> Tokenizer:
    """Return the tokenizer without special tokens, so that text spelled like one stays text."""
    if saved := _read_json(folder / "tokenizer.json"):
        if saved["model"].get("type", "WordPiece") != "WordPiece":
            raise ValueError(f"it is {saved['model']['type']}, and only WordPiece is read.")
        saved |= {"padding": None, "truncation": None, "post_processor": None, "added_tokens": []}
        return Tokenizer.from_str(json.dumps(saved))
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
    """Undo the variants of a name: older files' gamma and beta, and the prefix "bert."."""
    return re.sub(r"gamma$", "weight", re.sub(r"beta$", "bias", name.removeprefix("bert.")))


def _weights(
    bert: Mapping[str, np.ndarray], layers: int, rows: list[int], mask: int
) -> dict[str, np.ndarray]:
    """Return the tensors under seqcore's names, with any heads. `rows` maps our ids to BERT's."""
    table = bert["embeddings.word_embeddings.weight"]
    weights = {
        "tokens.table": table[rows],
        "blank": table[mask],
        "segment_table": bert["embeddings.token_type_embeddings.weight"],
        "encoder.position_table": bert["embeddings.position_embeddings.weight"],
    }
    if "cls.predictions.bias" in bert:
        weights["output_bias"] = bert["cls.predictions.bias"][rows]
    for part in ("weight", "bias"):
        for name, bert_name in _MODULES.items():
            if name.startswith("encoder") or f"{bert_name}.{part}" in bert:
                weights[f"{name}.{part}"] = bert[f"{bert_name}.{part}"]
        for index in range(layers):
            layer, source = f"encoder.layers.{index}", f"encoder.layer.{index}"
            weights[f"{layer}.self_attention.query_key_value.{part}"] = np.concatenate(
                [bert[f"{source}.attention.self.{r}.{part}"] for r in ("query", "key", "value")]
            )
            for name, bert_name in _LAYER_MODULES.items():
                kind = "gain" if name.startswith("after") and part == "weight" else part
                weights[f"{layer}.{name}.{kind}"] = bert[f"{source}.{bert_name}.{part}"]
    return {name: value.astype(np.float32) for name, value in weights.items()}


def convert_bert(source: Path, folder: Path) -> None:
    """Write a model into the empty `folder`, from a `source` folder that has `FILES`."""
    config = _config(source)
    try:
        tokenizer = _tokenizer(source)
    except Exception as error:  # The tokenizers library raises a plain Exception.
        raise ValueError(f"its tokenizer cannot be read: {error}") from error
    ids = tokenizer.get_vocab()
    words = sorted(set(ids) - {*_SPECIALS, _MASK}, key=ids.__getitem__)
    bert = {_plain_name(name): each for name, each in load_file(source / _WEIGHTS_FILE).items()}
    weights = _weights(bert, config.layers, [ids[t] for t in (*_SPECIALS, *words)], ids[_MASK])
    settings = ModelSettings(
        task="mlm",
        languages=(UNKNOWN_LANGUAGE,),
        clean=CleanConfig(),
        tokenizer=TokenizerConfig(kind="bert"),
        model=config,
        max_length=config.max_positions - BERT_SPECIAL_POSITIONS,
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
