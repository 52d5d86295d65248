"""Parsing XML as a stream of small trees, one per unit of translation. No entity is resolved."""

import codecs
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import IO
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from seqcore.text.filters.reasons import Reason
from seqmill.sources.base.interface import CorpusRecord, FormatError, check_row_size
from seqmill.sources.base.lines import is_utf8, utf8_blocks

_FED_BYTES = 1 << 18
_DEEPEST = 200
_MAX_ELEMENTS = 100_000
UTF16_BY_OPENING = {
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}
# XML forbids most control characters, but tools write them, such as Word's line break U+000B.
_SPACE_CONTROLS = b"\x0b\x0c\x1c\x1d\x1e\x1f"
_OTHER_CONTROLS = bytes([*range(0x01, 0x09), *range(0x0E, 0x1C)])
_AS_SPACES = bytes.maketrans(_SPACE_CONTROLS, b" " * len(_SPACE_CONTROLS))
_LONE_NUL = re.compile(rb"\0(?<!\0\0)(?!\0)")  # A run of NULs is damage or another encoding.
_REFERENCE = re.compile(rb"&#(?:x0*([0-9a-fA-F]{1,4})|0*([0-9]{1,5}));")
_REFERENCES = re.compile(b"%s(?:%s)*" % (_REFERENCE.pattern, _REFERENCE.pattern))

_UnitTags = Mapping[str, Collection[str]]  # For each accepted root tag, the tags of its units.


def line_of(element: Element) -> int:
    return int(element.attrib[" line"])


def record_of(element: Element, texts: list[str], reason: Reason = Reason.KEPT) -> CorpusRecord:
    # Of many languages, any two make a pair.
    if reason == Reason.KEPT and sum(map(bool, map(str.strip, texts))) < min(len(texts), 2):
        reason = Reason.EMPTY
    return CorpusRecord(line_of(element), int(element.attrib[" last"]), texts, reason)


@dataclass(frozen=True)
class XmlUnit:
    element: Element
    ancestors: list[tuple[str, dict[str, str]]]  # Each enclosing element's tag and attributes.

    @property
    def root(self) -> str:
        return self.ancestors[0][0]

    def inherited(self, *names: str) -> str | None:
        """Return an attribute of the unit, or else of the nearest enclosing element that has it."""
        nearest_first = [self.element.attrib, *(each for _, each in reversed(self.ancestors))]
        return next(
            (attrs[name] for attrs in nearest_first for name in names if attrs.get(name)), None
        )


class _UnitCollector:
    """Builds a tree for each wanted element, with line numbers and without namespaces."""

    def __init__(self, parser: expat.XMLParserType, wanted: _UnitTags) -> None:
        self._parser, self._wanted = parser, wanted
        self._open: list[tuple[str, dict[str, str]]] = []
        self._builder = TreeBuilder()
        self._depth_in_unit = self._elements = 0
        self._unit_start = (0, 0)  # A byte offset and a line.
        self.done: list[XmlUnit] = []
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity

    def held_since(self) -> tuple[int, int]:
        """Return the byte offset and line at which the input still in memory begins."""
        if self._depth_in_unit:
            return self._unit_start
        return self._parser.CurrentByteIndex, self._parser.CurrentLineNumber

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise FormatError(
            self._parser.CurrentLineNumber,
            f"the entity &{name}; is not read. Write its text in its place.",
        )

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag, line = name.rpartition(":")[2], self._parser.CurrentLineNumber
        if not self._open and tag not in self._wanted:
            raise FormatError(line, f"<{tag}> does not start a TMX, XLIFF or WMT file. Convert it.")
        if len(self._open) + self._depth_in_unit > _DEEPEST:
            raise FormatError(line, f"elements nest more than {_DEEPEST} deep. Flatten them.")
        if not self._depth_in_unit:
            if not self._open or tag not in self._wanted[self._open[0][0]]:
                self._open.append((tag, attributes))
                return
            self._builder, self._unit_start = TreeBuilder(), self.held_since()
            self._parser.CharacterDataHandler = self._builder.data
        self._elements = self._elements + 1 if self._depth_in_unit else 1
        if self._elements > _MAX_ELEMENTS:
            raise FormatError(line, f"a unit has over {_MAX_ELEMENTS:,} elements. Split it.")
        self._depth_in_unit += 1
        attributes[" line"] = str(line)  # No real attribute has a space in its name.
        self._builder.start(tag, attributes)

    def _end(self, name: str) -> None:
        if not self._depth_in_unit:
            self._open.pop()
            return
        element = self._builder.end(name.rpartition(":")[2])
        element.set(" last", str(self._parser.CurrentLineNumber))
        self._depth_in_unit -= 1
        if not self._depth_in_unit:
            self._parser.CharacterDataHandler = None
            self.done.append(XmlUnit(element, self._open.copy()))


