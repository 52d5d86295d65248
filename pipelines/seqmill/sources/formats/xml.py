"""TMX, XLIFF 1.2 and 2.0, and WMT's XML. The root element says which it is."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import IO
from xml.etree.ElementTree import Element

import pyarrow as pa

from seqcore.text.filters import Reason
from seqmill.sources.columns import Finder, mismatch, order_of
from seqmill.sources.formats.xml_stream import Unit, inline_text, last_line_of, line_of, units
from seqmill.sources.records import Reading, Record, in_tables


def _record(where: Element, texts: list[str], reason: Reason = Reason.KEPT) -> Record:
    if reason == Reason.KEPT and not all(map(str.strip, texts)):
        reason = Reason.EMPTY
    return Record(line_of(where), last_line_of(where), texts, reason)


def _by_language(
    parts: list[Element], finder: Finder, line: int, source: str = ""
) -> list[Element | None]:
    tags = tuple(part.get("xml:lang") or part.get("lang", "") for part in parts)
    if not any(tags):
        tags = ("source", "target")[: len(parts)]
    return [
        None if place is None else parts[place] for place in finder.places(tags, line, source)[:-1]
    ]


def _tmx(found: Iterator[Unit], reading: Reading) -> Iterator[Record]:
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
        yield _record(unit.element, list(map(inline_text, segments)))
    finder.require_all_seen()


def _wmt(found: Iterator[Unit], reading: Reading) -> Iterator[Record]:
    finder = Finder(reading)
    for unit in found:
        parts = unit.element.findall("src") + unit.element.findall("ref")
        sides = [
            {} if part is None else {each.get("id"): each for each in part.iter("seg")}
            for part in _by_language(parts, finder, line_of(unit.element))
        ]
        for segment in parts[0].iter("seg") if parts else ():
            yield _record(segment, [inline_text(side.get(segment.get("id"))) for side in sides])
    finder.require_all_seen()


def _marked_segments(element: Element | None) -> dict[str | None, Element]:
    marks = () if element is None else element.iter("mrk")
    return {each.get("mid"): each for each in marks if each.get("mtype") == "seg"}


def _xliff_pairs(unit: Element) -> list[tuple[Element, Element | None, Element | None]]:
    """Return each pair's place, source and target. Suggested matches lie deeper, and stay out."""
    if unit.tag == "unit":
        return [
            (each, each.find("source"), each.find("target")) for each in unit.findall("segment")
        ]
    source, target = unit.find("source"), unit.find("target")
    sources, targets = _marked_segments(unit.find("seg-source")), _marked_segments(target)
    if targets and targets.keys() <= sources.keys():
        return [(unit, each, targets.get(key)) for key, each in sources.items()]
    return [(unit, source, target)]


def _xliff(found: Iterator[Unit], reading: Reading) -> Iterator[Record]:
    order_for = lru_cache(64)(lambda source, target: order_of(source, target, reading))
    others: dict[str, int] = {}
    has_ours = False
    for unit in found:
        stated = unit.around["xliff"] | unit.around.get("file", {})
        defaults = (
            stated.get("source-language") or stated.get("srcLang"),
            stated.get("target-language") or stated.get("trgLang"),
        )
        for where, *pair in _xliff_pairs(unit.element):
            tags = [
                default or (None if each is None else each.get("xml:lang"))
                for each, default in zip(pair, defaults, strict=True)
            ]
            if order := order_for(*tags):
                has_ours = True
                yield _record(where, [inline_text(pair[place]) for place in order])
            else:
                others |= {tag: others.get(tag, line_of(where)) for tag in tags if tag}
                texts = list(map(inline_text, pair))[: len(reading.languages)]
                yield _record(where, texts, Reason.OTHER_LANGUAGE)
    if others and not has_ours:
        raise mismatch(min(others.values()), list(others), reading)


_BY_ROOT = {
    "tmx": (_tmx, ("header", "tu")),
    "xliff": (_xliff, ("trans-unit", "unit")),
    "dataset": (_wmt, ("doc",)),
}


def read(stream: IO[bytes], reading: Reading) -> Iterator[pa.Table]:
    found = units(stream, reading.encoding, {root: tags for root, (_, tags) in _BY_ROOT.items()})
    if first := next(found, None):
        records, _ = _BY_ROOT[next(iter(first.around))]
        yield from in_tables(records(chain([first], found), reading))
