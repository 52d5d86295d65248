"""The regular expression for the start of an inline code. Each kind of code is a named group."""

import regex

from seqcore.text.codes.given import GIVEN
from seqcore.text.codes.icu import MESSAGE_HEAD

# Every text that has a code matches this pattern, which RE2 and Python read alike.
MAY_HAVE_CODE = rf"[%<{{@${GIVEN}]|://|[wW]{{3}}\.|\\[nt]|&[a-z]+;"
# These are codes in any text, and other entities only beside a tag.
MARKUP_ENTITIES = ("&amp;", "&lt;", "&gt;", "&nbsp;")

_IN_URL = rf"[^\s<>\"`\\()。，、！？；：（）「」“”„«»{GIVEN}]"
_URL = rf"(?i:https?://|ftps?://|\bwww\.)(?:{_IN_URL}|\({_IN_URL}*+\))+(?<![.,;:!?'’\]*])"
_EMAIL = r"(?<![\w.+%-])(?:mailto:)?[\w.+-]++@[\w-]++(?:\.[\w-]++)+"

_ARGUMENT = r"(?:(?P<position>\d{1,3})\$|(?P<name>\([\w.-]+\)|<\w+>(?=[\d.]*[a-z])))?"
_WIDTH = r"(?:[-+#'0]{1,3}|,(?=[\d.]*[df]))?(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?"
_SIZE = r"(?:hh|ll|[hlzjtL](?=[diuxXof]))?"
# "50%off" is text. Only the commonest conversions may run into a word, as in "%dpx".
_CONVERSION = r"(?:<PRI\w+>|@|[sdiuf]|(?!L\d)(?:[tT](?=[a-zA-Z]))?[a-zA-Z](?![a-zA-Z]))"
# Tokenized corpora write "% s" and "% .2f", which C accepts too. "5 % d'eau" is text.
_SPACED = r"(?<![\d}]\s)% (?:[sdiu]|\d?\.\d[fg]|(?:ll?|z)[du])(?!['’]?\w)"
_PRINTF = rf"(?<!\d)(?:%{_ARGUMENT}{_WIDTH}{_SIZE}{_CONVERSION}|{_SPACED})|%[sd](?![\p{{L}}'’])"
_NUMBERED = r"(?<!\d)%L?[1-9]\d?(?![\d.,]?\d)|(?<=%\d)%[1-9]"  # Qt's and Windows' %1.
_VARIABLES = [
    r"%[A-Z_]{2,}%|%%|% %(?![.-]?[\w(#@<{%])|%Ln\b|%(?:\d\$)?#@\w+@",
    r"(?<![\w$])\$(?:t?\([\w.:-]+\)|[A-Za-z_]\w*+(?![\d.,]*\d))",  # "$US5" is an amount.
    r"<xliff:g\b[^<>]*+>[^<>]*+</xliff:g>",  # Android's mark for what is not to be translated.
]
_BRACES = r"[$%#]?(?:\{\{\{[^{}]*+\}\}\}|\{\{[^{}]*+\}\}|\{(?:[^{}]++|(?<=[:.<>^])\{\w*\})*+\})"

_ATTRIBUTES = r"""(?:\s(?:"[^"<]*+"|'[^'<]*+'|[^<>"'/]|/(?!>))*+)?"""
_NAME = r"[A-Za-z][\w:.-]*+|\d{1,3}"
_TAG = rf"<(?P<slash>/?)(?P<tag>{_NAME})(?P<attributes>{_ATTRIBUTES})(?P<empty>/?)>"
_MEMSOURCE_NAME = r"(?:\d{1,3}|[biu_^]{1,4})"
_MEMSOURCE = rf"\{{(?P<tag>{_MEMSOURCE_NAME})>|(?P<slash><)(?P<tag>{_MEMSOURCE_NAME})\}}"

_KINDS = {
    "given": f"[{GIVEN}]",
    "message": MESSAGE_HEAD,
    "variable": "|".join(_VARIABLES),
    "markup": f"{_TAG}|{_MEMSOURCE}",
    # In C:\new, the backslash starts no escape.
    "silent": r"<!--.{0,500}?-->|\\(?<!\b[A-Za-z]:\S{0,200}|\\\\)(?:r\\n|n|t(?![a-z]))",
    "address": f"{_URL}|{_EMAIL}",
    "braces": _BRACES,
    "printf": _PRINTF,
    "numbered": _NUMBERED,
    "entity": r"&(?:[A-Za-z]\w{1,30}|#\d{1,7}|#x[0-9a-fA-F]{1,6});",
}
# In a branch of an ICU message, apostrophes make text of the syntax between them.
_IN_BRANCH = {"quoted": r"(?<!')'[{}#][^']*+'", "count": "#"}

CODE, CODE_IN_BRANCH = (
    regex.compile("|".join(f"(?P<{name}>{each})" for name, each in kinds.items()))
    for kinds in (_KINDS, _KINDS | _IN_BRANCH)
)
