"""Fetches and checks the other models that a job uses: parent, vectors, translators and scorers."""

from dataclasses import replace
from functools import partial

from seqcore.base.errors import ConfigError
from seqcore.base.importing import require_extra
from seqcore.inference.model_folder import (
    loading,
    read_provenance,
    read_settings,
)
from seqcore.tasks import TASKS
from seqmill.config.job import Job
from seqmill.engine.user_code import find_code
from seqmill.sources.glossaries import read_terms
from seqmill.stages.input_models import InputModels
from seqmill.store import Store, hash_folder
from seqmill.tracking.hub import CheckConfig
from seqmill.tracking.model_folders import model_folder
from seqmill.tracking.sentence_encoders import encoder_folder
from seqmill.workflows.input_models.parent import take_parent
from seqmill.workflows.input_models.translators import (
    checked_for_scoring,
    take_translator,
    with_translators,
)
from seqmill.workflows.model_memory import require_room_to_run, require_room_to_train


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


def _with_scorers(
    job: Job, models: InputModels, store: Store, keep: bool, check: CheckConfig | None
) -> InputModels:
    translators, encoders = {}, {}
    tags, addresses = dict(models.tags), dict(models.addresses)
    ways = [way for pair in job.resolved_directions.by_pair for way in (pair, pair[::-1])]
    for name, score in job.scores.items():
        if not (named := score.model):
            continue
        if score.kind == "translator":
            find_code(trusted := job.tokenizer.import_paths, job.python_path, job.python_files)
            model, address = take_translator(named, store, keep, None, ways, trusted, check)
            translators[name] = checked_for_scoring(job, f"scores.{name}.model", model)
        else:
            require_extra("transformers", "sentence_transformers")
            with encoder_folder(named) as (folder, address):
                local = hash_folder(folder)
                encoders[name] = store.keep(local) if keep else local
        tags[f"scores.{name}.model"] = addresses[named] = address
    return replace(
        models,
        folders=[*models.folders, *encoders.values(), *(x.folder for x in translators.values())],
        scoring_translators=translators,
        encoders=encoders,
        tags=tags,
        addresses=addresses,
    )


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
        job, models = with_translators(job, models, store, keep, can_run)
    if job.decode.glossary and job.task_spec.translates and job.model.is_network:
        terms = read_terms(job.decode.glossary, job.languages, job.resolved_directions.all)
        models = replace(models, glossary=terms)
    return job, _with_scorers(job, models, store, keep, can_run)
