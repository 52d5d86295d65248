"""Takes a job's parent: the model whose weights, or only whose tokenizer, it starts from."""

import json
import logging
from dataclasses import asdict, replace
from typing import Any

from seqcore.base.errors import ConfigError
from seqcore.base.wording import either
from seqcore.inference.model_folder import (
    UNKNOWN_LANGUAGE,
    WEIGHTS_FILE,
    ModelSettings,
    is_exported,
    loading,
    published_origin,
    read_processor,
    read_provenance,
    read_settings,
    tokenizer_folder,
    tokenizer_folders,
)
from seqcore.models.families import PUBLISHED
from seqcore.tasks import TASKS, tasks_where
from seqcore.text.directions import in_words
from seqcore.tokenizers.growth import spells_everything
from seqcore.tokenizers.interface import Tokenizer
from seqcore.tokenizers.published.abilities import Abilities
from seqcore.tokenizers.published.library import PublishedParts
from seqcore.tokenizers.published.tokenizer import parts_of
from seqcore.tokenizers.wordwise import WordwiseTokenizer
from seqmill.base.json_values import JsonDict
from seqmill.config.job import Job
from seqmill.engine.user_code import find_code
from seqmill.stages.filter.earlier_models import EarlierModel
from seqmill.stages.input_models import LANGUAGE_TAGS, NEEDS_CODES, SPELLS_EVERYTHING, InputModels
from seqmill.stages.vocab.learning import MAPPING
from seqmill.store import Store, StoredPath, UnitMetadata, hash_folder
from seqmill.tracking.hub import CheckConfig
from seqmill.tracking.model_folders import model_folder

log = logging.getLogger(__name__)

_TRAINING_ONLY = ("dropout", "lora")  # Keys that a job does not inherit from its parent.


def _inherit(job: Job, name: str, parent_table: Any, changes: list[str]) -> Any:
    """Return the job's table with the parent's values. A job may repeat them, but not differ."""
    own = getattr(job, name)
    defaults = type(own)()
    values = {
        k: v for k, v in asdict(parent_table).items() if k not in _TRAINING_ONLY and hasattr(own, k)
    }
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
        others = tasks_where(lambda other: other.starts_from_any_encoder)
        tasks = either(list(dict.fromkeys((settings.task, *others))))
        raise ConfigError(
            "model.from", f'is a model for task = "{settings.task}"; it can start task = {tasks}'
        )


def _check_own_parent(job: Job) -> None:
    for key in ("lora", "prompt"):
        if getattr(job.model, key):
            raise ConfigError(f"model.{key}", "is for a published model, and model.from is not one")


def _inherit_settings(job: Job, settings: ModelSettings) -> Job:
    if job.model.from_ and not settings.is_published:
        _check_task(job, settings)
        _check_own_parent(job)
    # Other tasks take only a translator's encoder, and with it the tokenizer of its first side.
    if job.model.from_ and not job.task_spec.translates:
        settings = replace(settings, tokenizer=replace(settings.tokenizer, shared=True))
    if not settings.tokenizer.shared and len(settings.languages) != len(
        job.resolved_directions.languages
    ):
        raise ConfigError(
            "tokenizer.from",
            f"has a vocabulary of its own for each of {' and '.join(settings.languages)}; use a "
            "model with as many languages as this job, or one with tokenizer.shared = true",
        )
    # The job may state a width or a depth that the parent left to its default.
    if job.model.from_ and job.model.ff == settings.network.ff_width:
        job = replace(job, model=replace(job.model, ff=settings.network.ff))
    if job.model.from_ and job.model.decoder_layers == settings.network.decoder_depth:
        job = replace(job, model=replace(job.model, decoder_layers=settings.network.decoder_layers))
    if settings.directions:
        own_tokenizer = settings.tokenizer.for_languages(settings.languages, job.languages)
        settings = replace(settings, tokenizer=own_tokenizer)
    tables = ["tokenizer", "model"] if job.model.from_ else ["tokenizer"]
    # A model that is as it was published has no languages, and no cleaning to keep to.
    is_trained = not settings.is_published or UNKNOWN_LANGUAGE not in settings.languages
    tables = ["clean", *tables] if is_trained else tables
    changes: list[str] = []
    inherited = {t: _inherit(job, t, getattr(settings, t), changes) for t in tables}
    if changes and not settings.is_published:
        log.info("From the parent model: %s.", ", ".join(changes))
    own, parents = job.resolved_directions, settings.languages
    shares_direction = not set(own.all).isdisjoint(settings.all_directions)
    is_match = shares_direction if job.task_spec.translates else own.languages[0] in parents
    if not is_match and UNKNOWN_LANGUAGE not in parents:
        if job.task_spec.translates:
            names = in_words(settings.all_directions), in_words(own.all)
        else:
            names = " and ".join(parents), " and ".join(own.languages)
        log.warning("The parent model is for %s, and this job is for %s.", *names)
    job = replace(job, **inherited)
    job.check_family()
    return job


