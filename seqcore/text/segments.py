"""Cuts a translator's input lines into segments that the model can read, and that fit it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import regex

from seqcore.text.capitals import MAY_HAVE_CAPITALS, Recaser, is_in_capitals
from seqcore.text.codes.icu import Branch
from seqcore.text.codes.marks import ANY_MARK, Marks
from seqcore.text.codes.repair import has_words
from seqcore.text.codes.syntax import Code, Kind, Parsed, parse
from seqcore.text.glossary import Glossary
from seqcore.text.passages import Line, Part, Passage, Segment, split_at_loose_tags
from seqcore.text.sentence_splitting import SentenceSplitter
from seqcore.text.spans import replace_spans
from seqcore.text.unseen_characters import UnseenCharacters

CountTokens = Callable[[Sequence[str]], np.ndarray]

_NEXT_WORD = regex.compile(r"\s*(\S+)\s*")
_PAUSE = regex.compile(r"(?<=[.!?,;:])\s|(?<=[。！？，；、])")
_SPACE = regex.compile(r"\s")
_OUTSIDE_A_NUMBER = regex.compile(r"(?<!\d)")
_NUMBER = regex.compile(r"\d++(?:[.,:/'’\-]\d++|[ \u00a0\u202f]\d{3}(?!\d))*+")
_NUMBER_ALONE = regex.compile(rf"\b{_NUMBER.pattern}\b")
_TRAILING = (Kind.CLOSING, Kind.BETWEEN_WORDS)


def _halves(text: str) -> list[str]:
    """Cut at a pause near the middle, or else at any space, so that a word or URL stays whole."""
    middle, quarter = len(text) // 2, max(len(text) // 4, 1)
    for pattern, margin in ((_PAUSE, quarter), (_SPACE, 1), (_OUTSIDE_A_NUMBER, quarter)):
        if places := [each.start() for each in pattern.finditer(text, margin, len(text) - margin)]:
            middle = min(places, key=lambda place: abs(place - len(text) / 2))
            break
    return [text[:middle].rstrip(), text[middle:].lstrip()]


def split_to_fit(sentence: str, limit: int, lengths: CountTokens) -> list[str]:
    """Halve the sentence until each part has at most `limit` tokens, or is one character."""
    parts = [sentence.strip()]
    while True:
        sized = zip(parts, lengths(parts).tolist(), strict=True)
        cut = [_halves(text) if size > limit and len(text) > 1 else [text] for text, size in sized]
        if sum(map(len, cut)) == len(parts):
            return parts
        parts = [part for each in cut for part in each]


def _cut_before(text: str, places: Sequence[int]) -> list[str]:
    return [text[start:end] for start, end in pairwise([0, *places, len(text)])]


def _as_parts(segment: Segment, texts: Iterable[str]) -> list[Part]:
    """Return the texts, which were cut from the segment, with their loose tags set apart."""
    stretches = (x for each in texts for x in split_at_loose_tags(each, segment.marks))
    return [replace(segment, text=each) if is_text else each for each, is_text in stretches]


def split_between_ordered(segment: Segment) -> Passage:
    """Return the segment in parts that each have one ordered code, which no model can misplace."""
    text, marks = segment.text, segment.marks
    ordered = [text.index(mark) for mark in marks.within(text) if marks[mark].is_ordered]
    return Passage(_as_parts(segment, _cut_before(text, ordered[1:])), marks)


@dataclass(frozen=True, kw_only=True)
class LineSegmenter:
    splitter: SentenceSplitter
    split_sentences: bool  # If false, only lines over the limit are cut into sentences.
    limit: int  # In tokens.
    lengths: CountTokens
    reserved: Collection[str] = ()
    lowercase: bool = False  # If cleaning lowercases, a reserved word may be typed in any case.
    protect: bool = False
    glossary: Glossary | None = None
    keeps_codes: bool = False
    plain_words: Collection[str] = ()  # These look like codes, but are text.
    recaser: Recaser | None = None
    unseen: UnseenCharacters | None = None

    def cut(self, lines: Sequence[str]) -> list[Line]:
        unseen = self.unseen.among(set("".join(lines))) if self.unseen else set()
        cut = [self._line(line, self.split_sentences, unseen) for line in lines]
        by_line = [line.passage.segments for line in cut]
        line_of_segment = np.repeat(np.arange(len(lines)), list(map(len, by_line)))
        lengths = self._lengths([x.prefix + x.text for segments in by_line for x in segments])
        for row in np.unique(line_of_segment[lengths > self.limit]).tolist():
            line = cut[row] if self.split_sentences else self._line(lines[row], True, unseen)
            cut[row] = replace(line, passage=self._to_fit(line.passage), is_long=True)
        return cut

    def _lengths(self, texts: Sequence[str]) -> np.ndarray:
        return self.lengths([x if x.isascii() else ANY_MARK.sub("0", x) for x in texts])

    def _end_of_prefix(self, line: str) -> int:
        """Return where the text starts. A repeated word is text, or they could fill a segment."""
        end, unused = 0, set(self.reserved)
        while unused and (match := _NEXT_WORD.match(line, end)):
            word = match[1].lower() if self.lowercase else match[1]
            if word not in unused:
                break
            unused.remove(word)
            end = match.end()
        return end

    def _line(self, line: str, should_split: bool, unseen: set[str]) -> Line:
        end = self._end_of_prefix(line)
        prefix, text, marks = line[:end], line[end:], Marks()
        parsed = parse(text, self.plain_words) if self.keeps_codes else Parsed()
        problem = parsed.problem and f"{parsed.problem}, so the line is translated as text"
        has_capitals = self.recaser and MAY_HAVE_CAPITALS.search(text)
        is_plain = not (parsed.codes or has_capitals or self.protect) and unseen.isdisjoint(text)
        template = Segment(prefix, "", marks, keeps_codes=self.keeps_codes and not parsed.problem)
        if is_plain and (text.isascii() or not ANY_MARK.search(text)):
            texts = self.splitter.split(text, self._term_spans(text)) if should_split else [text]
            parts = [
                Segment(prefix, each, marks, keeps_codes=template.keeps_codes) for each in texts
            ]
            return Line(text, Passage(parts, marks), problem)
        passage = self._passage(text, parsed.codes, template, should_split)
        words = replace_spans(text, parsed.codes, " " * len(parsed.codes))
        if has_words(words) and not passage.segments:
            problem = "the model has never seen its letters, so it is copied"
        if marks.codes and not passage.segments:
            passage = Passage([marks.add(Code(" ".join(text.split())))], marks)
        return Line(text, passage, problem, bool(parsed.codes) and not parsed.problem)

    def _passage(
        self, text: str, codes: Sequence[Code], template: Segment, should_split: bool
    ) -> Passage:
        marks = template.marks
        text = marks.merged(marks.mask(text, codes))
        branches = {
            mark: [self._branch(marks[mark], each, template, should_split) for each in own]
            for mark in marks.within(text)
            if (own := marks[mark].branches)
        }
        text = self._mask_numbers(text, marks)
        if self.unseen:
            text = self.unseen.mask_symbols(text, marks, self._inside_terms(text))
        sentences = self._sentences(text, marks) if should_split else [text]
        if marks.codes:
            stretches = [x for each in sentences for x in split_at_loose_tags(each, marks)]
        else:  # Nothing has to stay in its place, so the model gets all of the text.
            stretches = [(each, True) for each in sentences]
        parts = [self._segment(each, template) if is_text else each for each, is_text in stretches]
        return Passage(parts, marks, branches)

    def _mask_numbers(self, text: str, marks: Marks) -> str:
        """Mask the numbers that are protected, or that the model cannot read."""
        kept = self._inside_terms(text)

        def mask(number: regex.Match[str]) -> str:
            is_unseen = bool(self.unseen and self.unseen.among(number[0]))
            if number.start() in kept or not (self.protect or is_unseen):
                return number[0]
            # A short number's value decides the form of the words around it.
            is_shown = number[0].isdecimal() and len(number[0]) <= 4 and not is_unseen
            return marks.add(Code(number[0], is_shown=is_shown))

        return (_NUMBER if self.protect else _NUMBER_ALONE).sub(mask, text)

    def _branch(self, message: Code, branch: Branch, template: Segment, split: bool) -> Passage:
        text = message.text[branch.start : branch.end]
        codes = parse(text, self.plain_words, branch).codes
        return self._passage(text, codes, replace(template, is_fragment=True), split)

    def _sentences(self, text: str, marks: Marks) -> list[str]:
        """Cut between sentences. Tags that close, and emoji, go with the sentence before them."""
        kinds = {mark: marks[mark].kind for mark in marks.within(text)}
        blanks = {
            ord(mark): "0" if kind == Kind.PLACEHOLDER else " " for mark, kind in kinds.items()
        }
        cuts = self.splitter.cuts(text.translate(blanks), self._term_spans(text))
        for index, cut in enumerate(cuts):
            while text[cut : cut + 1].isspace() or kinds.get(text[cut : cut + 1]) in _TRAILING:
                cut += 1
            cuts[index] = cut
        return _cut_before(text, cuts)

    def _segment(self, original: str, template: Segment) -> Part:
        """Return the text as the model should see it, or as it is if that leaves no words."""
        text, marks, recased = original, template.marks, None
        if self.recaser and is_in_capitals(text):
            recased = self.recaser.recased(text, kept=self._names(text, self.recaser))
            text = recased or text
        elif self.recaser and MAY_HAVE_CAPITALS.search(text):
            text = self.recaser.runs(text, marks, self._names(text, self.recaser))
        if self.unseen:
            text = self.unseen.mask_words(text, marks, self._inside_terms(text))
        if has_words(original) and not has_words(text):
            return original
        return replace(template, text=text.strip(), is_in_capitals=bool(recased))

    def _names(self, text: str, recaser: Recaser) -> set[str]:
        """Return the words in capitals that stay so, as they will be copied or are terms.

        A term that is also a common word does not count, so "IT IS HERE" has no term IT.
        """
        words = regex.findall(r"[\p{L}\p{M}]+", text)
        names = {each for each in words if self.unseen and self.unseen.among(each.lower())}
        ordinary = self._term_spans(regex.sub(r"\p{Lu}", lambda each: each[0].lower()[0], text))
        for start, end in set(self._term_spans(text)).difference(ordinary):
            term = regex.findall(r"[\p{L}\p{M}]+", text[start:end])
            names.update(term if not all(map(recaser.is_common, term)) else ())
        return names

    def _term_spans(self, text: str) -> list[tuple[int, int]]:
        return list(self.glossary.find(text)) if self.glossary else []

    def _inside_terms(self, text: str) -> set[int]:
        return {place for start, end in self._term_spans(text) for place in range(start, end)}

    def _halved(self, segment: Segment) -> list[Part]:
        prefix, marks = segment.prefix, segment.marks
        # However low the limit, a segment has room for some text after its prefix.
        limit = max(self.limit, 2 * int(self.lengths([prefix])[0]))
        texts = split_to_fit(
            segment.text, limit, lambda ts: self._lengths([prefix + t for t in ts])
        )
        if not marks.within(segment.text):
            return [replace(segment, text=each) for each in texts]
        return _as_parts(segment, (f"{each} " for each in texts))

    def _to_fit(self, passage: Passage) -> Passage:
        parts = [
            x for p in passage.parts for x in (self._halved(p) if isinstance(p, Segment) else [p])
        ]
        branches = {mark: list(map(self._to_fit, own)) for mark, own in passage.branches.items()}
        return Passage(parts, passage.marks, branches)
