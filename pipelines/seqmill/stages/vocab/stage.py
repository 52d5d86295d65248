"""The vocab stage: counts each shard's tokens, sums them by hash partition, and ranks them."""

from dataclasses import dataclass

from seqcore.tasks.spec import TAGS
from seqcore.tokenizers.config import TokenizerConfig
from seqmill.config.job import Job
from seqmill.engine.exchange import numbered_file
from seqmill.engine.runner import Runner
from seqmill.engine.stage import Stage
from seqmill.stages.clean import Cleaned
from seqmill.stages.filter.results import Filtered
from seqmill.stages.input_models import InputModels
from seqmill.stages.job_code import JobCode
from seqmill.stages.vocab import growth, labels
from seqmill.stages.vocab.counts import CountSteps, TokenCounts
from seqmill.stages.vocab.learning import learn_each
from seqmill.stages.vocab.vocabularies import Vocabularies

STEPS = CountSteps.named("vocab")


@dataclass(frozen=True)
class VocabSettings:
    tokenizer: TokenizerConfig
    languages: tuple[str, ...]
    label_side: str | None  # Only a network needs a vocabulary of labels.
    partitions: int | None
    may_grow: bool  # `tokenizer.from` asks for a parent's tokenizer exactly as it is.

    @classmethod
    def of(cls, job: Job) -> "VocabSettings":
        label_side = job.label_side if job.model.is_network else None
        tokenizer, may_grow = job.model_settings.tokenizer, not job.tokenizer.from_
        return cls(tokenizer, job.languages, label_side, job.data.partitions, may_grow)


def run(
    runner: Runner,
    settings: VocabSettings,
    cleaned: Cleaned,
    filtered: Filtered,
    models: InputModels,
    code: JobCode,
) -> tuple[Vocabularies, TokenCounts | growth.Growth]:
    config, sides = settings.tokenizer, list(range(len(settings.languages)))
    splittings, label_file = config.splittings(settings.languages), None
    if settings.label_side:
        label_file = labels.run(runner, cleaned, filtered, settings.label_side == TAGS)
    if models.tokenizers:
        parent = Vocabularies(config, splittings, code.tokenizer, models.tokenizers, label_file)
        return growth.run(runner, parent, filtered.kept, cleaned.origins, settings.may_grow)
    shared = {"splittings": splittings, "code": code.tokenizer}
    partitions = STEPS.count_by_partition(
        runner, filtered.kept, cleaned.origins, settings.partitions, **shared
    )
    groups = [sides] if config.shared else [[side] for side in sides]
    sums = STEPS.sums(runner, partitions, groups)
    corpora = [[unit.file(numbered_file(index)) for unit in sums] for index in range(len(groups))]
    learnt = learn_each(runner, config, corpora)
    vocabularies = Vocabularies(config, splittings, code.tokenizer, learnt, label_file)
    return vocabularies, TokenCounts(filtered.kept, splittings, partitions)


STAGE = Stage(
    follows=("filter",),
    settings=VocabSettings.of,
    inputs=lambda got: (got[Cleaned], got[Filtered], got[InputModels], got[JobCode]),
    run=run,
    keys=("tokenizer.", "data.partitions"),
)
