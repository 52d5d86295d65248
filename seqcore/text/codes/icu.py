"""The frame of an ICU message, such as {count, plural, one {# file} other {# files}}."""

from typing import NamedTuple

import regex

MESSAGE_HEAD = r"\{\s*+[\w.]++\s*+,\s*+(?:plural|selectordinal|select)\b"
_MAX_DEPTH = 20

_HEAD = regex.compile(r"\{\s*([\w.]+)\s*,\s*(\w+)\s*,\s*(?:offset\s*:\s*\d+\s*)?")
_SELECTOR = regex.compile(r"\s*(=?[\w.-]+)\s*\{")
_END = regex.compile(r"\s*\}")
# An apostrophe quotes the braces after it, up to the next apostrophe.
_BRACE_OR_QUOTE = regex.compile(r"''|'[{}][^']*+'|[{}]")


class Branch(NamedTuple):
    """The text between a selector's braces. Its place is counted from the message's start."""

    start: int
    end: int
    has_count: bool  # "#" stands for the number.
    selector: str


class Message(NamedTuple):
    end: int
    key: str  # What a translation must keep. A language has its own plural forms.
    branches: tuple[Branch, ...]


def _closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for match in _BRACE_OR_QUOTE.finditer(text, start):
        depth += (match[0] == "{") - (match[0] == "}")
        if not depth:
            return match.start()
        if depth > _MAX_DEPTH:
            break
    return None


def parse_message(text: str, start: int, has_count: bool) -> Message | None:
    """Return the message that begins at `start`, or None if it is malformed."""
    if not (head := _HEAD.match(text, start)):
        return None
    (name, kind), at, branches = head.groups(), head.end(), []
    has_count |= kind != "select"
    while selector := _SELECTOR.match(text, at):
        if (end := _closing_brace(text, selector.end())) is None:
            return None
        branches.append(Branch(selector.end() - start, end - start, has_count, selector[1]))
        at = end + 1
    if not branches or not (closing := _END.match(text, at)):
        return None
    selectors = sorted(each.selector for each in branches) if kind == "select" else []
    return Message(closing.end(), ",".join([name, kind, *selectors]), tuple(branches))
