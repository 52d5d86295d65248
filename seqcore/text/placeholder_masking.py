"""Carries placeholders, URLs, e-mail addresses and numbers through a translation unchanged.

Each such span is replaced by a short number, its stand-in, because models copy those best. The
spans are put back into the model's output.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import regex

from seqcore.text.scripts import ANY_UNSPACED
from seqcore.text.spacing import join_texts

_IN_URL = r"[^\s<>\"()。，、！？；：（）「」“”«»]"
_URL = rf"(?:https?://|ftp://|www\.)(?:{_IN_URL}|\({_IN_URL}*+\))+(?<![.,;:!?'’\]])"
_EMAIL = r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)+"
_PRINTF = r"(?<!\d)%(?:\d+\$|\(\w+\))?[-+#]?\d*+(?:\.\d+)?[lhz]{0,2}[sdfiuxXgc@](?!\p{L})"
_PLACEHOLDER = r"[$%#]?\{\{[^{}]*+\}\}|[$%#]?\{[^{}]*+\}|" + _PRINTF
_NUMBER = r"\d++(?:[.,:/'’\-]\d++|[ \u00a0\u202f]\d{3}(?!\d))*+"
_SPANS = regex.compile(f"(?:{_URL}|{_EMAIL}|{_PLACEHOLDER}|{_NUMBER})+")
# A short number is its own stand-in, because its value decides the form of the words around it.
_SHORT_NUMBER = regex.compile(r"[0-9]{1,4}")
_DIGITS = regex.compile(r"\d+")
_FIRST_STAND_IN = 21


@dataclass(frozen=True)
class MaskedText:
    text: str
    spans: dict[str, str]  # The original text for each stand-in.

    @classmethod
    def of(cls, line: str, unmasked: Sequence[tuple[int, int]] = ()) -> "MaskedText":
        """Mask the line's spans, except those inside the `unmasked` ranges of glossary terms."""
        taken, spans = set(_DIGITS.findall(line)), {}
        free = (number for number in map(str, count(_FIRST_STAND_IN)) if number not in taken)

        def mask(span: regex.Match[str]) -> str:
            if any(start <= span.start() and span.end() <= end for start, end in unmasked):
                return span[0]
            stand_in = span[0] if _SHORT_NUMBER.fullmatch(span[0]) else next(free)
            spans[stand_in] = span[0]
            return stand_in

        return cls(_SPANS.sub(mask, line), spans)

    def part(self, text: str) -> "MaskedText":
        """Return `text`, a part of this masked text, with only the spans that it holds."""
        held = set(_DIGITS.findall(text))
        return MaskedText(text, {key: span for key, span in self.spans.items() if key in held})

    def restore(self, output: str) -> str:
        """Put each span back once. One that the model dropped goes near its place in the source."""
        present = set(_DIGITS.findall(output))
        for match in _DIGITS.finditer(self.text):
            if match[0] in self.spans and match[0] not in present:
                present.add(match[0])
                output = _insert(match[0], output, match.start() / len(self.text))
        unused = dict(self.spans)

        def unmask(match: regex.Match[str]) -> str:
            space, number = match.groups()
            if self.spans.get(number, number) == number:
                return match[0]
            return space + unused.pop(number) if number in unused else ""

        return regex.sub(r"( ?)(\d+)", unmask, output).strip()


def _insert(word: str, text: str, share: float) -> str:
    """Insert the word at the word boundary that is nearest to `share` of the way into the text."""
    starts = [match.start() for match in regex.finditer(rf"(?<!\S)\S|{ANY_UNSPACED}", text)]
    end = len(text.rstrip(".!?。！？ "))
    at = min([*starts, end], key=lambda place: abs(place - share * len(text)))
    before = join_texts([text[:at].rstrip(), word])
    return join_texts([before, text[at:]]) if at < end else before + text[at:]
