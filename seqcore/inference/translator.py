"""The base class of translators. It handles the text, and leaves the search to an engine."""

import copy
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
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
from seqcore.inference.segment_search import Candidate, Effort, Found, SegmentSearch
from seqcore.inference.text_processor import TextProcessor
from seqcore.metrics.sums import Sums
from seqcore.text.capitals import Recaser, in_capitals, with_runs_in_capitals
from seqcore.text.cleaning import NO_BREAK, clean
from seqcore.text.codes.patterns import MARKUP_ENTITIES
from seqcore.text.columns import check_lines, line_array
from seqcore.text.directions import Direction, choose_direction
from seqcore.text.glossary import Glossary
from seqcore.text.passages import Line, Segment
from seqcore.text.segments import LineSegmenter
from seqcore.text.sentence_splitting import SentenceSplitter
from seqcore.text.unseen_characters import UnseenCharacters
from seqcore.tokenizers.code_slots import SlotTokenizer, encode_pairs

log = logging.getLogger(__name__)

Searched = tuple[Sequence[int], list[list[Hypothesis]]]  # Some rows, and the outputs for each.
NO_EXPORTS_IN_ENSEMBLES = "An ensemble takes translators as they were trained, not exports."
_EMPTY_OUTPUT: list[Candidate] = [(Hypothesis([], 0.0), "")]


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # log-probability / length ** length_penalty
    alignment: Alignment | None = None
    repairs: tuple[str, ...] = ()  # What was done to give the line its inline codes.
    problem: str | None = None  # What is wrong with the line itself.
    is_long: bool = False  # The line was translated in parts because of its length.

    @property
    def warning(self) -> str | None:
        """The sentence that reports this line, if it needs one."""
        repairs = f"repaired: {'; '.join(self.repairs)}" if self.repairs else None
        notes = "; ".join(filter(None, [self.problem, repairs]))
        return f"{notes}." if notes else None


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
    keep_codes: bool | None
    protect: bool | None
    glossary: Mapping[str, str] | Glossary | None
    sampling: SamplingConfig | None
    source_language: str | None
    target_language: str | None


def _best_combinations(
    parts: Sequence[Sequence[Candidate]], search: Search
) -> list[tuple[float, tuple[str, ...]]]:
    """Return the best ways to choose an output for each of a line's segments, with their scores.

    A line's score is a weighted sum of its segments' scores, so the best combination has the best
    output for each. The weights give it the score that it would have as a single output.
    """
    penalty = search.decode.length_penalty
    if len(parts) == 1:
        return [(each.score(penalty), (text,)) for each, text in parts[0]]
    lengths = [len(ranked[0][0].tokens) for ranked in parts]
    best: list[tuple[float, tuple[str, ...]]] = [(0.0, ())]
    for ranked, length in zip(parts, lengths, strict=True):
        weight = ((length + 1) / (sum(lengths) + 1)) ** penalty
        longer = (
            (score + weight * each.score(penalty), (*texts, text))
            for (score, texts), (each, text) in product(best, ranked)
        )
        best = nlargest(search.n_best, longer, key=lambda scored: scored[0])
    return best


def _log_warnings(best: Iterable[Translation]) -> None:
    for number, each in enumerate(best, 1):
        if each.warning:
            log.warning("Line %d: %s", number, each.warning)


