"""A tagger from raw text to a tag for each word, where words are what spaces set apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seqcore.folder import ModelSettings
from seqcore.hmm.chain import Chain
from seqcore.hmm.model import Hmm
from seqcore.likelihood import LineScores
from seqcore.ragged import Ragged
from seqcore.text.cleaning import CleanConfig, clean_each_word
from seqcore.text.tokenizer import Tokenizer
from seqcore.text.vocabulary import Vocabulary
from seqcore.text.words import Words, line_array, text_array


@dataclass(frozen=True)
class Tagger:
    model: Hmm
    vocabulary: Vocabulary
    cleaning: CleanConfig

    @classmethod
    def open(cls, settings: ModelSettings, tokenizer: Tokenizer, weights: Path) -> "Tagger":
        vocabulary = tokenizer.vocabulary
        return cls(Hmm.load(weights, len(vocabulary)), vocabulary, settings.clean)

    def _read(self, lines: Sequence[str]) -> tuple[Ragged, np.ndarray, np.ndarray]:
        """Return the rows as indexes of distinct words, and those words' ids and emissions."""
        words = clean_each_word(line_array(lines), self.cleaning)
        ids = self.vocabulary.ids(words.dictionary)
        return words.rows, ids, self.model.emissions(words.dictionary.to_pylist(), ids)

    def predict(self, lines: Sequence[str]) -> list[list[str]]:
        """Return each line's likeliest tags."""
        rows, _, emissions = self._read(lines)
        states = Chain(self.model.transitions).best_states(rows, emissions)
        tags: list[list[str]] = Words(states, text_array(self.model.tags)).to_lists().to_pylist()
        return tags

    def score(self, lines: Sequence[str]) -> LineScores:
        """Score the words, summed over all the ways to tag them."""
        rows, ids, emissions = self._read(lines)
        found = Chain(self.model.transitions).probabilities(rows, emissions)
        return LineScores.of(rows.with_values(ids[rows.values]), np.log(found))
