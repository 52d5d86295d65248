"""XML as a stream of small trees, one per unit. Nothing outside the file is ever opened."""

import codecs
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from seqcore.text.filters.config import Reason
from seqmill.sources.decoding import MAX_ROW_BYTES, FormatError, is_utf8, row_too_large, utf8_blocks
from seqmill.sources.records import Record

_FED_BYTES = 1 << 18
_DEEPEST = 200
_MOST_ELEMENTS = 100_000
# Inline elements that stand for the original file's codes, by whether a word may go on past them.
_PAIRED_CODES = {"bpt", "ept", "it", "bx", "ex", "sc", "ec", "sm", "em"}
_PLACEHOLDERS = {"ph", "x", "ut"}
_BLOCK_TAG = re.compile(r"</?(br|p|div|li|td|th|tr|h\d)\b", re.IGNORECASE)
_GAP = re.compile(r"(?<=([^\0]))\0+(?=([^\0]))")
_UTF16_BY_OPENING = {
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}
# XML forbids most control characters, but tools write them, such as Word's line break U+000B.
_SPACE_CONTROLS = b"\x0b\x0c\x1c\x1d\x1e\x1f"
_OTHER_CONTROLS = bytes([*range(0x01, 0x09), *range(0x0E, 0x1C)])
_AS_SPACES = bytes.maketrans(_SPACE_CONTROLS, b" " * len(_SPACE_CONTROLS))
_LONE_NUL = re.compile(rb"\0(?<!\0\0)(?!\0)")  # A run of them is damage, or another encoding.
_REFERENCE = re.compile(rb"&#(?:x0*([0-9a-fA-F]{1,4})|0*([0-9]{1,5}));")
_REFERENCES = re.compile(b"%s(?:%s)*" % (_REFERENCE.pattern, _REFERENCE.pattern))


def line_of(element: Element) -> int:
    return int(element.attrib[" line"])


def record(where: Element, texts: list[str], reason: Reason = Reason.KEPT) -> Record:
    if reason == Reason.KEPT and not all(map(str.strip, texts)):
        reason = Reason.EMPTY
    return Record(line_of(where), int(where.attrib[" last"]), texts, reason)


def _code_point(element: Element) -> str:
    """XLIFF 2 writes a character that XML forbids as <cp hex="000B"/>."""
    try:
        return chr(int(element.get("hex", ""), 16)).replace("\0", "")
    except (ValueError, OverflowError):
        problem = "the `hex` of a <cp> is not a character's number. Mend it."
        raise FormatError(line_of(element), problem) from None


def _marked_text(element: Element) -> str:
    parts = [element.text or ""]
    for child in element:
        if child.tag == "cp":
            parts.append(_code_point(child))
        elif child.tag in _PLACEHOLDERS or (
            child.tag in _PAIRED_CODES and _BLOCK_TAG.match(child.text or "")
        ):
            parts.append("\0")
        elif child.tag not in _PAIRED_CODES and child.get("mtype") != "x-sdl-deleted":
            parts.append(_marked_text(child))
        parts.append(child.tail or "")
    return "".join(parts)


def _is_spaced_letter(character: str) -> bool:
    is_cjk = "\u2e80" <= character <= "\u9fff"
    return unicodedata.category(character)[0] in "LMN" and not is_cjk


def _gap(found: re.Match[str]) -> str:
    ends_a_word = _is_spaced_letter(found[1]) or found[1] in ".,;:!?"
    return " " if ends_a_word and _is_spaced_letter(found[2]) else ""


def inline_text(element: Element | None) -> str:
    """Return the text without its inline codes. A placeholder may be a line break."""
    text = "" if element is None else _marked_text(element)
    if "\0" not in text:
        return text
    return _GAP.sub(_gap, text).replace("\0", "")


@dataclass(frozen=True)
class Unit:
    element: Element
    around: list[tuple[str, dict[str, str]]]  # Each enclosing element's tag and attributes.

    @property
    def root(self) -> str:
        return self.around[0][0]

    def inherited(self, *names: str) -> str | None:
        """Return the value that the unit, or else the nearest element around it, gives a name."""
        nearest_first = [self.element.attrib, *(each for _, each in reversed(self.around))]
        return next((own[name] for own in nearest_first for name in names if own.get(name)), None)


