"""Parses an XML document into a tree that knows where each element is in the text."""

import codecs
import re
from dataclasses import dataclass
from io import BytesIO
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from seqmill.sources.base.interface import FormatError
from seqmill.sources.base.lines import is_utf8
from seqmill.sources.formats.xml_stream import UTF16_BY_OPENING, stream_units

_DECLARED = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
_TAG = re.compile(r"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")
# Tools write characters that XML forbids. The parser gets as many spaces in their place.
_FORBIDDEN = re.compile(
    r"[\0-\x08\x0b\x0c\x0e-\x1f]|&#(?:x0*(?:[0-8BCEF]|1[0-9A-F])|0*(?:[0-8]|1[124-9]|2\d|3[01]));",
    re.I,
)


class Place(NamedTuple):
    """Offsets in the text. An element such as <x/> has all but its `start` at its end."""

    start: int
    content: int
    content_end: int
    end: int


@dataclass(frozen=True)
class XmlText:
    text: str
    encoding: str
    root: Element
    places: dict[Element, Place]

    def source_of(self, element: Element) -> str:
        return self.text[self.places[element].start : self.places[element].end]

    def tags_of(self, element: Element) -> tuple[str, str]:
        """Return the element's start tag and end tag as they are written."""
        start, content, content_end, end = self.places[element]
        return self.text[start:content], self.text[content_end:end]


def _encoding_of(content: bytes, stated: str) -> str:
    """Each of these leaves a byte-order mark in the text, so that it is written back."""
    if content[:2] in UTF16_BY_OPENING:
        return "utf-16-be" if content[:2] in (codecs.BOM_UTF16_BE, b"\0<") else "utf-16-le"
    declared = _DECLARED.match(content)
    return stated if not is_utf8(stated) else declared[1].decode() if declared else "utf-8"


def parse_xliff(content: bytes, encoding: str) -> XmlText:
    for _ in stream_units(BytesIO(content), encoding, {"xliff": ()}):  # It explains any fault.
        pass
    text = content.decode(encoding := _encoding_of(content, encoding))
    data = _FORBIDDEN.sub(lambda each: " " * len(each[0]), text).encode()
    parser, builder, places = expat.ParserCreate("utf-8"), TreeBuilder(), dict[Element, Place]()
    last = (0, 0)  # The same place as an offset in `data` and in `text`.

    def tag_here() -> tuple[int, int]:
        nonlocal last
        last = (byte := parser.CurrentByteIndex), last[1] + len(data[last[0] : byte].decode())
        return last[1], tag.end() if (tag := _TAG.match(text, last[1])) else last[1]

    def start(name: str, attributes: dict[str, str]) -> None:
        attributes[" line"], (first, content) = str(parser.CurrentLineNumber), tag_here()
        element = builder.start(name.rpartition(":")[2], attributes)
        places[element] = Place(first, content, content, content)

    def end(name: str) -> None:
        place = places[element := builder.end(name.rpartition(":")[2])]
        if text[place.content - 2] != "/":
            places[element] = Place(place.start, place.content, *tag_here())

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise FormatError(error.lineno, f"the XML is not well-formed ({error}). Mend it.") from None
    return XmlText(text, encoding, builder.close(), places)
