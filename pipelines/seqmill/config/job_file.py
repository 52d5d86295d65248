"""Reading a job file and its KEY=VALUE overrides, with errors that name the line and the fix."""

import dataclasses
import difflib
import json
import os
import re
import tomllib
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import TypeAdapter, ValidationError

from seqcore.base.errors import ConfigError, InputError
from seqcore.models.config import PRESETS
from seqcore.models.families import FAMILIES
from seqcore.text.filters.config import FILTER_PRESETS
from seqmill.base.addresses import is_hub_name, is_registered, is_url, local_path
from seqmill.base.credentials import redact
from seqmill.config.job import Job, WrittenJob
from seqmill.config.tasks import TASKS

KeyPath = tuple[str | int, ...]
JobOrFile = Job | str | os.PathLike[str]

# Beside its own error, tomllib has these for endless digits and endless brackets.
TOML_ERRORS = (ValueError, RecursionError)
_EXPECTED = {
    "bool_type": "true or false, without quotes",
    "int_type": "a whole number, without quotes",
    "float_type": "a number, without quotes",
    "string_type": "text in quotes",
    "tuple_type": "a list in [brackets]",
    "dataclass_type": 'a table, such as [train] or { path = "corpus.tsv" }',
}


def _table_type(hint: Any) -> Any:
    """Return the dataclass that a field holds, alone or in a list, if it holds one."""
    return next(filter(dataclasses.is_dataclass, [hint, *typing.get_args(hint)]), None)


