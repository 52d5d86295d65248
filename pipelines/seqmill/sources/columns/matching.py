"""Which of a file's columns, keys or language tags hold the job's sides."""

from collections.abc import Sequence
from itertools import product

from seqcore.text.languages import best_fits, closeness
from seqmill.config.data import LABEL, TAGS, Column
from seqmill.sources.columns.names import LONGEST_NAME, read_name
from seqmill.sources.decoding import FormatError
from seqmill.sources.records import ReadOptions

OPENING_ROWS = 20
# Names that state no language, by the number of sides.
_NEUTRAL: dict[int, list[tuple[str, ...]]] = {
    1: [("text",), ("sentence",)],
    2: [
        ("source", "target"),
        ("src", "tgt"),
        ("src", "trg"),
        *((name, "translation") for name in ("text", "sentence")),
        *((f"{name}1", f"{name}2") for name in ("text", "sentence")),
    ],
}
_WORDS = ("text", "sentence", "words", "tokens")
_TAGGED = list(product(_WORDS, (TAGS, "labels", "upos")))
_LABELLED: dict[int, list[tuple[str, ...]]] = {
    2: list(product(("text", "sentence"), (LABEL, "class", "category"))),
    3: [
        (*texts, LABEL)
        for texts in (
            *_NEUTRAL[2],
            ("premise", "hypothesis"),
            ("question", "sentence"),
            ("question1", "question2"),
        )
    ],
}
_MOST_LISTED = 20

Indexes = tuple[int | None, ...]


class NamesError(FormatError):
    """The file's names do not single out the job's sides."""


def mismatch(line: int, found: Sequence[str], reading: ReadOptions) -> FormatError:
    wanted = [*(reading.columns or reading.languages), *filter(None, [reading.score_column])]
    listed = ", ".join(repr(name[:40]) for name in found[:_MOST_LISTED])
    parts = "each language"
    if reading.is_labelled or reading.is_tagged:
        wanted = wanted if reading.columns else ["text", *wanted[len(reading.languages) - 1 :]]
        parts = f"each text and then for the {reading.languages[-1]}"
    return NamesError(
        line,
        f"the job asks for {' and '.join(map(str, wanted))}, and the file has "
        f"{listed or 'no names'}. Set the source's `columns` to one name, or one number from 1, "
        f"for {parts}.",
    )


def _ambiguity(line: int, names: Sequence[str], wanted: str) -> FormatError:
    choices = " and ".join(f'"{name}"' for name in names[:_MOST_LISTED])
    return NamesError(line, f'{choices} both fit "{wanted}". Choose with the source\'s `columns`.')


def _index(
    wanted: Column, names: Sequence[str], line: int, preferred: str = "", tags: Sequence[str] = ()
) -> int | None:
    """`tags` has what to match in place of each name."""
    if isinstance(wanted, int):
        return wanted - 1 if wanted <= len(names) else None
    best = best_fits(wanted, [tag if len(tag) < LONGEST_NAME else "" for tag in tags or names])
    best = [index for index in best if names[index].casefold() == preferred] or best
    if len({names[index].casefold() for index in best}) > 1:
        raise _ambiguity(line, [names[index] for index in best], wanted)
    return best[0] if best else None


def _is_complete(found: Indexes) -> bool:
    return None not in found and len(set(found)) == len(found)


def _by_neutral_names(names: Sequence[str], reading: ReadOptions) -> Indexes | None:
    plain = [name.strip().casefold() for name in names]
    by_count = _LABELLED if reading.is_labelled else _NEUTRAL
    choices: Sequence[tuple[str, ...]] = by_count.get(len(reading.languages), [])
    if reading.is_tagged:
        tags = [name for name in plain if name.endswith("_tags")]  # Such as ner_tags.
        choices = _TAGGED + list(product(_WORDS, tags if len(tags) == 1 else ()))
    found = (tuple(map(plain.index, each)) for each in choices if set(each) <= set(plain))
    return next(found, None)


