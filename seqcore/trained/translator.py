"""A translator on any engine, from raw text to finished text."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import ClassVar, TypedDict, Unpack

import numpy as np

from seqcore.alignment import Alignment
from seqcore.decoding.config import DEFAULT_BATCH_SIZE, DecodeConfig, Search
from seqcore.decoding.hypothesis import Hypothesis
from seqcore.errors import ConfigError, InputError
from seqcore.folder import ModelSettings
from seqcore.lexicon import Lexicon
from seqcore.ragged import Ragged
from seqcore.text.cleaning import clean
from seqcore.text.parts import in_parts, joined
from seqcore.text.terms import Glossary, Masked, holds, numbers_in, respelled
from seqcore.text.words import check_lines, line_array
from seqcore.trained.usable import Usable

log = logging.getLogger(__name__)

Written = tuple[Hypothesis, str]
NO_EXPORTS_IN_ENSEMBLES = "An ensemble takes translators as they were trained, not exports."
_NOTHING: list[Written] = [(Hypothesis([], 0.0), "")]


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # The log-probability, over the length to the power of the length penalty.
    alignment: Alignment | None = None


class SearchOptions(TypedDict, total=False):
    """The flags of `seqmill translate`."""

    beam: int | None
    length_penalty: float | None
    max_tokens: int | None
    exact: bool
    attention: bool
    batch_size: int
    split_over: int | None
    protect: bool
    glossary: Mapping[str, str] | Glossary | None


def _of_a_line(parts: Sequence[Sequence[Written]], decode: DecodeConfig) -> list[Translation]:
    """Put together the outputs of equal rank for one line's parts, and keep the first first."""
    if len(parts) == 1:
        return [Translation(text, each.score(decode.length_penalty)) for each, text in parts[0]]
    found = []
    for rank in zip(*parts, strict=False):
        tokens = [token for each, _ in rank for token in each.tokens]
        whole = Hypothesis(tokens, sum(each.log_prob for each, _ in rank))
        text = joined([text for _, text in rank])
        found.append(Translation(text, whole.score(decode.length_penalty)))
    return [found[0], *sorted(found[1:], key=lambda each: -each.score)]


