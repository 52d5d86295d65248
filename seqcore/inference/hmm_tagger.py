"""A tagger that is a hidden Markov model, and so can also score text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from operator import eq

import numpy as np

from seqcore.counted.hmm.inference import probabilities, viterbi
from seqcore.counted.hmm.model import Hmm
from seqcore.inference.tagger import Tagger, split_tags
from seqcore.metrics.labels import tag_sums
from seqcore.metrics.likelihood import LineScores
from seqcore.metrics.sums import ScoredRow
from seqcore.text.cleaning import CleanConfig, clean_each_word
from seqcore.text.columns import Words, line_array, text_array
from seqcore.tokenizers.special_tokens import UNK
from seqcore.tokenizers.vocabulary import Vocabulary


@dataclass(frozen=True)
class HmmTagger(Tagger):
    commands = "predict", "score"

    model: Hmm
    vocabulary: Vocabulary
    cleaning: CleanConfig

    def _read(self, lines: Sequence[str]) -> tuple[Words, np.ndarray, np.ndarray]:
        """Return the words, and the id and emission probabilities of each distinct word."""
        words = clean_each_word(line_array(lines), self.cleaning)
        ids = self.vocabulary.ids(words.dictionary)
        return words, ids, self.model.emissions(words.dictionary.to_pylist(), ids)

    def predict(self, lines: Sequence[str]) -> list[list[str]]:
        words, _, emissions = self._read(lines)
        states = viterbi(self.model.transitions, words.rows, emissions)
        tags: list[list[str]] = Words(states, text_array(self.model.tags)).to_lists().to_pylist()
        return tags

    def score(self, lines: Sequence[str]) -> LineScores:
        """Score the words, summed over all the ways to tag them."""
        words, ids, emissions = self._read(lines)
        log_probs = np.log(probabilities(self.model.transitions, words.rows, emissions))
        word_ids = words.rows.with_values(ids[words.rows.values])
        return LineScores.of(word_ids, log_probs, words)

    def measure_rows(self, sides: Sequence[Sequence[str]]) -> list[ScoredRow]:
        predicted, gold = self.predict(sides[0]), split_tags(sides[1])
        words, ids, _ = self._read(sides[0])
        is_right = np.array(list(map(eq, chain(*predicted), chain(*gold))), np.int64)
        right_oov = words.rows.with_values(is_right * (ids[words.rows.values] == UNK)).sums()
        rows = zip(predicted, gold, self.score(sides[0]).sums, right_oov.tolist(), strict=True)
        return [
            ScoredRow(sums | tag_sums([tags], [truth]) | {"right_oov": right}, " ".join(tags))
            for tags, truth, sums, right in rows
        ]
