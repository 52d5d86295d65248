"""The check that two sides are not swapped, for files that do not state their languages."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TypeVar

from seqcore.base.errors import InputError
from seqmill.sources.base.interface import FormatError

T = TypeVar("T")

_TABLES_AT_ONCE = 64  # The scores of each distinct word take 600 bytes.
_Postponed = dict[tuple[str, ...], list[tuple[Sequence[str], Sequence[str]]]]  # By languages.
_postponed: ContextVar[_Postponed | None] = ContextVar("postponed", default=None)


def seem_swapped(first: Sequence[str], second: Sequence[str], languages: Sequence[str]) -> bool:
    """Say whether `first` is clearly in the second language, and `second` in the first."""
    # Imported here, so that the Ray tasks that only split rows load no language identifier.
    from seqcore.text.filters.language_id import are_swapped

    return len(languages) == 2 and are_swapped(first, second, languages)


def check_not_swapped(
    sides: Mapping[str, Sequence[str]], languages: Sequence[str], line: int, fix: str
) -> None:
    """Refuse two sides that seem swapped. The keys of `sides` name them in the message."""
    (first, first_texts), (second, second_texts) = sides.items()
    if (postponed := _postponed.get()) is not None:
        postponed[tuple(languages)].append((first_texts, second_texts))
    elif seem_swapped(first_texts, second_texts, languages):
        evidence = f"{first} reads as {languages[1]} and {second} as {languages[0]}"
        raise FormatError(line, f"the sides seem swapped: {evidence}. {fix}")


def check_in_order(sides: Mapping[str, Sequence[str]], languages: Sequence[str], line: int) -> None:
    """Refuse three or more sides that seem to be in another order than `languages`."""
    from seqcore.text.filters.language_id import find_misplaced

    if found := find_misplaced(list(sides.values()), languages):
        side, language = found
        raise FormatError(
            line,
            f"the sides seem swapped: {list(sides)[side]} is taken for {languages[side]}, and "
            f"reads as {language}. Give the source's `languages` and `columns` in the true order.",
        )


def _any_seem_swapped(postponed: _Postponed) -> bool:
    from seqcore.text.filters.language_id import any_are_swapped

    return any(
        any_are_swapped(tables[start : start + _TABLES_AT_ONCE], languages)
        for languages, tables in postponed.items()
        for start in range(0, len(tables), _TABLES_AT_ONCE)
    )


def checking_sides_together(read_files: Callable[[], T]) -> T:
    """Call the function, and make all its calls of `check_not_swapped` at the end, which is faster.

    If a file seems swapped, the function is called again with each check in its place. So the
    error is the one that it would have raised on its own. Checks in other threads are made at once.
    """
    postponed: _Postponed = defaultdict(list)
    token = _postponed.set(postponed)
    try:
        result = read_files()
        if not (postponed and _any_seem_swapped(postponed)):
            return result
    except InputError:
        if not (postponed and _any_seem_swapped(postponed)):
            raise
    finally:
        _postponed.reset(token)
    return read_files()
