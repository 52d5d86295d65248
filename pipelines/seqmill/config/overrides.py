"""Overrides of a job file's keys, given as KEY=VALUE strings or as a dict."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from seqcore.base.errors import InputError
from seqmill.base.credentials import redact
from seqmill.base.json_values import JsonDict
from seqmill.config.schema import in_general, job_keys

# Beside its own error, tomllib raises these for a very long number and for very deep brackets.
TOML_ERRORS = (ValueError, RecursionError)


@dataclass(frozen=True)
class Override:
    key: str
    value: object
    text: str  # How a message names the override.
    merges: bool = False  # A table is merged into the job's table instead of replacing it.

    def apply(self, document: JsonDict) -> None:
        *tables, last = self.key.split(".")
        for name in tables:
            if entry := re.fullmatch(r"(\w+)\[([0-9]{1,6})\]", name):
                entries, index = document.get(entry[1]), int(entry[2])
                if not isinstance(entries, list) or index >= len(entries):
                    raise InputError(f"{self.text}: the job has no {name}. Entries count from 0.")
                document = entries[index]
            else:
                document = document.setdefault(name, {})
            if not isinstance(document, dict):
                fix = f"Name an entry, as in {name}[0], or set" if type(document) is list else "Set"
                raise InputError(
                    f"{self.text}: {name} is not a table. {fix} the whole of it instead."
                )
        document[last] = _merged(document.get(last), self.value) if self.merges else self.value

    def touches(self, key: str) -> bool:
        """Say whether the override sets `key`, a table around it, or a key inside it."""
        shorter, longer = sorted((self.key, key), key=len)
        return bool(re.match(rf"{re.escape(shorter)}(?!\w)", longer))


def parse_overrides(overrides: Mapping[str, object] | Sequence[str]) -> list[Override]:
    if not isinstance(overrides, Mapping):
        return list(map(_parse, [overrides] if isinstance(overrides, str) else overrides))
    values = json.loads(json.dumps(dict(overrides), default=str))  # A copy, with paths as text.
    return [
        Override(key, value, redact(f"{key}={json.dumps(value)}"), merges=True)
        for key, value in values.items()
    ]


def _parse(override: str) -> Override:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not all(key.split(".")):
        raise InputError(
            f"{redact(override)!r} is not an override. Write KEY=VALUE, as in train.steps=200."
        )
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except TOML_ERRORS:
        value = text
    takes_text = dict(job_keys()).get(in_general(key)) in (str, str | None)
    if takes_text and not isinstance(value, str):  # Such as name=2024.
        value = text
    return Override(key, value, redact(override))


def _merged(old: object, new: object) -> object:
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return old | {key: _merged(old.get(key), each) for key, each in new.items()}