class Translator(LoadedModel):
    """Translates raw lines."""

    title = "a translator"
    commands: ClassVar[tuple[str, ...]] = "translate", "evaluate"
    can_force_terms: ClassVar[bool] = False  # Whether it has `_constrained_search`.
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
    def slots(self) -> list[SlotTokenizer]:
        """A tokenizer of slots for each side, if the model was trained on slots."""
        return self.text[self.settings.languages].slots if self.settings.learns_codes else []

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
    ) -> list[Hypothesis]:
        """Return one row's outputs that hold the phrases."""
        raise NotImplementedError

    def _align(self, sources: list[list[int]], outputs: list[list[int]]) -> Alignment:
        raise NotImplementedError

    def likelihoods(self, sources: Sequence[str], targets: Sequence[str]) -> list[Sums]:
        """Return each target's log-probability, and its number of tokens with the <eos>."""
        raise NotImplementedError

    @property
    def _plain_words(self) -> tuple[str, ...]:
        """The words that look like inline codes, but are text to this model."""
        entities = MARKUP_ENTITIES if self.settings.clean.html_entities else ()
        return *self.settings.tokenizer.plain_words, *entities

    def _encode(self, lines: Sequence[str], side: int = 0) -> Ragged:
        return self.processor.tokenizers[side].encode(clean(line_array(lines), self.settings.clean))

    def _encode_pairs(
        self, sources: Sequence[str], targets: Sequence[str]
    ) -> tuple[Ragged, Ragged]:
        """Return the ids that training would have for these pairs."""
        if not self.slots:
            return self._encode(sources, 0), self._encode(targets, 1)
        sides = [clean(line_array(each), self.settings.clean) for each in (sources, targets)]
        source, target = encode_pairs(self.slots, sides)
        return source, target

    def translate(self, lines: Sequence[str], **search: Unpack[SearchOptions]) -> list[str]:
        """Return each line's translation. A line without text gives an empty one."""
        _log_warnings(best := self.best(lines, **search))
        return [each.text for each in best]

    def best(self, lines: Sequence[str], **search: Unpack[SearchOptions]) -> list[Translation]:
        """Translate, and leave it to the caller to report each `warning`. Scores may be 0."""
        return [ranked[0] for ranked in self._in_any_direction(lines, 1, False, **search)]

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
        sampling: SamplingConfig | None = None,
        **cutting: Any,
    ) -> list[list[Translation]]:
        decode = self.settings.decode.for_search(n, beam, length_penalty, max_tokens, exact)
        search = Search(decode, n, batch_size, exact, attention, has_scores, sampling)
        self._check(search)
        check_lines(lines)
        segmenter = self._segmenter(**cutting)
        cut = self._cut(lines, segmenter, has_limit=bool(cutting.get("split_over")))
        by_line = [line.passage.segments for line in cut]
        segments = [segment for own in by_line for segment in own]
        can_force = self.can_force_terms and not exact
        searcher = SegmentSearch(
            search=partial(self._search_texts, search),
            force_terms=partial(self._force_terms, search) if can_force else None,
            has_slots=bool(self.slots),
            can_widen=search.has_beam,
            n_best=n,
            plain_words=self._plain_words,
            glossary=segmenter.glossary,
            lowercase=self.settings.clean.lowercase,
        )
        found = list(map(self._in_its_case, segments, searcher.translate(segments)))
        spans = pairwise(accumulate(map(len, by_line), initial=0))
        return [self._joined(x, found[a:b], search) for x, (a, b) in zip(cut, spans, strict=True)]

    def _in_its_case(self, segment: Segment, found: Found) -> Found:
        if not (segment.is_in_capitals or segment.is_fragment or segment.marks.partners):
            return found
        language, candidates = self.settings.languages[1], []
        recaser = Recaser(language, self.text[self.settings.languages].target.costs)
        for each, text in found.candidates:
            text = recaser.as_fragment(text, segment.text) if segment.is_fragment else text
            text = with_runs_in_capitals(text, segment.marks, language)
            candidates.append(
                (each, in_capitals(text, language) if segment.is_in_capitals else text)
            )
        return found._replace(candidates=candidates)

    def _joined(self, line: Line, found: Sequence[Found], search: Search) -> list[Translation]:
        results, repairs = [], tuple({each.repair: None for each in found if each.repair})
        for score, outputs in _best_combinations([each.candidates for each in found], search):
            text, repair = line.assemble(outputs, self._plain_words)
            own = (*repairs, repair) if repair else repairs
            results.append(Translation(text, score, None, own, line.problem, line.is_long))
        if search.attention and (read := [each for each in found if each.source]):
            tokens = [each.candidates[0][0].tokens for each in read]
            alignment = self._align([each.source for each in read], tokens)
            results[0] = replace(results[0], alignment=alignment)
        return results

    def _segmenter(
        self,
        split_sentences: bool | None = None,
        split_over: int | None = None,
        keep_codes: bool | None = None,
        protect: bool | None = None,
        glossary: Mapping[str, str] | Glossary | None = None,
    ) -> LineSegmenter:
        """An argument that is None takes the value that was saved with the model."""
        if split_over is not None and split_over < 1:
            raise ConfigError("split_over", f"is {split_over}; use 1 or more")
        settings, text = self.settings, self.text[self.settings.languages]
        source, decode = settings.languages[0], settings.decode
        if split_sentences is None:
            split_sentences = decode.splits_sentences
        protect = decode.protect if protect is None else protect
        keep_codes = (settings.keeps_codes or protect) if keep_codes is None else keep_codes
        if not isinstance(glossary, Glossary):
            glossary = text.glossary if glossary is None else Glossary(glossary)
        recases = keep_codes and not settings.clean.lowercase
        return LineSegmenter(
            splitter=SentenceSplitter(source),
            split_sentences=split_sentences,
            limit=min(split_over or settings.max_length, settings.max_length),
            lengths=lambda texts: self._encode(texts).lengths,
            reserved=settings.tokenizer.reserved,
            lowercase=settings.clean.lowercase,
            protect=protect,
            glossary=glossary,
            keeps_codes=keep_codes,
            plain_words=self._plain_words,
            recaser=Recaser(source, text.source.costs) if recases else None,
            unseen=UnseenCharacters(text.source.unseen_among) if keep_codes else None,
        )

    def _cut(self, lines: Sequence[str], segmenter: LineSegmenter, has_limit: bool) -> list[Line]:
        """Under a caller's own limit, a line over it counts as long even if each sentence fits."""
        cut = segmenter.cut(lines)
        if has_limit:
            for row in np.flatnonzero(self._encode(lines).lengths > segmenter.limit):
                cut[row] = replace(cut[row], is_long=True)
        if long_lines := sum(line.is_long for line in cut):
            message = "%d line(s) of over %d tokens are translated in parts."
            log.warning(message, long_lines, segmenter.limit)
        return cut

    def _with_texts(
        self, hypotheses: Sequence[Sequence[Hypothesis]], has_slots: bool = False
    ) -> list[list[Candidate]]:
        target = self.slots[1] if has_slots else self.processor.tokenizers[1]
        texts = target.decode([each.tokens for row in hypotheses for each in row])
        if not self.settings.clean.keep_no_break_spaces:
            texts = [each if each.isascii() else NO_BREAK.sub(" ", each) for each in texts]
        in_order = iter(texts)
        return [[(each, next(in_order)) for each in row] for row in hypotheses]

    def _without_slots(self, search: Search) -> Search:
        return replace(search, banned=self.slots[1].ids) if self.slots else search

    def _search_texts(
        self, search: Search, texts: Sequence[str], has_slots: bool, effort: Effort
    ) -> list[Found]:
        if effort != Effort.USUAL and search.has_beam:
            search = search.widened()
        if effort == Effort.QUOTAS:
            search = replace(
                search, copied=dict(zip(self.slots[1].ids, self.slots[0].ids, strict=True))
            )
        if has_slots:
            sources = self.slots[0].encode(clean(line_array(texts), self.settings.clean))
        else:
            sources, search = self._encode(texts), self._without_slots(search)
        sources = sources.truncated(self.settings.max_length)
        has_text, candidates = sources.lengths > 0, [_EMPTY_OUTPUT] * len(sources)
        places = np.flatnonzero(has_text).tolist()
        # An engine with threads of its own goes on searching while a group is decoded.
        for rows, hypotheses in self._search(sources.where(has_text), search):
            for row, each in zip(rows, self._with_texts(hypotheses, has_slots), strict=True):
                candidates[places[row]] = each
        return list(map(Found, sources.to_lists(), candidates))

    def _force_terms(
        self, search: Search, source: list[int], terms: list[str]
    ) -> tuple[list[Candidate], list[str]]:
        """Return outputs that hold the terms, and the terms as the model spells them."""
        if not source:
            return [], []
        target, words = self.processor.tokenizers[1], clean(line_array(terms), self.settings.clean)
        phrases, search = target.encode_inside(words).to_lists(), self._without_slots(search)
        hypotheses = self._constrained_search(Ragged.from_lists([source]), phrases, search)
        return self._with_texts([hypotheses])[0], target.decode(phrases)
