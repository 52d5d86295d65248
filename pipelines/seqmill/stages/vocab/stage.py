"""The vocab stage: counts each shard's tokens, sums them by hash partition, and ranks them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from seqcore.base.hashing import hash_strings
from seqcore.inference.text_processor import TextProcessor, read_labels
from seqcore.tasks.spec import TAGS
from seqcore.tokenizers.config import SplitterConfig, TokenizerConfig
from seqcore.tokenizers.learning import count_tokens, learn_tokenizer
from seqcore.tokenizers.tokenizer import Tokenizer, load_tokenizers
from seqcore.tokenizers.vocabulary import sum_counts
from seqmill.config.job import Job
from seqmill.engine.runner import Runner, Step
from seqmill.engine.stage import Stage
from seqmill.engine.tables import (
    count_partitions,
    read_partition,
    read_table,
    write_for_reducers,
    write_table,
)
from seqmill.engine.user_code import UserCode
from seqmill.stages.clean import Cleaned
from seqmill.stages.filter.results import Filtered, KeptRows
from seqmill.stages.input_models import InputModels
from seqmill.stages.job_code import JobCode
from seqmill.stages.vocab import labels
from seqmill.store import StoredFolder, StoredPath, UnitMetadata

_COUNTS = "counts.arrow"
_TOKENIZER = "tokenizer"
_ROWS_PER_PARTITION = 2_000_000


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
    learnt: list[StoredPath]
    labels: StoredPath | None = None

    @property
    def folders(self) -> list[Path]:
        return [each.path for each in self.learnt]

    @property
    def word_splittings(self) -> list[SplitterConfig]:
        """How to split into words: by the job's tokenizer, unless its tokens are smaller."""
        if self.config.learns_pieces or self.config.kind == "char":
            return TokenizerConfig(kind="word").splittings(("",) * len(self.splittings))
        return self.splittings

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


def write_counts(path: Path, table: pa.Table) -> None:
    write_for_reducers(path, table, hash_strings(table["token"].to_pylist())[0])


def count(
    folder: Path, kept: KeptRows, splittings: Sequence[SplitterConfig], code: UserCode | None
) -> None:
    if code:
        code.activate()
    for side, words in enumerate(kept.read()[1][: len(splittings)]):
        write_counts(folder / f"counts-{side}.arrow", count_tokens(words, splittings[side]))


def side_counts(counted: Sequence[StoredFolder], sides: Sequence[int]) -> list[StoredPath]:
    return [output.file(f"counts-{side}.arrow") for output in counted for side in sides]


def add_up(folder: Path, counts: Sequence[StoredPath], partition: int, of: int) -> None:
    parts = [read_partition(file.path, partition, of) for file in counts]
    write_table(folder / _COUNTS, sum_counts(parts))


def learn(folder: Path, partitions: Sequence[StoredPath], config: TokenizerConfig) -> UnitMetadata:
    tokenizer = learn_tokenizer(config, lambda: (read_table(file.path) for file in partitions))
    tokenizer.save(folder / _TOKENIZER)
    return {"size": len(tokenizer.vocabulary)}


COUNT = Step("vocab.count", 2, count)
ADD_UP = Step("vocab.sum", 1, add_up)
LEARN = Step("vocab.learn", 1, learn)


def sum_by_partition(
    runner: Runner, step: Step, counts: Sequence[StoredPath], partitions: int | None, rows: int
) -> list[StoredPath]:
    """Return a file of summed counts for each partition. `step` must be one that runs `add_up`."""
    total = count_partitions(partitions, rows, _ROWS_PER_PARTITION)
    calls = [{"counts": counts, "partition": index, "of": total} for index in range(total)]
    return [output.file(_COUNTS) for output in runner.map(step, calls)]


def run(
    runner: Runner,
    settings: VocabSettings,
    cleaned: Cleaned,
    filtered: Filtered,
    models: InputModels,
    code: JobCode,
) -> Vocabularies:
    config, sides = settings.tokenizer, range(len(settings.languages))
    splittings, label_file = config.splittings(settings.languages), None
    if settings.label_side:
        label_file = labels.run(runner, cleaned, filtered, settings.label_side == TAGS)
    if models.tokenizers:
        return Vocabularies(config, splittings, code.tokenizer, models.tokenizers, label_file)
    shared = {"splittings": splittings, "code": code.tokenizer}
    calls = [{"kept": kept, **shared} for kept in filtered.kept]
    counted = runner.map(COUNT, calls, cleaned.origins)

    to_learn = []
    for group in [list(sides)] if config.shared else [[side] for side in sides]:
        counts = side_counts(counted, group)
        sums = sum_by_partition(runner, ADD_UP, counts, settings.partitions, cleaned.rows)
        to_learn.append({"partitions": sums, "config": config})
    learnt = [unit.folder(_TOKENIZER) for unit in runner.map(LEARN, to_learn)]
    return Vocabularies(config, splittings, code.tokenizer, list(learnt), label_file)


STAGE = Stage(
    follows=("filter",),
    settings=VocabSettings.of,
    inputs=lambda got: (got[Cleaned], got[Filtered], got[InputModels], got[JobCode]),
    run=run,
    keys=("tokenizer.", "data.partitions"),
)
