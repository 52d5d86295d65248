"""The languages that a file's name mentions."""

import re
from collections.abc import Sequence

from seqcore.text.languages import best_fits

# A word of a name, with any region or script, such as de, pt-BR or zho_Hans.
TAG = re.compile(r"[A-Za-z]+(?:[-_](?:[A-Z][a-z]{3}|[A-Z]{2})(?![A-Za-z]))*")


def job_language(tag: str, languages: Sequence[str]) -> str | None:
    fitting = best_fits(tag, languages)
    return languages[fitting[0]] if len(fitting) == 1 else None


def languages_in_name(name: str, languages: Sequence[str]) -> tuple[str, ...]:
    """Return the job's languages that a name such as news.en-de.tsv mentions, in its order."""
    found = (job_language(tag, languages) for tag in TAG.findall(name.rpartition("/")[2]))
    return tuple(dict.fromkeys(filter(None, found)))
