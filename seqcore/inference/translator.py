"""The base class of translators. It handles the text, and leaves the search to an engine."""

import copy
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest
from itertools import accumulate, pairwise, product
from typing import Any, ClassVar, Self, TypedDict, Unpack

import numpy as np

from seqcore.base.errors import ConfigError, InputError
from seqcore.base.ragged import Ragged
from seqcore.decoding.config import SamplingConfig, Search
from seqcore.decoding.hypothesis import Hypothesis
from seqcore.inference.alignment import Alignment
from seqcore.inference.directed_text import DirectedText
from seqcore.inference.loaded_model import LoadedModel
from seqcore.inference.model_folder import ModelSettings
from seqcore.inference.text_processor import TextProcessor
from seqcore.metrics.sums import Sums
from seqcore.text.cleaning import clean
from seqcore.text.columns import check_lines, line_array
from seqcore.text.directions import Direction, choose_direction
from seqcore.text.glossary import Glossary, contains_term, respell_term
from seqcore.text.segments import LineSegmenter
from seqcore.text.sentence_splitting import SentenceSplitter
from seqcore.text.spacing import join_texts
from seqcore.tokenizers.vocabulary import ranked as by_count

log = logging.getLogger(__name__)

Candidate = tuple[Hypothesis, str]  # A hypothesis and its decoded text.
Searched = tuple[Sequence[int], list[list[Hypothesis]]]  # Some rows, and the outputs for each.
NO_EXPORTS_IN_ENSEMBLES = "An ensemble takes translators as they were trained, not exports."
_SHOWN_CHARACTERS = 10
_EMPTY_OUTPUT: list[Candidate] = [(Hypothesis([], 0.0), "")]


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # log-probability / length ** length_penalty
    alignment: Alignment | None = None


class SearchOptions(TypedDict, total=False):
    """How to search. All but `sampling` are flags of `seqmill translate`."""

    beam: int | None
    length_penalty: float | None
    max_tokens: int | None
    exact: bool
    attention: bool
    batch_size: int | None
    split_sentences: bool | None
    split_over: int | None
    protect: bool
    glossary: Mapping[str, str] | Glossary | None
    sampling: SamplingConfig | None
    source_language: str | None
    target_language: str | None


def _join_parts(parts: Sequence[Sequence[Candidate]], search: Search) -> list[Translation]:
    """Return the best combinations of the outputs for one line's parts.

    A line's score is a weighted sum of its parts' scores, so the best combination has the best
    output for each part. The weights give it the score that it would have as a single output.
    """
    penalty = search.decode.length_penalty
    if len(parts) == 1:
        return [Translation(text, each.score(penalty)) for each, text in parts[0]]
    lengths = [len(ranked[0][0].tokens) for ranked in parts]
    best: list[tuple[float, tuple[str, ...]]] = [(0.0, ())]
    for ranked, length in zip(parts, lengths, strict=True):
        weight = ((length + 1) / (sum(lengths) + 1)) ** penalty
        longer = (
            (score + weight * each.score(penalty), (*texts, text))
            for (score, texts), (each, text) in product(best, ranked)
        )
        best = nlargest(search.n_best, longer, key=lambda scored: scored[0])
    return [Translation(join_texts(texts), score) for score, texts in best]


