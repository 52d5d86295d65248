"""Reading a job from a TOML file and its overrides, and writing it back as TOML."""

import dataclasses
import json
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from seqcore.base.errors import InputError
from seqcore.models.config import PRESETS
from seqcore.models.families import FAMILIES
from seqcore.tasks import TASKS
from seqcore.text.filters.config import FILTER_PRESETS
from seqmill.base.addresses import is_hub_name, is_registered, is_url, local_path
from seqmill.base.credentials import redact
from seqmill.base.json_values import JsonDict
from seqmill.config.job import Job, WrittenJob
from seqmill.config.key_errors import explain, find_line
from seqmill.config.overrides import TOML_ERRORS, Override, parse_overrides
from seqmill.config.schema import job_adapter

JobOrFile = Job | str | os.PathLike[str]


def _read_toml(path: Path) -> tuple[str, JsonDict]:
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


def _with_absolute_paths(job: Job, folder: Path) -> Job:
    def absolute(address: str) -> str:
        is_remote = is_url(address) or is_registered(address)
        return address if is_remote else str((folder / local_path(address)).resolve())

    job = job.with_models(lambda named: named if is_hub_name(named, folder) else absolute(named))
    data = dataclasses.replace(job.data, root=absolute(job.data.root))
    glossary = job.decode.glossary and absolute(job.decode.glossary)
    job = dataclasses.replace(job, decode=dataclasses.replace(job.decode, glossary=glossary))
    return dataclasses.replace(job, data=data, python_path=absolute(job.python_path))


def _with_preset(table: Any, presets: Mapping[str, JsonDict]) -> Any:
    return presets.get(str(table.get("preset")), {}) | table if isinstance(table, dict) else table


def _table(document: Mapping[str, Any], name: str) -> JsonDict:
    """Return a table, or an empty one. Validation reports a value of the wrong type later."""
    table = document.get(name)
    return table if isinstance(table, dict) else {}


def _fill_defaults(document: JsonDict) -> None:
    """Spell out the task's defaults and the presets, and complete each source's own filter."""
    task = TASKS.get(str(document.get("task")), TASKS[Job.task])
    model, defaults = _table(document, "model"), task.defaults()
    if "from" not in model:  # A parent model brings its own kind, shape and tokenizer.
        kind = str(model.get("kind", task.default_kind))
        defaults["model"] = {"kind": kind, **(FAMILIES[kind].defaults if kind in FAMILIES else {})}
        if kind == "hmm":
            defaults["tokenizer"] = {"kind": "space"}
        elif kind in FAMILIES and "from" not in _table(document, "tokenizer"):
            defaults["tokenizer"] = {"kind": FAMILIES[kind].tokenizer}
    if _table(document, "data").get("labelled"):
        defaults["train"]["sampling"] = "rows"
    document["model"] = _with_preset(document.get("model", {}), PRESETS)
    for table, values in defaults.items():
        if isinstance(written := document.get(table, {}), dict):
            document[table] = values | written
    common = document.get("filter", {})
    document["filter"] = _with_preset(common, FILTER_PRESETS)
    sources = _table(document, "data").get("train")
    if isinstance(sources, list) and isinstance(common, dict):
        for source in sources:
            if isinstance(source, dict) and isinstance(source.get("filter"), dict):
                source["filter"] = _with_preset(common | source["filter"], FILTER_PRESETS)


def _validated(document: Mapping[str, Any]) -> Job:
    as_json = json.dumps(document, default=str)
    return job_adapter().validate_json(as_json, strict=True, extra="forbid")


def _blaming_override(
    key: str, problem: str, changes: Sequence[Override], written_scores: Sequence[str]
) -> str | None:
    """Return the message for a fault that an override caused, or None if the file has the fault.

    An override that names a new score creates its table, and so answers for all of its keys.
    """
    table, _, last = key.rpartition(".")
    is_new = table.startswith("scores.") and table.removeprefix("scores.") not in written_scores
    places = (key, table) if is_new else (key,)
    blamed = (each for place in places for each in reversed(changes) if each.touches(place))
    if not (change := next(blamed, None)):
        return None
    if is_new and written_scores and last == "kind" and problem.startswith("is missing"):
        known = " or ".join(f"scores.{name}" for name in written_scores)
        return f"{change.text}: the job has no {table}. Use {known}, or set {key} to add it."
    return f"{change.text}: {key} {problem}"


def load_job(
    path: str | os.PathLike[str], overrides: Mapping[str, object] | Sequence[str] = ()
) -> Job:
    """Read a job file. `overrides` is like {"train.steps": 200} or ["train.steps=200"]."""
    text, document = _read_toml(path := Path(path))
    changes, written_scores = parse_overrides(overrides), list(_table(document, "scores"))
    for change in changes:
        change.apply(document)
    stated = frozenset(f"{table}.{key}" for table in document for key in _table(document, table))
    _fill_defaults(document)
    try:
        job = _validated(document)
    except RecursionError:
        raise InputError(f"{path}: a key has too many dots. No job key has over three.") from None
    except ValidationError as error:
        key, problem = explain(error)
        line = find_line(text, key)
        message = _blaming_override(key, problem, changes, written_scores)
        where = f"{path}:{line}" if line else str(path)
        raise InputError(redact(message or f"{where}: {key} {problem}")) from None
    return WrittenJob(**vars(_with_absolute_paths(job, path.parent)), stated=stated)


def as_job(job: JobOrFile) -> Job:
    return job if isinstance(job, Job) else load_job(job)


def _nested(settings: JsonDict) -> JsonDict:
    document: JsonDict = {}
    for key, value in settings.items():
        *tables, name = key.split(".")
        reduce(lambda outer, table: outer.setdefault(table, {}), tables, document)[name] = value
    return document


def job_text(job: Job) -> str:
    """Return a job file that sets every key as this job has it."""
    return tomli_w.dumps(_nested(job.flat()))


def job_from_settings(settings: JsonDict) -> Job:
    """Read what `Job.flat` returned. A key that is missing takes its default."""
    try:
        return _validated(_nested(settings))
    except ValidationError as error:
        raise InputError(" ".join(explain(error))) from None


def job_from_text(text: str, stated: Iterable[str]) -> Job:
    """Read what `job_text` wrote. Paths stay as they are, since this may be another machine."""
    return WrittenJob(**vars(_validated(tomllib.loads(text))), stated=frozenset(stated))
