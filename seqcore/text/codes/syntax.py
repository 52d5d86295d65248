"""Finds the inline codes of a text. Readers, filters, training and scores all use this parser."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import Enum, auto

import regex

from seqcore.text.codes.given import Role, all_of, role_and_number
from seqcore.text.codes.icu import Branch, parse_message
from seqcore.text.codes.patterns import CODE, CODE_IN_BRANCH, MARKUP_ENTITIES, MAY_HAVE_CODE

_VOID_TAGS = ("br", "hr", "img", "wbr")
BLOCK_TAGS = frozenset((
    "p", "div", "li", "ul", "ol", "dl", "dt", "dd", "td", "th", "tr", "table",
    "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre",
))  # fmt: skip
# One of these without its partner is a fault. Any other lone name is a placeholder, as in <file>.
_PAIRED_TAGS = (BLOCK_TAGS - {"p", "li"}) | {
    "a", "b", "i", "u", "s", "em", "strong", "span", "small", "big", "sub", "sup", "tt", "font",
    "code", "kbd", "mark", "del", "ins", "g",
}  # fmt: skip
MAX_CODES = 10_000  # In one text.

_MAY_HAVE_CODE = regex.compile(MAY_HAVE_CODE)
_CLOSING_TAG = regex.compile(r"</([\w:.-]+)")
_GIVEN_TAG = regex.compile(f"[{all_of(Role.OPENING)}{all_of(Role.CLOSING)}]")
_UNNUMBERED_INSIDE = regex.compile(rf"%s|%d(?![0-9a-fA-F])|\{{\}}|[{all_of(Role.ORDERED)}]")
_UNNUMBERED_BRACES = regex.compile(r"\{(?:[:!].*)?\}")
_TRANSLATED_ATTRIBUTE = regex.compile(r"""\b(title|alt|aria-label)=(?:"[^"%{]*"|'[^'%{]*')""")
_AFTER_SELECTOR = regex.compile(r"(?<=[,}]\s*[\w=]+\s*)")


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


def _given(character: str, start: int) -> Code:
    role, number = role_and_number(character)
    if role in (Role.OPENING, Role.CLOSING):
        kind = Kind.OPENING if role == Role.OPENING else Kind.CLOSING
        return Code(character, kind, start, character, tag=f"given {number}")
    kind = Kind.BETWEEN_WORDS if role in (Role.BREAK, Role.BOUNDARY) else Kind.PLACEHOLDER
    return Code(character, kind, start, character, tag="hr" if role == Role.BOUNDARY else "")


def _depth_of_opening(closing: Code, codes: list[Code], unclosed: list[int]) -> int | None:
    """A tag of the text cannot close across a given one, which is sure to be well nested."""
    for depth in reversed(range(len(unclosed))):
        if (opening := codes[unclosed[depth]]).tag == closing.tag:
            return depth
        if _GIVEN_TAG.match(opening.text):
            break
    return None


def _pair_tags(codes: list[Code]) -> str | None:
    """Pair the tags in place, and return a problem if one of them is left over."""
    unclosed: list[int] = []
    for index, code in enumerate(codes):
        if code.kind == Kind.OPENING:
            unclosed.append(index)
        elif code.kind == Kind.CLOSING:
            if (depth := _depth_of_opening(code, codes, unclosed)) is None:
                continue
            opening = codes[first := unclosed[depth]]
            codes[first] = replace(opening, partner=index)
            codes[index] = replace(code, partner=first, key=code.key + opening.key)
            del unclosed[depth:]
    problem = None
    for index, code in enumerate(codes):
        if code.is_paired and code.partner < 0:
            is_stray = code.kind == Kind.CLOSING or code.tag in _PAIRED_TAGS or code.text[0] != "<"
            if is_stray or code.tag in BLOCK_TAGS:
                codes[index] = replace(code, kind=Kind.BETWEEN_WORDS, is_ordered=True)
            else:
                codes[index] = replace(code, kind=Kind.PLACEHOLDER)
            problem = problem or (f"the tag {code.text:.40} is unbalanced" if is_stray else None)
    return problem


def _key_by_position(codes: list[Code]) -> None:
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
        parsed = parse(whole[branch.start : branch.end], words, branch)
        if parsed.problem:
            return None
        inner.update(each.key for each in parsed.codes if each.text != "#")
    key = " ".join([message.key, *sorted(inner)])
    return Code(whole, start=start, key=key, branches=message.branches)


def _is_text(match: regex.Match[str], closed_tags: Collection[str], is_malformed: bool) -> bool:
    """Say whether the match only looks like a code."""
    if match["message"]:
        return is_malformed
    if not match["given"] and _GIVEN_TAG.search(match[0]):
        return True
    if match["braces"]:  # Those of a malformed message's branches hold text.
        return is_malformed and bool(_AFTER_SELECTOR.match(match.string, match.start()))
    # "a <b and c> d" has no tag, but "<button disabled>" is one if it is closed.
    attributes = (match["attributes"] or "").strip()
    return bool(attributes) and "=" not in attributes and match["tag"] not in closed_tags


def _code(match: regex.Match[str]) -> Code:
    if match["given"]:
        return _given(match[0], match.start())
    if match["markup"]:
        return _tag(match)
    kind = Kind.BETWEEN_WORDS if match["silent"] else Kind.PLACEHOLDER
    return Code(match[0], kind, match.start(), _key(match))


def parse(text: str, words: Collection[str] = (), branch: Branch | None = None) -> Parsed:
    """Return the text's codes, in order. Those among `words`, such as "<unk>", are text.

    `branch` is the branch of an ICU message that the text is, if it is one.
    """
    if not branch and not _MAY_HAVE_CODE.search(text):
        return _NO_CODES
    codes, problem, at, has_count = list[Code](), None, 0, bool(branch and branch.has_count)
    pattern, closed_tags = CODE_IN_BRANCH if branch else CODE, set(_CLOSING_TAG.findall(text))
    while match := pattern.search(text, at):
        start, at = match.span()
        if match[0] in words or (match[0] == "#" and not has_count):
            continue
        if _is_text(match, closed_tags, is_malformed=bool(problem)):
            at = start + 1
        elif not match["message"]:
            codes.append(_code(match))
        elif message := _message(text, start, words, has_count):
            codes.append(message)
            at = message.end
        else:
            problem = "an ICU message is malformed"
        if len(codes) > MAX_CODES:
            return Parsed(problem=f"it has over {MAX_CODES:,} codes")
    if not any(each.tag and each.text[0] == "<" for each in codes):
        codes = [x for x in codes if x.text[0] != "&" or x.text in MARKUP_ENTITIES]
    unbalanced = _pair_tags(codes)
    _key_by_position(codes)
    return Parsed(tuple(codes), problem or unbalanced)
