"""vocab: count each shard's tokens (map), add them up by hash partition (reduce), and rank them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from seqcore.base.hashing import hash_strings
from seqcore.inference.text_processor import TextProcessor, read_labels
from seqcore.tokenizers.config import Splitting, TokenizerConfig
from seqcore.tokenizers.learning import count_tokens, learn_tokenizer
from seqcore.tokenizers.tokenizer import Tokenizer, load_tokenizers
from seqcore.tokenizers.vocabulary import sum_counts
from seqmill.config.job import Job
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import (
    count_partitions,
    read_partition,
    read_table,
    write_for_reducers,
    write_table,
)
from seqmill.engine.user_code import UserCode
from seqmill.stages.clean import Cleaned
from seqmill.stages.filter.stage import Filtered, KeptRows
from seqmill.stages.input_models import InputModels
from seqmill.stages.vocab import labels
from seqmill.store import Output, Stored, UnitMetadata

_COUNTS = "counts.arrow"
_TOKENIZER = "tokenizer"
_ROWS_PER_PARTITION = 2_000_000


@dataclass(frozen=True)
class Vocabularies:
    """One learnt tokenizer for each side, or one that the sides share."""

    config: TokenizerConfig
    splittings: list[Splitting]
    code: UserCode | None
    learnt: list[Stored]
    labels: Stored | None = None

    @property
    def folders(self) -> list[Path]:
        return [each.path for each in self.learnt]

    @property
    def word_splittings(self) -> list[Splitting]:
        """Words are the job's own tokens, unless those are smaller than words."""
        if self.config.learns_pieces or self.config.kind == "char":
            return TokenizerConfig(kind="word").splittings(("",) * len(self.splittings))
        return self.splittings

    def load(self) -> list[Tokenizer]:
        """Return one for each side."""
        imported = self.code and self.code.activate()
        return _loaded(tuple(self.learnt), self.config, tuple(self.splittings), imported)

    def processor(self) -> TextProcessor:
        return TextProcessor(self.load(), read_labels(self.labels.path) if self.labels else ())


@lru_cache(maxsize=1)  # A worker encodes one shard after another.
def _loaded(
    learnt: tuple[Stored, ...],
    config: TokenizerConfig,
    splittings: tuple[Splitting, ...],
    code: object,
) -> list[Tokenizer]:
    return load_tokenizers([each.path for each in learnt], config, splittings)


def write_counts(path: Path, table: pa.Table) -> None:
    write_for_reducers(path, table, hash_strings(table["token"].to_pylist())[0])


def count(
    folder: Path, kept: KeptRows, splittings: Sequence[Splitting], code: UserCode | None
) -> None:
    if code:
        code.activate()
    for side, words in enumerate(kept.read()[1][: len(splittings)]):
        write_counts(folder / f"counts-{side}.arrow", count_tokens(words, splittings[side]))


def side_counts(counted: Sequence[Output], sides: Sequence[int]) -> list[Stored]:
    return [output.file(f"counts-{side}.arrow") for output in counted for side in sides]


def add_up(folder: Path, counts: Sequence[Stored], partition: int, of: int) -> None:
    parts = [read_partition(file.path, partition, of) for file in counts]
    write_table(folder / _COUNTS, sum_counts(parts))


def learn(folder: Path, partitions: Sequence[Stored], config: TokenizerConfig) -> UnitMetadata:
    tokenizer = learn_tokenizer(config, lambda: (read_table(file.path) for file in partitions))
    tokenizer.save(folder / _TOKENIZER)
    return {"size": len(tokenizer.vocabulary)}


COUNT = Step("vocab.count", 2, count)
ADD_UP = Step("vocab.sum", 1, add_up)
LEARN = Step("vocab.learn", 1, learn)


def reduce_counts(
    job: Job, runner: Runner, cleaned: Cleaned, step: Step, counts: Sequence[Stored]
) -> list[Stored]:
    """Return the partitions' sums. `step` runs `add_up`."""
    of = count_partitions(job.data.partitions, cleaned.rows, _ROWS_PER_PARTITION)
    calls = [{"counts": counts, "partition": partition, "of": of} for partition in range(of)]
    return [output.file(_COUNTS) for output in runner.map(step, calls)]


def run(
    job: Job,
    runner: Runner,
    cleaned: Cleaned,
    filtered: Filtered,
    parent: InputModels | None,
    code: UserCode | None,
) -> Vocabularies:
    config, sides = job.model_settings.tokenizer, range(len(job.languages))
    splittings = config.splittings(job.languages)
    has_labels = job.label_side and job.model.is_network
    named = labels.run(runner, cleaned, filtered, job.task == "tag") if has_labels else None
    if parent and parent.tokenizers:
        return Vocabularies(config, splittings, code, parent.tokenizers, named)
    how = {"splittings": splittings, "code": code}
    counted = runner.map(COUNT, [{"kept": kept, **how} for kept in filtered.kept], cleaned.origins)

    to_learn = []
    for group in [list(sides)] if config.shared else [[side] for side in sides]:
        partitions = reduce_counts(job, runner, cleaned, ADD_UP, side_counts(counted, group))
        to_learn.append({"partitions": partitions, "config": config})
    learnt = runner.map(LEARN, to_learn)
    return Vocabularies(
        config, splittings, code, [each.folder(_TOKENIZER) for each in learnt], named
    )
