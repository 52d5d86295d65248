"""The model that a job starts from: its weights with model.from, its tokenizer with either key."""

import json
import logging
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from seqcore.errors import ConfigError, InputError
from seqcore.folder import (
    PROVENANCE_FILE,
    WEIGHTS_FILE,
    ModelSettings,
    loading,
    read_settings,
    read_tokenizers,
    tokenizer_folders,
)
from seqmill.job import Job
from seqmill.loading import model_folder
from seqmill.store import Facts, Output, Store, Stored, describe
from seqmill.user_code import find_code

log = logging.getLogger(__name__)

_TRAINING_ONLY = ("dropout",)


@dataclass(frozen=True)
class Parent:
    address: str  # With an alias replaced by its version.
    tokenizers: list[Stored]
    weights: Stored | None  # None when only the tokenizer is reused.
    provenance: Facts

    @property
    def folder(self) -> Path:
        return self.tokenizers[0].path.parent

    @property
    def tags(self) -> dict[str, str]:
        if self.weights is None:
            return {"parent.tokenizer": self.address}
        return {"parent.model": self.address, "parent.weights_sha256": str(self.weights.digest)}


def _inherit(name: str, own: Any, theirs: Any, taken: list[str]) -> Any:
    """Return the job's table with the parent's values. A job may repeat them, but not differ."""
    defaults = type(own)()
    values = {key: value for key, value in asdict(theirs).items() if key not in _TRAINING_ONLY}
    for key, value in values.items():
        if (mine := getattr(own, key)) != value:
            shown = "unset" if value is None else json.dumps(value, ensure_ascii=False)
            if mine != getattr(defaults, key):
                raise ConfigError(
                    f"{name}.{key}",
                    f"is {json.dumps(mine)}, but in the model that this job starts from it is "
                    f"{shown}. Leave it out.",
                )
            taken.append(f"{name}.{key} = {shown}")
    return replace(own, **values)


def _with_settings(job: Job, settings: ModelSettings) -> Job:
    if job.model.from_ and settings.task != job.task:
        raise ConfigError("model.from", f'is a model for task = "{settings.task}"; use another')
    if not settings.tokenizer.shared and len(settings.languages) != len(job.languages):
        raise ConfigError(
            "tokenizer.from",
            f"has a vocabulary of its own for each of {' and '.join(settings.languages)}; use a "
            "model with as many languages as this job, or one with tokenizer.shared = true",
        )
    if job.model.from_ and job.model.ff == settings.network.ff_width:  # The parent's may be auto.
        job = replace(job, model=replace(job.model, ff=settings.network.ff))
    tables = ("clean", "tokenizer", "model") if job.model.from_ else ("clean", "tokenizer")
    taken: list[str] = []
    inherited = {t: _inherit(t, getattr(job, t), getattr(settings, t), taken) for t in tables}
    if taken:
        log.info("From the parent model: %s.", ", ".join(taken))
    if settings.languages != job.languages:
        languages = (" and ".join(each.languages) for each in (settings, job))
        log.warning("The parent model's languages are %s, and this job's are %s.", *languages)
    return replace(job, **inherited)


def _copy_into_store(store: Store, found: Output) -> Path:
    def copy(folder: Path) -> None:
        shutil.copytree(found.path, folder, dirs_exist_ok=True)

    key = str(found.digest)
    return (store.find("parents", key) or store.publish("parents", key, copy)).path


def adopt(job: Job, store: Store, keep: bool) -> tuple[Job, Parent | None]:
    """Return the job with its parent's settings, and the parent. Without `keep`, write nothing."""
    if not (named := job.model.from_ or job.tokenizer.from_):
        return job, None
    with model_folder(named, store) as (folder, address), loading(folder):
        settings, found = read_settings(folder), describe(folder)
        find_code(job.tokenizer.import_paths, job.python_path)
        read_tokenizers(folder, settings, trusted=job.tokenizer.import_paths)
        provenance = json.loads((folder / PROVENANCE_FILE).read_bytes())
        if job.model.from_ and found.files[WEIGHTS_FILE] != provenance["weights_sha256"]:
            raise InputError(
                f"The weights of {named} are not those it was made with. Copy it anew."
            )
        job = _with_settings(job, settings)
        tokenizers = [describe(each) for each in tokenizer_folders(folder, settings)]
        home = _copy_into_store(store, found) if keep else folder
    weights = Stored(home / WEIGHTS_FILE, found.files[WEIGHTS_FILE]) if job.model.from_ else None
    kept = [Stored(home / each.path.name, each.digest) for each in tokenizers]
    return job, Parent(address, kept, weights, provenance)
