"""A language model of any kind, from raw text to scores, likely tokens and finished text."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import pyarrow as pa

from seqcore.base.errors import ConfigError, InputError
from seqcore.base.ragged import Ragged
from seqcore.counted.ngram.arpa_export import arpa_spellings
from seqcore.inference.loaded_model import LoadedModel, check_top
from seqcore.metrics.likelihood import LineScores
from seqcore.metrics.sums import ScoredRow
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.words import Words, line_array, text_array
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD
from seqcore.tokenizers.tokenizer import Tokenizer

if TYPE_CHECKING:
    from seqcore.decoding.continuation import Continuer

DEFAULT_TOP = 5
DEFAULT_MAX_TOKENS = 100


@dataclass(frozen=True)
class Prediction:
    token: str
    probability: float


@dataclass(frozen=True)
class GenerationState:
    """Where `generate` stopped. It never changes, so several continuations can start from it."""

    line: tuple[str, ...]  # The tokens of the unfinished line. An ended one leaves none.
    written: int  # By the model, in all lines. Sampling draws anew for each.
    past: Any = field(repr=False)


class LanguageModel(LoadedModel):
    """Scores and continues raw text."""

    title = "a language model"

    tokenizer: Tokenizer
    cleaning: CleanConfig | None

    @property
    def labels(self) -> Sequence[str]:
        """Those that its text can be conditioned on."""
        return ()

    def _log_probs(self, ids: Ragged, labels: np.ndarray, separately: bool) -> np.ndarray:
        """Return an entry for each of the rows' ids, and then for the row's <eos>."""
        raise NotImplementedError

    def _following(self, ids: list[int], label: int) -> np.ndarray:
        """Return each token's probability after these at the start of a line."""
        raise NotImplementedError

    def _continuer(self, label: int) -> "Continuer[Any]":
        raise NotImplementedError

    def _label_id(self, label: str | None) -> int:
        if label in self.labels:
            return self.labels.index(label) + 1
        if self.labels:
            given = "missing" if label is None else repr(label)
            raise ConfigError("label", f"is {given}; use one of {', '.join(self.labels[:50])}")
        if label is not None:
            raise InputError("This model has no labels. Train one with data.labelled = true.")
        return PAD

    def _words(self, lines: Sequence[str]) -> Words:
        text = line_array(lines)
        return clean(text, self.cleaning) if self.cleaning else Words.split(text)

    def tokenize(self, lines: Sequence[str]) -> list[list[str]]:
        """Return each line's tokens, as an ARPA export spells them."""
        ids = self.tokenizer.encode(self._words(lines))
        rows: list[list[str]] = Words(ids, self._spellings).to_lists().to_pylist()
        return rows

    if TYPE_CHECKING:  # An n-gram model has it.

        def export_arpa(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None: ...

    @cached_property
    def _spellings(self) -> pa.Array:
        return arpa_spellings(self.tokenizer.vocabulary.tokens)

    def _score(self, lines: Sequence[str], labels: np.ndarray, separately: bool) -> LineScores:
        ids = self.tokenizer.encode(words := self._words(lines))
        return LineScores.of(ids, self._log_probs(ids, labels, separately), words)

    def score(
        self, lines: Sequence[str], *, label: str | None = None, separately: bool = False
    ) -> LineScores:
        """A model of running text reads each line after those before it, unless `separately`."""
        return self._score(lines, np.full(len(lines), self._label_id(label)), separately)

    def measure_rows(self, sides: Sequence[Sequence[str]]) -> list[ScoredRow]:
        return list(map(ScoredRow, self.score(sides[-1]).sums))

    def _prefixes(self, lines: Sequence[str], goes_on: bool = False) -> list[list[str]]:
        """Return each line's tokens. A space at an open end counts, where a space is a token."""
        rows: list[list[str]] = self.tokenizer.tokenize(self._words(lines)).to_lists().to_pylist()
        for row, line in zip(rows, lines, strict=True):
            if self.tokenizer.config.kind == "char":
                row += [" "] * (bool(row) and line.rstrip("\r\n").endswith(" "))
                row[:0] = [" "] * (goes_on and line.startswith(" "))
        return rows

    def _ids(self, rows: Sequence[Sequence[str]]) -> list[list[int]]:
        ids = iter(self.tokenizer.vocabulary.ids(text_array([t for r in rows for t in r])).tolist())
        return [[next(ids) for _ in row] for row in rows]

    def predict(
        self, lines: Sequence[str], *, top: int = DEFAULT_TOP, label: str | None = None
    ) -> list[list[Prediction]]:
        """Return the likeliest tokens after each line's text, <eos> among them."""
        check_top(top)
        tokens, label_id, found = self.tokenizer.vocabulary.tokens, self._label_id(label), []
        for ids in self._ids(self._prefixes(lines)):
            following = self._following(ids, label_id)
            following[[PAD, BOS, *self.tokenizer.never_written]] = 0
            least = np.partition(following, -min(top, len(following)))[-min(top, len(following))]
            best = np.flatnonzero((following >= least) & (following > 0))
            ranking = best[np.argsort(-following[best], kind="stable")[:top]].tolist()
            found.append([Prediction(tokens[index], float(following[index])) for index in ranking])
        return found

    @overload
    def generate(
        self, prefix: str = "", *, return_state: Literal[True], **how: Any
    ) -> tuple[str, GenerationState]: ...

    @overload
    def generate(self, prefix: str = "", **how: Any) -> str: ...

    def generate(  # type: ignore[misc]
        self,
        prefix: str = "",
        *,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        beam: int = 1,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        label: str | None = None,
        state: GenerationState | None = None,
        return_state: bool = False,
    ) -> str | tuple[str, GenerationState]:
        """Return the line so far: the cleaned prefix and its continuation, up to the line's end.

        Any of `temperature`, `top_k`, `top_p` and `seed` makes it sample. With the `state` that an
        earlier call returned, it goes on from there, under the label that it had.
        """
        # An n-gram model's other uses need no torch.
        from seqcore.decoding.continuation import continue_line

        if not isinstance(prefix, str):
            raise TypeError("give the prefix as one str")
        options = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "seed": seed}
        sampling = {name: value for name, value in options.items() if value is not None}
        decoder, tokenizer = (
            self._continuer(PAD if state else self._label_id(label)),
            self.tokenizer,
        )
        state = state or GenerationState((), 0, None)
        [tokens] = self._prefixes([prefix], goes_on=bool(state.line))
        past, line = decoder.read(state.past, self._ids([tokens])[0]), [*state.line, *tokens]
        how = max_tokens, beam, sampling, tokenizer.never_written
        more = continue_line(decoder, past, bool(line), state.written, *how)
        line += [tokenizer.vocabulary.tokens[each] for each in more]
        [text] = tokenizer.join([line])
        if not return_state:
            return text
        ending = [EOS] * (len(more) < max_tokens)
        past, written = decoder.read(past, more + ending), state.written + len(more + ending)
        return text, GenerationState(() if ending else tuple(line), written, past)
