"""Cuts a translator's input lines into segments that each fit the model's length limit."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import regex

from seqcore.text.glossary import Glossary
from seqcore.text.placeholder_masking import MaskedText
from seqcore.text.sentence_splitting import SentenceSplitter

CountTokens = Callable[[Sequence[str]], np.ndarray]

_NEXT_WORD = regex.compile(r"\s*(\S+)\s*")
_PAUSE = regex.compile(r"(?<=[.!?,;:])\s|(?<=[。！？，；、])")
_SPACE = regex.compile(r"\s")
_OUTSIDE_A_NUMBER = regex.compile(r"(?<!\d)")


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


@dataclass(frozen=True)
class Segment:
    """What the model translates at once: a line, a sentence, or part of a long sentence."""

    tags: str  # The reserved words at the start of its line, such as "<2de> ".
    text: str
    masked: MaskedText | None = None  # With `protect`: what the numbers in the text stand for.

    @property
    def source(self) -> str:
        return self.tags + self.text

    def restore(self, output: str) -> str:
        return self.masked.restore(output) if self.masked else output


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

    def cut(self, lines: Sequence[str]) -> tuple[list[list[Segment]], int]:
        """Return each line's segments, and how many lines had to be cut because of their length."""
        is_long = np.zeros(len(lines), bool)
        if not self.split_sentences:
            is_long = self.lengths(lines) > self.limit
        by_line = [
            self._sentences(line, self.split_sentences or long)
            for line, long in zip(lines, is_long.tolist(), strict=True)
        ]
        line_of_segment = np.repeat(np.arange(len(lines)), list(map(len, by_line)))
        lengths = self.lengths([segment.source for line in by_line for segment in line])
        for row in np.unique(line_of_segment[lengths > self.limit]).tolist():
            by_line[row] = [part for segment in by_line[row] for part in self._to_fit(segment)]
            is_long[row] = True
        return by_line, int(is_long.sum())

    def _end_of_tags(self, line: str) -> int:
        """Return where the text starts. A repeated tag is text, or tags could fill a segment."""
        end, unused = 0, set(self.reserved)
        while unused and (match := _NEXT_WORD.match(line, end)):
            word = match[1].lower() if self.lowercase else match[1]
            if word not in unused:
                break
            unused.remove(word)
            end = match.end()
        return end

    def _sentences(self, line: str, should_split: bool) -> list[Segment]:
        end = self._end_of_tags(line)
        tags, texts = line[:end], [line[end:]]
        if should_split:
            texts = self.splitter.split(texts[0], uncut=self._term_spans(texts[0]))
        if not self.protect:
            return [Segment(tags, text) for text in texts]
        masked = (MaskedText.of(text, unmasked=self._term_spans(text)) for text in texts)
        return [Segment(tags, each.text, each) for each in masked]

    def _term_spans(self, text: str) -> list[tuple[int, int]]:
        return list(self.glossary.find(text)) if self.glossary else []

    def _to_fit(self, segment: Segment) -> list[Segment]:
        tags, masked = segment.tags, segment.masked
        # However low the limit, a segment has room for some text after its tags.
        limit = max(self.limit, 2 * int(self.lengths([tags])[0]))
        parts = split_to_fit(segment.text, limit, lambda ts: self.lengths([tags + t for t in ts]))
        return [Segment(tags, part, masked and masked.part(part)) for part in parts]
