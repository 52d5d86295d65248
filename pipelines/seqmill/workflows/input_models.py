"""Fetches and checks the models that a job takes weights, tokenizers, vectors or text from."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from seqcore.backends.direction import Direction, can_be_directed, directed
from seqcore.base.errors import ConfigError, InputError, UnusableModelError
from seqcore.inference.model_folder import (
    ModelSettings,
    loading,
    read_processor,
    read_provenance,
    read_settings,
)
from seqcore.tasks import TASKS
from seqcore.text.languages import closeness
from seqmill.config.data import SourceTranslation
from seqmill.config.job import Job
from seqmill.engine.user_code import find_code
from seqmill.stages.input_models import InputModels
from seqmill.stages.translate import InputTranslator
from seqmill.store import Store, hash_folder
from seqmill.tracking.hub import CheckConfig
from seqmill.tracking.model_folders import model_folder
from seqmill.workflows.model_memory import require_room_to_run, require_room_to_train
from seqmill.workflows.parent_model import take_parent

log = logging.getLogger(__name__)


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


def _direction_among(folder: Path, settings: ModelSettings, ways: Sequence[Direction]) -> Direction:
    """Return the one of these directions that a published model has."""
    found, errors = [], []
    for direction in ways:
        try:
            directed(settings, folder, direction)
            found.append(direction)
        except UnusableModelError as error:
            errors.append(error)
    if len(found) > 1:
        raise UnusableModelError("It translates both ways. Set `language` to that of the source.")
    if not found:
        raise errors[0]
    return found[0]


def take_translator(
    named: str,
    store: Store,
    keep: bool,
    direction: Direction | None = None,
    candidates: Sequence[Direction] = (),
    trusted: Sequence[str] = (),
    check: CheckConfig | None = None,
) -> tuple[InputTranslator, str]:
    """Return the translator, and an address for it that has a version in place of any alias.

    Every model must have `direction`. `candidates` are only for one that needs to be told its own.
    """
    with model_folder(named, store, check) as (folder, address), loading(named):
        stored_settings = read_settings(folder)
        is_open = can_be_directed(stored_settings)
        if is_open and candidates:
            direction = _direction_among(folder, stored_settings, candidates)
        settings = directed(stored_settings, folder, direction)
        if not TASKS[settings.task].translates:
            raise InputError(f'{named} is a model for task = "{settings.task}". Name a translator.')
        read_processor(folder, settings, trusted)
        provenance, local = read_provenance(folder), hash_folder(folder)
        stored = store.keep(local) if keep else local
    return InputTranslator(stored, settings, provenance, direction if is_open else None), address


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
    job: Job, models: InputModels, store: Store, keep: bool, check: CheckConfig | None
) -> tuple[Job, InputModels]:
    sources, trusted = list(job.data.train), job.tokenizer.import_paths
    translators, tags, addresses = {}, dict(models.tags), dict(models.addresses)
    find_code(trusted, job.python_path, job.python_files)
    for index, source in enumerate(sources):
        if request := source.translate:
            orders = job.languages, job.languages[::-1]
            ways = [Direction(*each) for each in orders if request.language in (None, each[0])]
            translator, address = take_translator(
                request.model, store, keep, None, ways, trusted, check
            )
            translators[index] = translator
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


def resolve_input_models(
    job: Job, store: Store, keep: bool, trains_here: bool = False
) -> tuple[Job, InputModels]:
    """Return the job with its parent's settings, and its input models.

    With `keep`, their folders are copied into the store. Without it, nothing is written. With
    `trains_here`, a published model that is too large for this machine is refused.
    """
    can_train = partial(require_room_to_train, job) if trains_here and job.model.from_ else None
    can_run = require_room_to_run if trains_here else None
    models = InputModels()
    if named := job.model.parent or job.tokenizer.from_:
        job, models = take_parent(job, named, store, keep, can_train)
    if job.model.vectors:
        models = _with_vectors(job, models, job.model.vectors, store, keep)
    if any(source.translate for source in job.data.train):
        job, models = _with_translators(job, models, store, keep, can_run)
    return job, models
