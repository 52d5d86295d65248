"""Reading a JSON array one item at a time, so that the whole file is never in memory."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from seqmill.sources.base.interface import FormatError, check_row_size

DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # pandas writes NaN for no value.
_SPACE = re.compile(r"\s*")
_AFTER_AN_ITEM = re.compile(r"\s*[,\]]")
# An error this near the end of the buffer may only mean that the item continues beyond it.
_LONGEST_TOKEN = len("-Infinity") + 3


class JsonItem(NamedTuple):
    line: int
    last_line: int
    value: Any
    text: str


class _ArrayScanner:
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._texts = codecs.iterdecode(blocks, "utf-8-sig", "surrogateescape")
        self._text, self._pos, self.line = "", 0, 1

    def _read_more(self) -> bool:
        check_row_size(len(self._text) - self._pos, self.line)
        if more := next(self._texts, ""):
            self._text, self._pos = self._text[self._pos :] + more, 0
        return bool(more)

    def _go_to(self, end: int) -> None:
        self.line += self._text.count("\n", self._pos, end)
        self._pos = end

    def peek(self) -> str:
        """Skip white space, and return the next character, or "" at the end."""
        while True:
            spaces = _SPACE.match(self._text, self._pos)
            self._go_to(spaces.end() if spaces else self._pos)
            if self._pos < len(self._text) or not self._read_more():
                return self._text[self._pos : self._pos + 1]

    def take(self) -> str:
        mark = self.peek()
        self._pos += len(mark)
        return mark

    def item(self) -> JsonItem:
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._pos)
            except json.JSONDecodeError as error:
                is_at_end = len(self._text) - error.pos < _LONGEST_TOKEN
                line = self.line + self._text.count("\n", self._pos, error.pos)
                if not ((is_at_end or "Unterminated" in error.msg) and self._read_more()):
                    raise _damaged_error(line, error.msg.removesuffix(" starting at")) from None
            except (ValueError, RecursionError):
                raise _damaged_error(
                    self.line, "an item is too deep, or a number too long"
                ) from None
            else:
                if _AFTER_AN_ITEM.match(self._text, end) or not self._may_continue(end):
                    line, text = self.line, self._text[self._pos : end]
                    self._go_to(end)
                    return JsonItem(line, self.line, value, text)

    def _may_continue(self, end: int) -> bool:
        return len(self._text) - end < _LONGEST_TOKEN and self._read_more()


def _damaged_error(line: int, cause: str) -> FormatError:
    return FormatError(line, f"the JSON array is not whole and valid ({cause}). Mend it.")


def array_items(blocks: Iterator[bytes]) -> Iterator[JsonItem]:
    """Yield the items. The blocks must start with the array's bracket, after any white space."""
    scanner = _ArrayScanner(blocks)
    scanner.take()
    mark = scanner.take() if scanner.peek() == "]" else ","
    while mark == ",":
        scanner.peek()
        yield scanner.item()
        mark = scanner.take()
    if mark != "]":
        raise _damaged_error(scanner.line, "a comma or the closing bracket is missing")
    if scanner.peek():
        raise FormatError(
            scanner.line, "more follows the JSON array. Write one array, or one object per line."
        )