class Translator(LoadedModel):
    """Translates raw lines."""

    title = "a translator"
    commands: ClassVar[tuple[str, ...]] = "translate", "evaluate"
    text: DirectedText
    # These two are for one direction. `in_direction` gives a translator with another's.
    settings: ModelSettings
    processor: TextProcessor

    @property
    def directions(self) -> list[Direction]:
        """Each direction as (source, target). The first is the default."""
        return sorted(self.text.directions, key=lambda each: each != self.settings.languages)

    def in_direction(
        self, source_language: str | None = None, target_language: str | None = None
    ) -> Self:
        """Return a translator with the same weights, whose default is that direction."""
        direction = choose_direction(self.directions, source_language, target_language)
        if direction == self.settings.languages:
            return self
        turned = copy.copy(self)
        turned._turn_to(direction)
        return turned

    def _turn_to(self, direction: Direction) -> None:
        self.settings, self.processor = self.text.directed(self.settings, direction)

    @property
    def has_attention(self) -> bool:
        return False

    def _check(self, search: Search) -> None:
        """Raise for a search that this engine cannot do."""
        raise NotImplementedError

    def _search(self, sources: Ragged, search: Search) -> Iterable[Searched]:
        """Return every row's outputs, in groups that may come in any order."""
        raise NotImplementedError

    def _constrained_search(
        self, source: Ragged, phrases: list[list[int]], search: Search
    ) -> list[Hypothesis] | None:
        """Return one row's outputs that hold the phrases, or None if the engine cannot."""
        return None

    def _align(self, sources: list[list[int]], outputs: list[list[int]]) -> Alignment:
        raise NotImplementedError

    def likelihoods(self, sources: Sequence[str], targets: Sequence[str]) -> list[Sums]:
        """Return each target's log-probability, and its number of tokens with the <eos>."""
        raise NotImplementedError

    def _encode(self, lines: Sequence[str], side: int = 0) -> Ragged:
        return self.processor.tokenizers[side].encode(clean(line_array(lines), self.settings.clean))

    def translate(self, lines: Sequence[str], **search: Unpack[SearchOptions]) -> list[str]:
        """Return each line's translation. A line without text gives an empty one."""
        return [best.text for [best] in self._in_any_direction(lines, 1, False, **search)]

    def n_best(
        self, lines: Sequence[str], n: int, **search: Unpack[SearchOptions]
    ) -> list[list[Translation]]:
        """Return up to `n` translations of each line, best first.

        With `attention`, the best translation has its alignment, unless the line is empty.
        """
        return self._in_any_direction(lines, n, True, **search)

    def ensemble(self, *others: "Translator") -> "Translator":
        """Return a translator that averages the models, and has this model's search settings."""
        raise InputError(NO_EXPORTS_IN_ENSEMBLES)

    def _in_any_direction(
        self,
        lines: Sequence[str],
        n: int,
        has_scores: bool,
        source_language: str | None = None,
        target_language: str | None = None,
        **search: Any,
    ) -> list[list[Translation]]:
        directed = self.in_direction(source_language, target_language)
        return directed._translate(lines, n, has_scores, **search)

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
        batch_size: int | None = None,
        split_sentences: bool | None = None,
        split_over: int | None = None,
        protect: bool = False,
        glossary: Mapping[str, str] | Glossary | None = None,
        sampling: SamplingConfig | None = None,
    ) -> list[list[Translation]]:
        decode = self.settings.decode.for_search(n, beam, length_penalty, max_tokens, exact)
        terms = glossary if isinstance(glossary, Glossary | None) else Glossary(glossary)
        has_glossary = terms is not None
        search = Search(decode, n, batch_size, exact, attention, has_scores, has_glossary, sampling)
        self._check(search)
        check_lines(lines)
        segmenter = self._segmenter(split_sentences, split_over)
        by_line, long_lines = replace(segmenter, protect=protect, glossary=terms).cut(lines)
        long_lines = self._lines_over(lines, split_over) or long_lines
        if long_lines:
            message = "%d line(s) of over %d tokens are translated in parts."
            log.warning(message, long_lines, segmenter.limit)
        parts = [part for each in by_line for part in each]
        sources = self._encode([part.source for part in parts]).truncated(self.settings.max_length)
        if (
            self.settings.is_published
            and self.processor.tokenizers[0].special.unk in sources.values
        ):
            self._warn_of_unknown_characters([part.source for part in parts])
        candidates = self._candidates(sources, search)
        for row, part in enumerate(parts if protect or terms else ()):
            required = list(part.masked.spans) if part.masked else []
            required += terms.targets(part.text) if terms else []
            if required and sources.lengths[row]:
                source = sources.take(np.array([row]))
                candidates[row] = self._with_terms(required, source, candidates[row], search)
            candidates[row] = [(each, part.restore(text)) for each, text in candidates[row]]
        spans = list(pairwise(accumulate(map(len, by_line), initial=0)))
        results = [_join_parts(candidates[start:end], search) for start, end in spans]
        if not attention:
            return results
        for result, (start, end) in zip(results, spans, strict=True):
            if rows := [row for row in range(start, end) if sources.lengths[row]]:
                outputs = [candidates[row][0][0].tokens for row in rows]
                aligned = self._align(sources.take(np.array(rows)).to_lists(), outputs)
                result[0] = replace(result[0], alignment=aligned)
        return results

    def _warn_of_unknown_characters(self, lines: Sequence[str]) -> None:
        from seqcore.tokenizers.growth import count_unspelled  # Slow to import.

        words = clean(line_array(lines), self.settings.clean)
        unknown = by_count(count_unspelled(self.processor.tokenizers[0], words)[0])["token"]
        if len(unknown):
            message = (
                "This model cannot read %s, so translations will lack them. Fine-tuning adds them."
            )
            log.warning(message, " ".join(unknown[:_SHOWN_CHARACTERS].to_pylist()))

    def _segmenter(self, split_sentences: bool | None, split_over: int | None) -> LineSegmenter:
        if split_over is not None and split_over < 1:
            raise ConfigError("split_over", f"is {split_over}; use 1 or more")
        settings = self.settings
        if split_sentences is None:
            split_sentences = settings.decode.split_sentences is not False
        return LineSegmenter(
            splitter=SentenceSplitter(settings.languages[0]),
            split_sentences=split_sentences,
            limit=min(split_over or settings.max_length, settings.max_length),
            lengths=lambda texts: self._encode(texts).lengths,
            reserved=settings.tokenizer.reserved,
            lowercase=settings.clean.lowercase,
        )

    def _lines_over(self, lines: Sequence[str], split_over: int | None) -> int:
        """Count the lines over an explicit `split_over`, even those whose sentences each fit."""
        limit = min(split_over or 0, self.settings.max_length)
        return int(np.sum(self._encode(lines).lengths > limit)) if limit else 0

    def count_long(
        self,
        lines: Sequence[str],
        split_over: int | None = None,
        split_sentences: bool | None = None,
    ) -> int:
        """Return how many of the lines would be translated in parts because of their length."""
        segmenter = self._segmenter(split_sentences, split_over)
        return self._lines_over(lines, split_over) or segmenter.cut(lines)[1]

    def _with_texts(self, hypotheses: Sequence[Sequence[Hypothesis]]) -> list[list[Candidate]]:
        outputs = [each.tokens for row in hypotheses for each in row]
        texts = iter(self.processor.tokenizers[1].decode(outputs))
        return [[(each, next(texts)) for each in row] for row in hypotheses]

    def _candidates(self, sources: Ragged, search: Search) -> list[list[Candidate]]:
        has_text, candidates = sources.lengths > 0, [_EMPTY_OUTPUT] * len(sources)
        places = np.flatnonzero(has_text).tolist()
        # An engine with threads of its own goes on searching while a group is decoded.
        for rows, hypotheses in self._search(sources.where(has_text), search):
            for row, each in zip(rows, self._with_texts(hypotheses), strict=True):
                candidates[places[row]] = each
        return candidates

    def _with_terms(
        self, terms: list[str], source: Ragged, candidates: list[Candidate], search: Search
    ) -> list[Candidate]:
        """Return candidates that hold the terms. Search again only if the model left one out."""
        terms = list(dict.fromkeys(terms))
        spellings = [term.lower() for term in terms] if self.settings.clean.lowercase else terms
        if not all(contains_term(text, each) for _, text in candidates for each in spellings):
            words = clean(line_array(terms), self.settings.clean)
            phrases = self.processor.tokenizers[1].encode_inside(words).to_lists()
            hypotheses = self._constrained_search(source, phrases, search)
            if not hypotheses:
                return candidates
            [candidates] = self._with_texts([hypotheses])
            spellings = self.processor.tokenizers[1].decode(phrases)  # Lowercased, or with <unk>.
        for spelling, term in zip(spellings, terms, strict=True):
            candidates = [(each, respell_term(text, spelling, term)) for each, text in candidates]
        return candidates
