"""Finds the inline codes of a text. Readers, filters, training and scores all use this parser."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import Enum, auto

import regex

from seqcore.text.codes.icu import MESSAGE_HEAD, Branch, parse_message

# Every text that has a code matches this pattern, which RE2 and Python read alike.
MAY_HAVE_CODE = r"[%<{@$]|://|[wW]{3}\."
MAX_CODES = 10_000  # In one text.

_IN_URL = r"[^\s<>\"`()。，、！？；：（）「」“”„«»]"
_URL = rf"(?i:https?://|ftps?://|\bwww\.)(?:{_IN_URL}|\({_IN_URL}*+\))+(?<![.,;:!?'’\]*])"
_EMAIL = r"(?<![\w.+%-])(?:mailto:)?[\w.+-]++@[\w-]++(?:\.[\w-]++)+"
_ARGUMENT = r"(?:(?P<position>\d{1,3})\$|(?P<name>\(\w+\)|<\w+>(?=[\d.]*[a-z])))?"
_WIDTH = r"[-+#'0]{0,3}(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?(?:hh|ll|[hlzjtL](?=[diuxXof]))?"
# "50%off" is text. Only the commonest conversions may run into a word, as in "%dpx".
_CONVERSION = r"(?:<PRI\w+>|@|[sdiuf]|(?!L\d)[a-zA-Z](?![a-zA-Z]))"
# Tokenized corpora write "% s", which C accepts too. "5 % d'eau" is text.
_SPACED = r"(?<!\d\s)% [sdiu](?![\w'’-])"
_PRINTF = rf"(?<!\d)(?:%{_ARGUMENT}{_WIDTH}{_CONVERSION}|{_SPACED})|%[sd](?![\p{{L}}'’])"
_NUMBERED = r"(?<!\d)%L?[1-9]\d?(?![\d.,]?\d)|(?<=%\d)%[1-9]"  # Qt's and Windows' %1.
_VARIABLE = r"%[A-Z_]{2,}%|%%|(?<![\w$])\$[A-Za-z_]\w*+(?![\d.,]*\d)"
_BRACES = r"[$%#]?(?:\{\{\{[^{}]*+\}\}\}|\{\{[^{}]*+\}\}|\{(?:[^{}]++|(?<=[:.<>^])\{\w*\})*+\})"
# Without the "=", "a <b and c> d" would have a tag.
_ATTRIBUTES = r"""(?:\s(?=[^<>=]*+=)(?:"[^"<]*+"|'[^'<]*+'|[^<>"'/]|/(?!>))*+|\s*+)"""
_TAG = rf"<(?P<slash>/?)(?P<tag>[A-Za-z][\w:.-]*+|\d{{1,3}}){_ATTRIBUTES}(?P<empty>/?)>"
_MEMSOURCE_NAME = r"(?:\d{1,3}|[biu_^]{1,4})"
_MEMSOURCE = rf"\{{(?P<tag>{_MEMSOURCE_NAME})>|(?P<slash><)(?P<tag>{_MEMSOURCE_NAME})\}}"
_PATTERNS = {
    "message": MESSAGE_HEAD,
    "markup": f"{_TAG}|{_MEMSOURCE}",
    "comment": r"<!--.{0,500}?-->",
    "address": f"{_URL}|{_EMAIL}",
    "variable": _VARIABLE,
    "braces": _BRACES,
    "printf": _PRINTF,
    "numbered": _NUMBERED,
    "entity": r"&(?:amp|lt|gt|nbsp);",
    "count": "#",
}
_CODE = regex.compile("|".join(f"(?P<{name}>{each})" for name, each in _PATTERNS.items()))
_MAY_HAVE_CODE = regex.compile(MAY_HAVE_CODE)
_UNNUMBERED_INSIDE = regex.compile(r"%s|%d(?![0-9a-fA-F])|\{\}")
_UNNUMBERED_BRACES = regex.compile(r"\{(?:[:!].*)?\}")
_TRANSLATED_ATTRIBUTE = regex.compile(r"""\b(title|alt|aria-label)=(?:"[^"%{]*"|'[^'%{]*')""")

_VOID_TAGS = frozenset(("br", "hr", "img", "wbr"))
BLOCK_TAGS = frozenset(
    [
        "p",
        "div",
        "li",
        "ul",
        "ol",
        "dl",
        "dt",
        "dd",
        "td",
        "th",
        "tr",
        "table",
        "h1",
        "h2",
        "h3",
        "h4",
        "h5",
        "h6",
        "blockquote",
        "pre",
    ]
)
# One of these without its partner is a fault. Any other lone name is a placeholder, as in <file>.
_PAIRED_TAGS = (BLOCK_TAGS - {"p", "li"}) | frozenset(
    [
        "a",
        "b",
        "i",
        "u",
        "s",
        "em",
        "strong",
        "span",
        "small",
        "big",
        "sub",
        "sup",
        "tt",
        "font",
        "code",
        "kbd",
        "mark",
        "del",
        "ins",
        "g",
    ]
)


class Kind(Enum):
    PLACEHOLDER = auto()  # It stands for words.
    BETWEEN_WORDS = auto()  # It stands for none, as <br> does.
    OPENING = auto()
    CLOSING = auto()


@dataclass(frozen=True)
class Code:
    text: str
    kind: Kind = Kind.PLACEHOLDER
    start: int = 0
    key: str = ""  # The codes of a text and of its translation are the same if their keys are.
    is_ordered: bool = False  # It must stay in its place among the other ordered codes.
    is_shown: bool = False  # The model reads its own text, and no stand-in.
    partner: int = -1  # For a paired tag, the index of the other one.
    tag: str = ""
    branches: tuple[Branch, ...] = ()  # Those of an ICU message, with places in its `text`.

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_paired(self) -> bool:
        return self.kind in (Kind.OPENING, Kind.CLOSING)


@dataclass(frozen=True)
class Parsed:
    codes: tuple[Code, ...] = ()
    problem: str | None = None  # What is malformed, if anything.


_NO_CODES = Parsed()


def _tag(match: regex.Match[str]) -> Code:
    name = match["tag"].lower()
    kind = Kind.CLOSING if match["slash"] else Kind.OPENING
    if name in _VOID_TAGS:
        kind = Kind.BETWEEN_WORDS
    elif match["empty"]:
        kind = Kind.PLACEHOLDER
    key = _TRANSLATED_ATTRIBUTE.sub(r"\1", match[0]).replace(" ", "").replace("/>", ">")
    return Code(match[0], kind, match.start(), key, tag=name)


def _with_partners(codes: list[Code]) -> str | None:
    """Pair the tags in place, and return a problem if one of them is left over."""
    unclosed: list[int] = []
    for index, code in enumerate(codes):
        if code.kind == Kind.OPENING:
            unclosed.append(index)
        elif code.kind == Kind.CLOSING:
            depths = reversed(range(len(unclosed)))
            depth = next((at for at in depths if codes[unclosed[at]].tag == code.tag), None)
            if depth is not None:
                opening = codes[first := unclosed[depth]]
                codes[first] = replace(opening, partner=index)
                codes[index] = replace(code, partner=first, key=code.key + opening.key)
                del unclosed[depth:]
    problem = None
    for index, code in enumerate(codes):
        if code.is_paired and code.partner < 0:
            is_stray = code.kind == Kind.CLOSING or code.tag in _PAIRED_TAGS or code.text[0] == "{"
            if is_stray or code.tag in BLOCK_TAGS:
                codes[index] = replace(code, kind=Kind.BETWEEN_WORDS, is_ordered=True)
            else:
                codes[index] = replace(code, kind=Kind.PLACEHOLDER)
            problem = problem or (f"the tag {code.text:.40} is unbalanced" if is_stray else None)
    return problem


def _with_positions(codes: list[Code]) -> None:
    """Key each unnumbered specifier by its position, so that "%s %d" equals "%2$d %1$s"."""
    position = 0
    for index, code in enumerate(codes):
        if code.key.startswith("?"):
            position += 1
            codes[index] = replace(code, key=f"{position}{code.key[1:]}", is_ordered=True)
        elif not code.branches and _holds_specifier(code):
            position += len(_UNNUMBERED_INSIDE.findall(code.text))
            codes[index] = replace(code, key=f"{position}{code.key}", is_ordered=True)


def _holds_specifier(code: Code) -> bool:
    return code.text != "%%" and bool(_UNNUMBERED_INSIDE.search(code.text))


def _key(match: regex.Match[str]) -> str:
    """A key that starts with "?" still lacks its position."""
    text = match[0]
    if match["printf"] and not match["name"]:
        specifier = text[1:].rpartition("$")[2].strip()
        return f"{match['position'] or '?'}%{specifier}"
    if match["braces"] and _UNNUMBERED_BRACES.fullmatch(text):
        return f"?{text}"
    return text.replace(" ", "")


def _message(text: str, start: int, words: Collection[str], has_count: bool) -> Code | None:
    if not (message := parse_message(text, start, has_count)):
        return None
    whole, inner = text[start : message.end], set[str]()
    for branch in message.branches:
        parsed = parse(whole[branch.start : branch.end], words, branch.has_count)
        if parsed.problem:
            return None
        inner.update(each.key for each in parsed.codes if each.text != "#")
    key = " ".join([message.key, *sorted(inner)])
    return Code(whole, start=start, key=key, branches=message.branches)


def parse(text: str, words: Collection[str] = (), has_count: bool = False) -> Parsed:
    """Return the text's codes, in order. Those among `words`, such as "<unk>", are text.

    `has_count` is for a branch of a plural message, in which "#" is a code. The braces of a
    malformed message are text.
    """
    if not has_count and not _MAY_HAVE_CODE.search(text):
        return _NO_CODES
    codes, problem, at = list[Code](), None, 0
    while match := _CODE.search(text, at):
        start, at = match.span()
        if match[0] in words or (match["count"] and not has_count):
            continue
        if problem and (match["message"] or match["braces"]):
            at = start + 1
        elif match["message"]:
            if message := _message(text, start, words, has_count):
                codes.append(message)
                at = message.end
            else:
                problem = "an ICU message is malformed"
        elif match["markup"]:
            codes.append(_tag(match))
        elif match["comment"]:
            codes.append(Code(match[0], Kind.BETWEEN_WORDS, start, match[0]))
        else:
            codes.append(Code(match[0], start=start, key=_key(match)))
        if len(codes) > MAX_CODES:
            return Parsed(problem=f"it has over {MAX_CODES:,} codes")
    if not any(each.tag for each in codes):  # An entity is markup only beside other markup.
        codes = [each for each in codes if each.text[0] != "&"]
    unbalanced = _with_partners(codes)
    _with_positions(codes)
    return Parsed(tuple(codes), problem or unbalanced)
