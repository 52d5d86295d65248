"""Judges whether a draft has its source's codes, and mends one that does not."""

from collections.abc import Collection, Mapping
from difflib import SequenceMatcher

import regex

from seqcore.text.codes.marks import ANY_MARK, MARK, Marks
from seqcore.text.codes.syntax import Kind
from seqcore.text.scripts import ANY_UNSPACED
from seqcore.text.spacing import join_texts

_LETTER = regex.compile(r"\p{L}")
_CONTENT = regex.compile(r"[^\s\p{P}]")
_WORD = regex.compile(rf"{ANY_UNSPACED}|{MARK}|(?:(?!{ANY_UNSPACED})[\w'’-])+")
_GUESS = regex.compile(r"<unk>|\d+")
_LEAST_LIKENESS = 0.5


def has_words(text: str) -> bool:
    return bool(_LETTER.search(text))


def is_in_order(text: str, source: str, marks: Marks) -> bool:
    written = [mark for mark in marks.within(text) if marks[mark].is_ordered]
    return written == sorted(written, key=source.index)


def _sound_tags(text: str, marks: Marks) -> set[str]:
    """Return the tags that are well nested, and have something between them."""
    unclosed, sound = list[str](), set[str]()
    for mark in marks.within(text):
        if marks[mark].kind == Kind.OPENING:
            unclosed.append(mark)
        elif marks[mark].kind == Kind.CLOSING and (opening := marks.partners[mark]) in unclosed:
            del unclosed[unclosed.index(opening) :]
            inside = _CONTENT.findall(text, text.index(opening) + 1, text.index(mark))
            if any(each not in marks.partners for each in inside):
                sound |= {opening, mark}
    return sound


def without_broken_tags(text: str, marks: Marks) -> str:
    broken = set(marks.within(text)).intersection(marks.partners) - _sound_tags(text, marks)
    return text.translate(dict.fromkeys(map(ord, broken)))


def lost_marks(text: str, wanted: Collection[str], marks: Marks) -> list[str]:
    kept = set(marks.within(without_broken_tags(text, marks)))
    return [mark for mark in wanted if mark not in kept]


def _share(source: str, place: int) -> float:
    """Return how far into the source's words a place is."""
    return len(_WORD.findall(source, 0, place)) / max(len(_WORD.findall(source)), 1)


def _with_placeholder(text: str, mark: str, source: str, marks: Marks) -> str:
    """Put the mark where the model guessed at it, or else about as far in as in the source."""
    low, high, place = 0, len(text), source.index(mark)
    for other in marks.within(text) if marks[mark].is_ordered else ():
        if marks[other].is_ordered and source.index(other) < place:
            low = max(low, text.index(other) + 1)
        elif marks[other].is_ordered:
            high = min(high, text.index(other))
    known = set(_GUESS.findall(source))
    for guess in _GUESS.finditer(text, low, high) if marks[mark].kind == Kind.PLACEHOLDER else ():
        if guess[0] not in known:
            return text[: guess.start()] + mark + text[guess.end() :]
    words = list(_WORD.finditer(text))
    end = words[-1].end() if words else len(text)
    share = _share(source.replace(mark, " "), place)
    at = [*(each.start() for each in words), end][round(share * len(words))]
    at = min(max(at, low), max(high, low))
    before = join_texts([text[:at].rstrip(), mark])
    return join_texts([before, text[at:]]) if _WORD.match(text, at) else before + text[at:]


def _span_for(text: str, hint: str, start: float, end: float) -> tuple[int, int]:
    """Return the words that are most like the hint, or else those between the two shares."""
    if not (words := list(_WORD.finditer(text))):
        return 0, len(text)
    first = min(round(start * len(words)), len(words) - 1)
    last, wanted = max(round(end * len(words)) - 1, first), _WORD.findall(hint.lower())
    best, matcher = _LEAST_LIKENESS, SequenceMatcher(b=" ".join(wanted))
    for low in sorted(range(len(words)), key=lambda at: abs(at - first)):
        for high in range(low + max(len(wanted) - 3, 0), min(low + len(wanted) + 1, len(words))):
            matcher.set_seq1(" ".join(each[0] for each in words[low : high + 1]).lower())
            if matcher.quick_ratio() > best and (likeness := matcher.ratio()) > best:
                best, found = likeness, (low, high)
    first, last = found if best > _LEAST_LIKENESS else (first, last)
    return words[first].start(), words[last].end()


def _with_tags(text: str, opening: str, source: str, marks: Marks, hint: str) -> str:
    closing = marks.partners[opening]
    blanks = {ord(tag): " " for tag in marks.partners}
    shares = (_share(source.translate(blanks), source.index(tag)) for tag in (opening, closing))
    start, end = _span_for(text.translate(blanks), hint, *shares)
    for mark in marks.within(text[start:end]):  # The new pair must not cross another.
        if partner := marks.partners.get(mark):
            start, end = min(start, text.index(partner)), max(end, text.index(partner) + 1)
    return text[:start] + opening + text[start:end] + closing + text[end:]


def inner_text(source: str, opening: str, marks: Marks) -> str:
    """Return the words between a pair of tags. Their own translation shows where the tags go."""
    return ANY_MARK.sub(" ", source[source.index(opening) : source.index(marks.partners[opening])])


def _hoisted(text: str, tag: str, marks: Marks) -> str:
    """Move a tag out of the pairs around it."""
    at, rest = text.index(tag), text.translate({ord(tag): None, ord(marks.partners[tag]): None})
    at -= text.index(marks.partners[tag]) < at
    pairs = [
        (rest.index(x), rest.index(marks.partners[x]))
        for x in marks.within(rest)
        if marks[x].kind == Kind.OPENING
    ]
    if not (around := [(start, end) for start, end in pairs if start < at <= end]):
        return text
    if marks[tag].kind == Kind.OPENING:
        return rest[: around[0][0]] + tag + rest[around[0][0] :] + marks.partners[tag]
    return marks.partners[tag] + rest[: around[0][1] + 1] + tag + rest[around[0][1] + 1 :]


def repaired(text: str, source: str, marks: Marks, hints: Mapping[str, str]) -> str:
    """Return the draft with every mark of the source. `hints` translate each `inner_text`."""
    text = without_broken_tags(text, marks)
    lost = [mark for mark in marks.within(source) if mark not in text]
    for mark in lost:
        if not marks[mark].is_paired:
            text = _with_placeholder(text, mark, source, marks)
    for mark in lost:
        if marks[mark].kind == Kind.OPENING:
            hint = hints.get(inner_text(source, mark, marks), "")
            text = _with_tags(text, mark, source, marks, hint)
    for tag in marks.outermost.intersection(text):
        text = _hoisted(text, tag, marks)
    return text
