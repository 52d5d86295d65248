"""Fills in the empty targets of XLIFF 1.2 and 2, and marks them as machine translation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape, quoteattr

from seqcore.text.codes.given import Role
from seqcore.text.directions import Direction
from seqcore.text.languages import closeness
from seqmill.documents.interface import LOST_CODES, Edit, FilledFile, Gaps, edited, numbered_groups
from seqmill.documents.source_text import SourceText
from seqmill.documents.xml_places import XmlText, parse_xliff
from seqmill.sources.formats.inline_elements import is_line_break, partners_among
from seqmill.sources.formats.xliff import (
    APPROVED_STATES,
    GETTEXT_HEADER,
    LANGUAGE_KEYS,
    MACHINE_SUB_STATE,
    marked_segments,
)
from seqmill.sources.formats.xml_stream import line_of

_TO_REVIEW_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_TO_REVIEW_2 = {"state": "translated", "subState": MACHINE_SUB_STATE}
_INDENT, _MAX_INDENT = re.compile(r"\r?\n[ \t]*\Z"), 200
_TEXT_CONTAINERS = ("g", "pc", "mrk")


def _with_attributes(tag: str, attributes: dict[str, str]) -> str:
    """Return a start tag with these attributes set. One such as <target/> is opened."""
    tag = tag[:-1].removesuffix("/").rstrip()
    for name, value in attributes.items():
        written = f" {name}={quoteattr(value)}"
        tag, count = re.subn(rf"""\s{name}\s*=\s*(?:"[^"]*"|'[^']*')""", written, tag)
        tag += "" if count else written
    return f"{tag}>"


def _end_tag(start_tag: str) -> str:
    name = re.split(r"[\s/>]", start_tag[1:])[0]
    return f"</{name}>"


def _is_protected(element: Element) -> bool:
    return element.get("translate") == "no" or element.get("mtype") == "protected"


def _is_empty(element: Element | None) -> bool:
    if element is None:
        return True
    return not "".join(element.itertext()).strip() and all(x.tag == "mrk" for x in element)


def _is_locked(element: Element) -> bool:
    """XLIFF has no lock, so each tool has an attribute of that name in its own namespace."""
    locks = (value for name, value in element.items() if name.rpartition(":")[2] == "locked")
    return any(each in ("true", "locked", "yes") for each in locks)


def _escaped(text: str) -> str:
    return escape(text, {"\r": "&#13;"})


def _with_codes(xml: XmlText, element: Element, source: SourceText) -> str:
    """Return an element's text, with a given code for each of its inline elements."""
    parts, partners = [source.words(element.text or "")], partners_among(element, with_markers=True)
    children, ends = iter(element), dict[Element, str]()
    for child in children:
        whole, end = xml.source_of(child), partners.get(child)
        if end is not None and _is_protected(child):
            whole = xml.text[xml.places[child].start : xml.places[end].end]
            parts.append(source.code(Role.PLACEHOLDER, whole))
            child = next(each for each in children if each is end)
        elif end is not None:
            opening, ends[end] = source.pair(whole, xml.source_of(end))
            parts.append(opening)
        elif child in ends:
            parts.append(ends[child])
        elif (
            child.tag in _TEXT_CONTAINERS
            and not _is_protected(child)
            and (len(child) or child.text)
        ):
            opening, closing = source.pair(*xml.tags_of(child))
            parts += opening, _with_codes(xml, child, source), closing
        else:
            is_silent = is_line_break(child) or child.tag not in ("x", "ph", "mrk")
            parts.append(source.code(Role.BREAK if is_silent else Role.PLACEHOLDER, whole))
        parts.append(source.words(child.tail or ""))
    return "".join(parts)


@dataclass(frozen=True)
class _Unit:
    """An XLIFF 1.2 <trans-unit> or an XLIFF 2 <segment>, with something to translate."""

    element: Element
    whole: Element  # What the target is a translation of: <source>, or else <seg-source>.
    target: Element | None
    sources: dict[Element, SourceText]  # The whole, or its segments.
    places: list[Element]  # The empty segments of a target that has some. Otherwise it is replaced.


