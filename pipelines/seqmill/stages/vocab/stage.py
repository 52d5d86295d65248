"""The vocab stage's flow: learns tokenizers from the rows' token counts, or grows a parent's."""

from dataclasses import dataclass, replace

from seqcore.tasks.spec import TAGS
from seqcore.tokenizers.config import DEFAULT_SUBWORDS, TokenizerConfig
from seqcore.training.mixing import temperature_weights
from seqmill.config.job import Job
from seqmill.engine.exchange import numbered_file
from seqmill.engine.runner import Runner
from seqmill.engine.stage import Stage
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.filter.results import Filtered
from seqmill.stages.filter.row_counts import kept_rows
from seqmill.stages.input_models import LANGUAGE_TAGS, InputModels
from seqmill.stages.job_code import JobCode
from seqmill.stages.vocab import growth, labels
from seqmill.stages.vocab.code_slots import room_for_slots, with_code_slots
from seqmill.stages.vocab.counts import CODED_ROWS, CountSteps, Masking, TokenCounts
from seqmill.stages.vocab.language_tags import missing_tags, with_tags
from seqmill.stages.vocab.learning import learn_each
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import StoredFolder

STEPS = CountSteps.named("vocab")
# For the vocabulary, a language's share goes with its rows to the power of 0.3, as in XLM-R.
_TEMPERATURE = 1 / 0.3


@dataclass(frozen=True)
class VocabSettings:
    tokenizer: TokenizerConfig
    label_side: str | None  # Only a network needs a vocabulary of labels.
    partitions: int | None
    may_grow: bool  # `tokenizer.from` asks for a parent's tokenizer exactly as it is.
    takes_tags: bool
    learns_codes: bool

    @classmethod
    def of(cls, job: Job) -> "VocabSettings":
        label_side = job.label_side if job.model.is_network else None
        tokenizer, may_grow = job.model_settings.tokenizer, not job.tokenizer.from_
        takes_tags = job.task_spec.translates and not tokenizer.is_published
        return cls(
            tokenizer, label_side, job.data.partitions, may_grow, takes_tags, job.learns_codes
        )


def _language_weights(cleaned: Cleaned, filtered: Filtered) -> list[float]:
    directions, rows = cleaned.directions, [0] * len(cleaned.directions.languages)
    for shard, count in zip(cleaned.training, kept_rows(filtered), strict=True):
        for place in directions.places(shard.pair):
            rows[place] += count
    return temperature_weights(rows, _TEMPERATURE)


def _count(
    runner: Runner, unlearnt: Vocabularies, cleaned: Cleaned, filtered: Filtered, masks: bool
) -> list[StoredFolder]:
    directions, config, calls = cleaned.directions, unlearnt.config, []
    masking = Masking(config.plain_words, not config.learns_pieces and config.kind != "char")
    for shard, kept in zip(cleaned.training, filtered.kept, strict=True):
        places = directions.places(shard.pair)
        call = {"kept": kept, "splittings": unlearnt.at(places).splittings, "code": unlearnt.code}
        call |= {"masking": masking} if masks else {}
        calls.append(call | {"places": places} if len(directions.languages) > 2 else call)
    return runner.map(STEPS.count, calls, cleaned.origins)


def _without_room_for(config: TokenizerConfig, added: int) -> TokenizerConfig:
    size = config.size or (DEFAULT_SUBWORDS if config.learns_pieces else None)
    return replace(config, size=size - added) if size and added else config


def run(
    runner: Runner,
    settings: VocabSettings,
    cleaned: Cleaned,
    filtered: Filtered,
    models: InputModels,
    code: JobCode,
) -> tuple[Vocabularies, TokenCounts | growth.Growth]:
    config, directions, label_file = settings.tokenizer, cleaned.directions, None
    if settings.label_side:
        label_file = labels.run(runner, cleaned, filtered, settings.label_side == TAGS)
    splittings = config.splittings(directions.languages)
    start = Vocabularies(config, splittings, code.tokenizer, models.tokenizers, label_file)
    inherited = [tag for each in models.tokenizers for tag in each.metadata.get(LANGUAGE_TAGS, ())]
    tags = missing_tags(directions, inherited) if settings.takes_tags else []
    if models.tokenizers:
        grown, report = growth.run(runner, start, cleaned, filtered.kept, settings.may_grow)
        return with_tags(runner, grown, tags), report
    counted = _count(runner, start, cleaned, filtered, settings.learns_codes)
    has_codes = any(unit.metadata.get(CODED_ROWS) for unit in counted)
    partitions = STEPS.by_partition(runner, counted, settings.partitions)
    sides = list(range(len(directions.languages)))
    groups = [sides] if config.shared else [[side] for side in sides]
    weights = _language_weights(cleaned, filtered) if len(sides) > 2 else ()
    sums = STEPS.sums(runner, partitions, groups, weights)
    corpora = [[unit.file(numbered_file(index)) for unit in sums] for index in range(len(groups))]
    added = len(tags) + room_for_slots(config) * has_codes
    vocabularies = replace(
        start, learnt=learn_each(runner, _without_room_for(config, added), corpora)
    )
    if has_codes:
        vocabularies = with_code_slots(runner, vocabularies)
    # The corpus's statistics are of its own words, so they cannot reuse counts without the codes.
    counts = TokenCounts(filtered.kept, () if has_codes else splittings, partitions)
    return with_tags(runner, vocabularies, tags), counts


STAGE = Stage(
    follows=("filter",),
    settings=VocabSettings.of,
    inputs=lambda got: (got[Cleaned], got[Filtered], got[InputModels], got[JobCode]),
    run=run,
    keys=("tokenizer.", "data.partitions", "directions", "train.code_rate"),
)
