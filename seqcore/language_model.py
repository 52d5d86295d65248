"""A language model from raw text to scores, likely tokens and finished text."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.compression import COMPRESSORS
from seqcore.errors import ConfigError, InputError
from seqcore.folder import ModelSettings
from seqcore.likelihood import LineScores
from seqcore.ngram.arpa import read_arpa
from seqcore.ngram.arpa_export import arpa_blocks, arpa_spellings
from seqcore.ngram.config import NgramModelConfig
from seqcore.ngram.model import NgramModel
from seqcore.ngram.weights import open_weights
from seqcore.specials import BOS, PAD
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.config import TokenizerConfig
from seqcore.text.splitters import Splitter
from seqcore.text.tokenizer import Tokenizer
from seqcore.text.words import Words, line_array, text_array

DEFAULT_TOP = 5
DEFAULT_MAX_TOKENS = 100


@dataclass(frozen=True)
class Prediction:
    token: str
    probability: float


@dataclass(frozen=True)
class LanguageModel:
    model: NgramModel
    tokenizer: Tokenizer
    cleaning: CleanConfig | None

    @classmethod
    def open(cls, settings: ModelSettings, tokenizer: Tokenizer, weights: Path) -> "LanguageModel":
        assert isinstance(settings.model, NgramModelConfig)
        model = open_weights(weights, settings.model, len(tokenizer.vocabulary))
        return cls(model, tokenizer, settings.clean)

    @classmethod
    def from_arpa(cls, path: str | os.PathLike[str]) -> "LanguageModel":
        """The file says nothing of cleaning or tokenizing, so text is only split at spaces."""
        model, vocabulary = read_arpa(Path(path))
        tokenizer = Tokenizer(TokenizerConfig(kind="space"), Splitter(), vocabulary)
        return cls(model, tokenizer, None)

    def _words(self, lines: Sequence[str]) -> Words:
        text = line_array(lines)
        return clean(text, self.cleaning) if self.cleaning else Words.split(text)

    def tokenize(self, lines: Sequence[str]) -> list[list[str]]:
        """Return each line's tokens, as the model's ARPA export spells them."""
        ids = self.tokenizer.encode(self._words(lines))
        rows: list[list[str]] = Words(ids, self._spellings).to_lists().to_pylist()
        return rows

    @cached_property
    def _spellings(self) -> pa.Array:
        return arpa_spellings(self.tokenizer.vocabulary.tokens)

    def score(self, lines: Sequence[str]) -> LineScores:
        ids = self.tokenizer.encode(self._words(lines))
        return LineScores.of(ids, self.model.log_probs(ids))

    def _prefixes(self, lines: Sequence[str]) -> list[list[str]]:
        """Return each line's tokens. A space at its end counts, where a space is a token."""
        words = self._words(lines)
        rows: list[list[str]] = self.tokenizer.tokenize(words).to_lists().to_pylist()
        for row, line in zip(rows, lines, strict=True):
            if self.tokenizer.config.kind == "char" and row and line.rstrip("\r\n").endswith(" "):
                row.append(" ")
        return rows

    def _ids(self, rows: Sequence[Sequence[str]]) -> list[list[int]]:
        ids = iter(self.tokenizer.vocabulary.ids(text_array([t for r in rows for t in r])).tolist())
        return [[next(ids) for _ in row] for row in rows]

    def predict(self, lines: Sequence[str], *, top: int = DEFAULT_TOP) -> list[list[Prediction]]:
        """Return the likeliest tokens after each line's text, <eos> among them."""
        if top < 1:
            raise ConfigError("top", f"is {top}; use 1 or more")
        tokens, found = self.tokenizer.vocabulary.tokens, []
        for ids in self._ids(self._prefixes(lines)):
            [following] = self.model.following(np.array([[BOS, *ids]]))
            following[[PAD, BOS, *self.tokenizer.never_written]] = 0
            least = np.partition(following, -min(top, len(following)))[-min(top, len(following))]
            best = np.flatnonzero((following >= least) & (following > 0))
            ranking = best[np.argsort(-following[best], kind="stable")[:top]].tolist()
            found.append([Prediction(tokens[index], float(following[index])) for index in ranking])
        return found

    def generate(
        self,
        prefix: str = "",
        *,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        beam: int = 1,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> str:
        """Return the cleaned prefix and its continuation. Any of the last four makes it sample."""
        from seqcore.decoding.continuation import continue_prefix  # Only this needs torch.
        from seqcore.models.ngram import NgramDecoder

        options = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "seed": seed}
        sampling = {name: value for name, value in options.items() if value is not None}
        [tokens], tokenizer = self._prefixes([prefix]), self.tokenizer
        decoder, [ids] = NgramDecoder(self.model), self._ids([tokens])
        more = continue_prefix(decoder, ids, max_tokens, beam, sampling, tokenizer.never_written)
        return tokenizer.join([tokens + [tokenizer.vocabulary.tokens[each] for each in more]])[0]

    def export_arpa(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the file whole or not at all. A suffix such as .gz compresses it."""
        blocks, target = arpa_blocks(self.model, self._spellings), Path(path)
        if target.is_dir():
            raise InputError(f"{target} is a folder. Name a file, such as {target / 'lm.arpa'}.")
        if target.exists() and not overwrite:
            raise InputError(f"{target} exists. Name another file, or add --overwrite.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".unfinished-") as scratch:
            packing = COMPRESSORS.get(target.suffix.lower(), nullcontext)
            with Path(scratch, target.name).open("wb") as file, packing(file) as packed:
                for block in blocks:
                    packed.write(memoryview(block))
            Path(scratch, target.name).replace(target)
