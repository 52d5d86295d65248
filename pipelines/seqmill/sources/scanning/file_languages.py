"""Which of a job's many languages line-aligned files hold, by their names."""

from collections.abc import Sequence

from seqcore.base.errors import ConfigError
from seqcore.text.languages import is_surely_a_language
from seqmill.sources.files.location import Location
from seqmill.sources.files.name_languages import TAG, job_language
from seqmill.sources.formats import suffix_of


def _own_tags(group: Sequence[Location]) -> list[list[str]]:
    """Return each file's suffix, and then the words of its path that not all of the others have."""
    words = [TAG.findall(str(each).replace("/", " ")) for each in group]
    shared = set.intersection(*map(set, words))
    suffixes = [suffix_of(each.name)[1:] for each in group]
    return [
        [suffix] * (suffixes.count(suffix) == 1) + [x for x in reversed(own) if x not in shared]
        for suffix, own in zip(suffixes, words, strict=True)
    ]


def _language_of(tags: Sequence[str], languages: Sequence[str]) -> str | None:
    return next(filter(None, (job_language(tag, languages) for tag in tags if tag)), None)


def _named_languages(group: Sequence[Location], languages: Sequence[str]) -> list[str | None]:
    return [_language_of(tags, languages) for tags in _own_tags(group)]


def check_names_agree(
    group: Sequence[Location], sides: Sequence[str], languages: Sequence[str], key: str
) -> None:
    """Refuse an aligned file whose name and place give different ones of the job's languages."""
    for file, side, named in zip(group, sides, _named_languages(group, languages), strict=True):
        if named not in (None, side):
            raise ConfigError(
                f"{key}.path",
                f"has {file.name} in the place of {side}, and its name says {named}. List the "
                f"files in the order {list(sides)}, or correct the source's `languages`. If the "
                f"name misleads, set columns = {list(range(1, len(group) + 1))}.",
            )


def aligned_languages(
    group: Sequence[Location], languages: tuple[str, ...], key: str
) -> tuple[str, ...]:
    """Return the languages of aligned files whose source states none."""
    found = tuple(filter(None, _named_languages(group, languages)))
    if len(set(found)) == len(group):
        return found
    for file, tags in zip(group, _own_tags(group), strict=True):
        if tags and is_surely_a_language(tags[0]) and not _language_of(tags, languages):
            raise ConfigError(
                f"{key}.path",
                f'has {file.name}, and the job lacks the language "{tags[0]}". Add it to '
                "`languages`, or leave the file out. If its name misleads, set the source's "
                "`languages`.",
            )
    if len(group) != len(languages):
        raise ConfigError(
            f"{key}.languages",
            f"is missing, and the names of its {len(group)} files do not tell them. List the "
            "language of each file.",
        )
    return languages
