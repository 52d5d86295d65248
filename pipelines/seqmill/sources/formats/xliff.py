"""The pairs of XLIFF 1.2 and 2, and whether each is a translation at all."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from xml.etree.ElementTree import Element

from seqcore.text.filters.config import Reason
from seqmill.sources.columns.matching import mismatch, order_of
from seqmill.sources.formats.xml_stream import Unit, inline_text, line_of, record
from seqmill.sources.records import ReadOptions, Record

_UNTRANSLATED_STATES = {"needs-translation", "needs-adaptation", "needs-l10n"}
# Many tools never change these, so only a target that repeats its source bears them out.
_FIRST_STATES = {"new", "initial"}
_APPROVED_STATES = {"final", "signed-off"}
_GUESSES = ("fuzzy-match", "mt-suggestion", "tm-suggestion", "rejected-")
_GETTEXT_FIELDS = ("Project-Id-Version:", "Content-Type: text/plain")
_LANGUAGE_KEYS = (("source-language", "srcLang"), ("target-language", "trgLang"))


class _Pair(NamedTuple):
    where: Element  # The segment in XLIFF 2, and the trans-unit in 1.2.
    source: Element | None
    target: Element | None


def _marked_segments(element: Element | None) -> dict[str | None, Element]:
    marks = () if element is None else element.iter("mrk")
    return {each.get("mid"): each for each in marks if each.get("mtype") == "seg"}


def _pairs(unit: Element) -> list[_Pair]:
    """Suggested matches lie deeper, and stay out."""
    if unit.tag == "unit":
        return [_Pair(s, s.find("source"), s.find("target")) for s in unit.findall("segment")]
    source, target = unit.find("source"), unit.find("target")
    sources, targets = _marked_segments(unit.find("seg-source")), _marked_segments(target)
    if targets and targets.keys() <= sources.keys():
        return [_Pair(unit, each, targets.get(key)) for key, each in sources.items()]
    return [_Pair(unit, source, target)]


def _attributes(pair: _Pair, side: str) -> dict[str, str]:
    """Return those of the whole source or target, of which the pair may be one marked sentence."""
    element = pair.where.find(side)
    return {} if element is None else element.attrib


def _is_gettext_header(unit: Unit, target: str) -> bool:
    is_marked = unit.element.get("restype") == "x-gettext-domain-header"
    return is_marked or all(field in target for field in _GETTEXT_FIELDS)


def _reason(unit: Unit, pair: _Pair, source: str, target: str) -> Reason:
    if not target.strip():
        return Reason.EMPTY
    stated = pair.where.attrib | _attributes(pair, "target")
    state = stated.get("state")
    if (
        unit.inherited("translate") == "no"
        or state in _UNTRANSLATED_STATES
        or (state in _FIRST_STATES and source.split() == target.split())
        or _is_gettext_header(unit, target)
    ):
        return Reason.UNTRANSLATED
    if stated.get("state-qualifier", "").startswith(_GUESSES) and state not in _APPROVED_STATES:
        return Reason.FUZZY
    return Reason.KEPT


def xliff_records(found: Iterator[Unit], reading: ReadOptions) -> Iterator[Record]:
    order_for = lru_cache(64)(lambda source, target: order_of(source, target, reading))
    others: dict[str, int] = {}
    has_ours = False
    for unit in found:
        defaults = [unit.inherited(*keys) for keys in _LANGUAGE_KEYS]
        for pair in _pairs(unit.element):
            tags = [
                _attributes(pair, side).get("xml:lang") or default
                for side, default in zip(("source", "target"), defaults, strict=True)
            ]
            texts = [inline_text(pair.source), inline_text(pair.target)]
            if order := order_for(*tags):
                has_ours = True
                ordered = [texts[place] for place in order]
                yield record(pair.where, ordered, _reason(unit, pair, *texts))
            else:
                others |= {tag: others.get(tag, line_of(pair.where)) for tag in tags if tag}
                yield record(pair.where, texts[: len(reading.languages)], Reason.OTHER_LANGUAGE)
    if others and not has_ours:
        raise mismatch(min(others.values()), list(others), reading)
