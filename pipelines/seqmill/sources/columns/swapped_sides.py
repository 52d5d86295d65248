"""The check that two sides are not swapped, for files that do not state their languages."""

from collections.abc import Sequence

from seqmill.sources.base.interface import FormatError


def seem_swapped(first: Sequence[str], second: Sequence[str], languages: Sequence[str]) -> bool:
    """Say whether `first` is clearly in the second language, and `second` in the first."""
    # The tasks that only split rows import this module too, and need no language identifier.
    from seqcore.text.filters.language_id import are_swapped

    return len(languages) == 2 and are_swapped(first, second, languages)


def check_not_swapped(
    sides: Sequence[Sequence[str]],
    languages: Sequence[str],
    line: int,
    names: Sequence[str],
    fix: str,
) -> None:
    """Refuse two sides that seem swapped. The message calls the sides by `names`."""
    if seem_swapped(sides[0], sides[1], languages):
        evidence = f"{names[0]} reads as {languages[1]} and {names[1]} as {languages[0]}"
        raise FormatError(line, f"the sides seem swapped: {evidence}. {fix}")
