"""Initialising a new network from an earlier model's weights or word vectors."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from seqcore.base.errors import ConfigError
from seqcore.inference.model_folder import WEIGHTS_FILE
from seqcore.inference.network import NetworkModel
from seqcore.inference.text_processor import labels_in
from seqcore.inference.word_vectors import WordVectors
from seqcore.models.interfaces import EncoderDecoder
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS, WORD_START


@torch.no_grad()
def copy_parent_weights(model: NetworkModel[Any], folder: Path) -> set[str]:
    """Copy the tensors that the folder's model has too, and return the names of the rest.

    In a tensor that has a row for each label, only the rows of shared labels are copied. Tokens
    that the parent lacks come last in the vocabulary, and keep their new weights.
    """
    weights, parent = model.model.state_dict(), load_file(folder / WEIGHTS_FILE)
    labels = model.processor.labels
    old_labels = labels_in(folder)
    old_row = {label: row - len(old_labels) for row, label in enumerate(old_labels)}
    # Rows are counted from the end, since a table of labels may start with a row for no label.
    shared = [(row - len(labels), old_row[x]) for row, x in enumerate(labels) if x in old_row]
    for name in weights.keys() & parent.keys():
        if not name.startswith("label_"):
            weights[name][tuple(map(slice, parent[name].shape))].copy_(parent[name])
        elif shared:
            rows, old_rows = map(list, zip(*shared, strict=True))
            weights[name][rows] = parent[name][old_rows].to(model.device)
    return set(weights) - set(parent)


@torch.no_grad()
def copy_word_vectors(model: NetworkModel[Any], source: WordVectors) -> int:
    """Initialise the embedding of each token that has a word vector, and return how many do."""
    network, first, taken = model.model, len(SPECIAL_TOKENS), 0
    rows = {token: row for row, token in enumerate(source.tokens)}
    tables = [(network.tokens.table, model.processor.tokenizers[0])]
    if isinstance(network, EncoderDecoder) and network.target:
        tables.append((network.target.table, model.processor.tokenizers[1]))
    for table, tokenizer in tables:
        tokens = tokenizer.vocabulary.tokens[first:]
        matches = np.array([rows.get(t, rows.get(t.removeprefix(WORD_START), -1)) for t in tokens])
        if len(ids := np.flatnonzero(matches >= 0)):
            vectors = torch.from_numpy(source.vectors[matches[ids]]).to(table.device)
            # One common factor keeps their angles, and gives the scale that the layers expect.
            table[ids + first] = vectors * (table.std() / vectors.square().mean().sqrt())
            taken += len(ids)
    if not taken:
        raise ConfigError("model.vectors", "has none of this job's tokens; use its tokenizer.from")
    return taken
