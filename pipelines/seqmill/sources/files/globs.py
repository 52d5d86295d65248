"""Expanding globs, and pairing up the files that the globs of a source's sides match."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

from seqcore.base.compression import DECOMPRESSORS
from seqcore.base.errors import InputError
from seqcore.text.languages import closeness
from seqmill.store import s3

_WILDCARD = re.compile(r"((?<![^/])\*\*(?:/|$)|\*+|\?|\[!?+.[^]/]*\])")
_WORD = re.compile(r"[^\W\d_]+|\d+")
_TAG_WITH_REGION = re.compile(r"(?<![^\W_])([a-z]{2,3})[-_](?:[A-Z]{2}|[A-Z][a-z]{3})(?![^\W_])")
# Words in a file's name that stand for the first side, and for any later side.
_SOURCE_WORDS = frozenset({"src", "source"})
_TARGET_WORDS = frozenset({"tgt", "trg", "target", "ref", "reference"})
_MAX_NAMED = 3  # In a message.


class GlobMatch(NamedTuple):
    file: str
    parts: tuple[str, ...] | None = None  # What each wildcard matched, if there is a wildcard.


def _as_regex(pattern: str) -> str:
    """Return a regular expression that has a group for each wildcard."""

    def group(wildcard: str, is_whole_name: bool) -> str:
        if wildcard == "**/":
            return "((?:[^/]*/)*)"
        if wildcard == "**" and is_whole_name:
            return "(.*)"
        return "([^/]*)" if wildcard.startswith("*") else "([^/])"

    ends_in_folders = pattern.rpartition("/")[2] == "**"
    return "".join(
        group(part, ends_in_folders) if index % 2 else re.escape(part)
        for index, part in enumerate(_WILDCARD.split(pattern))
    )


def _sorted_matches(files: list[str], prefix: str, pattern: str) -> list[GlobMatch]:
    regex = re.compile(re.escape(prefix) + _as_regex(pattern), re.DOTALL)
    # Sort the names without the pattern's fixed ending, so that x.en comes before x.old.en.
    ending = re.split(r"[]*?]", pattern)[-1]
    matches = map(regex.fullmatch, sorted(files, key=lambda file: file.removesuffix(ending)))
    return [GlobMatch(each[0], tuple(filter(None, each.groups()))) for each in matches if each]


def local_matches(root: str, pattern: Path) -> list[GlobMatch]:
    paths = glob.glob(str(Path(glob.escape(root)) / pattern), recursive=True)  # noqa: PTH207
    prefix = str(Path(root) / pattern).removesuffix(str(pattern))
    # For missing/**, glob gives "missing/" although there is no such folder.
    files = [each for each in paths if not each.endswith("/") and not Path(each).is_dir()]
    return _sorted_matches(files, prefix, str(pattern))


def s3_matches(pattern: str) -> list[GlobMatch]:
    names = pattern.split("/")
    folder = "/".join(names[: next(i for i, name in enumerate(names) if glob.has_magic(name))])
    try:
        files = [f"{folder}/{name}" for name in s3.objects(folder)]
    except OSError as error:
        raise InputError(f"{pattern} cannot be listed: {error}") from error
    # fnmatch checks the letters of a [class]. The regular expression keeps a * within one folder.
    return _sorted_matches(
        [f for f in files if fnmatchcase(f, pattern.replace("**/", "*"))], "", pattern
    )


def _words(match: GlobMatch, languages: Sequence[str]) -> list[str]:
    """Return the words that the wildcards matched, without a region or a compressor's suffix."""

    def without_region(tag: re.Match[str]) -> str:
        return tag[1] if any(closeness(each, tag[0]) for each in languages) else tag[0]

    text = "/".join(match.parts or ())
    if (suffix := Path(match.file).suffix).lower() in DECOMPRESSORS:
        text = text.removesuffix(suffix[1:])
    return _WORD.findall(_TAG_WITH_REGION.sub(without_region, text))


