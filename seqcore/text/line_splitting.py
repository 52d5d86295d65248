"""From the lines that a translator is given to the parts that its network reads, one at a time."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import regex

from seqcore.text.long_sentences import in_parts
from seqcore.text.placeholders import Glossary, Masked
from seqcore.text.sentences import SentenceSplitter

_NEXT_WORD = regex.compile(r"\s*(\S+)\s*")


@dataclass(frozen=True)
class Part:
    tags: str  # The reserved words that its line starts with, and the space after them.
    text: str
    masked: Masked | None = None  # With `protect`: what the numbers in the text stand for.

    @property
    def source(self) -> str:
        return self.tags + self.text

    def restore(self, output: str) -> str:
        return self.masked.restore(output) if self.masked else output


@dataclass(frozen=True, kw_only=True)
class LineCutter:
    splitter: SentenceSplitter
    split_sentences: bool  # Otherwise only a line over the limit is cut into sentences.
    limit: int  # In tokens.
    lengths: Callable[[Sequence[str]], np.ndarray]  # Of texts, in tokens.
    reserved: Collection[str] = ()
    lowercase: bool = False  # Whether cleaning lowercases, which decides what is a reserved word.
    protect: bool = False
    glossary: Glossary | None = None

    def cut(self, lines: Sequence[str]) -> tuple[list[list[Part]], int]:
        """Return each line's parts, and how many lines had to be cut because of their length."""
        is_long = np.zeros(len(lines), bool)
        if not self.split_sentences:
            is_long = self.lengths(lines) > self.limit
        by_line = [
            self._sentences(line, self.split_sentences or long)
            for line, long in zip(lines, is_long.tolist(), strict=True)
        ]
        owners = np.repeat(np.arange(len(lines)), list(map(len, by_line)))
        lengths = self.lengths([part.source for parts in by_line for part in parts])
        for row in np.unique(owners[lengths > self.limit]).tolist():
            by_line[row] = [each for part in by_line[row] for each in self._within_limit(part)]
            is_long[row] = True
        return by_line, int(is_long.sum())

    def _end_of_tags(self, line: str) -> int:
        """A word that comes a second time is text, so the tags cannot fill a part."""
        end, left = 0, set(self.reserved)
        while left and (found := _NEXT_WORD.match(line, end)):
            if (word := found[1].lower() if self.lowercase else found[1]) not in left:
                break
            left.remove(word)
            end = found.end()
        return end

    def _sentences(self, line: str, should_split: bool) -> list[Part]:
        end = self._end_of_tags(line)
        tags, texts = line[:end], [line[end:]]
        if should_split:
            terms = self.glossary.matches(texts[0]) if self.glossary else ()
            texts = self.splitter.split(texts[0], uncut=[(start, stop) for start, stop, _ in terms])
        if not self.protect:
            return [Part(tags, text) for text in texts]
        masked = (Masked.of(text, self.glossary) for text in texts)
        return [Part(tags, each.text, each) for each in masked]

    def _within_limit(self, part: Part) -> list[Part]:
        def lengths(texts: Sequence[str]) -> np.ndarray:
            return self.lengths([part.tags + text for text in texts])

        # However low the limit, a part has room for some text after its tags.
        limit = max(self.limit, 2 * int(self.lengths([part.tags])[0]))
        texts = in_parts(part.text, limit, lengths)
        return [Part(part.tags, text, part.masked and part.masked.within(text)) for text in texts]
