"""A first-order hidden Markov model's tables, and their file."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from seqcore.base.ragged import Ragged
from seqcore.counted.hmm.word_classes import class_of
from seqcore.tokenizers.special_tokens import UNK


@dataclass(frozen=True)
class Hmm:
    """A tag emits either a word that it was seen with, or a word class and then a word of it.

    Half of a class's probability goes to its unknown words together, and the rest evenly to its
    known words. So any word can take any tag.
    """

    tags: list[str]
    classes: list[str]
    # (tags + 1, tags + 1). The last index stands for a row's start and end.
    transitions: np.ndarray
    class_emissions: np.ndarray  # (classes, tags)
    class_sizes: np.ndarray  # The number of known words in each class.
    # A sparse matrix: each id's tags, and its probability under each, begin at starts[id].
    starts: np.ndarray
    seen_tags: np.ndarray
    seen_emissions: np.ndarray

    @cached_property
    def _class_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.classes)}

    def emissions(self, words: list[str], ids: np.ndarray) -> np.ndarray:
        """Return each word's probability under each tag: (words, tags)."""
        index_of = self._class_indices
        classes = np.array([index_of[class_of(word, index_of)] for word in words], int)
        sizes = self.class_sizes[classes]
        share = np.where(ids == UNK, np.where(sizes, 0.5, 1), 0.5 / np.maximum(sizes, 1))
        emissions: np.ndarray = self.class_emissions[classes] * share[:, None]
        tags, values = (
            Ragged(a, self.starts).take(ids) for a in (self.seen_tags, self.seen_emissions)
        )
        emissions[tags.rows_of_values(), tags.values] += values.values
        return emissions

    def save(self, path: Path) -> None:
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        names = json.dumps({"tags": self.tags, "classes": self.classes})
        save_file(arrays, path, metadata={"names": names})

    @classmethod
    def load(cls, path: Path, size: int) -> "Hmm":
        """Open the file of a model whose vocabulary has `size` entries."""
        with safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            model = cls(**json.loads((file.metadata() or {})["names"]), **arrays)
        if len(model.starts) != size + 1:
            raise ValueError("its words do not fit its vocabulary")
        return model
