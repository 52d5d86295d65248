"""Turns the files that a user names into corpora: one file each, or several line-aligned ones."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from seqcore.base.errors import InputError
from seqcore.text.languages import are_close_relatives
from seqmill.base.addresses import is_s3, is_url, local_path
from seqmill.base.progress import ProgressBar, showing
from seqmill.sources.columns.names import parse_name
from seqmill.sources.files import globs
from seqmill.sources.files.archives import corpus_members
from seqmill.sources.files.location import Location
from seqmill.sources.files.name_languages import TAG
from seqmill.sources.survey import Survey, survey
from seqmill.workflows.init.columns import (
    Contents,
    TextColumn,
    contents_of,
    pair_in_name,
    with_named_pair,
)

_SPLITS = {
    "valid": re.compile(r"(news)?dev|val|valid|validation|development"),
    "test": re.compile(r"(news|dev)?test|tst|testing|eval"),
}
_SHARE_WITH_A_SEPARATOR = 0.9
_BESIDE_MOSES_FILES = (".xml", ".ids", ".scores")  # In an archive of OPUS.


@dataclass(frozen=True)
class FoundCorpus:
    files: Sequence[Survey]
    contents: Contents

    @property
    def shown(self) -> str:
        return " and ".join(each.location.name for each in self.files)

    @property
    def rows(self) -> int:
        return max(self.files[0].rows - self.contents.header_rows, 0)

    @property
    def languages(self) -> list[str | None]:
        return [*self.contents.row_languages] or [each.language for each in self.contents.texts]

    @property
    def split(self) -> str:
        """Return the split that the file's name suggests."""
        words = re.findall("[a-z]+", self.files[0].location.name.lower())
        named = (split for split, pattern in _SPLITS.items() if any(map(pattern.fullmatch, words)))
        return "train" if "train" in words else next(named, "train")


def _addresses(named: str) -> list[str]:
    if is_url(named):
        is_glob = is_s3(named) and glob.has_magic(named)
        found = [each.file for each in globs.s3_matches(named)] if is_glob else [named]
    elif (path := local_path(named).absolute()).is_file():
        found = [str(path)]
    elif path.is_dir():
        raise InputError(
            f"{named} is a folder. Name its corpus files, as in {Path(named) / '*.tsv'}."
        )
    else:
        found = [each.file for each in globs.local_matches(str(Path.cwd()), local_path(named))]
    if not found:
        raise InputError(f"No file matches {named}.")
    return found


def _locations(address: str) -> list[Location]:
    if not (file := Location(address)).name.lower().endswith(".zip"):
        return [file]
    members = corpus_members(file)
    texts = [each for each in members if not each.endswith(_BESIDE_MOSES_FILES)]
    return [replace(file, member=each) for each in (texts if len(texts) > 1 else members)]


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


def _is_a_pair(first: FoundCorpus, second: FoundCorpus) -> bool:
    [one], [other] = first.languages, second.languages
    is_same = one and other and are_close_relatives(one, other)
    return first.rows == second.rows and not is_same


def _with_suffix_language(single: FoundCorpus) -> FoundCorpus:
    suffixes = Path(single.files[0].location.name).suffixes[::-1]
    word = next((x[1:] for x in suffixes if _language(x[1:])), "")
    return replace(single, contents=Contents([_named_column(single.contents.texts[0], word)]))


def _join_aligned(found: Sequence[FoundCorpus]) -> list[FoundCorpus]:
    singles = [each for each in found if each.files[0].format in ("text", "sgml")]
    joined: list[FoundCorpus] = []
    for all_languages in (
        False,
        True,
    ):  # First a.de-en.de with a.de-en.en, then de/a.de with en/a.en.
        for files, words in list(_groups(singles, all_languages)):
            joined.append(_aligned(files, words))
            singles = [each for each in singles if each not in files]
    if len(singles) == 2 and _is_a_pair(*singles):
        joined, singles = [*joined, _aligned(singles, ["", ""])], []
    tables = [each for each in found if each.files[0].format not in ("text", "sgml")]
    places = {each.files[0].location: place for place, each in enumerate(found)}
    corpora = [*joined, *tables, *map(_with_suffix_language, singles)]
    return sorted(corpora, key=lambda each: places[each.files[0].location])


def _other_format(file: Survey) -> str | None:
    """Return the format that lines without tabs look like, whatever the file's suffix."""
    lines = [" ".join(cells) for cells in file.opening]
    if re.match(r'\{\s*"|<\?xml|<tmx', lines[0]):
        return "jsonl" if lines[0].startswith("{") else "xml"
    shares = (sum(separator in line for line in lines) / len(lines) for separator in ",;|")
    return "csv" if max(shares) >= _SHARE_WITH_A_SEPARATOR else None


def _look_at(location: Location, encoding: str) -> FoundCorpus:
    file = survey(location, encoding)
    if not file.opening or not (contents := contents_of(file)).texts:
        raise InputError(f"{location} has no text. Leave it out.")
    is_one_text = file.format in ("text", "tsv") and len(contents.texts) == 1
    if is_one_text and (other := _other_format(file)):
        with suppress(InputError):  # Prose has commas too, so only two languages are proof.
            table = FoundCorpus(
                [as_other := survey(location, encoding, other)], contents_of(as_other)
            )
            if len(set(table.languages) - {None}) > 1:
                return table
    return FoundCorpus([file], contents)


def find_corpora(named: Sequence[str | os.PathLike[str]], encoding: str) -> list[FoundCorpus]:
    named = [x for x in named if not Path(x).is_dir()] or named  # A shell's * lists folders too.
    addresses = dict.fromkeys(each for name in named for each in _addresses(os.fspath(name)))
    locations, found = [each for x in addresses for each in _locations(x)], []
    with showing(bar := ProgressBar("look", len(locations), "files")):
        for location in locations:
            found.append(_look_at(location, encoding))
            bar.advance(1)
    return _join_aligned(found)
