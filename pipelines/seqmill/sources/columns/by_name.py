"""Matching the names of a file's columns, keys or language tags to the job's sides."""

from collections.abc import Collection, Sequence
from itertools import product

from seqcore.tasks.spec import LABEL, TAGS
from seqcore.text.languages import best_fits, closeness
from seqmill.config.data import Column
from seqmill.sources.base.interface import FormatError, ReadOptions
from seqmill.sources.columns.names import LONGEST_NAME, fits_any, parse_name

OPENING_ROWS = 20  # A header must be among a table's first rows.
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
_GLUE_PAIRS = [("premise", "hypothesis"), ("question", "sentence"), ("question1", "question2")]
_LABELLED: dict[int, list[tuple[str, ...]]] = {
    2: list(product(("text", "sentence"), (LABEL, "class", "category"))),
    3: [(*texts, LABEL) for texts in (*_NEUTRAL[2], *_GLUE_PAIRS)],
}
_MAX_LISTED = 20
ABSENT = -1  # In a job with many languages, for one that a bilingual row lacks.

Indexes = tuple[int | None, ...]


class ColumnNamesError(FormatError):
    """The file's names do not identify the job's sides."""


def mismatch_error(line: int, names: Sequence[str], options: ReadOptions) -> FormatError:
    wanted = [*options.wanted_columns, *filter(None, [options.score_column])]
    listed = ", ".join(repr(name[:40]) for name in names[:_MAX_LISTED])
    if options.is_open or options.rows_state_languages:
        languages = ", ".join((options.among or options.languages)[:_MAX_LISTED])
        found = f"It has {listed}" if listed else "It names none"
        return ColumnNamesError(
            line,
            f"the file does not name two of the job's languages ({languages}). {found}. If it is "
            "in other languages, add them to the job's or leave it out. If not, state them in the "
            "source's `languages`, in the file's order.",
        )
    parts = "each language"
    if len(options.text_languages) > 2:
        parts += ". If the file lacks one, take that out of the source's `languages`"
    if options.is_labelled or options.is_tagged:
        wanted = wanted if options.columns else ["text", *wanted[len(options.languages) - 1 :]]
        parts = f"each text and then for the {options.languages[-1]}"
    return ColumnNamesError(
        line,
        f"the job asks for {' and '.join(map(str, wanted))}, and the file has "
        f"{listed or 'no names'}. Set the source's `columns` to one name, or one number from 1, "
        f"for {parts}.",
    )


def _ambiguity_error(line: int, names: Sequence[str], wanted: str) -> FormatError:
    choices = " and ".join(f'"{name}"' for name in names[:_MAX_LISTED])
    fix = "Choose with the source's `columns`."
    return ColumnNamesError(line, f'{choices} both fit "{wanted}". {fix}')


def _find_column(
    wanted: Column, names: Sequence[str], line: int, preferred: str = "", tags: Sequence[str] = ()
) -> int | None:
    """Return the column that fits `wanted` best. `tags`, if given, are matched instead of names."""
    if isinstance(wanted, int):
        return wanted - 1 if wanted <= len(names) else None
    best = best_fits(wanted, [tag if len(tag) < LONGEST_NAME else "" for tag in tags or names])
    best = [index for index in best if names[index].casefold() == preferred] or best
    if len({names[index].casefold() for index in best}) > 1:
        raise _ambiguity_error(line, [names[index] for index in best], wanted)
    return best[0] if best else None


def _is_complete(columns: Indexes) -> bool:
    return None not in columns and len(set(columns)) == len(columns)


def _by_neutral_names(names: Sequence[str], options: ReadOptions) -> Indexes | None:
    plain = [name.strip().casefold() for name in names]
    by_count = _LABELLED if options.is_labelled else _NEUTRAL
    choices: Sequence[tuple[str, ...]] = by_count.get(len(options.languages), [])
    if options.is_tagged:
        tags = [name for name in plain if name.endswith("_tags")]  # Such as ner_tags.
        choices = _TAGGED + list(product(_WORDS, tags if len(tags) == 1 else ()))
    matches = (tuple(map(plain.index, each)) for each in choices if set(each) <= set(plain))
    return next(matches, None)


def _by_side_words(names: Sequence[str], options: ReadOptions) -> Indexes | None:
    """Match names like `source_text` and `Target (en-US)`. A stated language outranks the word."""
    if len(options.languages) != 2 or options.is_labelled or options.is_tagged:
        return None
    parsed, wanted = [parse_name(name, options.languages) for name in names], options.languages
    sides = (
        [col for col, name in enumerate(parsed) if name.side == side and name.may_be_a_side]
        for side in (0, 1)
    )
    matches = [
        tuple(pair[side] for side in order)
        for pair in product(*(each[:_MAX_LISTED] for each in sides))
        if not any(parsed[col].stem for col in pair)
        and (order := side_order(parsed[pair[0]].language, parsed[pair[1]].language, wanted))
    ]
    return matches[0] if len(matches) == 1 else None


def _by_languages_within(names: Sequence[str], options: ReadOptions, line: int) -> Indexes | None:
    """Match names that contain a language, like `German sentence`, or `title_en` and `title_de`."""
    parsed = [parse_name(name, options.languages) for name in names]
    stems = {
        name.stem
        for name, cell in zip(parsed, names, strict=True)
        if name.language
        and name.may_be_a_side
        and not any(map(str.isdecimal, name.stem))
        # In a job with one language, a sentence such as "I like English" would pass for a name.
        and not (name.stem and " " in cell.strip() and len(options.text_languages) == 1)
    }
    matches = []
    for stem in sorted(stems):
        tags = [
            name.language if name.language and name.stem == stem else cell
            for name, cell in zip(parsed, names, strict=True)
        ]
        columns = tuple(_find_column(each, names, line, tags=tags) for each in options.languages)
        if _is_complete(columns):
            if not stem:
                return columns
            matches.append(columns)
    matches = list(dict.fromkeys(matches))
    if len(matches) > 1:
        rivals = [names[each[0] or 0] for each in matches]
        raise _ambiguity_error(line, rivals, options.languages[0])
    return matches[0] if matches else None


