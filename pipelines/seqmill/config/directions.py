"""A job's directions, and the pairs of languages whose rows they are trained on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from seqcore.base.errors import ConfigError
from seqcore.base.wording import either
from seqcore.text.directions import Direction

# The languages of a stored row's texts, in their order. Both of its directions read the same rows.
Pair = tuple[str, ...]


@dataclass(frozen=True)
class JobDirections:
    """A task that does not translate has one direction, which is the job's languages."""

    listed_languages: tuple[str, ...]
    all: tuple[Direction, ...]

    @classmethod
    def of(
        cls, languages: tuple[str, ...], stated: Sequence[Direction] | None, translates: bool
    ) -> "JobDirections":
        usual = [(languages[0], each) for each in languages[1:]] if translates else [languages]
        return cls(languages, tuple(stated or usual))

    @property
    def are_several(self) -> bool:
        return len(self.all) > 1

    @cached_property
    def languages(self) -> tuple[str, ...]:
        """The model's languages. With one direction, they are its source and its target."""
        used = set(chain(*self.all))
        listed = tuple(each for each in self.listed_languages if each in used)
        return listed if self.are_several else self.all[0]

    def places(self, languages: Sequence[str]) -> tuple[int, ...]:
        """Return where a pair's or a direction's languages are among the model's."""
        if not self.are_several:  # Both sides may be in one language, as in paraphrasing.
            return tuple(range(len(languages)))
        return tuple(map(self.languages.index, languages))

    def pair_of(self, direction: Direction) -> Pair:
        return tuple(self.languages[place] for place in sorted(self.places(direction)))

    @cached_property
    def by_pair(self) -> dict[Pair, tuple[Direction, ...]]:
        pairs: dict[Pair, tuple[Direction, ...]] = {}
        for direction in self.all:
            pair = self.pair_of(direction)
            pairs[pair] = (*pairs.get(pair, ()), direction)
        return pairs

    @cached_property
    def _pair_counts(self) -> Counter[str]:
        return Counter(chain(*self.by_pair))

    def most_shared_first(self, languages: Iterable[str]) -> list[str]:
        """Rank languages by how many pairs have them, and then as the model lists them."""
        return sorted(languages, key=lambda x: (-self._pair_counts[x], self.languages.index(x)))

    def label(self, pair: Pair) -> dict[str, list[str]]:
        """Return the field that names a row's languages in output, unless all rows share them."""
        return {"languages": list(pair)} if self.are_several else {}

    def pairs_among(self, languages: Sequence[str]) -> list[Pair]:
        present = set(languages)
        return [pair for pair in self.by_pair if present.issuperset(pair)]


def require_job_languages(key: str, named: Sequence[str], languages: Sequence[str]) -> None:
    for language in named:
        if language not in languages:
            raise ConfigError(
                key,
                f'has "{language}", which the job lacks. Add it to `languages`, or use '
                f"{either(languages)}.",
            )
        if named.count(language) > 1:
            raise ConfigError(key, f'has "{language}" twice; name each language once')


def check_directions(languages: Sequence[str], stated: Sequence[Direction] | None) -> None:
    if stated is not None or len(languages) > 2:
        require_job_languages("languages", languages, languages)
    if stated is not None and not stated:
        raise ConfigError("directions", 'is empty; list some, as in [["en", "de"], ["de", "en"]]')
    for index, direction in enumerate(stated or ()):
        key = f"directions[{index}]"
        if len(direction) != 2:
            raise ConfigError(key, 'needs a source and a target, such as ["en", "de"]')
        require_job_languages(key, direction, languages)
        if stated and stated.index(direction) < index:
            raise ConfigError(key, f"repeats {list(direction)}; list each direction once")
