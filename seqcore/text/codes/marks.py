"""While a line is translated, each of its codes is one private-use character: its mark.

So a cut between sentences cannot fall inside a code, and a code's text cannot be taken for words.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import regex

from seqcore.text.codes.slots import SLOTS
from seqcore.text.codes.syntax import Code, Kind
from seqcore.text.spans import replace_spans

MARK = r"[\U000f0000-\U000fffff]"
ANY_MARK = regex.compile(MARK)
_FIRST, _COUNT = 0xF0000, 0x10000
RESERVED = regex.compile(f"{MARK}|[{SLOTS}]")
_NEIGHBOURS = regex.compile(rf"({MARK})([^\w\s\U000f0000-\U000fffff]*+)(?=({MARK}))")
_ENCLOSED = regex.compile(
    rf"(?=(({MARK})[^\p{{L}}\U000f0000-\U000fffff]*+({MARK})(?:\s*({MARK}))?))"
)
_MAX_MERGES = 8


@dataclass
class Marks:
    """The codes of one line, by their marks."""

    codes: dict[str, Code] = field(default_factory=dict)
    partners: dict[str, str] = field(default_factory=dict)
    # Tags whose real partners are in other sentences, so that no other pair may enclose them.
    outermost: set[str] = field(default_factory=set)

    def __getitem__(self, mark: str) -> Code:
        return self.codes[mark]

    def add(self, code: Code) -> str:
        """Return a new mark for the code, or its text in a line that has used up the marks."""
        if len(self.codes) == _COUNT:
            return code.text
        self.codes[mark := chr(_FIRST + len(self.codes))] = code
        return mark

    def pair(self, opening: str, closing: str) -> None:
        self.partners |= {opening: closing, closing: opening}

    def within(self, text: str) -> list[str]:
        return ANY_MARK.findall(text) if self.codes else []

    def mask(self, text: str, codes: Sequence[Code]) -> str:
        """Return the text with marks for its codes, and for characters that would read as marks."""
        marks = list(map(self.add, codes))
        for code, mark in zip(codes, marks, strict=True):
            if code.kind == Kind.OPENING:
                self.pair(mark, marks[code.partner])
        if not RESERVED.search(text):
            return replace_spans(text, codes, marks)
        edges = [0, *(edge for code in codes for edge in (code.start, code.end)), len(text)]
        between = (
            RESERVED.sub(lambda run: self.add(Code(run[0], Kind.BETWEEN_WORDS)), text[start:end])
            for start, end in zip(edges[::2], edges[1::2], strict=True)
        )
        return "".join(x + mark for x, mark in zip(between, [*marks, ""], strict=True))

    def unmask(self, text: str) -> str:
        return ANY_MARK.sub(lambda mark: self[mark[0]].text, text) if self.codes else text

    def _as_one(self, text: str, kind: Kind) -> str:
        codes = [self[mark] for mark in self.within(text)]
        is_ordered = any(each.is_ordered for each in codes)
        return self.add(Code(self.unmask(text), kind, key=codes[0].key, is_ordered=is_ordered))

    def _is_placeholder(self, mark: str) -> bool:
        return self[mark].kind == Kind.PLACEHOLDER and not self[mark].branches

    def _wordless_runs(self, text: str) -> Iterator[tuple[str, Kind]]:
        for match in _ENCLOSED.finditer(text):
            run, first, second, third = match.groups()
            if self[first].kind != Kind.OPENING:
                continue
            if self.partners[first] == second:
                run = run[: run.index(second) + 1]
                yield run, Kind.PLACEHOLDER if run[1:-1].strip() else Kind.BETWEEN_WORDS
            elif self.partners[first] == third and not self[second].branches:
                yield run, self[second].kind
        for match in _NEIGHBOURS.finditer(text):
            if self._is_placeholder(match[1]) and self._is_placeholder(match[3]):
                yield match[0] + match[3], Kind.PLACEHOLDER

    def merged(self, text: str) -> str:
        """Make one code of "%d/%d" or "<b>%s</b>", which have nothing to translate."""
        for _ in range(_MAX_MERGES):
            before = text
            for run, kind in self._wordless_runs(before):
                if run in text:
                    text = text.replace(run, self._as_one(run, kind))
            if text == before:
                break
        return text