def _side_word_test(
    patterns: Sequence[str], languages: Sequence[str]
) -> Callable[[str, int], bool]:
    """Return a test of whether a word in a file's name stands for a given side."""
    fixed = [set(_WORD.findall(pattern.casefold())) for pattern in patterns]
    shared = set.intersection(*fixed)

    def names_side(word: str, side: int) -> bool:
        known = (fixed[side] - shared) | (_TARGET_WORDS if side else _SOURCE_WORDS)
        is_language = any(closeness(each, word) for each in languages[side : side + 1])
        return word.casefold() in known or is_language

    return names_side


def _partners_by_side_names(
    sides: list[list[GlobMatch]], patterns: Sequence[str], languages: Sequence[str]
) -> list[tuple[GlobMatch, ...]]:
    """Pair names that differ only in a word for their side, such as a.en.txt and a.de.txt."""
    names_side, count = _side_word_test(patterns, languages), len(sides)
    words = {match: _words(match, languages) for side in sides for match in side}
    all_words = set(chain(*words.values()))
    side_words = {w for w in all_words if any(names_side(w, side) for side in range(count))}
    by_other_words: dict[tuple[str, ...], list[list[GlobMatch]]] = defaultdict(
        lambda: [[] for _ in sides]
    )
    for side, matches in enumerate(sides):
        for match in matches:
            other_words = tuple("" if word in side_words else word for word in words[match])
            by_other_words[other_words][side].append(match)

    def are_partners(group: tuple[GlobMatch, ...]) -> bool:
        columns = zip(*(words[match] for match in group), strict=True)
        return all(len(set(c)) == 1 or all(map(names_side, c, range(count))) for c in columns)

    groups = []
    for candidates in by_other_words.values():
        paired = list(filter(are_partners, product(*candidates)))
        if all(len(set(side)) == len(paired) for side in zip(*paired, strict=True)):
            groups += paired  # Skipped if a file has two possible partners.
    return groups


def _unpaired(
    sides: list[list[GlobMatch]], groups: list[tuple[GlobMatch, ...]]
) -> list[list[GlobMatch]]:
    taken = {(side, match) for group in groups for side, match in enumerate(group)}
    return [[m for m in matches if (side, m) not in taken] for side, matches in enumerate(sides)]


def pair_up(
    sides: list[list[GlobMatch]], patterns: Sequence[str], languages: Sequence[str], key: str
) -> list[tuple[str, ...]]:
    """Return groups with a file of each side, in the order of the first side's files."""
    if len(sides) == 1:
        return [(match.file,) for match in sides[0]]
    if all(len(side) == 1 for side in sides) and any(side[0].parts is None for side in sides):
        return [tuple(side[0].file for side in sides)]
    by_parts = [{match.parts: match for match in side} for side in sides]
    groups = [
        tuple(side[parts] for side in by_parts)
        for parts in by_parts[0]
        if all(parts in side for side in by_parts)
    ]
    groups += _partners_by_side_names(_unpaired(sides, groups), patterns, languages)
    if unpaired := [match.file for side in _unpaired(sides, groups) for match in side]:
        counts = (f"{p} matches {len(side)}" for p, side in zip(patterns, sides, strict=True))
        more = f" and {len(unpaired) - _MAX_NAMED} more" if unpaired[_MAX_NAMED:] else ""
        raise InputError(
            f"In {key}.path, {' and '.join(counts)}, and there is no partner for "
            f"{', '.join(unpaired[:_MAX_NAMED])}{more}. Files pair up where the wildcards match "
            "the same text. Add or rename the partner, narrow the globs, or give each pair of "
            "files a source of its own."
        )
    first_side = {match: index for index, match in enumerate(sides[0])}
    groups.sort(key=lambda group: first_side[group[0]])
    return [tuple(match.file for match in group) for group in groups]
