"""A document's text as one line for the translator, and its translation for the document."""

from collections.abc import Callable

import regex

from seqcore.text.codes.given import GIVEN, MAX_GIVEN, Role, given_code, role_and_number
from seqcore.text.codes.syntax import parse
from seqmill.sources.base.interface import FormatError

_GIVEN = regex.compile(f"[{GIVEN}]")
_BREAK = regex.compile(r"(?<!\s)\s*?[\n\r\t\v\f]\s*+")
_WRAPPED = regex.compile(r"(?<=[\w,])[^\S\n]*\n[^\S\n]*\p{Ll}")


class SourceText:
    """Build its text with `words`, `code` and `pair`, and then pass that to `finish`."""

    def __init__(self, line_number: int) -> None:
        self.line_number, self.line = line_number, ""
        self._originals: dict[str, str] = {}  # What each given code stands for in the file.
        self._breaks: dict[str, str] = {}
        self._before = self._after = ""

    def _next_number(self) -> int:
        if (number := len(self._originals) + len(self._breaks)) >= MAX_GIVEN:
            problem = f"a text has over {MAX_GIVEN:,} codes and line breaks. Split it."
            raise FormatError(self.line_number, problem)
        return number

    def code(self, role: Role, original: str) -> str:
        self._originals[character := given_code(role, self._next_number())] = original
        return character

    def pair(self, opening: str, closing: str) -> tuple[str, str]:
        number = self._next_number()
        first, last = given_code(Role.OPENING, number), given_code(Role.CLOSING, number)
        self._originals |= {first: opening, last: closing}
        return first, last

    def words(self, text: str) -> str:
        return _GIVEN.sub(lambda each: self.code(Role.PLACEHOLDER, each[0]), text)

    def finish(self, text: str) -> "SourceText":
        """Make codes of the line breaks and tabs, and set the outer spaces aside."""
        core, start = text.strip(), len(text) - len(text.lstrip())
        inside = {at for code in parse(core).codes for at in range(code.start, code.end)}

        def as_code(space: regex.Match[str]) -> str:
            if space.start() in inside:
                return space[0]
            role = Role.BREAK if _WRAPPED.match(core, space.start()) else Role.BOUNDARY
            self._breaks[character := given_code(role, self._next_number())] = space[0]
            return f" {character} "

        self.line = _BREAK.sub(as_code, core)
        self._before, self._after = text[:start], text[start + len(core) :]
        return self

    def _is_whole(self, translation: str) -> bool:
        codes, unclosed = _GIVEN.findall(translation), list[int]()
        for role, number in map(role_and_number, codes):
            if role == Role.OPENING:
                unclosed.append(number)
            elif role == Role.CLOSING and (not unclosed or unclosed.pop() != number):
                return False
        return sorted(codes) == sorted(_GIVEN.findall(self.line))

    def restored(self, translation: str, escape: Callable[[str], str]) -> str | None:
        """Return the text to write, or None if the translation lacks a code or crosses two."""
        if not self._is_whole(translation):
            return None
        spaced = regex.compile(f" *([{GIVEN}]) *")
        text = spaced.sub(lambda each: self._breaks.get(each[1], each[0]), translation)
        # A break that has moved to either end is left out, as the ends must stay as they were.
        return self.shown(escape(self._before + text.strip() + self._after))

    def shown(self, text: str) -> str:
        """Return the text with the file's own codes."""
        return _GIVEN.sub(lambda each: self._originals.get(each[0], "a line break"), text)