class XliffDocument:
    def __init__(self, content: bytes, encoding: str) -> None:
        self._xml = parse_xliff(content, encoding)
        self._newline = "\r\n" if "\r\n" in self._xml.text else "\n"
        root = self._xml.root
        stated = [root.attrib | each.attrib for each in root.findall("file")] or [root.attrib]
        source, target = (
            next(filter(None, map(stated[0].get, keys)), None) for keys in LANGUAGE_KEYS
        )
        self.languages = source, target

    def _unit(self, element: Element) -> _Unit | None:
        whole, target = element.find("source"), element.find("target")
        states = {each.get("state") for each in (element, target) if each is not None}
        is_settled = (
            element.get("approved") == "yes" or states & APPROVED_STATES or _is_locked(element)
        )
        if whole is None or is_settled or element.get("restype") == GETTEXT_HEADER:
            return None
        segments, places = marked_segments(element.find("seg-source")), marked_segments(target)
        locked = {each.get("id") for each in element.iterfind("seg-defs/seg") if _is_locked(each)}
        is_segmented = bool(segments)
        segments = {key: each for key, each in segments.items() if key not in locked}
        if is_segmented and places:
            keys = [key for key, each in places.items() if key in segments and _is_empty(each)]
            parts, empty = [segments[key] for key in keys], [places[key] for key in keys]
        elif _is_empty(target):
            whole = element.findall("seg-source")[0] if is_segmented else whole
            parts, empty = list(segments.values()) if is_segmented else [whole], []
        else:
            return None
        sources = {each: SourceText(line_of(each)) for each in parts}
        lines = [
            text.finish(_with_codes(self._xml, each, text)).line for each, text in sources.items()
        ]
        return _Unit(element, whole, target, sources, empty) if any(lines) else None

    def _units(
        self, element: Element, direction: Direction, translates: bool = True
    ) -> Iterator[_Unit]:
        """A <file> in other languages is left alone."""
        translates = element.get("translate", "yes" if translates else "no") != "no"
        stated = (element.get(keys[0]) for keys in LANGUAGE_KEYS)
        if any(
            own and not closeness(wanted, own)
            for own, wanted in zip(stated, direction, strict=True)
        ):
            return
        if element.tag not in ("trans-unit", "segment"):
            for child in element:
                if child.tag in ("file", "body", "group", "unit", "trans-unit", "segment"):
                    yield from self._units(child, direction, translates)
        elif translates and (unit := self._unit(element)):
            yield unit

    def gaps(self, direction: Direction) -> Gaps:
        units = list(self._units(self._xml.root, direction))
        texts = [each for unit in units for each in unit.sources.values()]
        return Gaps(texts, partial(self._filled, units, direction[1]))

    def _content(self, unit: _Unit, texts: Sequence[str]) -> str:
        """Return the source's own XML, with a translation in place of each segment's text."""
        whole, places = self._xml.places[unit.whole], self._xml.places
        spans = (places[each][1:3] for each in unit.sources)
        edits = (
            Edit(a - whole.content, b - whole.content, x)
            for (a, b), x in zip(spans, texts, strict=True)
        )
        return edited(self._xml.text[whole.content : whole.content_end], edits)

    def _new_target(self, unit: _Unit, attributes: dict[str, str], content: str) -> Edit:
        """Put a target after its source, with the same indent and namespace prefix."""
        place, source_tag = self._xml.places[unit.whole], self._xml.tags_of(unit.whole)[0]
        indent = _INDENT.search(self._xml.text, max(place.start - _MAX_INDENT, 0), place.start)
        tag = _with_attributes(re.sub(r"(?s)(?:seg-)?source.*", "target>", source_tag), attributes)
        return Edit(
            place.end, place.end, (indent[0] if indent else "") + tag + content + _end_tag(tag)
        )

    def _retagged(self, element: Element, attributes: dict[str, str]) -> Edit:
        place, tag = self._xml.places[element], self._xml.tags_of(element)[0]
        return Edit(place.start, place.content, _with_attributes(tag, attributes))

    def _replaced(self, element: Element, attributes: dict[str, str], content: str) -> Edit:
        place, tag = self._xml.places[element], self._retagged(element, attributes).text
        return Edit(place.start, place.end, tag + content + _end_tag(tag))

    def _edits(self, unit: _Unit, texts: Sequence[str]) -> Iterator[Edit]:
        on_target = _TO_REVIEW_1
        if unit.element.tag == "segment":
            on_target = {}
            yield self._retagged(unit.element, _TO_REVIEW_2)
        if unit.target is None:
            yield self._new_target(unit, on_target, self._content(unit, texts))
        elif unit.places:
            yield self._retagged(unit.target, on_target)
            yield from (
                self._replaced(x, {}, text) for x, text in zip(unit.places, texts, strict=True)
            )
        else:
            yield self._replaced(unit.target, on_target, self._content(unit, texts))

    def _filled(
        self, units: Sequence[_Unit], language: str, translations: Sequence[str]
    ) -> FilledFile:
        xml, edits, unfilled = self._xml, list[Edit](), dict[int, str]()
        groups = numbered_groups(translations, (len(unit.sources) for unit in units))
        for unit, numbered in zip(units, groups, strict=True):
            pairs = zip(unit.sources.values(), numbered.values(), strict=True)
            texts = [source.restored(translation, _escaped) for source, translation in pairs]
            if None in texts:
                unfilled |= dict.fromkeys(numbered, LOST_CODES)
            else:
                edits += self._edits(
                    unit, [re.sub(r"\r?\n", self._newline, x or "") for x in texts]
                )
        if edits and xml.root.get("srcLang") and not xml.root.get("trgLang"):
            edits.append(self._retagged(xml.root, {"trgLang": language}))  # XLIFF 2 needs it.
        return FilledFile(
            edited(xml.text, edits).encode(xml.encoding, "xmlcharrefreplace"), unfilled
        )