def _by_side_words(names: Sequence[str], reading: ReadOptions) -> Indexes | None:
    """As in `source_text` and `Target (en-US)`. A stated language outranks the word."""
    if len(reading.languages) != 2 or reading.is_labelled or reading.is_tagged:
        return None
    read = [read_name(name, reading.languages) for name in names]
    sides = (
        [at for at, name in enumerate(read) if name.side == side and name.may_be_a_side]
        for side in (0, 1)
    )
    found = [
        tuple(pair[place] for place in order)
        for pair in product(*(each[:_MOST_LISTED] for each in sides))
        if not any(read[at].stem for at in pair)
        and (order := order_of(read[pair[0]].language, read[pair[1]].language, reading))
    ]
    return found[0] if len(found) == 1 else None


def _by_languages_within(names: Sequence[str], reading: ReadOptions, line: int) -> Indexes | None:
    """As in `text_en` and `German sentence`, or `title_en` beside `title_de`."""
    read = [read_name(name, reading.languages) for name in names]
    stems = {
        name.stem
        for name, cell in zip(read, names, strict=True)
        if name.language
        and name.may_be_a_side
        and not any(map(str.isdecimal, name.stem))
        # With no second name to compare it with, "I like English" would pass for one.
        and not (name.stem and " " in cell.strip() and len(reading.text_languages) == 1)
    }
    found = []
    for stem in sorted(stems):
        tags = [
            name.language if name.language and name.stem == stem else cell
            for name, cell in zip(read, names, strict=True)
        ]
        places = tuple(_index(each, names, line, tags=tags) for each in reading.languages)
        if _is_complete(places):
            if not stem:
                return places
            found.append(places)
    if len(found := list(dict.fromkeys(found))) > 1:
        raise _ambiguity(line, [names[each[0] or 0] for each in found], reading.languages[0])
    return found[0] if found else None


def find_sides(
    names: Sequence[str], reading: ReadOptions, line: int, preferred: str = ""
) -> Indexes:
    """Return each side's place among the names, or None. `preferred` wins among equal fits."""
    found = tuple(
        _index(each, names, line, preferred) for each in reading.columns or reading.languages
    )
    if reading.columns or _is_complete(found):
        return found
    return (
        _by_neutral_names(names, reading)
        or _by_side_words(names, reading)
        or _by_languages_within(names, reading, line)
        or tuple(None if index in found[:side] else index for side, index in enumerate(found))
    )


def find_score(names: Sequence[str], reading: ReadOptions, line: int) -> int | None:
    return _index(reading.score_column, names, line) if reading.score_column else None


class Finder:
    """For formats in which each record has names of its own, and may lack some."""

    def __init__(self, reading: ReadOptions) -> None:
        self._reading = reading
        self._known: dict[tuple[str, ...], Indexes] = {}
        self._names: dict[str, None] = {}
        self._unseen = set(range(len(reading.languages) + bool(reading.score_column)))
        self._first_line = 0

    def places(self, names: tuple[str, ...], line: int, preferred: str = "") -> Indexes:
        """Return the place of each side, and last of the score."""
        if names not in self._known:
            if len(self._known) > 4096:
                self._known.clear()
            sides = find_sides(names, self._reading, line, preferred)
            self._known[names] = found = (*sides, find_score(names, self._reading, line))
            self._unseen -= {index for index, place in enumerate(found) if place is not None}
            if len(self._names) < _MOST_LISTED:
                self._names |= dict.fromkeys(names)
            self._first_line = self._first_line or line
        return self._known[names]

    def require_all_seen(self) -> None:
        if self._first_line and self._unseen:
            raise mismatch(self._first_line, list(self._names), self._reading)


def order_of(
    source: str | None, target: str | None, reading: ReadOptions
) -> tuple[int, ...] | None:
    """Return, for each side, 0 for a bilingual file's source or 1 for its target."""
    stated, wanted = (source, target), reading.columns or reading.languages

    def fit(side: Column, place: int) -> float:
        if isinstance(side, int):
            return side - 1 == place
        if side.casefold() in ("source", "target"):
            return side.casefold() == ("source", "target")[place]
        return closeness(side, tag) if (tag := stated[place]) else 0.5

    orders = [(0, 1), (1, 0)] if len(wanted) == 2 else [(1,), (0,)]
    fits = {order: list(map(fit, wanted, order)) for order in orders}
    return max((o for o in orders if all(fits[o])), key=lambda o: sum(fits[o]), default=None)
