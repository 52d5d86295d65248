"""A line as the segments to translate and the text between them, and putting it together again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import regex

from seqcore.text.codes.marks import ANY_MARK, MARK, Marks
from seqcore.text.codes.matching import mismatches
from seqcore.text.codes.repair import has_words
from seqcore.text.codes.syntax import BLOCK_TAGS, Code, Kind
from seqcore.text.spacing import join_texts
from seqcore.text.spans import replace_spans

_AFTER_SENTENCE = regex.compile(rf"[.!?。！？]\s+{MARK}$")
# In an ICU message, an apostrophe before one of these would turn it into text.
_QUOTING = regex.compile(rf"(?<!')'(?=[{{}}#]|{MARK}|$)")
_LETTER = regex.compile(r"\p{L}")
_SYNTAX = regex.compile(r"[%{}<>$@&\\]")


@dataclass(frozen=True)
class Segment:
    """What the model translates at once: a line, a sentence, or part of a long sentence."""

    prefix: str  # The reserved words at the start of its line, such as "<formal> ".
    text: str  # With a mark for each code.
    marks: Marks
    is_in_capitals: bool = False  # The original was in capitals, and `text` is in ordinary case.
    is_fragment: bool = False  # It is inside a sentence, so its translation is no sentence either.
    keeps_codes: bool = True  # The translation may have only these codes.


Part = Segment | str


def _edges(text: str, marks: Marks) -> tuple[int, int]:
    """Return the span inside what needs no model: tags around it all, and symbols at its ends."""
    start, end = 0, len(text)
    while start < end:
        first, last = (marks.codes.get(text[at]) for at in (start, end - 1))
        if text[start].isspace() or (first and first.kind == Kind.BETWEEN_WORDS):
            start += 1
        elif text[end - 1].isspace() or (last and last.kind == Kind.BETWEEN_WORDS):
            end -= 1
        elif marks.partners.get(text[start]) == text[end - 1]:
            start, end = start + 1, end - 1
        elif last and not last.is_paired and _AFTER_SENTENCE.search(text, max(end - 4, start), end):
            end -= 1
        else:
            break
    return start, end


def _with_empty_partner(text: str, tag: str, marks: Marks) -> str:
    """Pair a lone tag with an empty one at the sentence's edge, so that the model can place it."""
    (before, _, after), own = text.partition(tag), marks.add(marks[tag])
    marks.outermost.add(own)
    if marks[tag].kind == Kind.CLOSING:
        marks.pair(empty := marks.add(Code("", Kind.OPENING)), own)
        at = len(before) - len(before.lstrip())
        return before[:at] + empty + before[at:] + own + after
    marks.pair(own, empty := marks.add(Code("", Kind.CLOSING)))
    at = len(after.rstrip(" .!?。！？"))
    return before + own + after[:at] + empty + after[at:]


def _fixed_tags(text: str, marks: Marks) -> tuple[list[str], list[str]]:
    """Return the tags that stay where they are, and the others whose partners are elsewhere."""
    present, fixed, lone = marks.within(text), list[str](), list[str]()
    is_present, letters = set(present), [each.start() for each in _LETTER.finditer(text)]
    for mark in present:
        partner = marks.partners.get(mark)
        if marks[mark].tag == "hr" or (partner and marks[mark].tag in BLOCK_TAGS):
            fixed.append(mark)
        elif partner and partner not in is_present:
            is_inside = letters and letters[0] < text.index(mark) < letters[-1]
            (lone if is_inside else fixed).append(mark)
    return fixed, lone


def split_at_loose_tags(text: str, marks: Marks) -> Iterator[tuple[str, bool]]:
    """Yield the text's stretches, each with whether to translate it.

    A tag such as <li> stays where it is. So do tags whose partners are in other sentences, unless
    there is only one of those between words.
    """
    fixed, lone = _fixed_tags(text, marks) if marks.codes else ([], [])
    if not fixed and len(lone) == 1:
        text = _with_empty_partner(text, lone[0], marks)
    elif cuts := fixed or lone:
        for tag in cuts:
            before, _, text = text.partition(tag)
            yield from split_at_loose_tags(before, marks)
            yield tag, False
        yield from split_at_loose_tags(text, marks)
        return
    start, end = _edges(text, marks)
    yield text[:start], False
    yield text[start:end], has_words(text[start:end])
    yield text[end:], False


@dataclass(frozen=True)
class Passage:
    """A line, or a branch of an ICU message. Its parts that are plain strings are copied."""

    parts: Sequence[Part]
    marks: Marks
    branches: dict[str, list["Passage"]] = field(default_factory=dict)  # By each message's mark.

    @property
    def segments(self) -> list[Segment]:
        inner = (x for own in self.branches.values() for branch in own for x in branch.segments)
        return [*(each for each in self.parts if isinstance(each, Segment)), *inner]

    def joined(self, outputs: Iterator[str]) -> str:
        """Return its own parts as one text with marks, taking an output for each segment."""
        texts, run, gap = list[str](), list[str](), ""
        for part in self.parts:
            if isinstance(part, str):
                gap += part
                continue
            if gap.strip() or not run:
                texts += join_texts(run), gap
                run = []
            run, gap = [*run, next(outputs)], ""
        return regex.sub(r"[^\S\u00a0\u202f\u2007]+", " ", "".join([*texts, join_texts(run), gap]))

    def _message(self, mark: str, outputs: Iterator[str]) -> str:
        texts = (branch.assemble(outputs, in_message=True) for branch in self.branches[mark])
        return replace_spans(self.marks[mark].text, self.marks[mark].branches, texts)

    def assemble(self, outputs: Iterator[str], in_message: bool = False) -> str:
        """Return the translation, from an output for each of `segments`."""
        if in_message or self.branches:
            own = [next(outputs) for each in self.parts if isinstance(each, Segment)]
            syntax = r"[{}#]" if in_message else r"[{}]"
            text = self.joined(_QUOTING.sub("’", regex.sub(syntax, "", each)) for each in own)
        else:
            text = self.joined(outputs)
        messages = {ord(mark): self._message(mark, outputs) for mark in self.branches}
        return ANY_MARK.sub(lambda x: messages.get(ord(x[0]), self.marks[x[0]].text), text)


@dataclass(frozen=True)
class Line:
    text: str  # Without its prefix.
    passage: Passage
    problem: str | None = None  # What is wrong with the input, for a warning.
    is_checked: bool = False  # It has codes and is not malformed, so its translation must match.
    is_long: bool = False  # It had to be cut because of its length.

    def assemble(self, outputs: Sequence[str], words: Sequence[str]) -> tuple[str, str | None]:
        """Return the translation, and what had to be done if the joined text had wrong codes.

        Each output has the right marks, but a stray "{" or "%" beside one can make another code.
        """
        if not self.passage.marks.codes:
            return join_texts(outputs), None
        text = self.passage.assemble(iter(outputs)).strip()
        if not self.is_checked or not any(mismatches(self.text, text, words)):
            return text, None
        apart = (ANY_MARK.sub(r" \g<0> ", _SYNTAX.sub("", each)) for each in outputs)
        text = self.passage.assemble(apart).strip()
        if not any(mismatches(self.text, text, words)):
            return text, "its codes were set apart from the text around them"
        return self.text.strip(), "its codes could not be kept, so it is not translated"
