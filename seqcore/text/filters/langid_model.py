"""py3langid's naive Bayes model, applied once to each distinct word and not to each row.

The model's score for a text is a sum over its byte n-grams, so a row's score is the sum of its
words' scores. The library's own call takes one text at a time, and is many times slower.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.ragged import Ragged
from seqcore.text.native import buffers_of

# A longer word is most likely a run of unspaced text, whose start is enough to identify it.
_MAX_WORD_CHARS = 64


def sum_rows(rows: Ragged, table: np.ndarray) -> np.ndarray:
    """For each row, add up the rows of `table` that its values index."""
    from scipy.sparse import csr_array  # Most commands identify nothing, and this import is slow.

    ones = np.ones(len(rows.values), table.dtype)
    counts = csr_array((ones, rows.values, rows.offsets), shape=(len(rows), len(table)))
    return counts @ table


@dataclass(frozen=True)
class LangidModel:
    labels: tuple[str, ...]  # A language with two scripts has its label twice.
    weights: np.ndarray  # (n-grams + 1, labels) log probabilities. The last row is all zeros.
    # The tables of an automaton that reads bytes and recognises the n-grams.
    next_state: np.ndarray
    first_move: np.ndarray  # Where each state's 256 moves start in `next_state`.
    ngram_of_state: np.ndarray

    def _ngrams(self, words: pa.Array) -> Ragged:
        """Return the n-gram that ends at each byte of each word, with a space at either end."""
        space, nothing = (pa.scalar(text, pa.large_string()) for text in (" ", ""))
        starts = pc.utf8_slice_codeunits(words, 0, _MAX_WORD_CHARS)
        text, offsets = buffers_of(pc.binary_join_element_wise(space, starts, space, nothing))
        ngrams = np.empty(len(text), np.int32)
        # All words advance together, a byte at a time.
        places, ends, states = offsets[:-1], offsets[1:], np.zeros(len(words), np.int64)
        while len(places):
            states = self.next_state[self.first_move[states] + text[places]]
            ngrams[places] = self.ngram_of_state[states]
            has_more = places + 1 < ends
            places, ends, states = places[has_more] + 1, ends[has_more], states[has_more]
        return Ragged(ngrams, offsets)

    def scores(self, words: pa.Array) -> np.ndarray:
        """Return each word's log likelihood under each label, in shape (words, labels)."""
        if not len(words):
            return np.zeros((0, len(self.labels)), np.float32)
        return sum_rows(self._ngrams(words), self.weights)


@cache
def load_identifier() -> LangidModel:
    """Load the model on first use, since that takes about a second."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    model = LanguageIdentifier.from_model_file(MODEL_FILE)
    weights = np.zeros((len(model.nb_ptc) + 1, len(model.nb_classes)), np.float32)
    weights[:-1] = model.nb_ptc
    ngrams = np.array(model.tk_output, np.int32)
    return LangidModel(
        labels=tuple(model.nb_classes),
        weights=weights,
        next_state=np.asarray(model.tk_nextmove),
        first_move=np.asarray(model.tk_row).astype(np.int64) * 256,
        ngram_of_state=np.where(ngrams < 0, len(weights) - 1, ngrams).astype(np.int32),
    )
