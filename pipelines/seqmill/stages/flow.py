"""The first half of the flow: from sources to shards and counts."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field

from seqcore.text.filters.config import Reason
from seqmill.config.job import Job
from seqmill.engine.runner import Runner
from seqmill.engine.user_code import UserCode, find_code
from seqmill.stages import TRANSLATE, clean, translate
from seqmill.stages.encode import max_length
from seqmill.stages.encode import stage as encode
from seqmill.stages.filter import stage as filtering
from seqmill.stages.filter.earlier_models import EarlierModels
from seqmill.stages.filter.row_counts import RowCounts
from seqmill.stages.input_models import InputModels
from seqmill.stages.job_code import JobCode
from seqmill.stages.ngram import stage as ngram
from seqmill.stages.recipe import recipe
from seqmill.stages.vocab import stage as vocab
from seqmill.store import INPUTS, Output, UnitMetadata
from seqmill.tracking.gate.champion import find_champion

log = logging.getLogger(__name__)


@dataclass
class Data:
    """What the data stages made. Those that did not run leave their field empty."""

    cleaned: clean.Cleaned
    parent: InputModels | None
    code: list[UserCode]
    filtered: filtering.Filtered | None = None
    vocabularies: vocab.Vocabularies | None = None
    encoded: list[Output] = field(default_factory=list)
    ngrams: list[Output] = field(default_factory=list)

    def recipe(self, job: Job) -> UnitMetadata:
        return recipe(job, self.cleaned, self.parent, self.code)


def _warn_of_selection(job: Job, rows: RowCounts) -> None:
    unselected = rows.dropped.get(Reason.OUT_OF_DOMAIN.label, 0)
    if not (job.select.share or job.select.rows) and rows.kept < unselected / 100:
        log.warning(
            "Only %d rows are kept, since few are like data.in_domain. For more, set select.share "
            "or select.rows.",
            rows.kept,
        )


def prepare_data(
    job: Job, parent: InputModels | None, runner: Runner, stages: Collection[str]
) -> Data:
    where = job.python_path, job.python_files
    rules = {path: code for path in job.filter_functions if (code := find_code([path], *where))}
    tokenizer = find_code(job.tokenizer.import_paths, *where)
    if parent and runner.journal:
        runner.journal.claim(f"{INPUTS}/{each.digest}" for each in parent.folders)
    has_translations = bool(parent and parent.translators)
    with runner.stage(TRANSLATE if has_translations else "clean"):
        sources, other_sides = clean.scan(job, runner), {}
        if parent and has_translations:
            other_sides = translate.run(job, runner, sources, parent, tokenizer)
    with runner.stage("clean"):
        cleaned = clean.run(job, runner, sources, other_sides)
    data = Data(cleaned, parent, [*rules.values(), *filter(None, [tokenizer])])
    if "filter" not in stages:
        return data
    with runner.stage("filter"):
        trained = parent.trained if parent else None
        earlier = EarlierModels(trained, lambda: find_champion(job, runner))
        settings, job_code = filtering.FilterSettings.of(job), JobCode(rules, tokenizer)
        data.filtered = filtered = filtering.run(runner, settings, cleaned, job_code, earlier)
    if "vocab" not in stages:
        return data
    if rows := RowCounts.of(cleaned, filtered):
        rows.require_some_kept()
        _warn_of_selection(job, rows)
    with runner.stage("vocab"):
        data.vocabularies = vocab.run(job, runner, cleaned, filtered, parent, tokenizer)
    if "encode" in stages:
        with runner.stage("encode"):
            data.encoded = encode.run(
                runner, cleaned, filtered, data.vocabularies, job.task == "tag"
            )
            data.filtered = max_length.run(job, runner, filtered, data.encoded)
    if "ngram" in stages:
        with runner.stage("ngram"):
            data.ngrams = ngram.run(job, runner, cleaned, data.encoded)
    return data
