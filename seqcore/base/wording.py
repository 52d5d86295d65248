"""Phrases for messages to the user."""

from collections.abc import Iterable


def either(names: Iterable[str]) -> str:
    """Return the names as a choice, such as `"a", "b" or "c"`."""
    *others, last = (f'"{name}"' for name in names)
    return f"{', '.join(others)} or {last}" if others else last
