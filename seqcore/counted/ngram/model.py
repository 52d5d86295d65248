"""An n-gram model over ids: a trie of sorted arrays, queried for many tokens at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from seqcore.base.ragged import Ragged
from seqcore.counted.ngram.search import find_followers
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD

UNLISTED = -1.0  # In `own`, marks an n-gram that exists only as the context of longer ones.
_TOKENS_AT_ONCE = 1 << 16  # Small enough for a query's arrays to stay in the CPU's cache.


@dataclass(frozen=True)
class TrieLevel:
    """One order's n-grams, sorted by their ids. A unigram's index is its id."""

    words: np.ndarray  # Each n-gram's last token.
    own: np.ndarray  # Its probability, without what interpolation adds from lower orders.
    # These two are empty at the highest order.
    backoff: np.ndarray
    starts: np.ndarray  # Offsets of each n-gram's followers in the next level.


@dataclass(frozen=True)
class NgramModel:
    """Gives a token's probability from p, its probability after a context one token shorter.

    An interpolated model gives own + backoff * p. A backoff model gives own for an n-gram that it
    has, and backoff * p for any other.
    """

    levels: Sequence[TrieLevel]
    is_interpolated: bool
    fixed_backoff: float | None = None  # Stupid backoff's one weight, even for unseen contexts.

    @property
    def size(self) -> int:
        return len(self.levels[0].own)

    def combined(self, own: np.ndarray, shorter: np.ndarray) -> np.ndarray:
        return own + shorter if self.is_interpolated else np.where(own == UNLISTED, shorter, own)

    def probabilities(self, rows: Ragged) -> np.ndarray:
        """Return each token's probability after the tokens before it in its row."""
        tokens = rows.values
        probs = self.levels[0].own.take(tokens).astype(np.float64)
        has_next = np.ones(len(tokens), bool)
        has_next[rows.offsets[1:][rows.lengths > 0] - 1] = False
        # The tokens at which an n-gram of the current order ends, and those n-grams' trie nodes.
        indices, nodes = np.arange(len(tokens)), tokens.astype(np.int64)
        for context_length, (shorter, level) in enumerate(pairwise(self.levels), start=1):
            continued = np.flatnonzero(has_next.take(indices))
            indices, contexts = indices.take(continued) + 1, nodes.take(continued)
            if self.fixed_backoff is None:
                probs[indices] *= shorter.backoff.take(contexts)
            else:
                probs[rows.positions() >= context_length] *= self.fixed_backoff
            nodes = find_followers(shorter.starts, level.words, contexts, tokens.take(indices))
            seen = np.flatnonzero(nodes >= 0)
            indices, nodes = indices.take(seen), nodes.take(seen)
            probs[indices] = self.combined(level.own.take(nodes), probs.take(indices))
        return probs

    def log_probs(self, rows: Ragged) -> np.ndarray:
        """Return the natural log-probability of each id, and after each row that of its <eos>."""
        batches = rows.framed(BOS, EOS).in_batches_of(_TOKENS_AT_ONCE)
        probs = [np.delete(self.probabilities(batch), batch.offsets[:-1]) for batch in batches]
        with np.errstate(divide="ignore"):
            logs: np.ndarray = np.log(np.concatenate(probs))
        return logs

    def _nodes(self, ngrams: np.ndarray) -> np.ndarray:
        """Return each n-gram's index in its level, or -1. ngrams: (rows, order)."""
        nodes = ngrams[:, 0].astype(np.int64)
        for (shorter, level), tokens in zip(pairwise(self.levels), ngrams.T[1:], strict=False):
            seen = nodes >= 0
            nodes[seen] = find_followers(shorter.starts, level.words, nodes[seen], tokens[seen])
        return nodes

    def following(self, contexts: np.ndarray) -> np.ndarray:
        """Return next-token probabilities (rows, vocabulary) for left-padded `contexts`."""
        probs = np.tile(self.levels[0].own.astype(np.float64), (len(contexts), 1))
        lengths = range(1, contexts.shape[1] + 1)
        for length, (shorter, level) in zip(lengths, pairwise(self.levels), strict=False):
            if self.fixed_backoff is not None:
                probs[contexts[:, -length] != PAD] *= self.fixed_backoff
            for row, node in zip(probs, self._nodes(contexts[:, -length:]).tolist(), strict=True):
                if node >= 0:
                    row *= shorter.backoff[node] if self.fixed_backoff is None else 1
                    followers = slice(*shorter.starts[node : node + 2])
                    words = level.words[followers]
                    row[words] = self.combined(level.own[followers], row[words])
        return probs
