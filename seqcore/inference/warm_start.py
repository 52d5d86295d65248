"""Giving a new network what an earlier model has learnt."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from seqcore.base.errors import ConfigError
from seqcore.inference.model_folder import WEIGHTS_FILE
from seqcore.inference.network import NetworkModel
from seqcore.inference.text_processor import LABELS_FILE, read_labels
from seqcore.inference.word_vectors import WordVectors
from seqcore.models.interfaces import EncoderDecoder
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS
from seqcore.tokenizers.subwords import WORD_START


@torch.no_grad()
def take_weights(model: NetworkModel[Any], folder: Path) -> set[str]:
    """Take each tensor that both have, and return the others' names.

    Of the tensors for labels, only the rows of the shared labels are taken.
    """
    ours, theirs = model.model.state_dict(), load_file(folder / WEIGHTS_FILE)
    labels = model.processor.labels
    old = read_labels(folder / LABELS_FILE) if (folder / LABELS_FILE).exists() else ()
    places = {label: place for place, label in enumerate(old)}
    # From the end, since a table of labels may start with a row for none.
    shared = [(n - len(labels), places[x] - len(old)) for n, x in enumerate(labels) if x in places]
    for name in ours.keys() & theirs.keys():
        if not name.startswith("label_"):
            ours[name].copy_(theirs[name])
        elif shared:
            rows, old_rows = map(list, zip(*shared, strict=True))
            ours[name][rows] = theirs[name][old_rows].to(model.device)
    return set(ours) - set(theirs)


@torch.no_grad()
def take_vectors(model: NetworkModel[Any], source: WordVectors) -> int:
    """Start each token's embedding from the vector of its spelling. Return how many have one."""
    network, first, taken = model.model, len(SPECIAL_TOKENS), 0
    rows = {token: row for row, token in enumerate(source.tokens)}
    tables = [(network.tokens.table, model.processor.tokenizers[0])]
    if isinstance(network, EncoderDecoder) and network.target:
        tables.append((network.target.table, model.processor.tokenizers[1]))
    for table, tokenizer in tables:
        tokens = tokenizer.vocabulary.tokens[first:]
        found = np.array([rows.get(t, rows.get(t.removeprefix(WORD_START), -1)) for t in tokens])
        if len(ids := np.flatnonzero(found >= 0)):
            vectors = torch.from_numpy(source.vectors[found[ids]]).to(table.device)
            # One factor for all keeps their angles, and gives the size that the layers expect.
            table[ids + first] = vectors * (table.std() / vectors.square().mean().sqrt())
            taken += len(ids)
    if not taken:
        raise ConfigError("model.vectors", "has none of this job's tokens; use its tokenizer.from")
    return taken