class Translator(Usable):
    """Translates raw lines."""

    title = "a translator"
    commands: ClassVar[tuple[str, ...]] = "translate", "evaluate"
    settings: ModelSettings
    lexicon: Lexicon

    def _check(self, search: Search) -> None:
        """Refuse what this engine cannot do."""
        raise NotImplementedError

    def _search(self, sources: Ragged, search: Search) -> list[list[Hypothesis]]:
        raise NotImplementedError

    def _search_with(
        self, source: Ragged, phrases: list[list[int]], search: Search
    ) -> list[Hypothesis] | None:
        """Return one row's outputs that hold the phrases, if this engine can enforce any."""
        return None

    def _align(self, sources: list[list[int]], outputs: list[list[int]]) -> Alignment:
        raise NotImplementedError

    def _encode(self, lines: Sequence[str], side: int = 0) -> Ragged:
        return self.lexicon.tokenizers[side].encode(clean(line_array(lines), self.settings.clean))

    def translate(self, lines: Sequence[str], **search: Unpack[SearchOptions]) -> list[str]:
        """Return one line for each line, and an empty one for no text."""
        return [best.text for [best] in self._translate(lines, 1, False, **search)]

    def n_best(
        self, lines: Sequence[str], n: int, **search: Unpack[SearchOptions]
    ) -> list[list[Translation]]:
        """Return up to `n` translations of each line, best first.

        With `attention`, the best has its alignment, unless the line is empty.
        """
        return self._translate(lines, n, True, **search)

    def ensemble(self, *others: "Translator") -> "Translator":
        """Return a translator that averages the models. It searches by this one's settings."""
        raise InputError(NO_EXPORTS_IN_ENSEMBLES)

    def _translate(
        self,
        lines: Sequence[str],
        n: int,
        has_scores: bool,
        beam: int | None = None,
        length_penalty: float | None = None,
        max_tokens: int | None = None,
        exact: bool = False,
        attention: bool = False,
        batch_size: int = DEFAULT_BATCH_SIZE,
        split_over: int | None = None,
        protect: bool = False,
        glossary: Mapping[str, str] | Glossary | None = None,
    ) -> list[list[Translation]]:
        decode = self.settings.decode.for_search(n, beam, length_penalty, max_tokens, exact)
        terms = glossary if isinstance(glossary, Glossary | None) else Glossary(glossary)
        search = Search(decode, n, batch_size, exact, attention, has_scores, terms is not None)
        self._check(search)
        check_lines(lines)
        masked = [Masked.of(line, terms) for line in lines] if protect else []
        texts, sources, spans = self._parts([each.text for each in masked] or lines, split_over)
        written = self._written(sources, search)
        stand_ins = [m.spans for m, ends in zip(masked, spans, strict=False) for _ in range(*ends)]
        for row, text in enumerate(texts) if protect or terms else ():
            wanted = [each for each in numbers_in(text) if protect and each in stand_ins[row]]
            wanted += terms.targets(text) if terms else []
            if wanted and sources.lengths[row]:
                source = sources.take(np.array([row]))
                written[row] = self._holding(wanted, source, written[row], search)
        results = [_of_a_line(written[start:end], decode) for start, end in spans]
        for result, line in zip(results, masked, strict=False):
            result[:] = (replace(each, text=line.restore(each.text)) for each in result)
        for result, (start, end) in zip(results, spans, strict=True) if attention else ():
            if rows := [row for row in range(start, end) if sources.lengths[row]]:
                outputs = [written[row][0][0].tokens for row in rows]
                aligned = self._align(sources.take(np.array(rows)).to_lists(), outputs)
                result[0] = replace(result[0], alignment=aligned)
        return results

    def _limit(self, split_over: int | None) -> int:
        if split_over is not None and split_over < 1:
            raise ConfigError("split_over", f"is {split_over}; use 1 or more")
        return min(split_over or self.settings.max_length, self.settings.max_length)

    def count_long(self, lines: Sequence[str], split_over: int | None = None) -> int:
        """Return how many of the lines would be translated in parts."""
        return int(np.sum(self._encode(lines).lengths > self._limit(split_over)))

    def _parts(
        self, lines: Sequence[str], split_over: int | None
    ) -> tuple[Sequence[str], Ragged, list[tuple[int, int]]]:
        """Return the parts' texts and ids, and where each line's parts start and end."""
        limit, ids = self._limit(split_over), self._encode(lines)
        if not len(long := np.flatnonzero(ids.lengths > limit)):
            return lines, ids, list(pairwise(range(len(lines) + 1)))
        log.warning("%d line(s) of over %d tokens are translated in parts.", len(long), limit)
        parts = [[line] for line in lines]
        for row in long.tolist():
            parts[row] = in_parts(lines[row], limit, lambda some: self._encode(some).lengths)
        texts = [part for each in parts for part in each]
        ids = self._encode(texts).cut_to(self.settings.max_length)
        return texts, ids, list(pairwise(accumulate(map(len, parts), initial=0)))

    def _with_texts(self, found: Sequence[Sequence[Hypothesis]]) -> list[list[Written]]:
        texts = iter(self.lexicon.tokenizers[1].decode([h.tokens for row in found for h in row]))
        return [[(each, next(texts)) for each in row] for row in found]

    def _written(self, sources: Ragged, search: Search) -> list[list[Written]]:
        has_text = sources.lengths > 0
        found = iter(self._with_texts(self._search(sources.where(has_text), search)))
        return [next(found) if each else _NOTHING for each in has_text.tolist()]

    def _holding(
        self, terms: list[str], source: Ragged, written: list[Written], search: Search
    ) -> list[Written]:
        """Search again, under constraints, only if the model left a term out by itself."""
        terms = list(dict.fromkeys(terms))
        spellings = [term.lower() for term in terms] if self.settings.clean.lowercase else terms
        if not all(holds(text, each) for _, text in written for each in spellings):
            phrases = self._encode(terms, 1).to_lists()
            if not (found := self._search_with(source, phrases, search)):
                return written
            [written] = self._with_texts([found])
            spellings = self.lexicon.tokenizers[1].decode(phrases)  # Lowercased, or with <unk>.
        for spelling, term in zip(spellings, terms, strict=True):
            written = [(each, respelled(text, spelling, term)) for each, text in written]
        return written
