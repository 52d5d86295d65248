"""Finds which files in one language are line-aligned with each other, mostly by their names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from seqcore.text.languages import are_close_relatives
from seqmill.sources.columns.names import parse_name
from seqmill.sources.files.name_languages import TAG
from seqmill.workflows.init.columns import (
    Contents,
    FoundCorpus,
    TextColumn,
    pair_in_name,
    with_named_pair,
)


def _language(word: str) -> str | None:
    return parse_name(word, ()).language


def _side(word: str) -> int | None:
    return 1 if word.lower() in ("ref", "reference") else parse_name(word, ()).side


def _side_words(path: str, all_languages: bool = True) -> list[re.Match[str]]:
    """Return the words of a path that name a side or a language, or only the last language."""
    words = list(TAG.finditer(path))
    languages = [word for word in words if _language(word[0])][None if all_languages else -1 :]
    return [word for word in words if word in languages or _side(word[0]) is not None]


def _without(path: str, words: Sequence[re.Match[str]]) -> str:
    for word in reversed(words):
        path = f"{path[: word.start()]}*{path[word.end() :]}"
    return path


def _named_column(column: TextColumn, word: str) -> TextColumn:
    language = _language(word)
    return replace(column, language=language, is_stated=True) if language else column


def _aligned(files: Sequence[FoundCorpus], words: Sequence[str]) -> FoundCorpus:
    """`words` has the word by which each file's path differs from the others'."""
    named = zip(files, words, strict=True)
    texts = [
        replace(_named_column(file.contents.texts[0], word), number=number)
        for number, (file, word) in enumerate(named, start=1)
    ]
    name = files[0].files[0].location.name
    texts = with_named_pair(texts, name)
    # A shell lists a.de before a.en, so any hint in the names counts for more than their order.
    source = (pair_in_name(name) or [None])[0]
    sides = [{_side(x[0]) for x in _side_words(str(each.files[0].location))} for each in files]
    texts.sort(key=lambda x: (x.language != source, 0 not in sides[x.number - 1]))
    return FoundCorpus([each.files[0] for each in files], Contents(texts))


def _groups(
    singles: Sequence[FoundCorpus], all_languages: bool
) -> Iterator[tuple[list[FoundCorpus], list[str]]]:
    """Yield the files whose paths differ only in side words, and a word that tells each apart."""
    groups: dict[str, dict[str, FoundCorpus]] = {}
    for each in singles:
        words = _side_words(path := str(each.files[0].location), all_languages)
        groups.setdefault(_without(path, words), {})[path] = each
    for group in (each for each in groups.values() if len(each) > 1):
        by_file = ([word[0] for word in _side_words(path)] for path in group)
        differing = [each for each in zip(*by_file, strict=True) if len(set(each)) == len(group)]
        if differing:
            yield list(group.values()), list(differing[-1])


def _are_one_language(files: Sequence[FoundCorpus]) -> bool:
    """Say whether the texts all read alike, as those of hr_manual.txt and it_manual.txt may."""
    first, *others = (each.languages[0] for each in files)
    return all(first and each and are_close_relatives(first, each) for each in others)


def _alike_in_length(singles: Sequence[FoundCorpus]) -> Iterator[list[FoundCorpus]]:
    """Yield files in different languages that have equally many lines, one for each language."""
    by_rows: dict[int, dict[object, FoundCorpus]] = {}
    for each in singles:
        by_rows.setdefault(each.rows, {}).setdefault(each.languages[0] or id(each), each)
    groups = (list(each.values()) for each in by_rows.values())
    return (each for each in groups if len(each) > 1 and not _are_one_language(each))


def _is_misnamed(files: Sequence[FoundCorpus], words: Sequence[str]) -> bool:
    """Words that only look like languages name none of those that the texts are in."""
    guess, named = files[0].languages[0], list(filter(None, map(_language, words)))
    is_named = any(guess and are_close_relatives(guess, each) for each in named)
    return bool(named) and _are_one_language(files) and not is_named


def _with_suffix_language(single: FoundCorpus) -> FoundCorpus:
    suffixes = Path(single.files[0].location.name).suffixes[::-1]
    word = next((x[1:] for x in suffixes if _language(x[1:])), "")
    return replace(single, contents=Contents([_named_column(single.contents.texts[0], word)]))


def join_aligned(found: Sequence[FoundCorpus]) -> list[FoundCorpus]:
    singles = [each for each in found if each.files[0].format in ("text", "sgml")]
    joined: list[FoundCorpus] = []
    # The first round pairs a.de-en.de with a.de-en.en, and the second de/a.de with en/a.en.
    for all_languages in (False, True):
        for files, words in list(_groups(singles, all_languages)):
            if not _is_misnamed(files, words):
                joined.append(_aligned(files, words))
                singles = [each for each in singles if each not in files]
    for files in list(_alike_in_length(singles)):
        joined.append(_aligned(files, [""] * len(files)))
        singles = [each for each in singles if each not in files]
    tables = [each for each in found if each.files[0].format not in ("text", "sgml")]
    places = {each.files[0].location: place for place, each in enumerate(found)}
    corpora = [*joined, *tables, *map(_with_suffix_language, singles)]
    return sorted(corpora, key=lambda each: places[each.files[0].location])
