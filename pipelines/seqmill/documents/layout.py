"""Carries a text's line breaks, tabs and outer spaces through a translator that works on lines."""

from dataclasses import dataclass

import regex

from seqcore.text.codes.syntax import parse

_BREAK = regex.compile(r"(?<!\s)\s*?[\n\r\t\v\f]\s*+")
_WRAPPED = regex.compile(r"(?<=[\w,])[^\S\n]*\n[^\S\n]*\p{Ll}")
_TAG = regex.compile(r" *<[bh]r seqmill=(\d+)> *")


@dataclass(frozen=True)
class Layout:
    line: str
    before: str
    after: str
    breaks: list[str]

    @classmethod
    def of(cls, text: str) -> "Layout":
        """A break inside a sentence becomes <br>. Any other becomes <hr>, which ends a segment."""
        core, breaks = text.strip(), list[str]()
        inside = {at for code in parse(core).codes for at in range(code.start, code.end)}

        def as_tag(space: regex.Match[str]) -> str:
            if space.start() in inside:
                return space[0]
            breaks.append(space[0])
            name = "br" if _WRAPPED.match(core, space.start()) else "hr"
            return f" <{name} seqmill={len(breaks) - 1}> "

        start = len(text) - len(text.lstrip())
        return cls(_BREAK.sub(as_tag, core), text[:start], text[start + len(core) :], breaks)

    def restored(self, translation: str) -> str:
        """A break that has moved to either end is left out, as the ends must stay as they were."""
        core = (
            _TAG.sub(lambda tag: self.breaks[int(tag[1])], translation)
            if self.breaks
            else translation
        )
        return self.before + core.strip() + self.after
