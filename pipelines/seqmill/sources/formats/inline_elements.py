"""Writes the inline elements of TMX and XLIFF as inline codes in the text.

An element becomes the original code that it holds, such as %s or <b>. One that holds none, or one
in a syntax that seqmill does not know, becomes <x1/> or <g1>…</g1>.
"""

import re
from collections import Counter
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from seqcore.text.codes.syntax import Kind, parse
from seqmill.sources.base.interface import FormatError
from seqmill.sources.formats.xml_stream import line_of

STARTS, ENDS = ("bpt", "bx", "sc"), ("ept", "ex", "ec")
STANDALONE = ("ph", "x", "ut", "it")
# Angular writes both tags of a pair as placeholders.
_ANGULAR_ID = re.compile(r"(START|CLOSE)_(\w+?)(?:_\d+)?")
_CONTAINERS = ("g", "pc")
_LINE_BREAKS = ("lb", "xlf:lb")


def code_point(element: Element) -> str:
    """Return the character of a <cp hex="000B"/>, XLIFF 2's way to write those XML forbids."""
    try:
        return chr(int(element.get("hex", ""), 16)).replace("\0", "")
    except (ValueError, OverflowError):
        problem = "the `hex` of a <cp> is not a character's number. Mend it."
        raise FormatError(line_of(element), problem) from None


def is_line_break(element: Element) -> bool:
    return any(element.get(key) in _LINE_BREAKS for key in ("ctype", "type", "subType"))


def _role(element: Element, with_markers: bool) -> tuple[str | None, str | None]:
    """Return whether the element starts or ends a pair, and the name that the two share."""
    if element.tag == "x" and (angular := _ANGULAR_ID.fullmatch(element.get("id", ""))):
        return "start" if angular[1] == "START" else "end", angular[2]
    name = next(filter(None, map(element.get, ("startRef", "rid", "i", "id"))), None)
    if element.tag in STARTS or (with_markers and element.tag == "sm"):
        return "start", name
    return (
        ("end", name)
        if element.tag in ENDS or (with_markers and element.tag == "em")
        else (None, None)
    )


def partners_among(
    children: Iterable[Element], with_markers: bool = False
) -> dict[Element, Element]:
    """Return the end of each start, such as the <ept> of a <bpt>, where they are well nested."""
    unclosed, names, partners = list[Element](), list[str | None](), {}
    for child in children:
        role, name = _role(child, with_markers)
        if role == "start":
            unclosed.append(child)
            names.append(name)
        # Some tools give an end an id of its own. It then closes the last start.
        elif role == "end" and unclosed and (name in names or name == child.get("id")):
            depth = len(names) - 1 - (names[::-1].index(name) if name in names else 0)
            partners[unclosed[depth]] = child
            del unclosed[depth:], names[depth:]
    return partners


def _is_all_codes(text: str, kinds: tuple[Kind, ...]) -> bool:
    parsed = parse(text)
    is_whole = "".join(each.text for each in parsed.codes) == text.strip()
    return bool(parsed.codes) and is_whole and not parsed.problem and parsed.codes[0].kind in kinds


class _UnitWriter:
    """Writes the segments of one unit, so that a code has the same text in each language."""

    def __init__(self, originals: dict[str | None, str]) -> None:
        self._originals = originals
        self._written: dict[object, tuple[str, str]] = {}
        self._seen = Counter[tuple[bool, str]]()
        self._has_words = False

    def _original(self, element: Element, reference: str = "dataRef") -> str:
        own = "" if element.tag in _CONTAINERS else "".join(element.itertext())
        return own or self._originals.get(element.get(reference)) or element.get("equiv-text", "")

    def _code(self, element: Element, opening: str, closing: str | None) -> tuple[str, str]:
        """Return what stands for an element, and for its end if it has one."""
        is_pair = closing is not None
        # Codes with no id are matched by their content, and then by their order.
        self._seen[content := (is_pair, opening)] += 1
        name = element.get("x") or element.get("id")
        key = (is_pair, name) if name else (content, self._seen[content])
        kinds = (Kind.OPENING,) if is_pair else (Kind.PLACEHOLDER, Kind.BETWEEN_WORDS)
        number = len(self._written) + 1
        if _is_all_codes(opening + (closing or ""), kinds):
            self._written.setdefault(key, (opening, closing or ""))
            return opening, closing or ""
        alone = "<br/>" if is_line_break(element) else f"<x{number}/>"
        generic = (f"<g{number}>", f"</g{number}>") if is_pair else (alone, "")
        return self._written.setdefault(key, generic)

    def _words(self, text: str | None) -> str:
        self._has_words |= bool(text and text.strip())
        return text or ""

    def _content(self, element: Element) -> str:
        parts, partners = [self._words(element.text)], partners_among(element)
        ends: dict[Element, str] = {}
        for child in element:
            if child.tag == "cp":
                parts.append(self._words(code_point(child)))
            elif child in ends:
                parts.append(ends[child])
            elif (end := partners.get(child)) is not None:
                opening, ends[end] = self._code(child, self._original(child), self._original(end))
                parts.append(opening)
            elif child.tag in _CONTAINERS:
                originals = (self._original(child, x) for x in ("dataRefStart", "dataRefEnd"))
                opening, closing = self._code(child, *originals)
                parts += opening, self._content(child), closing
            elif child.tag in (*STANDALONE, *STARTS, *ENDS):
                parts.append(self._code(child, self._original(child), None)[0])
            elif child.get("mtype") != "x-sdl-deleted":
                parts.append(self._content(child))
            parts.append(self._words(child.tail))
        return "".join(parts)

    def text(self, segment: Element) -> str:
        self._seen.clear()
        self._has_words = False
        text = self._content(segment)
        return text if self._has_words else ""


def inline_texts(segments: Iterable[Element | None], unit: Element | None = None) -> list[str]:
    """Return the text of a unit's segment in each language. One with only codes has none.

    XLIFF 2 keeps the original codes apart from the segments, in their `unit`.
    """
    segments = list(segments)
    if not any(each is not None and len(each) for each in segments):
        return ["" if each is None else each.text or "" for each in segments]
    data = () if unit is None else unit.iterfind("originalData/data")
    writer = _UnitWriter({each.get("id"): each.text or "" for each in data})
    return ["" if each is None else writer.text(each) for each in segments]