def find_languages(
    names: Sequence[str], options: ReadOptions, line: int, preferred: str = ""
) -> Indexes:
    """Return the index in `names` of each of many languages, or None where the file lacks it."""
    languages, parsed = options.languages, (parse_name(cell, options.languages) for cell in names)
    tags = [
        name.language
        if name.language
        and name.may_be_a_side
        and not (name.stem and " " in cell.strip())
        # A whole cell that is a tag stays, since it may be more precise than its parsed language.
        and not fits_any(cell, languages)
        else cell
        for name, cell in zip(parsed, names, strict=True)
    ]
    columns = [_find_column(each, names, line, preferred, tags) for each in languages]
    for column in {each for each in columns if each is not None and columns.count(each) > 1}:
        rivals = [side for side, each in enumerate(columns) if each == column]
        best = [rivals[at] for at in best_fits(tags[column], [languages[x] for x in rivals])]
        if len(best) > 1:
            both = " and ".join(languages[side] for side in best)
            fix = "Say which in the source's `languages`."
            raise ColumnNamesError(line, f'"{names[column]}" fits both {both}. {fix}')
        for side in set(rivals) - set(best):
            columns[side] = None
    return tuple(columns)


def find_sides(
    names: Sequence[str], options: ReadOptions, line: int, preferred: str = ""
) -> Indexes:
    """Return each side's index in `names`, or None. The name `preferred` wins among equal fits."""
    if options.is_open:
        return find_languages(names, options, line, preferred)
    columns = tuple(_find_column(each, names, line, preferred) for each in options.wanted_columns)
    if options.columns or _is_complete(columns):
        return columns
    return (
        _by_neutral_names(names, options)
        or _by_side_words(names, options)
        or _by_languages_within(names, options, line)
        or tuple(None if index in columns[:side] else index for side, index in enumerate(columns))
    )


def find_score(names: Sequence[str], options: ReadOptions, line: int) -> int | None:
    return _find_column(options.score_column, names, line) if options.score_column else None


class SideFinder:
    """Finds the sides in formats where each record has its own names, and may lack some sides."""

    def __init__(self, options: ReadOptions, ignored: Collection[str] = ()) -> None:
        self._options, self._ignored = options, ignored
        self._cache: dict[tuple[str, ...], Indexes] = {}
        self._names: dict[str, None] = {}
        self._unseen = set(range(len(options.languages) + bool(options.score_column)))
        self._first_line = 0

    def find(self, names: tuple[str, ...], line: int, preferred: str = "") -> Indexes:
        """Return the index in `names` of each side, and then that of the score."""
        if names not in self._cache:
            if len(self._cache) > 4096:
                self._cache.clear()
            visible = ["" if name in self._ignored else name for name in names]
            sides = find_sides(visible, self._options, line, preferred)
            self._cache[names] = indexes = (*sides, find_score(names, self._options, line))
            self._unseen -= {side for side, index in enumerate(indexes) if index is not None}
            if len(self._names) < _MAX_LISTED:
                self._names |= dict.fromkeys(names)
            self._first_line = self._first_line or line
        return self._cache[names]

    def require_all_seen(self) -> None:
        """Refuse the file if some side, or the score, was in none of its records."""
        sides, unseen = range(len(self._options.languages)), self._unseen
        if self._options.is_open and len(set(sides) - unseen) > 1:
            unseen = unseen - set(sides)
        if self._first_line and unseen:
            raise mismatch_error(self._first_line, list(self._names), self._options)


def _order_among_many(
    tags: Sequence[str | None], languages: Sequence[str]
) -> tuple[int, ...] | None:
    """A source that states no language is English, as in gettext. A target must state its own."""
    source, target = best_fits(tags[0] or "en", languages), best_fits(tags[1] or "", languages)
    if len(source) != 1 or len(target) != 1 or source == target:
        return None
    positions = {source[0]: 0, target[0]: 1}
    return tuple(positions.get(side, ABSENT) for side in range(len(languages)))


def in_order(texts: Sequence[str], order: Sequence[int]) -> list[str]:
    return ["" if side == ABSENT else texts[side] for side in order]


def side_order(
    source: str | None, target: str | None, wanted: Sequence[Column]
) -> tuple[int, ...] | None:
    """Match a bilingual file's stated languages to the wanted sides, or return None.

    For each wanted side, the result has 0 for the file's source, 1 for its target, or ABSENT.
    """
    if len(wanted) > 2:
        return _order_among_many((source, target), list(map(str, wanted)))

    def fit(side: Column, position: int) -> float:
        if isinstance(side, int):
            return side - 1 == position
        if side.casefold() in ("source", "target"):
            return side.casefold() == ("source", "target")[position]
        return closeness(side, tag) if (tag := (source, target)[position]) else 0.5

    orders = [(0, 1), (1, 0)] if len(wanted) == 2 else [(1,), (0,)]
    fits = {order: list(map(fit, wanted, order)) for order in orders}
    return max((o for o in orders if all(fits[o])), key=lambda o: sum(fits[o]), default=None)
