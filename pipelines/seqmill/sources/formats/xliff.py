"""The segment pairs of XLIFF 1.2 and 2, and which of them are real translations."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple
from xml.etree.ElementTree import Element

from seqcore.text.filters.reasons import Reason
from seqmill.sources.base.interface import CorpusRecord, ReadOptions
from seqmill.sources.columns.by_name import in_order, mismatch_error, side_order
from seqmill.sources.formats.inline_elements import inline_texts
from seqmill.sources.formats.xml_stream import XmlUnit, line_of, record_of

_UNTRANSLATED_STATES = {"needs-translation", "needs-adaptation", "needs-l10n"}
# Many tools never update these states, so they count only if the target repeats the source.
_INITIAL_STATES = {"new", "initial"}
APPROVED_STATES = {"final", "signed-off", "reviewed"}
MACHINE_SUB_STATE = "seqmill:needs-review"  # XLIFF 2 has no state of its own for that.
_MACHINE_SUGGESTIONS = (
    "fuzzy-match",
    "mt-suggestion",
    "tm-suggestion",
    "rejected-",
    MACHINE_SUB_STATE,
)
GETTEXT_HEADER = "x-gettext-domain-header"  # The `restype` of a converted PO file's header.
_GETTEXT_FIELDS = ("Project-Id-Version:", "Content-Type: text/plain")
LANGUAGE_KEYS = (("source-language", "srcLang"), ("target-language", "trgLang"))


class _SegmentPair(NamedTuple):
    element: Element  # The segment in XLIFF 2, and the trans-unit in 1.2.
    source: Element | None
    target: Element | None


def marked_segments(element: Element | None) -> dict[str | None, Element]:
    marks = () if element is None else element.iter("mrk")
    return {each.get("mid"): each for each in marks if each.get("mtype") == "seg"}


def _pairs(unit: Element) -> list[_SegmentPair]:
    """Return a unit's pairs, without the suggested matches in deeper elements."""
    if unit.tag == "unit":
        segments = unit.findall("segment")
        return [_SegmentPair(each, each.find("source"), each.find("target")) for each in segments]
    source, target = unit.find("source"), unit.find("target")
    sources, targets = marked_segments(unit.find("seg-source")), marked_segments(target)
    if targets and targets.keys() <= sources.keys():
        return [_SegmentPair(unit, each, targets.get(key)) for key, each in sources.items()]
    return [_SegmentPair(unit, source, target)]


def _attributes(pair: _SegmentPair, side: str) -> dict[str, str]:
    """Return the attributes of the whole source or target, even if the pair is only a part."""
    element = pair.element.find(side)
    return {} if element is None else element.attrib


def _is_gettext_header(unit: XmlUnit, target: str) -> bool:
    is_marked = unit.element.get("restype") == GETTEXT_HEADER
    return is_marked or all(field in target for field in _GETTEXT_FIELDS)


def _reason(unit: XmlUnit, pair: _SegmentPair, source: str, target: str) -> Reason:
    if not target.strip():
        return Reason.EMPTY
    stated = pair.element.attrib | _attributes(pair, "target")
    state = stated.get("state")
    if (
        unit.inherited("translate") == "no"
        or state in _UNTRANSLATED_STATES
        or (state in _INITIAL_STATES and source.split() == target.split())
        or _is_gettext_header(unit, target)
    ):
        return Reason.UNTRANSLATED
    qualifier = stated.get("state-qualifier") or stated.get("subState", "")
    is_suggestion = qualifier.startswith(_MACHINE_SUGGESTIONS)
    return Reason.FUZZY if is_suggestion and state not in APPROVED_STATES else Reason.KEPT


def _languages(unit: XmlUnit, pair: _SegmentPair) -> list[str | None]:
    sides = zip(("source", "target"), LANGUAGE_KEYS, strict=True)
    return [
        _attributes(pair, side).get("xml:lang") or unit.inherited(*keys) for side, keys in sides
    ]


def xliff_texts(units: Iterator[XmlUnit]) -> Iterator[dict[str, str]]:
    """Yield each translated pair's texts, by their languages or else by their sides."""
    for unit in units:
        for pair in _pairs(unit.element):
            texts = inline_texts([pair.source, pair.target], unit.element)
            source, target = _languages(unit, pair)
            if texts[1].strip():
                yield {source or "source": texts[0], target or "target": texts[1]}


def xliff_records(units: Iterator[XmlUnit], options: ReadOptions) -> Iterator[CorpusRecord]:
    order_for = lru_cache(64)(partial(side_order, wanted=options.wanted_columns))
    other_languages: dict[str, int] = {}
    has_job_pair = False
    for unit in units:
        for pair in _pairs(unit.element):
            tags = _languages(unit, pair)
            texts = inline_texts([pair.source, pair.target], unit.element)
            if order := order_for(*tags):
                has_job_pair = True
                yield record_of(pair.element, in_order(texts, order), _reason(unit, pair, *texts))
            else:
                for tag in filter(None, tags):
                    other_languages.setdefault(tag, line_of(pair.element))
                sides = len(options.languages)
                texts = texts[:sides] if sides <= 2 else [""] * sides
                yield record_of(pair.element, texts, Reason.OTHER_LANGUAGE)
    if other_languages and not has_job_pair:
        raise mismatch_error(min(other_languages.values()), list(other_languages), options)
