"""An n-gram model over ids: a trie of sorted arrays, queried for many tokens at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from seqcore.base.ragged import Ragged
from seqcore.counted.ngram.search import find_followers
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD

UNLISTED = -1.0  # In `own`, marks an n-gram that is there only as the context of longer ones.
_TOKENS_AT_ONCE = 1 << 16  # So that the arrays of a query stay in the cache.


@dataclass(frozen=True)
class TrieLevel:
    """One order's n-grams, sorted by their ids. A unigram's place is its id."""

    words: np.ndarray
    own: np.ndarray
    # The highest order has neither of these.
    backoff: np.ndarray
    starts: np.ndarray  # Where each one's followers begin in the next layer, and where all end.


@dataclass(frozen=True)
class NgramModel:
    """With p the probability after a context one token shorter, an n-gram has:

    own + backoff * p if the model is interpolated, and otherwise own, or backoff * p if unseen.
    """

    layers: Sequence[TrieLevel]
    is_interpolated: bool
    fixed_backoff: float | None = None  # Stupid backoff has one weight, for unseen contexts too.

    @property
    def size(self) -> int:
        return len(self.layers[0].own)

    def _combined(self, own: np.ndarray, shorter: np.ndarray) -> np.ndarray:
        return own + shorter if self.is_interpolated else np.where(own == UNLISTED, shorter, own)

    def probabilities(self, rows: Ragged) -> np.ndarray:
        """Return each token's probability after the tokens before it in its row."""
        tokens = rows.values
        found = self.layers[0].own.take(tokens).astype(np.float64)
        has_next = np.ones(len(tokens), bool)
        has_next[rows.offsets[1:][rows.lengths > 0] - 1] = False
        # The tokens at which an n-gram of the present order ends, and those n-grams.
        places, nodes = np.arange(len(tokens)), tokens.astype(np.int64)
        for before, (shorter, layer) in enumerate(pairwise(self.layers), start=1):
            going_on = np.flatnonzero(has_next.take(places))
            places, contexts = places.take(going_on) + 1, nodes.take(going_on)
            if self.fixed_backoff is None:
                found[places] *= shorter.backoff.take(contexts)
            else:
                found[rows.positions() >= before] *= self.fixed_backoff
            nodes = find_followers(shorter.starts, layer.words, contexts, tokens.take(places))
            seen = np.flatnonzero(nodes >= 0)
            places, nodes = places.take(seen), nodes.take(seen)
            found[places] = self._combined(layer.own.take(nodes), found.take(places))
        return found

    def log_probs(self, rows: Ragged) -> np.ndarray:
        """Return the natural logarithm for each of the rows' ids, and after each row its <eos>."""
        runs = rows.framed(BOS, EOS).in_runs(_TOKENS_AT_ONCE)
        found = [np.delete(self.probabilities(run), run.offsets[:-1]) for run in runs]
        with np.errstate(divide="ignore"):
            logs: np.ndarray = np.log(np.concatenate(found))
        return logs

    def _nodes(self, ngrams: np.ndarray) -> np.ndarray:
        """Return each row's place in its layer, or -1."""
        nodes = ngrams[:, 0].astype(np.int64)
        for (shorter, layer), tokens in zip(pairwise(self.layers), ngrams.T[1:], strict=False):
            seen = nodes >= 0
            nodes[seen] = find_followers(shorter.starts, layer.words, nodes[seen], tokens[seen])
        return nodes

    def following(self, contexts: np.ndarray) -> np.ndarray:
        """Return (rows, vocabulary) for contexts of (rows, time), padded at the start."""
        found = np.tile(self.layers[0].own.astype(np.float64), (len(contexts), 1))
        lengths = range(1, contexts.shape[1] + 1)
        for length, (shorter, layer) in zip(lengths, pairwise(self.layers), strict=False):
            if self.fixed_backoff is not None:
                found[contexts[:, -length] != PAD] *= self.fixed_backoff
            for row, node in zip(found, self._nodes(contexts[:, -length:]).tolist(), strict=True):
                if node >= 0:
                    row *= shorter.backoff[node] if self.fixed_backoff is None else 1
                    followers = slice(*shorter.starts[node : node + 2])
                    words = layer.words[followers]
                    row[words] = self._combined(layer.own[followers], row[words])
        return found
