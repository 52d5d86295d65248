"""Fetches and checks the models that a job takes weights, tokenizers, vectors or text from."""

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
from seqmill.config.data import SourceTranslation
from seqmill.config.job import Job
from seqmill.engine.user_code import find_code
from seqmill.stages.filter.earlier_models import EarlierModel
from seqmill.stages.input_models import InputModels
from seqmill.stages.translate import InputTranslator
from seqmill.stages.vocab.learning import MAPPING
from seqmill.store import Store, StoredPath, hash_folder
from seqmill.tracking.model_folders import model_folder, parent_folder

log = logging.getLogger(__name__)

_TRAINING_ONLY = ("dropout",)  # Keys that a job does not inherit from its parent.


def _inherit(job: Job, name: str, parent_table: Any, changes: list[str]) -> Any:
    """Return the job's table with the parent's values. A job may repeat them, but not differ."""
    own = getattr(job, name)
    defaults = type(own)()
    values = {k: v for k, v in asdict(parent_table).items() if k not in _TRAINING_ONLY}
    for key, value in values.items():
        if (own_value := getattr(own, key)) != value:
            shown = "unset" if value is None else json.dumps(value, ensure_ascii=False)
            if own_value != getattr(defaults, key) or job.states(f"{name}.{key}"):
                raise ConfigError(
                    f"{name}.{key}",
                    f"is {json.dumps(own_value)}, but in the model that this job starts from it "
                    f"is {shown}. Leave it out.",
                )
            changes.append(f"{name}.{key} = {shown}")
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


def _inherit_settings(job: Job, settings: ModelSettings) -> Job:
    if job.model.from_:
        _check_task(job, settings)
    # Other tasks take only a translator's encoder, and with it the tokenizer of its first side.
    if job.model.from_ and not job.task_spec.translates:
        settings = replace(settings, tokenizer=replace(settings.tokenizer, shared=True))
    if not settings.tokenizer.shared and len(settings.languages) != len(job.languages):
        raise ConfigError(
            "tokenizer.from",
            f"has a vocabulary of its own for each of {' and '.join(settings.languages)}; use a "
            "model with as many languages as this job, or one with tokenizer.shared = true",
        )
    # The job may state a width that the parent left to its default.
    if job.model.from_ and job.model.ff == settings.network.ff_width:
        job = replace(job, model=replace(job.model, ff=settings.network.ff))
    tables = ("clean", "tokenizer", "model") if job.model.from_ else ("clean", "tokenizer")
    changes: list[str] = []
    inherited = {t: _inherit(job, t, getattr(settings, t), changes) for t in tables}
    if changes:
        log.info("From the parent model: %s.", ", ".join(changes))
    own, parents = job.languages, settings.languages
    is_match = own == parents if job.task_spec.translates else own[0] in parents
    if not is_match and parents != (UNKNOWN_LANGUAGE,):
        names = " and ".join(parents), " and ".join(own)
        log.warning("The parent model's languages are %s, and this job's are %s.", *names)
    job = replace(job, **inherited)
    job.check_family()
    return job


def _take_parent(job: Job, named: str, store: Store, keep: bool) -> tuple[Job, InputModels]:
    with parent_folder(named, store) as (folder, address), loading(folder):
        settings, local = read_settings(folder), hash_folder(folder)
        if job.model.from_ and is_exported(folder):
            raise ConfigError("model.from", "is an export; name the model that it was made from")
        find_code(job.tokenizer.import_paths, job.python_path, job.python_files)
        # Loading the tokenizers checks them, which needs the user's code found above.
        processor = read_processor(folder, settings, trusted=job.tokenizer.import_paths)
        provenance = read_provenance(folder)
        job = _inherit_settings(job, settings)
        learnt = tokenizer_folders(folder, settings)[: 1 if job.tokenizer.shared else None]
        stored = store.keep(local) if keep else local
        trained = EarlierModel.read(f"the parent, {address}", folder, stored)
    models = InputModels(
        folders=[stored],
        tokenizers=[
            replace(stored.folder(each.name), metadata={MAPPING: tokenizer.mapping_digest()})
            for each, tokenizer in zip(learnt, processor.tokenizers, strict=False)
        ],
        provenance={"gave_weights": bool(job.model.from_), **provenance},
        tags={"parent.tokenizer": address},
        addresses={named: address},
    )
    if not job.model.from_:
        return job, models
    if named.startswith(f"models:/{job.name}@"):
        log.warning(
            "model.from is an alias of this job's own model, now %s. Once a run takes that alias, "
            "the same command trains again, from its own result. Name a version to avoid that.",
            address,
        )
    weights = StoredPath(stored.where, local.files[WEIGHTS_FILE])
    tags = {"parent.model": address, "parent.weights_sha256": str(weights.digest)}
    return job, replace(models, weights=weights, parent=trained, tags=tags)


