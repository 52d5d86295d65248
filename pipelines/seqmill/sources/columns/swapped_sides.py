"""The check that two sides are not swapped, for files that do not state their languages."""

from collections.abc import Mapping, Sequence

from seqmill.sources.base.interface import FormatError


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
    if seem_swapped(first_texts, second_texts, languages):
        evidence = f"{first} reads as {languages[1]} and {second} as {languages[0]}"
        raise FormatError(line, f"the sides seem swapped: {evidence}. {fix}")
