"""Replaces stretches of a text that are known by their places."""

from collections.abc import Iterable
from typing import Protocol


class TextSpan(Protocol):
    @property
    def start(self) -> int: ...

    @property
    def end(self) -> int: ...


def replace_spans(text: str, spans: Iterable[TextSpan], replacements: Iterable[str]) -> str:
    """The spans must be in order, and must not overlap."""
    parts, at = list[str](), 0
    for span, replacement in zip(spans, replacements, strict=True):
        parts += text[at : span.start], replacement
        at = span.end
    return "".join([*parts, text[at:]])
