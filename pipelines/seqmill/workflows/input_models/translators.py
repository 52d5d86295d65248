"""Fetches the translators that write a source's missing side or score rows, and checks them."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from seqcore.backends.direction import WantedDirection, can_be_directed, directed
from seqcore.base.errors import ConfigError, InputError, UnusableModelError
from seqcore.base.importing import require_extra
from seqcore.inference.model_folder import (
    is_exported,
    loading,
    read_processor,
    read_provenance,
    read_settings,
)
from seqcore.tasks import TASKS
from seqcore.text.directions import Direction, in_words
from seqcore.text.languages import best_fits
from seqmill.config.data import Source
from seqmill.config.job import Job
from seqmill.engine.user_code import find_code
from seqmill.stages.input_models import InputModels
from seqmill.stages.translate import InputTranslator
from seqmill.store import Store, hash_folder
from seqmill.tracking.hub import CheckConfig
from seqmill.tracking.model_folders import model_folder

log = logging.getLogger(__name__)


def take_translator(
    named: str,
    store: Store,
    keep: bool,
    direction: WantedDirection | None = None,
    candidates: Sequence[Direction] = (),
    trusted: Sequence[str] = (),
    check: CheckConfig | None = None,
) -> tuple[InputTranslator, str]:
    """Return the translator, and an address for it that has a version in place of any alias.

    Every model must have `direction`. Those of the `candidates` that it has become its `ways`.
    """
    with model_folder(named, store, check) as (folder, address), loading(named):
        stored_settings = read_settings(folder)
        has_choice = can_be_directed(stored_settings) or bool(stored_settings.directions)
        able, errors = list[Direction](), list[UnusableModelError]()
        for each in candidates:
            try:
                directed(stored_settings, folder, WantedDirection(*each))
                able.append(each)
            except UnusableModelError as error:
                errors.append(error)
        if has_choice and candidates:
            if not able:
                raise errors[0]
            direction = WantedDirection(*able[0])
        settings = directed(stored_settings, folder, direction)
        if not TASKS[settings.task].translates:
            raise InputError(f'{named} is a model for task = "{settings.task}". Name a translator.')
        if is_exported(folder):
            require_extra("ctranslate2", "ctranslate2")
        read_processor(folder, settings, trusted)
        provenance, local = read_provenance(folder), hash_folder(folder)
        stored = store.keep(local) if keep else local
    if settings.directions:  # However the user names a direction, its units have one key.
        direction = WantedDirection(*settings.row_languages)
    ways = {each: WantedDirection(*each) if has_choice else None for each in able}
    translator = InputTranslator(stored, settings, provenance, direction if has_choice else None)
    return replace(translator, ways=ways), address


def _possible_ways(job: Job, source: Source) -> list[Direction]:
    """Return the directions in which a model could write the source's missing side."""
    assert source.translate
    named, directions = source.languages or (), job.resolved_directions.all
    given = source.translate.language or (named[0] if len(named) == 1 else None)
    wanted = [named] if len(named) == 2 else directions
    return [*dict.fromkeys(w for x in wanted for w in (x, x[::-1]) if given in (None, w[0]))]


def _require_jobs_tokenizer(job: Job, key: str, translator: InputTranslator) -> None:
    if translator.settings.tokenizer.import_paths not in ((), job.tokenizer.import_paths):
        raise ConfigError(key, "has a custom tokenizer that is not this job's")


def _fitted_to_job(
    job: Job, source: Source, translator: InputTranslator, key: str
) -> tuple[Source, InputTranslator]:
    """Return the source with the language that is read, and the model's `ways` by job direction."""
    request, settings, own = source.translate, translator.settings, job.resolved_directions
    assert request
    _require_jobs_tokenizer(job, f"{key}.model", translator)
    ways, possible = dict(translator.ways), _possible_ways(job, source)
    # A model may have other names for the languages, if the source says which one it reads.
    has_other_names = not all(best_fits(each, job.languages) for each in settings.languages)
    if not ways and len(possible) == 1 and has_other_names:
        ways = {possible[0]: None}
    if not ways:
        raise ConfigError(
            f"{key}.model",
            f"translates {' to '.join(settings.languages)}, which does not fit this source in a "
            f"job for {' and '.join(own.languages)}. If only the names differ, set `language`.",
        )
    if len(read := {way[0] for way in ways}) > 1:
        raise ConfigError(
            f"{key}.model", "translates both ways. Set `language` to that of the source."
        )
    wanted = [source.languages] if source.languages in own.all else own.all
    # Back-translation comes first, since it leaves the real text as the target.
    backward = {way[::-1]: each for way, each in ways.items() if way[::-1] in wanted}
    source = replace(source, translate=replace(request, language=read.pop()))
    return source, replace(translator, ways=backward or ways)


def with_translators(
    job: Job, models: InputModels, store: Store, keep: bool, check: CheckConfig | None
) -> tuple[Job, InputModels]:
    sources, trusted = list(job.data.train), job.tokenizer.import_paths
    translators, tags, addresses = {}, dict(models.tags), dict(models.addresses)
    find_code(trusted, job.python_path, job.python_files)
    for index, source in enumerate(sources):
        if request := source.translate:
            key, ways = f"data.train[{index}].translate", _possible_ways(job, source)
            if not ways:
                raise ConfigError(key, "is for a language that none of the job's directions has")
            translator, address = take_translator(
                request.model, store, keep, None, ways, trusted, check
            )
            tags[f"data.train.{index}.translator"] = addresses[request.model] = address
            sources[index], translators[index] = _fitted_to_job(job, source, translator, key)
    holds_out = job.data.holdout != 0 and not (job.data.valid and job.data.test)
    if holds_out and all(source.translate for source in sources):
        log.warning("A model wrote one side of every source, and so of the held-out rows too.")
    folders = [*models.folders, *(each.folder for each in translators.values())]
    models = replace(
        models, folders=folders, translators=translators, tags=tags, addresses=addresses
    )
    return replace(job, data=replace(job.data, train=tuple(sources))), models


def checked_for_scoring(job: Job, key: str, translator: InputTranslator) -> InputTranslator:
    """Check that the model can read each of the job's pairs, in one direction or the other."""
    settings, pairs = translator.settings, job.resolved_directions.by_pair
    _require_jobs_tokenizer(job, key, translator)
    if lacking := [x for x in pairs if translator.ways.keys().isdisjoint([x, x[::-1]])]:
        known = in_words(settings.all_directions)
        raise ConfigError(key, f"translates {known}, and the job has {in_words(lacking)}")
    return translator
