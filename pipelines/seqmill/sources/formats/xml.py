"""TMX, XLIFF 1.2 and 2.0, and WMT's XML. The root element tells which of them a file is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element

from seqmill.sources.base.interface import CorpusRecord, ReadOptions
from seqmill.sources.columns.by_name import SideFinder
from seqmill.sources.formats.inline_elements import inline_texts
from seqmill.sources.formats.table_rows import under_names
from seqmill.sources.formats.xliff import xliff_records, xliff_texts
from seqmill.sources.formats.xml_stream import (
    XmlUnit,
    line_of,
    record_of,
    stream_units,
)


def _tags(parts: list[Element]) -> tuple[str, ...]:
    tags = tuple(part.get("xml:lang") or part.get("lang", "") for part in parts)
    return tags if any(tags) else ("source", "target")[: len(parts)]


def _by_language(
    parts: list[Element], finder: SideFinder, line: int, source: str = ""
) -> list[Element | None]:
    *indexes, _score = finder.find(_tags(parts), line, source)
    return [None if index is None else parts[index] for index in indexes]


def _last_change(elements: list[Element | None]) -> str:
    """Return the latest date that a unit or its variants state, in seconds since 1970, or ""."""
    times = []
    for element in (each for each in elements if each is not None):
        if text := element.get("changedate") or element.get("creationdate"):
            with suppress(ValueError):  # A unit with an unreadable date counts as undated.
                date = datetime.fromisoformat(text)
                times.append(date.replace(tzinfo=date.tzinfo or UTC).timestamp())
    return f"{max(times):.0f}" if times else ""


def _tmx_records(units: Iterator[XmlUnit], options: ReadOptions) -> Iterator[CorpusRecord]:
    finder, source = SideFinder(options), ""
    for unit in units:
        if unit.element.tag == "header":
            source = unit.element.get("srclang", "").casefold()
            continue
        parts = unit.element.findall("tuv")
        if len(parts) > 2:  # Of several variants in one language, the first with text counts.
            parts.sort(key=lambda each: not inline_texts([each.find("seg")])[0].strip())
        variants = _by_language(parts, finder, line_of(unit.element), source)
        segments = (None if each is None else each.find("seg") for each in variants)
        record = record_of(unit.element, inline_texts(segments))
        yield record._replace(score=_last_change([unit.element, *variants]))
    finder.require_all_seen()


def _wmt_records(units: Iterator[XmlUnit], options: ReadOptions) -> Iterator[CorpusRecord]:
    finder = SideFinder(options)
    for unit in units:
        parts = unit.element.findall("src") + unit.element.findall("ref")
        sides = [
            {} if part is None else {each.get("id"): each for each in part.iter("seg")}
            for part in _by_language(parts, finder, line_of(unit.element))
        ]
        for segment in parts[0].iter("seg") if parts else ():
            yield record_of(segment, inline_texts(side.get(segment.get("id")) for side in sides))
    finder.require_all_seen()


def _tmx_texts(units: Iterator[XmlUnit]) -> Iterator[dict[str, str]]:
    source = ""
    for unit in units:
        if unit.element.tag == "header":
            source = unit.element.get("srclang", "").casefold()
            continue
        parts = unit.element.findall("tuv")
        texts = zip(_tags(parts), inline_texts(each.find("seg") for each in parts), strict=False)
        yield dict(sorted(((tag.casefold(), x) for tag, x in texts), key=lambda x: x[0] != source))


def _wmt_texts(units: Iterator[XmlUnit]) -> Iterator[dict[str, str]]:
    for unit in units:
        parts = unit.element.findall("src") + unit.element.findall("ref")
        for segments in zip(*(part.iter("seg") for part in parts), strict=False):
            yield dict(zip(_tags(parts), inline_texts(segments), strict=False))


class _XmlFormat(NamedTuple):
    unit_tags: tuple[str, ...]
    records: Callable[[Iterator[XmlUnit], ReadOptions], Iterator[CorpusRecord]]
    texts: Callable[[Iterator[XmlUnit]], Iterator[dict[str, str]]]  # By their language tags.


_BY_ROOT = {
    "tmx": _XmlFormat(("header", "tu"), _tmx_records, _tmx_texts),
    "xliff": _XmlFormat(("trans-unit", "unit"), xliff_records, xliff_texts),
    "dataset": _XmlFormat(("doc",), _wmt_records, _wmt_texts),
}


def _open(stream: IO[bytes], encoding: str) -> tuple[_XmlFormat | None, Iterator[XmlUnit]]:
    units = stream_units(stream, encoding, {root: x.unit_tags for root, x in _BY_ROOT.items()})
    first = next(units, None)
    return (_BY_ROOT[first.root], chain([first], units)) if first else (None, units)


def read(stream: IO[bytes], options: ReadOptions) -> Iterator[CorpusRecord]:
    xml_format, units = _open(stream, options.encoding)
    yield from xml_format.records(units, options) if xml_format else ()


def cells(stream: IO[bytes], options: ReadOptions) -> Iterator[Sequence[str]]:
    xml_format, units = _open(stream, options.encoding)
    yield from under_names(xml_format.texts(units)) if xml_format else ()
