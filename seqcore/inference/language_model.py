"""The base class of language models, which score, predict and continue raw text."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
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
from seqcore.text.columns import Words, line_array, text_array
from seqcore.tokenizers.interface import Tokenizer
from seqcore.tokenizers.special_tokens import PAD

if TYPE_CHECKING:
    import torch

    from seqcore.decoding.interface import Decoder

DEFAULT_TOP = 5
DEFAULT_MAX_TOKENS = 100


@dataclass(frozen=True)
class Prediction:
    token: str
    probability: float


@dataclass(frozen=True)
class GenerationState:
    """Where `generate` stopped. It is immutable, so several continuations can start from it."""

    line: tuple[str, ...]  # The tokens of the unfinished line. Empty if the line has ended.
    written: int  # How many tokens the model has generated, which seeds the next token's draw.
    past: Any = field(repr=False)


class LanguageModel(LoadedModel):
    """Scores and continues raw text."""

    title = "a language model"

    tokenizer: Tokenizer
    cleaning: CleanConfig | None
    device: "torch.device | str" = "cpu"

    @property
    def labels(self) -> Sequence[str]:
        """The labels that the model can be conditioned on."""
        return ()

    def _log_probs(self, ids: Ragged, labels: np.ndarray, separately: bool) -> np.ndarray:
        """Return, row by row, the log-probability of each token and of the closing <eos>."""
        raise NotImplementedError

    def _next_probabilities(self, ids: list[int], label: int) -> np.ndarray:
        """Return each token's probability of coming next in a line that starts with `ids`."""
        raise NotImplementedError

    def _decoder(self, label: int, past: Any = None) -> "Decoder[Any]":
        """Return a decoder that reads after the state `past`, or else at the start of a text."""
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

    if TYPE_CHECKING:  # Only an n-gram model has this method.

        def export_arpa(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None: ...

    @cached_property
    def _spellings(self) -> pa.Array:
        return arpa_spellings(self.tokenizer.vocabulary.tokens)

    def _score(self, lines: Sequence[str], labels: np.ndarray, separately: bool) -> LineScores:
        ids = self.tokenizer.encode(words := self._words(lines))
        return LineScores.of(
            ids, self._log_probs(ids, labels, separately), words, self.tokenizer.special.unk
        )

    def score(
        self, lines: Sequence[str], *, label: str | None = None, separately: bool = False
    ) -> LineScores:
        """Score the lines. A model of running text reads them as one text, unless `separately`."""
        return self._score(lines, np.full(len(lines), self._label_id(label)), separately)

    def measure_rows(self, sides: Sequence[Sequence[str]]) -> list[ScoredRow]:
        return list(map(ScoredRow, self.score(sides[-1]).sums))

    def _searching(self) -> AbstractContextManager[object]:
        """Return the context in which a search runs, which may set its precision."""
        return nullcontext()

    def _prefixes(self, lines: Sequence[str], continues_line: bool = False) -> list[list[str]]:
        """Return each prefix's tokens. A character model keeps the spaces where text adjoins."""
        tokenizer, words = self.tokenizer, self._words(lines)
        tokens = tokenizer.tokenize_inside(words) if continues_line else tokenizer.tokenize(words)
        rows: list[list[str]] = tokens.to_lists().to_pylist()
        if self.tokenizer.config.kind == "char":
            for row, line in zip(rows, lines, strict=True):
                if row and line.rstrip("\r\n").endswith(" "):
                    row.append(" ")
                if continues_line and line.startswith(" "):
                    row.insert(0, " ")
        return rows

    def _ids(self, rows: Sequence[Sequence[str]]) -> list[list[int]]:
        ids = iter(self.tokenizer.ids_of(text_array([t for r in rows for t in r])).tolist())
        return [[next(ids) for _ in row] for row in rows]

    def predict(
        self, lines: Sequence[str], *, top: int = DEFAULT_TOP, label: str | None = None
    ) -> list[list[Prediction]]:
        """Return the likeliest tokens after each line's text, <eos> among them."""
        check_top(top)
        tokens, label_id = self.tokenizer.vocabulary.tokens, self._label_id(label)
        top, predictions = min(top, len(tokens)), []
        for ids in self._ids(self._prefixes(lines)):
            chances = self._next_probabilities(ids, label_id)[: len(tokens)]
            chances[[*self.tokenizer.special.never_written, *self.tokenizer.banned_ids]] = 0
            best = np.flatnonzero((chances >= np.partition(chances, -top)[-top]) & (chances > 0))
            ranking = best[np.argsort(-chances[best], kind="stable")[:top]].tolist()
            predictions.append([Prediction(tokens[i], float(chances[i])) for i in ranking])
        return predictions

    @overload
    def generate(
        self, prefix: str = "", *, return_state: Literal[True], **options: Any
    ) -> tuple[str, GenerationState]: ...

    @overload
    def generate(self, prefix: str = "", **options: Any) -> str: ...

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

        Any of `temperature`, `top_k`, `top_p` and `seed` turns on sampling. Given the `state` that
        an earlier call returned, the model continues from there, under that call's label.
        """
        # This imports torch, which an n-gram model needs for nothing else.
        from seqcore.decoding.continuation import as_source, generate_tokens

        if not isinstance(prefix, str):
            raise TypeError("give the prefix as one str")
        options = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "seed": seed}
        sampling = {name: value for name, value in options.items() if value is not None}
        label_id, tokenizer = PAD if state else self._label_id(label), self.tokenizer
        state = state or GenerationState((), 0, None)
        [tokens] = self._prefixes([prefix], continues_line=bool(state.line))
        line, source = [*state.line, *tokens], as_source(self._ids([tokens])[0], self.device)
        # The prefix is read once, here, so that each search starts from the state after it.
        decoder = self._decoder(label_id, self._decoder(label_id, state.past).start(source))
        with self._searching():
            new_ids = generate_tokens(
                decoder,
                as_source([], self.device),
                max_tokens=max_tokens,
                beam=beam,
                sampling=sampling,
                first_step=state.written,
                banned=tokenizer.banned_ids,
                may_be_empty=bool(line),
                special=tokenizer.special,
            )
        spellings = tokenizer.vocabulary.tokens  # A published network may have spare ids.
        line += [spellings[each] for each in new_ids if each < len(spellings)]
        [text] = tokenizer.join([line])
        if not return_state:
            return text
        if len(new_ids) < max_tokens:  # The model ended the line.
            new_ids, line = [*new_ids, tokenizer.special.eos], []
        past = decoder.start(as_source(new_ids, self.device))
        return text, GenerationState(tuple(line), state.written + len(new_ids), past)
