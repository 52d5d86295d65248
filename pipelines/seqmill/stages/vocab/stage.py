"""The vocab stage: counts each shard's tokens, sums them by hash partition, and ranks them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from seqcore.inference.text_processor import TextProcessor, read_labels
from seqcore.tasks.spec import TAGS
from seqcore.tokenizers.config import SplitterConfig, TokenizerConfig
from seqcore.tokenizers.splitters import DEFAULT_PUNCTUATION
from seqcore.tokenizers.tokenizer import Tokenizer, load_tokenizers
from seqmill.config.job import Job
from seqmill.engine.exchange import numbered_file
from seqmill.engine.runner import Runner
from seqmill.engine.stage import Stage
from seqmill.engine.user_code import UserCode
from seqmill.stages.clean import Cleaned
from seqmill.stages.filter.results import Filtered
from seqmill.stages.input_models import InputModels
from seqmill.stages.job_code import JobCode
from seqmill.stages.vocab import labels
from seqmill.stages.vocab.counts import CountSteps, TokenCounts
from seqmill.stages.vocab.learning import MAPPING, learn_each
from seqmill.store import StoredFolder, StoredPath

STEPS = CountSteps.named("vocab")


@dataclass(frozen=True)
class VocabSettings:
    tokenizer: TokenizerConfig
    languages: tuple[str, ...]
    label_side: str | None  # Only a network needs a vocabulary of labels.
    partitions: int | None

    @classmethod
    def of(cls, job: Job) -> "VocabSettings":
        label_side = job.label_side if job.model.is_network else None
        return cls(job.model_settings.tokenizer, job.languages, label_side, job.data.partitions)


@dataclass(frozen=True)
class Vocabularies:
    """One learnt tokenizer for each side, or one that the sides share."""

    config: TokenizerConfig
    splittings: list[SplitterConfig]
    code: UserCode | None
    learnt: Sequence[StoredFolder]
    labels: StoredPath | None = None

    @property
    def folders(self) -> list[Path]:
        return [each.path for each in self.learnt]

    @property
    def word_splittings(self) -> list[SplitterConfig]:
        """How to split into words: by the job's tokenizer, unless its tokens are smaller."""
        if self.config.learns_pieces or self.config.kind == "char":
            words = SplitterConfig("word", (DEFAULT_PUNCTUATION,), self.config.whole_words)
            return [words] * len(self.splittings)
        return self.splittings

    def for_encoding(self) -> "Vocabularies":
        """Return a copy that counts in a key only by what decides a text's ids, not by counts."""
        learnt = [
            replace(each, digest=each.metadata.get(MAPPING, each.digest)) for each in self.learnt
        ]
        return replace(self, config=replace(self.config, size=None, min_freq=1), learnt=learnt)

    def load(self) -> list[Tokenizer]:
        """Return a tokenizer for each side."""
        imported = self.code and self.code.activate()
        return _load_cached(tuple(self.learnt), self.config, tuple(self.splittings), imported)

    def processor(self) -> TextProcessor:
        return TextProcessor(self.load(), read_labels(self.labels.path) if self.labels else ())


@lru_cache(maxsize=1)  # A worker encodes many shards with the same tokenizers.
def _load_cached(
    learnt: tuple[StoredPath, ...],
    config: TokenizerConfig,
    splittings: tuple[SplitterConfig, ...],
    imported_code: object,  # Only for the cache's key. It changes when user code is reloaded.
) -> list[Tokenizer]:
    return load_tokenizers([each.path for each in learnt], config, splittings)


def run(
    runner: Runner,
    settings: VocabSettings,
    cleaned: Cleaned,
    filtered: Filtered,
    models: InputModels,
    code: JobCode,
) -> Vocabularies | tuple[Vocabularies, TokenCounts]:
    config, sides = settings.tokenizer, list(range(len(settings.languages)))
    splittings, label_file = config.splittings(settings.languages), None
    if settings.label_side:
        label_file = labels.run(runner, cleaned, filtered, settings.label_side == TAGS)
    if models.tokenizers:
        return Vocabularies(config, splittings, code.tokenizer, models.tokenizers, label_file)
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
