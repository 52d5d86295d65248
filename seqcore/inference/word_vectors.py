"""Word vectors: looking them up, finding neighbours, and exporting word2vec's text format."""

import difflib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F

from seqcore.base.errors import InputError
from seqcore.base.paths import write_atomically
from seqcore.inference.loaded_model import check_top
from seqcore.inference.network import NetworkModel
from seqcore.metrics.sums import Sums
from seqcore.models.word2vec import Word2Vec
from seqcore.text.columns import text_array
from seqcore.tokenizers.special_tokens import EOS, SPECIAL_TOKENS, WORD_START
from seqcore.training.objectives.word_contexts import ContextSampler, context_batches

DEFAULT_NEIGHBOURS = 10
_FIRST_WORD = len(SPECIAL_TOKENS)
_MEASURED_SUBSAMPLE, _MEASURED_NEGATIVES = 0.001, 5


@dataclass(frozen=True)
class Neighbour:
    token: str
    similarity: float  # The cosine.


class WordVectors(NetworkModel[Word2Vec]):
    """Gives vectors for words."""

    title, commands = "a set of word vectors", ("neighbours", "export --to word2vec")
    is_measured_by_row = False

    @property
    def tokens(self) -> Sequence[str]:
        return self.tokenizer.vocabulary.tokens[_FIRST_WORD:]

    @property
    def vectors(self) -> np.ndarray:
        """One row for each of `tokens`."""
        return self.model.vectors[_FIRST_WORD:].detach().cpu().numpy()

    @cached_property
    def _directions(self) -> np.ndarray:
        return F.normalize(torch.from_numpy(self.vectors), dim=1).numpy()

    def _rows(self, word: str) -> np.ndarray:
        """Return the word's row if it is a token, or else the rows of the tokens it encodes to."""
        if not isinstance(word, str):
            raise TypeError("give each word as a str of its own")
        ids = self.tokenizer.vocabulary.ids(text_array([word]))
        ids = ids if ids[0] >= _FIRST_WORD else self._encode([word]).values
        if not len(ids) or ids.min() < _FIRST_WORD:
            close = difflib.get_close_matches(word[:100], self.tokens[:50_000], n=3)
            fix = f"Did you mean {' or '.join(map(repr, close))}?" if close else "Try another word."
            raise InputError(f"{word[:100]!r} is not in the model's vocabulary. {fix}")
        return ids - _FIRST_WORD

    def vector(self, word: str) -> np.ndarray:
        """Return the word's vector. A text of several tokens gets the mean of their vectors."""
        mean: np.ndarray = self.vectors[self._rows(word)].mean(0)
        return mean

    def neighbours(
        self, *words: str, minus: Sequence[str] = (), top: int = DEFAULT_NEIGHBOURS
    ) -> list[Neighbour]:
        """Return the other tokens nearest to the sum of the words' directions, less `minus`."""
        check_top(top)
        if not words:
            raise InputError("Name a word to find the neighbours of.")
        minus = [minus] if isinstance(minus, str) else minus
        rows = list(map(self._rows, [*words, *minus]))
        signs = np.repeat([1, -1], [len(words), len(minus)])
        query = signs @ np.array([self._directions[each].mean(0) for each in rows])
        cosines = self._directions @ (query / max(np.linalg.norm(query), 1e-12)).astype(np.float32)
        order = np.argsort(-cosines, kind="stable")
        best = order[~np.isin(order, np.concatenate(rows))][:top].tolist()
        tokens = self.tokenizer.vocabulary.tokens
        return [Neighbour(tokens[i + _FIRST_WORD], float(cosines[i])) for i in best]

    def _lines(self) -> Iterator[bytes]:
        vectors = self.vectors
        yield f"{len(vectors)} {vectors.shape[1]}\n".encode()
        numbers = " %.9g" * vectors.shape[1]  # Nine digits restore a float32 exactly.
        for token, row in zip(self.tokens, vectors, strict=True):
            yield f"{token.replace(' ', WORD_START)}{numbers % tuple(row.tolist())}\n".encode()

    def export_word2vec(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write word2vec's text format, atomically. A suffix such as .gz compresses it."""
        write_atomically(path, self._lines(), overwrite)

    @cached_property
    def _contexts(self) -> ContextSampler:
        counts = self.tokenizer.vocabulary.counts
        return ContextSampler(self.model.config, counts, _MEASURED_SUBSAMPLE)

    @torch.inference_mode()
    def measure(self, sides: Sequence[Sequence[str]]) -> Sums:
        text = self._encode(sides[0]).framed(last=EOS).values
        drawn = self._contexts.draw(text, np.random.default_rng(0))
        batches = context_batches(drawn, np.arange(len(drawn.ids)), self.device)
        loss = sum(self.model(each, _MEASURED_NEGATIVES).item() for each in batches)
        return {"loss": loss, "examples": self._contexts.examples(drawn.reach)}
