"""What a job starts from: another model's weights, tokenizer, word vectors or translations."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from seqcore.base.errors import ConfigError, InputError
from seqcore.base.wording import either
from seqcore.inference.model_folder import (
    UNKNOWN_LANGUAGE,
    WEIGHTS_FILE,
    ModelSettings,
    is_exported,
    loading,
    read_processor,
    read_provenance,
    read_settings,
    tokenizer_folders,
)
from seqcore.tasks import TASKS
from seqcore.text.languages import closeness
from seqmill.config.data import Source
from seqmill.config.job import Job
from seqmill.engine.user_code import find_code
from seqmill.stages.filter.earlier_models import EarlierModel
from seqmill.stages.input_models import InputModels
from seqmill.stages.translate import InputTranslator
from seqmill.store import Store, Stored, describe
from seqmill.tracking.model_folders import model_folder, parent_folder

log = logging.getLogger(__name__)

_TRAINING_ONLY = ("dropout",)


def _inherit(job: Job, name: str, theirs: Any, taken: list[str]) -> Any:
    """Return the job's table with the parent's values. A job may repeat them, but not differ."""
    own = getattr(job, name)
    defaults = type(own)()
    values = {key: value for key, value in asdict(theirs).items() if key not in _TRAINING_ONLY}
    for key, value in values.items():
        if (mine := getattr(own, key)) != value:
            shown = "unset" if value is None else json.dumps(value, ensure_ascii=False)
            if mine != getattr(defaults, key) or job.states(f"{name}.{key}"):
                raise ConfigError(
                    f"{name}.{key}",
                    f"is {json.dumps(mine)}, but in the model that this job starts from it is "
                    f"{shown}. Leave it out.",
                )
            taken.append(f"{name}.{key} = {shown}")
    return replace(own, **values)


def _check_task(job: Job, settings: ModelSettings) -> None:
    if TASKS[settings.task].learns_word_vectors:
        raise ConfigError("model.from", "has word vectors; start from them with model.vectors")
    if not settings.is_network:
        raise ConfigError("model.from", "is a counted model, which has no weights to start from")
    if job.task != settings.task and not job.task_spec.starts_from_any_encoder:
        others = (name for name, spec in TASKS.items() if spec.starts_from_any_encoder)
        tasks = either(list(dict.fromkeys((settings.task, *others))))
        raise ConfigError(
            "model.from", f'is a model for task = "{settings.task}"; it can start task = {tasks}'
        )


def _with_settings(job: Job, settings: ModelSettings) -> Job:
    if job.model.from_:
        _check_task(job, settings)
    if (
        job.model.from_ and not job.task_spec.translates
    ):  # A translator's encoder reads its first side.
        settings = replace(settings, tokenizer=replace(settings.tokenizer, shared=True))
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
    inherited = {t: _inherit(job, t, getattr(settings, t), taken) for t in tables}
    if taken:
        log.info("From the parent model: %s.", ", ".join(taken))
    ours, theirs = job.languages, settings.languages
    if theirs != (UNKNOWN_LANGUAGE,) and (
        ours != theirs if job.task_spec.translates else ours[0] not in theirs
    ):
        names = (" and ".join(each) for each in (theirs, ours))
        log.warning("The parent model's languages are %s, and this job's are %s.", *names)
    job = replace(job, **inherited)
    job.check_family()
    return job


def _adopt_model(job: Job, named: str, store: Store, keep: bool) -> tuple[Job, InputModels]:
    with parent_folder(named, store) as (folder, address), loading(folder):
        settings, found = read_settings(folder), describe(folder)
        if job.model.from_ and is_exported(folder):
            raise ConfigError("model.from", "is an export; name the model that it was made from")
        find_code(job.tokenizer.import_paths, job.python_path, job.python_files)
        read_processor(folder, settings, trusted=job.tokenizer.import_paths)
        provenance = read_provenance(folder)
        job = _with_settings(job, settings)
        learnt = tokenizer_folders(folder, settings)[: 1 if job.tokenizer.shared else None]
        home = store.keep(found) if keep else found
        trained = EarlierModel.read(f"the parent, {address}", folder, home)
    parent = InputModels(
        [home],
        [home.folder(each.name) for each in learnt],
        provenance={"gave_weights": bool(job.model.from_), **provenance},
        tags={"parent.tokenizer": address},
        addresses={named: address},
    )
    if not job.model.from_:
        return job, parent
    if named.startswith(f"models:/{job.name}@"):
        log.warning(
            "model.from is an alias of this job's own model, now %s. Once a run takes that alias, "
            "the same command trains again, from its own result. Name a version to avoid that.",
            address,
        )
    weights = Stored(home.where, found.files[WEIGHTS_FILE])
    tags = {"parent.model": address, "parent.weights_sha256": str(weights.digest)}
    return job, replace(parent, weights=weights, parent=trained, tags=tags)


def _with_vectors(
    job: Job, parent: InputModels, named: str, store: Store, keep: bool
) -> InputModels:
    with model_folder(named, store) as (folder, address), loading(folder):
        settings, found = read_settings(folder), describe(folder)
        if not TASKS[settings.task].learns_word_vectors:
            raise ConfigError("model.vectors", 'must be a model for task = "embed"')
        if (width := settings.network.dim) != job.model.embedding_width:
            key = "embedding" if job.model.has_free_input else "dim"
            raise ConfigError(
                "model.vectors", f"has {width} numbers a word; set model.{key} = {width}"
            )
        provenance = read_provenance(folder)
        home = store.keep(found) if keep else found
    return replace(
        parent,
        folders=[*parent.folders, home],
        vectors=home,
        provenance=parent.provenance | {"vectors": provenance},
        tags=parent.tags | {"parent.vectors": address},
        addresses=parent.addresses | {named: address},
    )


def take_translator(
    named: str, store: Store, keep: bool, trusted: Sequence[str] = ()
) -> tuple[InputTranslator, str]:
    """Also return an address that will always mean this model."""
    with model_folder(named, store) as (folder, address), loading(folder):
        settings, found = read_settings(folder), describe(folder)
        if not TASKS[settings.task].translates:
            raise InputError(f'{named} is a model for task = "{settings.task}". Name a translator.')
        read_processor(folder, settings, trusted)
        provenance = read_provenance(folder)
        return InputTranslator(store.keep(found) if keep else found, settings, provenance), address


def _with_language(job: Job, index: int, settings: ModelSettings) -> Source:
    source, key = job.data.train[index], f"data.train[{index}].translate"
    assert source.translate is not None
    if settings.tokenizer.import_paths not in ((), job.tokenizer.import_paths):
        raise ConfigError(f"{key}.model", "has a custom tokenizer that is not this job's")
    for order in (job.languages, job.languages[::-1]):
        is_match = all(map(closeness, order, settings.languages)) or order == settings.languages
        if is_match and source.translate.language in (None, order[0]):
            return replace(source, translate=replace(source.translate, language=order[0]))
    if not source.translate.language or set(settings.languages) == set(job.languages):
        raise ConfigError(
            f"{key}.model",
            f"translates {' to '.join(settings.languages)}, which does not fit this source in a "
            f"job for {' and '.join(job.languages)}. If only the names differ, set `language`.",
        )
    return source


def _with_translators(
    job: Job, parent: InputModels, store: Store, keep: bool
) -> tuple[Job, InputModels]:
    sources, taken, tags = list(job.data.train), {}, {}
    addresses = dict(parent.addresses)
    find_code(job.tokenizer.import_paths, job.python_path, job.python_files)
    for index, source in enumerate(sources):
        if source.translate:
            named, tag = source.translate.model, f"data.train.{index}.translator"
            taken[named], tags[tag] = take_translator(
                named, store, keep, job.tokenizer.import_paths
            )
            addresses[named] = tags[tag]
            sources[index] = _with_language(job, index, taken[named].settings)
    is_all_written = all(each.translate for each in sources)
    if is_all_written and job.data.holdout != 0 and not (job.data.valid and job.data.test):
        log.warning("A model wrote one side of every source, and so of the held-out rows too.")
    folders = [*parent.folders, *(each.folder for each in taken.values())]
    parent = replace(
        parent, folders=folders, translators=taken, tags=parent.tags | tags, addresses=addresses
    )
    return replace(job, data=replace(job.data, train=tuple(sources))), parent


def resolve_input_models(job: Job, store: Store, keep: bool) -> tuple[Job, InputModels]:
    """Return the job with its parent's settings, and the parent. Without `keep`, write nothing."""
    parent = InputModels()
    if named := job.model.from_ or job.tokenizer.from_:
        job, parent = _adopt_model(job, named, store, keep)
    if job.model.vectors:
        parent = _with_vectors(job, parent, job.model.vectors, store, keep)
    if any(source.translate for source in job.data.train):
        job, parent = _with_translators(job, parent, store, keep)
    return job, parent
