"""Sorts a first job's sources into training, valid and test, by the names of their files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath

from seqmill.sources.columns.names import parse_name
from seqmill.stages.filter.holdout_choice import MIN_SOURCE_ROWS
from seqmill.workflows.init.job_sources import DraftSource

Splits = dict[str, list[DraftSource]]

_SPLIT_WORDS = {
    "train": re.compile(r"train(ing)?"),
    "valid": re.compile(r"(news)?dev|val|valid|validation|development"),
    "test": re.compile(r"(news|dev)?tests?|tst|testing|eval"),
}
_FEWEST_ROWS_TO_HOLD_OUT = 1000  # A smaller first source gives sets too small to judge by.


def _relative_paths(sources: Sequence[DraftSource]) -> list[PurePath]:
    """Return each source's first file, without the folders that all of them share."""
    paths = [PurePath(str(each.corpus.files[0].location)) for each in sources]
    levels = zip(*(each.parent.parts for each in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [PurePath(*each.parts[shared:]) for each in paths]


def _split_of(path: PurePath) -> str:
    """A word counts at either end of a name's part, so blood-test-manual.tsv is no test set."""
    for part in reversed(path.parts):
        pieces = (re.findall("[a-z]+", each) for each in part.lower().split("."))
        plain = ([x for x in words if not parse_name(x, ()).language] for words in pieces)
        ends = [word for words in plain for word in (*words[:1], *words[-1:])]
        for split, pattern in _SPLIT_WORDS.items():
            if any(map(pattern.fullmatch, ends)):
                return split
    return "train"


def _set_names(paths: Sequence[PurePath]) -> list[str]:
    """Return the shortest starts of the files' names that tell them apart, or else their paths."""
    pieces = [path.name.split(".") for path in paths]
    starts = (["-".join(each[:n]) for each in pieces] for n in range(1, max(map(len, pieces))))
    by_path = [re.sub(r"\W+", "-", str(path)) for path in paths]
    return next((names for names in starts if len(set(names)) == len(paths)), by_path)


def _with_a_large_source_first(sources: Sequence[DraftSource]) -> list[DraftSource]:
    used = [each for each in sources if each.is_used]
    large = (each for each in used if each.corpus.rows >= _FEWEST_ROWS_TO_HOLD_OUT)
    first = next(large, max(used, key=lambda each: each.corpus.rows))
    return [first, *(each for each in sources if each is not first)]


def by_split(sources: Sequence[DraftSource]) -> Splits:
    """Files named like dev or test become those sets, unless nothing would be left to train on."""
    paths = _relative_paths(sources)
    named = [
        _split_of(x) if own.is_used else "train" for own, x in zip(sources, paths, strict=True)
    ]
    if not any(own.is_used and x == "train" for own, x in zip(sources, named, strict=True)):
        named = ["train"] * len(sources)
    places = {split: [n for n, x in enumerate(named) if x == split] for split in _SPLIT_WORDS}
    splits = {split: [sources[n] for n in own] for split, own in places.items() if own}
    if len(places["test"]) > 1:  # Sources without names would be scored as one set.
        names = zip(splits["test"], _set_names([paths[n] for n in places["test"]]), strict=True)
        splits["test"] = [replace(x, keys={"name": name} | x.keys) for x, name in names]
    if len(splits) < len(_SPLIT_WORDS):  # The missing sets are held out from the first source.
        splits["train"] = _with_a_large_source_first(splits["train"])
    return splits


def held_out(splits: Splits) -> list[str]:
    """Return the sets that the job will take from its first source."""
    if splits["train"][0].corpus.rows < MIN_SOURCE_ROWS:
        return []
    return [split for split in _SPLIT_WORDS if split not in splits]


def missing_sets(splits: Splits) -> list[str]:
    """Return the sets that the job will neither read from a file nor hold out."""
    present = {*splits, *held_out(splits)}
    return [split for split in _SPLIT_WORDS if split not in present]


def split_warnings(splits: Splits) -> Iterator[str]:
    rows = {split: sum(x.corpus.rows for x in own if x.is_used) for split, own in splits.items()}
    if missing := missing_sets(splits):
        yield (
            f"The job will have no {' or '.join(missing)} set, since rows are held out only from a "
            f"source of {MIN_SOURCE_ROWS} rows or more. Add a file with `{missing[0]}` in its name."
        )
    for split, own in splits.items():
        if rows[split] > rows["train"]:
            yield (
                f"By its name, {own[0].corpus.shown} became a {split} set, but that has more rows "
                "than are left to train on. If it is training text, move it to data.train."
            )
