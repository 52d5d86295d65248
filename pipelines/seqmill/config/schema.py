"""The keys of a job file: their types, their descriptions, and a JSON Schema for editors."""

import dataclasses
import re
import tomllib
import typing
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import TypeAdapter

from seqmill.base.json_values import JsonDict
from seqmill.config.job import Job

_MARKDOWN_LINK = re.compile(r"\[([^][]+)\]\([^)]+\)")


@cache
def job_adapter() -> TypeAdapter[Job]:
    return TypeAdapter(Job)


def _table_type(hint: Any) -> Any:
    """Return the dataclass that a field holds, alone or in a list, or None."""
    return next(filter(dataclasses.is_dataclass, [hint, *typing.get_args(hint)]), None)


def _own_prefix(key: str, hint: Any) -> str:
    return f"{key}.NAME" if typing.get_origin(hint) is dict else key


def job_keys(table: type = Job, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every dotted key with its type. A source's keys appear under each list of sources.

    NAME stands for a table that the user names.
    """
    for name, hint in typing.get_type_hints(table).items():
        yield prefix + name.rstrip("_"), hint
        if inner := _table_type(hint):
            yield from job_keys(inner, f"{_own_prefix(prefix + name, hint)}.")


def without_indexes(key: str) -> str:
    return re.sub(r"\[\d+\]", "", key)


def in_general(key: str) -> str:
    """Return a key of a job as `job_keys` lists it."""
    return re.sub(r"^scores\.[^.]+\.", "scores.NAME.", without_indexes(key))


def key_descriptions() -> dict[str, str]:
    """Return each key's description in Markdown, by its name in keys.toml."""
    return tomllib.loads(files("seqmill.config").joinpath("keys.toml").read_text("utf-8"))


def _described_name(key: str, descriptions: dict[str, str]) -> str:
    """keys.toml describes a source's keys only once, and likewise a stage's resources."""
    key = re.sub(r"^data\.\w+\.", "SOURCE.", key).replace("SOURCE.filter.", "filter.")
    return key if key in descriptions else re.sub(r"^resources\.\w+", "resources.STAGE", key)


def job_schema() -> JsonDict:
    """Return a JSON Schema for editors. It cannot hold the rules that tie keys together."""
    schema, descriptions = job_adapter().json_schema(), key_descriptions()
    tables, hints = {"": schema}, dict(job_keys())
    for key, hint in hints.items():
        if inner := _table_type(hint):
            tables[_own_prefix(key, hint)] = schema["$defs"][inner.__name__]
    for prefix, table in tables.items():
        table["additionalProperties"] = False
        table.pop("description", None)  # The class's docstring, which is not written for users.
        for name, key_schema in table["properties"].items():
            key_schema.pop("title", None)
            key = f"{prefix}.{name}".lstrip(".")
            description = descriptions[_described_name(key, descriptions)]
            key_schema["description"] = _MARKDOWN_LINK.sub(r"\1", description)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
