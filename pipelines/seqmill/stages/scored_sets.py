"""The sets that a model is scored on: each valid and test set, in each of its directions."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqcore.text.directions import Direction, direction_name, in_words
from seqmill.config.directions import Pair
from seqmill.stages.clean.results import EvalPart
from seqmill.stages.filter.results import Filtered


@dataclass(frozen=True)
class DirectedSet:
    name: str  # Such as "valid", or in a job with several directions "valid.en_de".
    whole: str  # Such as "valid". Its scores are the means of its directions'.
    split: str
    direction: Direction
    is_reversed: bool  # The source is the second side of the stored rows.
    parts: list[EvalPart]


def sets_of(filtered: Filtered) -> list[DirectedSet]:
    """Return the sets to score. The set "valid" joins all valid sources, whatever their names."""
    directions = filtered.directions
    parts: dict[tuple[str, str], dict[Pair, list[EvalPart]]] = {}  # By name and split.
    for each in sorted(filtered.sets, key=lambda each: each.split != "valid"):
        for name in dict.fromkeys(["valid", each.name] if each.split == "valid" else [each.name]):
            parts.setdefault((name, each.split), {}).setdefault(each.pair, []).extend(each.parts)
    return [
        DirectedSet(
            f"{name}.{direction_name(direction)}" if directions.are_several else name,
            name,
            split,
            direction,
            direction != pair,
            by_pair[pair],
        )
        for (name, split), by_pair in parts.items()
        for direction in directions.all
        if (pair := directions.pair_of(direction)) in by_pair
    ]


def means_of(sets: Sequence[DirectedSet]) -> dict[str, list[str]]:
    """Return, for each set that has directions, their names."""
    means: dict[str, list[str]] = {}
    for each in sets:
        if each.name != each.whole:
            means.setdefault(each.whole, []).append(each.name)
    return means


def unscored_directions(filtered: Filtered) -> list[str]:
    """Return a warning for each split that has rows for only some of the job's directions."""
    sets, warnings = sets_of(filtered), []
    for split in dict.fromkeys(each.split for each in sets):
        scored = {each.direction for each in sets if each.split == split}
        if lacking := [each for each in filtered.directions.all if each not in scored]:
            warnings.append(
                f"No {split} set has rows for {in_words(lacking)}, so its scores leave that out. "
                f"Add a source to data.{split}."
            )
    return warnings
