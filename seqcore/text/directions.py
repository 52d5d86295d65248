"""Directions of translation: their names, and choosing among those that a model has."""

from collections.abc import Iterable, Sequence

from seqcore.base.errors import UnusableModelError

Direction = tuple[str, ...]  # The source language and the target language.

_MOST_LISTED = 12


def direction_name(direction: Direction) -> str:
    """Return the name that stands in scores and files, such as en_de."""
    return "_".join(direction)


def language_tag(target: str) -> str:
    """Return the token that asks one of seqmill's own networks for a language, such as <2de>."""
    return f"<2{'_'.join(target.split())}>"


def in_words(directions: Iterable[Direction]) -> str:
    """Return the directions for a message, such as "en to de, de to en"."""
    names = [" to ".join(each) for each in directions]
    more = f" and {len(names) - _MOST_LISTED} more" if names[_MOST_LISTED:] else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def targets_of(directions: Iterable[Direction]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(target for _, target in directions))


def fitting_directions(
    directions: Sequence[Direction], source: str | None, target: str | None
) -> list[Direction]:
    """Return the directions that fit best, in their order. A language of None fits any."""
    if not (source or target):
        return list(directions)
    from seqcore.text.languages import closeness  # Slow to import.

    def fit(direction: Direction) -> int:
        sides = zip((source, target), direction, strict=True)
        scores = [closeness(wanted, own) for wanted, own in sides if wanted]
        return 1 + sum(scores) if all(scores) else 0

    fits = list(map(fit, directions))
    best = max(fits)
    return [each for each, score in zip(directions, fits, strict=True) if score == best > 0]


def choose_direction(
    directions: Sequence[Direction], source: str | None, target: str | None
) -> Direction:
    """Return the first direction that fits, or refuse one that the model was not trained for."""
    if not (fitting := fitting_directions(directions, source, target)):
        sides = (("from", source), ("to", target))
        wanted = " ".join(f"{word} {language}" for word, language in sides if language)
        raise UnusableModelError(f"It translates only {in_words(directions)}, and not {wanted}.")
    if target and len(targets := targets_of(fitting)) > 1:
        raise UnusableModelError(f"{' and '.join(targets)} both fit {target}. Name one of them.")
    return fitting[0]
