"""A model's tokenizers and labels, which turn cleaned rows into ids."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import require_format
from seqcore.base.ragged import Ragged
from seqcore.models.config import VocabularySizes
from seqcore.text.columns import Words, text_array
from seqcore.text.directions import Direction
from seqcore.tokenizers.interface import Tokenizer
from seqcore.tokenizers.special_tokens import PAD

FORMAT = 1
LABELS_FILE = "labels.json"


def write_labels(path: Path, labels: Iterable[str]) -> None:
    document = {"format": FORMAT, "labels": list(labels)}
    path.write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")


def read_labels(path: Path) -> tuple[str, ...]:
    document = json.loads(path.read_bytes())
    require_format(document, FORMAT, path)
    return tuple(document["labels"])


def labels_in(folder: Path) -> tuple[str, ...]:
    """Return the labels of the model in that folder, if it has any."""
    return read_labels(folder / LABELS_FILE) if (folder / LABELS_FILE).exists() else ()


def _on_one_token(words: Ragged, values: np.ndarray, is_first: bool) -> np.ndarray:
    """Put each word's value on its first token or its last."""
    spread = np.full(len(words.values), PAD, np.int32)
    spread[words.offsets[:-1] if is_first else words.offsets[1:] - 1] = values
    return spread


@dataclass(frozen=True)
class TextProcessor:
    tokenizers: Sequence[Tokenizer]  # One for each language.
    labels: Sequence[str] = ()

    @property
    def sizes(self) -> VocabularySizes:
        source, target = (len(self.tokenizers[side].vocabulary) for side in (0, -1))
        return VocabularySizes(source, target, self.tokenizers[0].config.shared, len(self.labels))

    def with_own_ids(self) -> "TextProcessor":
        return TextProcessor([each.with_own_ids() for each in self.tokenizers], self.labels)

    def in_direction(self, languages: Sequence[str], direction: Direction) -> "TextProcessor":
        """Return the two tokenizers of a direction. `languages` are those of all of them."""
        # Both sides may be in one language, as in paraphrasing.
        places = (0, 1) if direction == tuple(languages) else map(languages.index, direction)
        tokenizers = [
            self.tokenizers[at].for_side(side, direction) for side, at in enumerate(places)
        ]
        return TextProcessor(tokenizers, self.labels)

    def label_ids(self, labels: pa.Array) -> np.ndarray:
        """Return the labels' ids, which count from 1. A label unseen in training gets <pad>."""
        indices = pc.index_in(labels, value_set=text_array(self.labels)).fill_null(-1)
        return (indices.to_numpy() + 1).astype(np.int32)

    def encode_tagged(self, words: Words, tags: np.ndarray) -> list[Ragged]:
        """Return the rows' ids, and rows of the same shape that hold each word's tag."""
        tokenizer = self.tokenizers[0]
        tokens = tokenizer.encode_each_word(words.dictionary).take(words.rows.values)
        ids = Ragged(tokens.values, tokens.offsets[words.rows.offsets])
        return [ids, ids.with_values(_on_one_token(tokens, tags, tokenizer.tags_first_token))]

    def encode(self, sides: Sequence[Words], is_tagged: bool) -> list[Ragged]:
        """Return the ids of each text, and then of the labels if there are any."""
        if is_tagged and self.labels:
            words, tags = sides
            return self.encode_tagged(words, self.label_ids(tags.dictionary)[tags.rows.values])
        ids = [each.encode(words) for each, words in zip(self.tokenizers, sides, strict=False)]
        if self.labels:
            ids.append(Ragged(self.label_ids(sides[-1].text()), np.arange(len(sides[-1]) + 1)))
        return ids
