"""Gets a translation for each segment that has its codes and its glossary terms.

It serves torch and CTranslate2 alike. A draft with wrong codes is searched again with more
effort, and only then repaired.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from seqcore.decoding.hypothesis import Hypothesis
from seqcore.text.codes import repair
from seqcore.text.codes.marks import RESERVED
from seqcore.text.codes.stand_ins import Draft, Scheme, StandIns, respaced, without_invented
from seqcore.text.codes.syntax import Code, Kind
from seqcore.text.glossary import Glossary, contains_term, respell_term
from seqcore.text.passages import Segment
from seqcore.text.segments import split_between_ordered

Candidate = tuple[Hypothesis, str]  # A hypothesis and its decoded text.


class Effort(Enum):
    USUAL = auto()
    WIDE = auto()  # A wide beam gives more outputs to choose from.
    QUOTAS = auto()  # Besides that, no slot may be written more often than the source has it.


class Found(NamedTuple):
    """The outputs for one segment, best first."""

    source: list[int]  # The ids that the model read.
    candidates: list[Candidate]
    repair: str | None = None  # What was done to the best, if it was repaired.


class _Attempt(NamedTuple):
    source: list[int]
    hypothesis: Hypothesis
    draft: Draft
    stand_ins: StandIns

    @property
    def lost(self) -> list[str]:
        own = self.stand_ins
        return repair.lost_marks(self.draft.text, own.by_mark, own.marks)

    @property
    def has_words(self) -> bool:
        return repair.has_words(self.draft.text) or not repair.has_words(self.stand_ins.source)

    @property
    def is_in_order(self) -> bool:
        return repair.is_in_order(self.draft.text, self.stand_ins.source, self.stand_ins.marks)

    @property
    def is_right(self) -> bool:
        return not (self.draft.removed or self.lost) and self.is_in_order and self.has_words

    @property
    def is_worth_repair(self) -> bool:
        """A draft with no trace of any stand-in was likely derailed by them."""
        wanted, text = self.stand_ins.by_mark, self.draft.text
        has_trace = not wanted or any(mark in text for mark in wanted) or "<unk>" in text
        return self.has_words and has_trace


@dataclass(frozen=True, kw_only=True)
class SegmentSearch:
    # It takes the model's inputs, whether they have slots, and how hard to search.
    search: Callable[[Sequence[str], bool, Effort], list[Found]]
    # It takes a source's ids and terms. It returns outputs that hold them, and how they spell them.
    force_terms: Callable[[list[int], list[str]], tuple[list[Candidate], list[str]]] | None
    has_slots: bool
    can_widen: bool
    n_best: int
    plain_words: Sequence[str] = ()
    glossary: Glossary | None = None
    lowercase: bool = False

    def translate(self, segments: Sequence[Segment]) -> list[Found]:
        """Return outputs that have exactly each segment's marks."""
        found = self._with_codes(segments)
        return self._with_terms(segments, found, self.glossary) if self.glossary else found

    def _with_codes(self, segments: Sequence[Segment]) -> list[Found]:
        plain = [row for row, each in enumerate(segments) if not each.marks.within(each.text)]
        texts = [segments[row].prefix + segments[row].text for row in plain]
        results = dict(zip(plain, self.search(texts, False, Effort.USUAL), strict=True))
        rest = [
            row for row, x in enumerate(segments) if not self._needs_nothing(x, results.get(row))
        ]
        results |= zip(rest, self._with_marks([segments[row] for row in rest]), strict=True)
        return [results[row] for row in range(len(segments))]

    def _needs_nothing(self, segment: Segment, found: Found | None) -> bool:
        """Say whether the outputs for a segment with no codes have none either."""
        if not found or any(RESERVED.search(text) for _, text in found.candidates):
            return False
        drafts = (without_invented(x, segment.text, self.plain_words) for _, x in found.candidates)
        return not segment.keeps_codes or not any(each.removed for each in drafts)

    def _attempts(
        self, segments: Sequence[Segment], scheme: Scheme, effort: Effort
    ) -> list[list[_Attempt]]:
        stand_ins = [scheme(each.text, each.marks) for each in segments]
        texts = [each.prefix + x.written() for each, x in zip(segments, stand_ins, strict=True)]
        results = self.search(texts, scheme == StandIns.slots, effort) if texts else []
        return [
            [
                _Attempt(found.source, hypothesis, own.read(text, self._words(segment)), own)
                for hypothesis, text in found.candidates
            ]
            for segment, own, found in zip(segments, stand_ins, results, strict=True)
        ]

    def _words(self, segment: Segment) -> Sequence[str] | None:
        return self.plain_words if segment.keeps_codes else None

    def _rounds(self) -> list[tuple[Scheme, Effort]]:
        """Return the stand-ins and the searches to try in turn."""
        schemes: list[Scheme] = (
            [StandIns.slots] if self.has_slots else [StandIns.as_written, StandIns.numbers]
        )
        efforts = [Effort.WIDE] * self.can_widen + [Effort.QUOTAS] * self.has_slots
        return [(each, Effort.USUAL) for each in schemes] + [(schemes[-1], x) for x in efforts]

    def _with_marks(self, segments: Sequence[Segment]) -> list[Found]:
        tried: list[list[_Attempt]] = [[] for _ in segments]
        chosen: dict[int, list[_Attempt]] = {}
        for scheme, effort in self._rounds():
            rows = [row for row in range(len(segments)) if row not in chosen]
            attempts = self._attempts([segments[row] for row in rows], scheme, effort)
            for row, own in zip(rows, attempts, strict=True):
                tried[row] = [own[0], *tried[row]]
                if right := [each for each in own if each.is_right]:
                    chosen[row] = right[: self.n_best]
        for row, own in enumerate(tried):
            if row not in chosen and (usable := [each for each in own if each.is_worth_repair]):
                chosen[row] = [min(usable, key=lambda x: (len(x.lost), len(x.draft.removed)))]
        rows = [row for row in range(len(segments)) if row not in chosen]
        chosen |= zip(
            rows,
            self._attempts([segments[x] for x in rows], StandIns.none, Effort.USUAL),
            strict=True,
        )
        return self._finished(segments, [chosen[row] for row in range(len(segments))])

    def _hints(self, attempts: Sequence[_Attempt]) -> dict[str, str]:
        """Translate the words inside each pair of tags that a draft lacks."""
        inner = dict.fromkeys(
            repair.inner_text(source, mark, marks)
            for each in attempts
            for source, marks in [(each.stand_ins.source, each.stand_ins.marks)]
            for mark in repair.lost_marks(each.draft.text, marks.within(source), marks)
            if marks[mark].kind == Kind.OPENING
        )
        found = self.search(list(inner), False, Effort.USUAL) if inner else []
        return {text: each.candidates[0][1] for text, each in zip(inner, found, strict=True)}

    def _finished(
        self, segments: Sequence[Segment], chosen: Sequence[list[_Attempt]]
    ) -> list[Found]:
        hints, results = self._hints([each for own in chosen for each in own]), []
        for segment, attempts in zip(segments, chosen, strict=True):
            source, marks, candidates = segment.text, segment.marks, dict[str, Hypothesis]()
            for each in attempts:
                text = repair.repaired(each.draft.text, source, marks, hints)
                if repair.is_in_order(text, source, marks):
                    candidates.setdefault(respaced(text, source, marks), each.hypothesis)
            found = Found(
                attempts[0].source, [x[::-1] for x in candidates.items()], _repair_of(attempts[0])
            )
            results.append(found if candidates else self._in_parts(segment, attempts[0]))
        return results

    def _in_parts(self, segment: Segment, attempt: _Attempt) -> Found:
        """Renumbering the specifiers in the model's order would swap what they mean."""
        passage = split_between_ordered(segment)
        text = passage.joined(each.candidates[0][1] for each in self._with_codes(passage.segments))
        done = "it was translated in parts, to keep its placeholders in order"
        return Found(attempt.source, [(attempt.hypothesis, text.strip())], done)

    def _spelled(self, found: Found, terms: list[str], spellings: list[str]) -> Found:
        candidates = found.candidates
        for spelling, term in zip(spellings, terms, strict=True):
            candidates = [(each, respell_term(text, spelling, term)) for each, text in candidates]
        return found._replace(candidates=candidates)

    def _forced(self, segment: Segment, found: Found, terms: list[str]) -> Found | None:
        if not self.force_terms or segment.marks.within(segment.text):
            return None
        candidates, spellings = self.force_terms(found.source, terms)
        return (
            self._spelled(Found(found.source, candidates), terms, spellings) if candidates else None
        )

    def _with_terms(
        self, segments: Sequence[Segment], found: list[Found], glossary: Glossary
    ) -> list[Found]:
        """Translate again where the model left a term out. Terms are then carried as codes are."""
        lacking: dict[int, list[str]] = {}
        for row, segment in enumerate(segments):
            terms = list(dict.fromkeys(glossary.targets(segment.text)))
            spellings = [each.lower() for each in terms] if self.lowercase else terms
            if all(contains_term(text, x) for _, text in found[row].candidates for x in spellings):
                found[row] = self._spelled(found[row], terms, spellings)
            elif not self.has_slots and (forced := self._forced(segment, found[row], terms)):
                found[row] = forced
            else:
                lacking[row] = terms
        masked = {row: _with_masked_terms(segments[row], glossary) for row in lacking}
        again = self._with_codes([segment for segment, _ in masked.values()])
        for (row, (_, texts)), new in zip(masked.items(), again, strict=True):
            forced = self._forced(segments[row], found[row], lacking[row]) if new.repair else None
            candidates = [(each, self._unmasked(text, texts)) for each, text in new.candidates]
            found[row] = forced or new._replace(candidates=candidates)
        return found

    def _unmasked(self, text: str, terms: dict[str, str]) -> str:
        first = terms.get(text[:1], "")
        if first.islower() and not self.lowercase and text.endswith((".", "!", "?")):
            text = first[0].upper() + first[1:] + text[1:]
        return text.translate({ord(mark): term for mark, term in terms.items()})


def _with_masked_terms(segment: Segment, glossary: Glossary) -> tuple[Segment, dict[str, str]]:
    """Return the segment with a mark for each term, and the terms' translations by their marks."""
    text, terms = segment.text, {}
    for (start, end), target in reversed(glossary.find(text).items()):
        terms[mark := segment.marks.add(Code(target))] = target
        text = text[:start] + mark + text[end:]
    return replace(segment, text=text), terms


def _repair_of(attempt: _Attempt) -> str | None:
    """Say what a repair changed. Putting back an emoji that the model never got is no repair."""
    source, marks = attempt.stand_ins.source, attempt.stand_ins.marks
    lost = [marks[x] for x in repair.lost_marks(attempt.draft.text, marks.within(source), marks)]
    if texts := [each.text for each in lost if each.key or each.kind == Kind.PLACEHOLDER]:
        return f"{' '.join(texts):.60} had to be put back"
    removed = attempt.draft.removed
    return (
        f"an extra {' '.join(dict.fromkeys(removed)):.60} had to be taken out" if removed else None
    )
