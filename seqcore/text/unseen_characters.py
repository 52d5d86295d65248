"""Hides the characters that a model never saw, so that they are copied and do not derail it."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import regex

from seqcore.text.codes.marks import MARK, Marks
from seqcore.text.codes.syntax import Code, Kind
from seqcore.text.scripts import ANY_UNSPACED

_PLAINER = dict(zip("‘’‚′“”„«»‐‑–—−", '\'\'\'\'"""""-----', strict=True))
_IN_WORD = r"[\p{L}\p{M}\p{N}\u200c]"
_WORD = regex.compile(rf"{ANY_UNSPACED}|(?:(?!{ANY_UNSPACED}){_IN_WORD})+")
_SYMBOL = regex.compile(rf"(?=[0-9#*]\ufe0f?\u20e3|(?!{_IN_WORD}|\s|{MARK}))\X")


@dataclass(frozen=True)
class UnseenCharacters:
    among: Callable[[Iterable[str]], set[str]]  # Returns those of the characters that are unseen.

    def _plainer(self, text: str) -> str:
        """Return a form of the text that the model has seen, such as ' for ’, if there is one."""
        forms = (
            _PLAINER.get(text, text),
            *(unicodedata.normalize(x, text) for x in ("NFC", "NFKC")),
        )
        return next((form for form in forms if not self.among(form)), text)

    def _masked(
        self, text: str, pattern: regex.Pattern[str], kind: Kind, marks: Marks, kept: set[int]
    ) -> str:
        parts, at, run = list[str](), 0, ""
        for match in pattern.finditer(text):
            if not self.among(match[0]) or match.start() in kept:
                continue
            gap, at = text[at : match.start()], match.end()
            # ™ and ½ have plainer forms too, but those would not come back.
            is_symbol = unicodedata.category(match[0][0])[0] == "S" and match[0] not in _PLAINER
            form = match[0] if is_symbol else self._plainer(match[0])
            is_unseen = bool(self.among(form))
            if run and is_unseen and not gap.strip():
                run += gap + form
                continue
            parts += marks.add(Code(run, kind)) if run else "", gap, "" if is_unseen else form
            run = form if is_unseen else ""
        return "".join([*parts, marks.add(Code(run, kind)) if run else "", text[at:]])

    def mask_symbols(self, text: str, marks: Marks, kept: set[int]) -> str:
        """`kept` has places in the text that must stay as they are."""
        return self._masked(text, _SYMBOL, Kind.BETWEEN_WORDS, marks, kept)

    def mask_words(self, text: str, marks: Marks, kept: set[int]) -> str:
        """A word with an unseen letter is likely a name, so all of it is copied."""
        return self._masked(text, _WORD, Kind.PLACEHOLDER, marks, kept)
