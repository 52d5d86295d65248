"""What a model sees in place of a segment's codes, and how its output is read back."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import count

import regex

from seqcore.text.codes.given import GIVEN
from seqcore.text.codes.marks import ANY_MARK, MARK, RESERVED, Marks
from seqcore.text.codes.matching import is_percentage
from seqcore.text.codes.slots import SLOTS, assign_slots, spaced, with_tags_before_spaces
from seqcore.text.codes.syntax import Code, Kind, parse
from seqcore.text.glossary import is_single_word
from seqcore.text.spans import replace_spans

_FIRST_NUMBER = 21
_SPACED_MARKS = regex.compile(rf"\s*+(?:{MARK}\s*+)++")


@dataclass(frozen=True)
class Draft:
    """A model's output, with marks for the codes that it kept."""

    text: str
    removed: tuple[str, ...] = ()  # The codes that it repeated or invented.


def without_invented(output: str, source: str, words: Collection[str]) -> Draft:
    """Remove the codes from an output whose own have been replaced by marks."""
    if not (codes := [x for x in parse(output, words).codes if not is_percentage(x, source)]):
        return Draft(output)
    # The model may have put braces around words or marks, which have to stay.
    kept = (
        regex.sub(r"^[$%#]?\{+|[{}]", " ", x.text)
        if x.text[-1] == "}"
        else " ".join(ANY_MARK.findall(x.text))
        for x in codes
    )
    text = regex.sub(r" +(?= |[.,]|$)|^ +", "", replace_spans(output, codes, kept))
    return Draft(text, tuple(each.text for each in codes))


def _is_readable(code: Code) -> bool:
    """Say whether a corpus could have had the code as it is."""
    return bool(code.key) and not code.branches and not regex.search(f"[{GIVEN}]", code.text)


@dataclass(frozen=True)
class StandIns:
    source: str  # A segment's text, with marks.
    marks: Marks
    by_mark: dict[str, str]  # A code with no entry is left out of the model's input.

    @classmethod
    def slots(cls, source: str, marks: Marks) -> "StandIns":
        """For a model that was trained on slots."""
        own = marks.within(source)
        numbers = {x: marks[x].text for x in own if marks[x].is_shown}
        others = [each for each in own if each not in numbers]
        slots = assign_slots(marks[each].kind for each in others)
        return cls(source, marks, dict(zip(others, slots, strict=True)) | numbers)

    @classmethod
    def as_written(cls, source: str, marks: Marks) -> "StandIns":
        """For a model that may have seen such codes in its corpus."""
        own = marks.within(source)
        numbers = cls.numbers(source, marks).by_mark
        literal = {x: marks[x].text for x in own if _is_readable(marks[x])}
        return cls(source, marks, numbers | literal)

    @classmethod
    def numbers(cls, source: str, marks: Marks) -> "StandIns":
        """For any model, since numbers are what it copies best. Tags would derail it."""
        taken = set(regex.findall(r"\d+", marks.unmask(source)))
        free = (each for each in map(str, count(_FIRST_NUMBER)) if each not in taken)
        by_mark = {
            mark: marks[mark].text if marks[mark].is_shown else next(free)
            for mark in marks.within(source)
            if marks[mark].kind == Kind.PLACEHOLDER
        }
        return cls(source, marks, by_mark)

    @classmethod
    def none(cls, source: str, marks: Marks) -> "StandIns":
        return cls(source, marks, {})

    def written(self) -> str:
        """Return the model's input."""

        def stand_in(match: regex.Match[str]) -> str:
            code, text = self.marks[match[0]], self.by_mark.get(match[0], "")
            if not text:
                return "" if code.is_paired else " "
            around = self.source[max(match.start() - 1, 0) : match.end() + 1]
            if text.isdecimal() and regex.search(rf"\d|{MARK}{{2}}", around):
                return f" {text} "
            return spaced(code, text) if text in SLOTS else text

        text = with_tags_before_spaces(ANY_MARK.sub(stand_in, self.source))
        return text if self.by_mark else regex.sub(r"\s+(?=[.,!?]+\s*$)", "", text)

    def read(self, output: str, words: Collection[str] | None) -> Draft:
        """Put the marks back. Codes that share a stand-in take its occurrences in turn.

        Any other code is removed unless it is among `words`. With None, all of them stay.
        """
        unused, removed = defaultdict[str, deque[str]](deque), list[str]()
        for mark in self.marks.within(self.source):
            unused[self.by_mark.get(mark, "")].append(mark)
        originals = {text: self.marks[mark].text for mark, text in self.by_mark.items()}
        shown = {text for mark, text in self.by_mark.items() if self.marks[mark].is_shown}
        spellings = (
            rf"(?<!\d){text}(?!\d)" if text.isdecimal() else regex.escape(text)
            for text in sorted(originals, key=len, reverse=True)
        )

        def as_mark(match: regex.Match[str]) -> str:
            if match[0] in originals and unused[match[0]]:
                return unused[match[0]].popleft()
            if match[0] in shown:
                return match[0]
            removed.append(originals.get(match[0], "code"))
            return ""

        text = regex.sub("|".join([*spellings, RESERVED.pattern]), as_mark, output)
        text = " ".join(filter(None, text.split(" ")))
        draft = Draft(text) if words is None else without_invented(text, self.source, words)
        return Draft(draft.text, (*removed, *draft.removed))


Scheme = Callable[[str, Marks], StandIns]


def respaced(text: str, source: str, marks: Marks) -> str:
    """Return an output with the spaces around its marks as the source suggests."""

    def neighbour(mark: str, step: int) -> str:
        """Return the character beside the mark in the source. Its ends count as spaces."""
        at = source.index(mark) + step
        return source[at] if 0 <= at < len(source) else " "

    def is_spaced(left: str, right: str, was_spaced: bool) -> bool:
        wishes = []
        for mark, other, step in ((left, right, 1), (right, left, -1)):
            if mark not in marks.codes or marks[mark].is_paired:
                continue
            beside = neighbour(mark, step)
            if beside.isspace():
                wishes.append(was_spaced or is_single_word(other) or other in marks.codes)
            elif beside == other or marks[mark].kind == Kind.BETWEEN_WORDS:
                wishes.append(False)
        return all(wishes) if wishes else was_spaced

    def respace(run: regex.Match[str]) -> str:
        left, parts, tags, written = text[run.start() - 1 : run.start()], list[str](), "", ""
        for each in [*run[0], text[run.end() : run.end() + 1]]:
            if each.isspace():
                written = each  # It may be a no-break space.
            elif each in marks.codes and marks[each].is_paired:
                tags += each
            else:  # A space stands after the tags that close, and before those that open.
                openings = (at for at, tag in enumerate(tags) if marks[tag].kind == Kind.OPENING)
                cut = next(openings, len(tags))
                space = (
                    (written or " ")
                    if left and each and is_spaced(left, each, bool(written))
                    else ""
                )
                parts += tags[:cut], space, tags[cut:], each * (each in marks.codes)
                left, tags, written = each, "", ""
        return "".join(parts)

    return _SPACED_MARKS.sub(respace, text)
