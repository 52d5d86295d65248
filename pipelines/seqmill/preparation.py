"""The first half of the flow: from sources to shards and counts."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field

from seqcore.text.filters import Reason
from seqmill.job import Job
from seqmill.parent import Parent
from seqmill.promotion.champion import find_champion
from seqmill.recipe import recipe
from seqmill.result import RowCounts
from seqmill.runner import Runner
from seqmill.stages import TRANSLATE, clean, encode, holdout, max_length, ngram, translate, vocab
from seqmill.stages import filter as filtering
from seqmill.stages.earlier_models import seen_by
from seqmill.store import INPUTS, Facts, Output
from seqmill.user_code import UserCode, find_code

log = logging.getLogger(__name__)


@dataclass
class Data:
    """What the data stages made. Those that did not run leave their field empty."""

    cleaned: clean.Cleaned
    parent: Parent | None
    code: list[UserCode]
    filtered: filtering.Filtered | None = None
    vocabularies: vocab.Vocabularies | None = None
    encoded: list[Output] = field(default_factory=list)
    ngrams: list[Output] = field(default_factory=list)

    def recipe(self, job: Job) -> Facts:
        return recipe(job, self.cleaned, self.parent, self.code)


def _warn_of_selection(job: Job, rows: RowCounts) -> None:
    unselected = rows.dropped.get(Reason.OUT_OF_DOMAIN.label, 0)
    if not (job.select.share or job.select.rows) and rows.kept < unselected / 100:
        log.warning(
            "Only %d rows are kept, since few are like data.in_domain. For more, set select.share "
            "or select.rows.",
            rows.kept,
        )


def prepare_data(job: Job, parent: Parent | None, runner: Runner, stages: Collection[str]) -> Data:
    where = job.python_path, job.python_files
    rules = {path: code for path in job.filter_functions if (code := find_code([path], *where))}
    tokenizer = find_code(job.tokenizer.import_paths, *where)
    if parent and runner.usage:
        runner.usage.claim(f"{INPUTS}/{each.digest}" for each in parent.folders)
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
        champion = find_champion(job, runner) if holdout.missing_splits(job) else None
        trained = parent.trained if parent else None
        earlier = seen_by(trained, runner), seen_by(champion, runner)
        data.filtered = filtered = filtering.run(job, runner, cleaned, rules, *earlier)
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