def _allowed_references(match: re.Match[bytes]) -> bytes:
    """Rewrite a run of character references so that XML allows each."""
    codes = [int(x, 16) if x else int(decimal) for x, decimal in _REFERENCE.findall(match[0])]
    if all(0x20 <= code < 0xD800 for code in codes):
        return match[0]
    # Tools in Java and C# write a character above U+FFFF as its two UTF-16 halves.
    halves = "".join(map(chr, codes)).encode("utf-16", "surrogatepass")
    allowed = (
        0x20 if code < 0x20 and code in _SPACE_CONTROLS else code
        for code in map(ord, halves.decode("utf-16", "replace"))
        if code not in (0, *_OTHER_CONTROLS, 0xFFFE, 0xFFFF)
    )
    return b"".join(b"&#%d;" % code for code in allowed)


def _without_forbidden_characters(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Replace control characters that separate words with spaces, and drop the others."""

    def mended(part: bytes) -> bytes:
        part = _LONE_NUL.sub(b"", part).translate(_AS_SPACES, _OTHER_CONTROLS)
        return _REFERENCES.sub(_allowed_references, part)

    held = b""
    for block in blocks:
        # Cut before a <, where no character reference can be split in two.
        before, bracket, after = block.rpartition(b"<")
        ready, held = (held + before, bracket + after) if bracket else (held + after, b"")
        yield mended(ready)
    yield mended(held)


def _ascii_compatible_blocks(
    stream: IO[bytes], encoding: str
) -> tuple[Iterator[bytes], str | None]:
    """Return the file's blocks, and their encoding, or None if the XML declaration gives it."""
    blocks = utf8_blocks(stream, encoding)
    if not is_utf8(encoding):
        return blocks, "utf-8"
    blocks = chain([opening := next(blocks, b"")], blocks)
    if wide := UTF16_BY_OPENING.get(opening[:2]):
        # Broken text stays invalid, so that the parser names its line.
        texts = codecs.iterdecode(blocks, wide, "surrogatepass")
        return (text.encode(errors="surrogatepass") for text in texts), "utf-8"
    return blocks, None


def stream_units(stream: IO[bytes], encoding: str, wanted: _UnitTags) -> Iterator[XmlUnit]:
    """Yield a file's units. If `encoding` is UTF-8, the default, the file's declaration counts."""
    blocks, known_encoding = _ascii_compatible_blocks(stream, encoding)
    parser = expat.ParserCreate(known_encoding)
    collector, fed = _UnitCollector(parser, wanted), 0
    try:
        for block in _without_forbidden_characters(blocks):
            for start in range(0, len(block), _FED_BYTES):
                parser.Parse(part := block[start : start + _FED_BYTES])
                fed += len(part)
                byte, line = collector.held_since()
                check_row_size(fed - byte, line)
                yield from collector.done
                collector.done.clear()
        parser.Parse(b"", True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise FormatError(
            parser.CurrentLineNumber,
            f"the XML is not well-formed ({error}). Mend it, or set the source's `encoding`.",
        ) from None
    yield from collector.done
