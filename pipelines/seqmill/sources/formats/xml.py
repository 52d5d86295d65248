"""TMX, XLIFF 1.2 and 2.0, and WMT's XML. The root element says which it is."""

from collections.abc import Iterator
from itertools import chain
from typing import IO
from xml.etree.ElementTree import Element

import pyarrow as pa

from seqmill.sources.columns.matching import Finder
from seqmill.sources.formats.xliff import xliff_records
from seqmill.sources.formats.xml_stream import Unit, inline_text, line_of, record, units
from seqmill.sources.records import ReadOptions, Record, in_tables


def _by_language(
    parts: list[Element], finder: Finder, line: int, source: str = ""
) -> list[Element | None]:
    tags = tuple(part.get("xml:lang") or part.get("lang", "") for part in parts)
    if not any(tags):
        tags = ("source", "target")[: len(parts)]
    return [
        None if place is None else parts[place] for place in finder.places(tags, line, source)[:-1]
    ]


def _tmx(found: Iterator[Unit], reading: ReadOptions) -> Iterator[Record]:
    finder, source = Finder(reading), ""
    for unit in found:
        if unit.element.tag == "header":
            source = unit.element.get("srclang", "").casefold()
            continue
        parts = unit.element.findall("tuv")
        if len(parts) > 2:  # Of several variants in one language, the first with text counts.
            parts.sort(key=lambda each: not inline_text(each.find("seg")).strip())
        variants = _by_language(parts, finder, line_of(unit.element), source)
        segments = (None if each is None else each.find("seg") for each in variants)
        yield record(unit.element, list(map(inline_text, segments)))
    finder.require_all_seen()


def _wmt(found: Iterator[Unit], reading: ReadOptions) -> Iterator[Record]:
    finder = Finder(reading)
    for unit in found:
        parts = unit.element.findall("src") + unit.element.findall("ref")
        sides = [
            {} if part is None else {each.get("id"): each for each in part.iter("seg")}
            for part in _by_language(parts, finder, line_of(unit.element))
        ]
        for segment in parts[0].iter("seg") if parts else ():
            yield record(segment, [inline_text(side.get(segment.get("id"))) for side in sides])
    finder.require_all_seen()


_BY_ROOT = {
    "tmx": (_tmx, ("header", "tu")),
    "xliff": (xliff_records, ("trans-unit", "unit")),
    "dataset": (_wmt, ("doc",)),
}


def read(stream: IO[bytes], reading: ReadOptions) -> Iterator[pa.Table]:
    found = units(stream, reading.encoding, {root: tags for root, (_, tags) in _BY_ROOT.items()})
    if first := next(found, None):
        records, _ = _BY_ROOT[first.root]
        yield from in_tables(records(chain([first], found), reading))
