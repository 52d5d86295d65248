"""TMX, XLIFF 1.2 and 2.0, and WMT's XML. The root element tells which of them a file is."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from typing import IO
from xml.etree.ElementTree import Element

from seqmill.sources.base.interface import CorpusRecord, ReadOptions
from seqmill.sources.columns.by_name import SideFinder
from seqmill.sources.formats.inline_elements import inline_texts
from seqmill.sources.formats.xliff import xliff_records
from seqmill.sources.formats.xml_stream import (
    XmlUnit,
    line_of,
    record_of,
    stream_units,
)


def _by_language(
    parts: list[Element], finder: SideFinder, line: int, source: str = ""
) -> list[Element | None]:
    tags = tuple(part.get("xml:lang") or part.get("lang", "") for part in parts)
    if not any(tags):
        tags = ("source", "target")[: len(parts)]
    *indexes, _score = finder.find(tags, line, source)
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


_BY_ROOT = {
    "tmx": (_tmx_records, ("header", "tu")),
    "xliff": (xliff_records, ("trans-unit", "unit")),
    "dataset": (_wmt_records, ("doc",)),
}


def read(stream: IO[bytes], options: ReadOptions) -> Iterator[CorpusRecord]:
    unit_tags = {root: tags for root, (_, tags) in _BY_ROOT.items()}
    units = stream_units(stream, options.encoding, unit_tags)
    if first := next(units, None):
        records, _ = _BY_ROOT[first.root]
        yield from records(chain([first], units), options)
