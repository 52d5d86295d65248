"""What a translation must hold: spans that pass through unchanged, and a glossary's terms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count

import regex

from seqcore.base.errors import InputError
from seqcore.text.long_sentences import joined, spaced
from seqcore.text.scripts import ANY_UNSPACED

_IN_URL = r"[^\s<>\"()。，、！？；：（）「」“”«»]"
_URL = rf"(?:https?://|ftp://|www\.)(?:{_IN_URL}|\({_IN_URL}*+\))+(?<![.,;:!?'’\]])"
_ADDRESS = r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)+"
_PRINTF = r"(?<!\d)%(?:\d+\$|\(\w+\))?[-+#]?\d*+(?:\.\d+)?[lhz]{0,2}[sdfiuxXgc@](?!\p{L})"
_PLACEHOLDER = r"[$%#]?\{\{[^{}]*+\}\}|[$%#]?\{[^{}]*+\}|" + _PRINTF
_NUMBER = r"\d++(?:[.,:/'’\-]\d++|[ \u00a0\u202f]\d{3}(?!\d))*+"
_SPANS = regex.compile(f"(?:{_URL}|{_ADDRESS}|{_PLACEHOLDER}|{_NUMBER})+")
_PLAIN_NUMBER = regex.compile(r"[0-9]{1,4}")  # It shapes the words around it, so the model sees it.
_DIGITS = regex.compile(r"\d+")
_FIRST_STAND_IN = 21
_LETTER = rf"(?:(?!{ANY_UNSPACED})\w)"
_UNITS = regex.compile(rf"{_LETTER}+|\S")


def numbers_in(text: str) -> list[str]:
    """In a masked line, these are the stand-ins."""
    return list(dict.fromkeys(_DIGITS.findall(text)))


@dataclass(frozen=True)
class Masked:
    """A line with a short number in place of each span, since models copy those best."""

    text: str
    spans: dict[str, str]  # By stand-in.

    @classmethod
    def of(cls, line: str, glossary: "Glossary | None" = None) -> "Masked":
        """What is part of a glossary's term is the glossary's to translate."""
        terms = list(glossary.matches(line)) if glossary else []
        taken, spans = set(numbers_in(line)), {}
        free = (each for each in map(str, count(_FIRST_STAND_IN)) if each not in taken)

        def mask(span: regex.Match[str]) -> str:
            if any(start <= span.start() and span.end() <= end for start, end, _ in terms):
                return span[0]
            stand_in = span[0] if _PLAIN_NUMBER.fullmatch(span[0]) else next(free)
            spans[stand_in] = span[0]
            return stand_in

        return cls(_SPANS.sub(mask, line), spans)

    def within(self, part: str) -> "Masked":
        """Return a part of the masked text, with the spans that it holds."""
        held = set(numbers_in(part))
        return Masked(part, {number: span for number, span in self.spans.items() if number in held})

    def restore(self, output: str) -> str:
        """A span that the model left out goes about as far into the output as into the line."""
        present = set(numbers_in(output))
        for found in _DIGITS.finditer(self.text):
            if found[0] in self.spans and found[0] not in present:
                present.add(found[0])
                output = _inserted(found[0], output, found.start() / len(self.text))
        left = dict(self.spans)

        def unmask(found: regex.Match[str]) -> str:
            space, number = found.groups()
            if self.spans.get(number, number) == number:
                return found[0]
            return space + left.pop(number) if number in left else ""

        return regex.sub(r"( ?)(\d+)", unmask, output).strip()


def _inserted(word: str, text: str, share: float) -> str:
    starts = [each.start() for each in regex.finditer(rf"(?<!\S)\S|{ANY_UNSPACED}", text)]
    end = len(text.rstrip(".!?。！？ "))
    at = min([*starts, end], key=lambda place: abs(place - share * len(text)))
    before = joined([text[:at].rstrip(), word])
    return before + (spaced(before, text[at:]) if at < end else "") + text[at:]


def _units(text: str) -> tuple[str, ...]:
    return tuple(each.casefold().replace("’", "'") for each in _UNITS.findall(text))


def _pattern(term: str) -> regex.Pattern[str]:
    if term.isdecimal():  # "5km" holds 5, and "15" does not.
        return regex.compile(rf"(?<!\d){term}(?!\d)")
    whole = (
        f"(?<!{_LETTER}){each}(?!{_LETTER})" if runs_on(each) else regex.escape(each)
        for each in _UNITS.findall(term)
    )
    # "us" is not "US", but a sentence may open with "Cat" for "cat".
    case = regex.I if term == term.lower() else 0
    return regex.compile(r"\s*".join("['’]" if each in "'’" else each for each in whole), case)


def runs_on(text: str) -> bool:
    """Say whether the text is all one word, of a script that has spaces."""
    return bool(regex.fullmatch(f"{_LETTER}+", text))


def holds(text: str, term: str) -> bool:
    return bool(_pattern(term).search(text))


def respelled(text: str, written: str, term: str) -> str:
    """Put the term where the model wrote it its own way. A sentence may still open in a capital."""

    def exact(found: regex.Match[str]) -> str:
        return found[0] if term.islower() and found[0].lower() == term else term

    if not written:  # Cleaning leaves the model nothing of it.
        return joined([text, term])
    text = _pattern(written).sub(exact, text, count=1)
    tight = rf"(?<={ANY_UNSPACED}) (?={regex.escape(term)})"
    return regex.sub(tight, "", text) if regex.match(ANY_UNSPACED, term) else text


class Glossary:
    """Source terms match as whole words in any case, and the longest wins."""

    def __init__(self, terms: Mapping[str, str]) -> None:
        is_dict = isinstance(terms, Mapping)
        if not is_dict or not all(isinstance(e, str) for pair in terms.items() for e in pair):
            raise InputError('Give the glossary as a dict of texts, such as {"cat": "chat"}.')
        self._targets: dict[tuple[str, ...], str] = {}
        for source, target in terms.items():
            if not _units(source) or not _units(target):
                raise InputError(f"The glossary pairs {source!r} with {target!r}. Give both terms.")
            target = " ".join(target.split())
            if self._targets.setdefault(_units(source), target) != target:
                raise InputError(f"The glossary has two translations of {source!r}. Keep one.")
        self._longest = max(map(len, self._targets), default=0)

    @staticmethod
    def key(source: str) -> tuple[str, ...]:
        """Terms with one key are the same term."""
        return _units(source)

    def targets(self, line: str) -> list[str]:
        return [target for _, _, target in self.matches(line)]

    def matches(self, line: str) -> Iterator[tuple[int, int, str]]:
        """Yield where each term starts and ends, and its translation."""
        units, places, start = _units(line), list(_UNITS.finditer(line)), 0
        while start < len(units):
            ends = range(min(start + self._longest, len(units)), start, -1)
            end = next((end for end in ends if units[start:end] in self._targets), None)
            if end:
                yield places[start].start(), places[end - 1].end(), self._targets[units[start:end]]
            start = end or start + 1
