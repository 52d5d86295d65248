"""Fills in the empty targets of XLIFF 1.2 and 2, and marks them as machine translation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape, quoteattr

from seqcore.text.directions import Direction
from seqcore.text.languages import closeness
from seqmill.documents.interface import Edit, FilledFile, Gap, edited
from seqmill.documents.xml_places import XmlText, parse_xliff
from seqmill.sources.formats.inline_elements import is_line_break, partners_among
from seqmill.sources.formats.xliff import (
    APPROVED_STATES,
    LANGUAGE_KEYS,
    MACHINE_SUB_STATE,
    marked_segments,
)
from seqmill.sources.formats.xml_stream import line_of

_TO_REVIEW_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_TO_REVIEW_2 = {"state": "translated", "subState": MACHINE_SUB_STATE}
_INDENT, _MAX_INDENT = re.compile(r"\r?\n[ \t]*\Z"), 200
_TEXT_CONTAINERS = ("g", "pc", "mrk")
_STAND_IN = re.compile(r"(</?seqmill\d+/?>|<br seqmill=x\d+>)")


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


@dataclass
class _Source:
    """A source's text, with a tag standing in for each of its inline elements."""

    xml: XmlText
    element: Element
    originals: dict[str, str] = field(default_factory=dict)  # The XML of each stand-in.

    def __post_init__(self) -> None:
        self.text = self._content(self.element)

    def _stand_in(self, form: str, number: int, xml: str) -> str:
        self.originals[tag := form.format(number)] = xml
        return tag

    def _content(self, element: Element) -> str:
        parts, partners, numbers = [element.text or ""], partners_among(element), {}
        for child in element:
            number, whole = len(self.originals), self.xml.source_of(child)
            if (
                child.tag in _TEXT_CONTAINERS
                and not _is_protected(child)
                and (len(child) or child.text)
            ):
                opening, closing = self.xml.tags_of(child)
                parts += self._stand_in("<seqmill{}>", number, opening), self._content(child)
                parts.append(self._stand_in("</seqmill{}>", number, closing))
            elif child in partners:
                numbers[partners[child]] = number
                parts.append(self._stand_in("<seqmill{}>", number, whole))
            elif child in numbers:
                parts.append(self._stand_in("</seqmill{}>", numbers[child], whole))
            else:
                is_silent = is_line_break(child) or child.tag not in ("x", "ph", "mrk")
                parts.append(
                    self._stand_in(
                        "<br seqmill=x{}>" if is_silent else "<seqmill{}/>", number, whole
                    )
                )
            parts.append(child.tail or "")
        return "".join(parts)

    def as_xml(self, translation: str) -> str:
        parts = _STAND_IN.split(translation)
        return "".join(self.originals.get(x) or escape(x, {"\r": "&#13;"}) for x in parts)


@dataclass(frozen=True)
class _Unit:
    """An XLIFF 1.2 <trans-unit> or an XLIFF 2 <segment>, with something to translate."""

    element: Element
    whole: Element  # What the target is a translation of: <source>, or else <seg-source>.
    target: Element | None
    sources: list[_Source]  # The whole, or its segments.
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
        is_settled = element.get("approved") == "yes" or states & APPROVED_STATES
        if whole is None or is_settled or element.get("restype") == "x-gettext-domain-header":
            return None
        segments, places = marked_segments(element.find("seg-source")), marked_segments(target)
        if segments and places:
            keys = [key for key, each in places.items() if key in segments and _is_empty(each)]
            parts, empty = [segments[key] for key in keys], [places[key] for key in keys]
        elif _is_empty(target):
            whole = element.findall("seg-source")[0] if segments else whole
            parts, empty = list(segments.values()) or [whole], []
        else:
            return None
        sources = [_Source(self._xml, each) for each in parts]
        return (
            _Unit(element, whole, target, sources, empty)
            if any(x.text.strip() for x in sources)
            else None
        )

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

    def gaps(self, direction: Direction) -> list[Gap]:
        units = self._units(self._xml.root, direction)
        return [Gap(line_of(each.element), each.text) for unit in units for each in unit.sources]

    def _content(self, unit: _Unit, texts: Sequence[str]) -> str:
        """Return the source's own XML, with a translation in place of each segment's text."""
        whole, places = self._xml.places[unit.whole], self._xml.places
        spans = (places[each.element][1:3] for each in unit.sources)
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

    def filled(self, direction: Direction, translations: Sequence[str]) -> FilledFile:
        xml, in_order, edits = self._xml, iter(translations), list[Edit]()
        for unit in self._units(xml.root, direction):
            texts = [each.as_xml(next(in_order)) for each in unit.sources]
            edits += self._edits(unit, [re.sub(r"\r?\n", self._newline, each) for each in texts])
        if edits and xml.root.get("srcLang") and not xml.root.get("trgLang"):
            edits.append(self._retagged(xml.root, {"trgLang": direction[1]}))  # XLIFF 2 needs it.
        return FilledFile(edited(xml.text, edits).encode(xml.encoding, "xmlcharrefreplace"), {})