def _inherit_published(job: Job, settings: ModelSettings, parts: PublishedParts) -> Job:
    # A job may call the kinds by the architecture's name, such as "bert".
    for name in ("tokenizer", "model") if job.model.from_ else ("tokenizer",):
        if (table := getattr(job, name)).kind == parts.config.model_type:
            job = replace(job, **{name: replace(table, kind=PUBLISHED)})
    if not job.model.from_:
        return _inherit_settings(job, settings)
    from seqmill.workflows.input_models.published_parent import check_task, with_published_defaults

    check_task(job, parts)
    return with_published_defaults(_inherit_settings(job, settings), settings, parts)


def _metadata(job: Job, tokenizer: Tokenizer) -> UnitMetadata:
    """Return what the vocab stage needs to know of a parent's tokenizer without loading it."""
    metadata: UnitMetadata = {SPELLS_EVERYTHING: spells_everything(tokenizer)}
    if isinstance(tokenizer, WordwiseTokenizer):
        tags = list(tokenizer.vocabulary.language_tags)
        return metadata | {MAPPING: tokenizer.mapping_digest(), LANGUAGE_TAGS: tags}
    is_directed = job.model.is_published and job.task_spec.translates
    directions = job.resolved_directions.all if is_directed else ()
    missing = map(Abilities(parts_of(tokenizer)).missing_codes, directions)
    return metadata | {NEEDS_CODES: any(missing)}


def _tags(job: Job, address: str, weights: str, provenance: JsonDict) -> dict[str, str]:
    if not job.model.from_:
        return {"parent.tokenizer": address}
    tags = {"parent.model": address, "parent.weights_sha256": weights}
    licence = published_origin(provenance).get("licence")
    return tags | {"parent.licence": licence} if licence else tags


def take_parent(
    job: Job, named: str, store: Store, keep: bool, check: CheckConfig | None
) -> tuple[Job, InputModels]:
    with model_folder(named, store, check) as (folder, address), loading(named):
        settings = read_settings(folder)
        if job.model.from_ and is_exported(folder):
            raise ConfigError("model.from", "is an export; name the model that it was made from")
        find_code(job.tokenizer.import_paths, job.python_path, job.python_files)
        # Loading the tokenizers checks them, which needs the user's code found above.
        processor = read_processor(folder, settings, trusted=job.tokenizer.import_paths)
        if settings.is_published:
            job = _inherit_published(job, settings, parts_of(processor.tokenizers[0]))
        else:
            job = _inherit_settings(job, settings)
        if check and settings.is_published:
            check(tokenizer_folder(folder))
        # A causal model does both of its tasks with the same head.
        is_causal = settings.is_published and not settings.network.bidirectional
        parent_task = job.task if is_causal else settings.task
        provenance, local = read_provenance(folder), hash_folder(folder)
        learnt = tokenizer_folders(folder, settings)[: 1 if job.tokenizer.shared else None]
        stored = store.keep(local) if keep else local
        trained = EarlierModel.read(f"{address} (the parent)", folder, stored)
    models = InputModels(
        folders=[stored],
        tokenizers=[
            replace(stored.folder(each.name), metadata=_metadata(job, tokenizer))
            for each, tokenizer in zip(learnt, processor.tokenizers, strict=False)
        ],
        provenance={"gave_weights": bool(job.model.from_), **provenance},
        tags=_tags(job, address, local.files.get(WEIGHTS_FILE, ""), provenance),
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
    return job, replace(models, weights=weights, parent=trained, parent_task=parent_task)
