"""The directives of gettext's format strings. An entry's flag says which syntax it has."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from seqcore.text.codes.given import Role
from seqmill.documents.source_text import SourceText

_PRINTF = (
    r"%(?:(?P<named>\d+\$|\([^()]*\)|<(?!PRI)\w+>|(?=\{\w+\})))?[-+ #'0,]*[\d*$]*(?:\.[\d*$]+)?"
    r"(?:[hlLzjtq]{1,2}(?=[a-zA-Z]))?(?:<PRI\w+>|\{\w+\}|[tT][a-zA-Z]|[a-zA-Z@%<>])"
)


@dataclass(frozen=True)
class FormatSyntax:
    directive: re.Pattern[str]  # One that has a name or a number matches the group `named`.
    stray: str = ""  # A character that starts a directive, and what it becomes in ordinary text.
    escaped: str = ""

    def text_of(self, source: SourceText, text: str) -> str:
        parts, at = list[str](), 0
        for each in self.directive.finditer(text):
            is_free = each["named"] is not None or each[0] == self.escaped
            role = Role.PLACEHOLDER if is_free else Role.ORDERED
            parts += source.words(text[at : each.start()]), source.code(role, each[0])
            at = each.end()
        return "".join([*parts, source.words(text[at:])])

    def escape(self, text: str) -> str:
        return text.replace(self.stray, self.escaped) if self.stray else text


def _syntax(pattern: str, stray: str = "", escaped: str = "") -> FormatSyntax:
    return FormatSyntax(re.compile(pattern), stray, escaped)


_PLAIN = _syntax("(?P<named>(?!))")
_BY_LANGUAGES = {
    "c objc python php perl awk javascript lua ruby go tcl d java-printf gcc-internal gfc-internal "
    "elisp librep object-pascal modula2": _syntax(_PRINTF, "%", "%%"),
    "boost": _syntax(r"%(?:(?P<named>\d+%)|\|[^|]*\||[-+ #'0]*[\d$.]*[hl]*[a-zA-Z%])", "%", "%%"),
    "qt qt-plural kde kde-kuit smalltalk ycp": _syntax(r"(?P<named>%L?(?:\d{1,2}|n))"),
    "sh": _syntax(r"(?P<named>\$(?:[A-Za-z_]\w*|\{\w+\}))"),
    "lisp scheme": _syntax(r"~(?P<named>(?!))?(?:[-+\d,vV#:@]|'.)*.", "~", "~~"),
}
_BY_FLAG = {f"{x}-format": syntax for names, syntax in _BY_LANGUAGES.items() for x in names.split()}


def syntax_for(flags: Collection[str]) -> FormatSyntax:
    """The translator itself finds the braces of other formats, and the codes of plain entries."""
    known = (_BY_FLAG.get(each.removeprefix("possible-")) for each in flags)
    return next(filter(None, known), _PLAIN)