def job_keys(table: Any = Job, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every dotted key with its type. A source's keys appear under each list of sources."""
    for name, hint in typing.get_type_hints(table).items():
        yield prefix + name.rstrip("_"), hint
        if inner := _table_type(hint):
            yield from job_keys(inner, f"{prefix}{name}.")


def _dotted(path: KeyPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)[1:]


def _without_indexes(key: str) -> str:
    return re.sub(r"\[\d+\]", "", key)


def _parse_override(override: str) -> tuple[str, object]:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not all(key.split(".")):
        raise InputError(
            f"{redact(override)!r} is not an override. Write KEY=VALUE, as in train.steps=200."
        )
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except TOML_ERRORS:
        value = text
    if dict(job_keys()).get(_without_indexes(key)) in (str, str | None) and not isinstance(
        value, str
    ):
        value = text
    return key, value


def _settings(overrides: Mapping[str, object] | Sequence[str]) -> list[tuple[str, object, str]]:
    """Return each one's key and value, and how to name it in a message."""
    if isinstance(overrides, Mapping):
        plain = json.loads(json.dumps(dict(overrides), default=str))  # A copy, with paths as text.
        return [(key, value, redact(f"{key}={json.dumps(value)}")) for key, value in plain.items()]
    texts = [overrides] if isinstance(overrides, str) else overrides
    return [(*_parse_override(each), redact(each)) for each in texts]


def _merged(old: object, new: object) -> object:
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return old | {key: _merged(old.get(key), each) for key, each in new.items()}


def _set(document: dict[str, Any], key: str, value: object, override: str, merge: bool) -> None:
    *tables, last = key.split(".")
    for name in tables:
        if entry := re.fullmatch(r"(\w+)\[([0-9]{1,6})\]", name):
            listed, index = document.get(entry[1]), int(entry[2])
            if not isinstance(listed, list) or index >= len(listed):
                raise InputError(f"{override}: the job has no {name}. Entries count from 0.")
            document = listed[index]
        else:
            document = document.setdefault(name, {})
        if not isinstance(document, dict):
            fix = f"Name an entry, as in {name}[0], or set" if type(document) is list else "Set"
            raise InputError(f"{override}: {name} is not a table. {fix} the whole of it instead.")
    document[last] = _merged(document.get(last), value) if merge else value


def _unknown_key(key: str) -> str:
    table, _, name = _without_indexes(key).rpartition(".")
    known = [each.rpartition(".")[::2] for each, _ in job_keys()]
    siblings = [each for parent, each in known if parent == table]
    elsewhere = [f"{parent}.{each}".lstrip(".") for parent, each in known if each == name.lower()]
    elsewhere.sort(key=lambda each: each.count("."))
    nearest = difflib.get_close_matches(name.lower(), siblings, n=1)
    if nearest and (not elsewhere or nearest[0] == name.lower()):
        elsewhere = [f"{key.rpartition('.')[0]}.{nearest[0]}".lstrip(".")]
    fix = f"Did you mean {elsewhere[0]}?" if elsewhere else f"Use one of {', '.join(siblings)}."
    return f"is not a job key. {fix}"


def _explain(fault: Any) -> tuple[str, str]:
    """Return the key and the problem for one of pydantic's errors."""
    # For a key that takes several types, pydantic adds the one it tried to the path.
    path = tuple(part for part in fault["loc"] if not re.match(r"str$|int$|tuple\[", str(part)))
    key, kind, context = _dotted(path), fault["type"], fault.get("ctx", {})
    if isinstance(cause := context.get("error"), ConfigError):
        return f"{key}.{cause.key}".lstrip("."), cause.problem
    if kind == "unexpected_keyword_argument":
        return key, _unknown_key(key)
    if kind == "missing":
        return key, "is missing; a job needs name, languages, and data.train with a path"
    expected = context.get("expected") or _EXPECTED.get(kind) or fault["msg"]
    return key, f"is {json.dumps(fault['input'], ensure_ascii=False)[:80]}; use {expected}"


def _find_line(text: str, key: str) -> int | None:
    """Return the line that sets the key, or else the nearest table around it."""
    line, position = None, 0
    for name in _without_indexes(key).split("."):
        pattern = rf"(?m)^[^#\n]*?(?<![\w-])[\"']?({re.escape(name)})[\"']?\s*"
        as_table = re.compile(rf"(?m)^\s*\[+(?:[\w.]*\.)?({re.escape(name)})[].]")
        found = as_table.search(text, position) if line is None else None
        if found := found or re.compile(pattern + r"[=.\]]").search(text, position):
            line, position = text.count("\n", 0, found.start(1)) + 1, found.start()
    return line


def _read_toml(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except OSError as error:
        raise InputError(f"The job file {path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: the bytes are not UTF-8. Save it as UTF-8.") from None
    except TOML_ERRORS as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Write key = value, with text in straight "
            '"quotes", true and false in lower case, and / in paths.'
        ) from None


def _anchored(job: Job, folder: Path) -> Job:
    def absolute(address: str) -> str:
        is_remote = is_url(address) or is_registered(address)
        return address if is_remote else str((folder / local_path(address)).resolve())

    def parent(address: str) -> str:
        return address if is_hub_name(address, folder) else absolute(address)

    job = job.with_models(lambda named, is_parent: parent(named) if is_parent else absolute(named))
    data = dataclasses.replace(job.data, root=absolute(job.data.root))
    return dataclasses.replace(job, data=data, python_path=absolute(job.python_path))


def _with_preset(table: Any, presets: Mapping[str, dict[str, Any]]) -> Any:
    return presets.get(str(table.get("preset")), {}) | table if isinstance(table, dict) else table


def _table(document: Mapping[str, Any], name: str) -> dict[str, Any]:
    return found if isinstance(found := document.get(name), dict) else {}


def _fill_in(document: dict[str, Any]) -> None:
    """Spell out the task's defaults and the presets, and complete each source's own filter."""
    task = TASKS.get(str(document.get("task")), TASKS["translate"])
    model = _table(document, "model")
    defaults: dict[str, dict[str, Any]] = {"train": {**task.train, "best_by": task.best_by[0]}}
    defaults["filter"] = dict(task.filter)
    if "from" not in model:  # A parent brings its own.
        kind = str(model.get("kind", task.kind))
        defaults["model"] = {"kind": kind, **(FAMILIES[kind].defaults if kind in FAMILIES else {})}
        if kind == "hmm":
            defaults["tokenizer"] = {"kind": "space"}
        elif kind in FAMILIES and "from" not in _table(document, "tokenizer"):
            defaults["tokenizer"] = {"kind": FAMILIES[kind].tokenizer}
    if _table(document, "data").get("labelled"):
        defaults["train"]["sampling"] = "rows"
    document["model"] = _with_preset(document.get("model", {}), PRESETS)
    for table, values in defaults.items():
        if isinstance(own := document.get(table, {}), dict):
            document[table] = values | own
    common = document.get("filter", {})
    document["filter"] = _with_preset(common, FILTER_PRESETS)
    sources = _table(document, "data").get("train")
    for source in sources if isinstance(sources, list) and isinstance(common, dict) else ():
        if isinstance(source, dict) and isinstance(own := source.get("filter"), dict):
            source["filter"] = _with_preset(common | own, FILTER_PRESETS)


def _validated(document: Mapping[str, Any]) -> Job:
    as_json = json.dumps(document, default=str)
    return TypeAdapter(Job).validate_json(as_json, strict=True, extra="forbid")


def load_job(
    path: str | os.PathLike[str], overrides: Mapping[str, object] | Sequence[str] = ()
) -> Job:
    """Read a job file. `overrides` is like {"train.steps": 200} or ["train.steps=200"]."""
    text, document = _read_toml(path := Path(path))
    overridden = {}
    for key, value, shown in _settings(overrides):
        _set(document, key, value, shown, merge=isinstance(overrides, Mapping))
        overridden[key] = shown
    stated = frozenset(f"{table}.{key}" for table in document for key in _table(document, table))
    _fill_in(document)
    try:
        job = _validated(document)
    except RecursionError:
        raise InputError(f"{path}: a key has too many dots. No job key has over three.") from None
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, and says more about the cause.
        # A fault in [filter] shows again in each source that builds on it.
        faults = sorted(
            error.errors(), key=lambda e: (e["type"] == "missing", e["loc"][:1] != ("filter",))
        )
        key, problem = _explain(faults[0])
        line = _find_line(text, key)
        where = f"{path}:{line}" if line else str(path)
        for changed, override in overridden.items():
            if any(
                re.match(rf"{re.escape(a)}(?!\w)", b) for a, b in ((changed, key), (key, changed))
            ):
                where = override
        raise InputError(redact(f"{where}: {key} {problem}")) from None
    return WrittenJob(**vars(_anchored(job, path.parent)), stated=stated)


def as_job(job: JobOrFile) -> Job:
    return job if isinstance(job, Job) else load_job(job)


def job_schema() -> dict[str, Any]:
    """Return a JSON Schema for editors. It cannot hold the rules that tie keys together."""
    schema = TypeAdapter(Job).json_schema()
    for table in (schema, *schema["$defs"].values()):
        table["additionalProperties"] = False
        table.pop("description", None)
        for key in table["properties"].values():
            key.pop("title", None)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def job_text(job: Job) -> str:
    """Return a job file that sets every key as this job has it."""
    document: dict[str, Any] = {}
    for key, value in job.flat().items():
        *tables, name = key.split(".")
        reduce(lambda outer, table: outer.setdefault(table, {}), tables, document)[name] = value
    return tomli_w.dumps(document)


def job_from_text(text: str, stated: Iterable[str]) -> Job:
    """Undo `job_text`, on a machine where the job's folders may mean nothing."""
    return WrittenJob(**vars(_validated(tomllib.loads(text))), stated=frozenset(stated))