def _with_vectors(
    job: Job, models: InputModels, named: str, store: Store, keep: bool
) -> InputModels:
    with model_folder(named, store) as (folder, address), loading(folder):
        settings, local = read_settings(folder), hash_folder(folder)
        if not TASKS[settings.task].learns_word_vectors:
            raise ConfigError("model.vectors", 'must be a model for task = "embed"')
        if (width := settings.network.dim) != job.model.embedding_width:
            key = "embedding" if job.model.has_free_input else "dim"
            raise ConfigError(
                "model.vectors", f"has {width} numbers a word; set model.{key} = {width}"
            )
        provenance = read_provenance(folder)
        stored = store.keep(local) if keep else local
    return replace(
        models,
        folders=[*models.folders, stored],
        vectors=stored,
        provenance=models.provenance | {"vectors": provenance},
        tags=models.tags | {"parent.vectors": address},
        addresses=models.addresses | {named: address},
    )


def take_translator(
    named: str, store: Store, keep: bool, trusted: Sequence[str] = ()
) -> tuple[InputTranslator, str]:
    """Return the translator, and an address for it that has a version in place of any alias."""
    with model_folder(named, store) as (folder, address), loading(folder):
        settings, local = read_settings(folder), hash_folder(folder)
        if not TASKS[settings.task].translates:
            raise InputError(f'{named} is a model for task = "{settings.task}". Name a translator.')
        read_processor(folder, settings, trusted)
        provenance = read_provenance(folder)
        return InputTranslator(store.keep(local) if keep else local, settings, provenance), address


def _with_language(
    job: Job, request: SourceTranslation, settings: ModelSettings, key: str
) -> SourceTranslation:
    """Return a source's `translate` table with the language that the translator reads."""
    if settings.tokenizer.import_paths not in ((), job.tokenizer.import_paths):
        raise ConfigError(f"{key}.model", "has a custom tokenizer that is not this job's")
    for order in (job.languages, job.languages[::-1]):
        is_match = all(map(closeness, order, settings.languages)) or order == settings.languages
        if is_match and request.language in (None, order[0]):
            return replace(request, language=order[0])
    if not request.language or set(settings.languages) == set(job.languages):
        raise ConfigError(
            f"{key}.model",
            f"translates {' to '.join(settings.languages)}, which does not fit this source in a "
            f"job for {' and '.join(job.languages)}. If only the names differ, set `language`.",
        )
    return request


def _with_translators(
    job: Job, models: InputModels, store: Store, keep: bool
) -> tuple[Job, InputModels]:
    sources, trusted = list(job.data.train), job.tokenizer.import_paths
    translators, tags, addresses = {}, dict(models.tags), dict(models.addresses)
    find_code(trusted, job.python_path, job.python_files)
    for index, source in enumerate(sources):
        if request := source.translate:
            translator, address = take_translator(request.model, store, keep, trusted)
            translators[request.model] = translator
            tags[f"data.train.{index}.translator"] = addresses[request.model] = address
            key = f"data.train[{index}].translate"
            request = _with_language(job, request, translator.settings, key)
            sources[index] = replace(source, translate=request)
    holds_out = job.data.holdout != 0 and not (job.data.valid and job.data.test)
    if holds_out and all(source.translate for source in sources):
        log.warning("A model wrote one side of every source, and so of the held-out rows too.")
    folders = [*models.folders, *(each.folder for each in translators.values())]
    models = replace(
        models, folders=folders, translators=translators, tags=tags, addresses=addresses
    )
    return replace(job, data=replace(job.data, train=tuple(sources))), models


def resolve_input_models(job: Job, store: Store, keep: bool) -> tuple[Job, InputModels]:
    """Return the job with its parent's settings, and its input models.

    With `keep`, their folders are copied into the store. Without it, nothing is written.
    """
    models = InputModels()
    if named := job.model.from_ or job.tokenizer.from_:
        job, models = _take_parent(job, named, store, keep)
    if job.model.vectors:
        models = _with_vectors(job, models, job.model.vectors, store, keep)
    if any(source.translate for source in job.data.train):
        job, models = _with_translators(job, models, store, keep)
    return job, models
