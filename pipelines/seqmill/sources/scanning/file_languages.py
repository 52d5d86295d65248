"""Which of a job's many languages some files hold, by the files' names."""

import re
from collections.abc import Sequence

from seqcore.base.errors import ConfigError
from seqcore.text.languages import best_fits, is_surely_a_language
from seqmill.sources.files.location import Location
from seqmill.sources.formats import suffix_of

# A word of a name, with any region or script: the de, pt-BR and zho_Hans of a.de, a.pt-BR.txt, ...
_TAG = re.compile(r"[A-Za-z]+(?:[-_](?:[A-Z][a-z]{3}|[A-Z]{2})(?![A-Za-z]))*")


def _job_language(tag: str, languages: Sequence[str]) -> str | None:
    fitting = best_fits(tag, languages)
    return languages[fitting[0]] if len(fitting) == 1 else None


def languages_in_name(name: str, languages: Sequence[str]) -> tuple[str, ...]:
    """Return the job's languages that a name such as news.en-de.tsv mentions, in its order."""
    found = (_job_language(tag, languages) for tag in _TAG.findall(name.rpartition("/")[2]))
    return tuple(dict.fromkeys(filter(None, found)))


def _own_tags(group: Sequence[Location]) -> list[list[str]]:
    """Return each file's suffix, and then the words of its path that not all of the others have."""
    words = [_TAG.findall(str(each).replace("/", " ")) for each in group]
    shared = set.intersection(*map(set, words))
    suffixes = [suffix_of(each.name)[1:] for each in group]
    return [
        [suffix] * (suffixes.count(suffix) == 1) + [x for x in reversed(own) if x not in shared]
        for suffix, own in zip(suffixes, words, strict=True)
    ]


def _language_of(tags: Sequence[str], languages: Sequence[str]) -> str | None:
    return next(filter(None, (_job_language(tag, languages) for tag in tags if tag)), None)


def named_languages(group: Sequence[Location], languages: Sequence[str]) -> tuple[str, ...] | None:
    """Return the language of each aligned file, if their names tell them all apart."""
    found = [each for tags in _own_tags(group) if (each := _language_of(tags, languages))]
    return tuple(found) if len(set(found)) == len(group) else None


def aligned_languages(
    group: Sequence[Location], languages: tuple[str, ...], key: str
) -> tuple[str, ...]:
    """Return the languages of aligned files whose source states none."""
    if found := named_languages(group, languages):
        return found
    for file, tags in zip(group, _own_tags(group), strict=True):
        if tags and is_surely_a_language(tags[0]) and not _language_of(tags, languages):
            raise ConfigError(
                f"{key}.path",
                f'has {file.name}, and the job lacks the language "{tags[0]}". Add it to '
                "`languages`. If the name misleads, set the source's `languages`.",
            )
    if len(group) != len(languages):
        raise ConfigError(
            f"{key}.languages",
            f"is missing, and the names of its {len(group)} files do not tell them. List the "
            "language of each file.",
        )
    return languages