class _Collector:
    """Builds the wanted elements, with their lines and without namespaces, and forgets the rest."""

    def __init__(self, parser: expat.XMLParserType, wanted: dict[str, Collection[str]]) -> None:
        self._parser, self._wanted = parser, wanted
        self._open: list[tuple[str, dict[str, str]]] = []
        self._builder = TreeBuilder()
        self._depth_in_unit = self._elements = 0
        self.unit_start = (0, 0)  # The byte and the line.
        self.done: list[Unit] = []
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity

    def held_since(self) -> tuple[int, int]:
        if self._depth_in_unit:
            return self.unit_start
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
            self._builder, self.unit_start = TreeBuilder(), self.held_since()
            self._parser.CharacterDataHandler = self._builder.data
        self._elements = self._elements + 1 if self._depth_in_unit else 1
        if self._elements > _MOST_ELEMENTS:
            raise FormatError(line, f"a unit has over {_MOST_ELEMENTS:,} elements. Split it.")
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
            self.done.append(Unit(element, self._open.copy()))


def _allowed_references(found: re.Match[bytes]) -> bytes:
    """Rewrite a run of character references so that XML allows each."""
    codes = [int(x, 16) if x else int(decimal) for x, decimal in _REFERENCE.findall(found[0])]
    if all(0x20 <= code < 0xD800 for code in codes):
        return found[0]
    # Tools in Java and C# write a character above U+FFFF as its two UTF-16 halves.
    halves = "".join(map(chr, codes)).encode("utf-16", "surrogatepass")
    allowed = (
        0x20 if code < 0x20 and code in _SPACE_CONTROLS else code
        for code in map(ord, halves.decode("utf-16", "replace"))
        if code not in (0, *_OTHER_CONTROLS, 0xFFFE, 0xFFFF)
    )
    return b"".join(b"&#%d;" % code for code in allowed)


def _without_forbidden(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """A control character that separates words becomes a space, and the others are left out."""

    def mended(part: bytes) -> bytes:
        part = _LONE_NUL.sub(b"", part).translate(_AS_SPACES, _OTHER_CONTROLS)
        return _REFERENCES.sub(_allowed_references, part)

    held = b""
    for block in blocks:
        # No reference holds a <, so none is cut in two there.
        before, bracket, after = block.rpartition(b"<")
        ready, held = (held + before, bracket + after) if bracket else (held + after, b"")
        yield mended(ready)
    yield mended(held)


def _blocks(stream: IO[bytes], encoding: str) -> tuple[Iterator[bytes], str | None]:
    """Return bytes in which ASCII is itself, and their encoding unless the file is to state it."""
    blocks = utf8_blocks(stream, encoding)
    if not is_utf8(encoding):
        return blocks, "utf-8"
    blocks = chain([opening := next(blocks, b"")], blocks)
    if wide := _UTF16_BY_OPENING.get(opening[:2]):
        # Broken text stays invalid, so that the parser names its line.
        texts = codecs.iterdecode(blocks, wide, "surrogatepass")
        return (text.encode(errors="surrogatepass") for text in texts), "utf-8"
    return blocks, None


def units(stream: IO[bytes], encoding: str, wanted: dict[str, Collection[str]]) -> Iterator[Unit]:
    """`wanted` gives the units' tags for each root. Unless one is set, XML states its encoding."""
    blocks, known_encoding = _blocks(stream, encoding)
    parser = expat.ParserCreate(known_encoding)
    collector, fed = _Collector(parser, wanted), 0
    try:
        for block in _without_forbidden(blocks):
            for start in range(0, len(block), _FED_BYTES):
                parser.Parse(part := block[start : start + _FED_BYTES])
                fed += len(part)
                byte, line = collector.held_since()
                if fed - byte > MAX_ROW_BYTES:
                    raise row_too_large(line)
                yield from collector.done
                collector.done.clear()
        parser.Parse(b"", True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise FormatError(
            parser.CurrentLineNumber,
            f"the XML is not well-formed ({error}). Mend it, or set the source's `encoding`.",
        ) from None
    yield from collector.done
