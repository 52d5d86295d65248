"""The train stage of a hidden Markov model: counts pairs, sums them, and estimates the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from seqcore.base.errors import InputError
from seqcore.counted.hmm import estimation
from seqcore.inference.model_folder import WEIGHTS_FILE, ModelSettings
from seqmill.engine.runner import Runner, Step
from seqmill.engine.stage import Stage
from seqmill.engine.tables import read_table
from seqmill.stages.clean import Cleaned
from seqmill.stages.filter.results import Filtered, KeptRows
from seqmill.stages.train.result import Trained
from seqmill.stages.vocab import stage as vocab
from seqmill.store import StoredPath, UnitMetadata

_LEAST_WORDS_PER_ROW = 1.1
_PAIRS = ("emissions", "transitions")


@dataclass(frozen=True)
class HmmSettings:
    model: ModelSettings
    partitions: int | None


def count(folder: Path, kept: KeptRows) -> None:
    words, tags = kept.read()[1]
    tables = estimation.count_emissions(words, tags), estimation.count_transitions(tags)
    for name, table in zip(_PAIRS, tables, strict=True):
        vocab.write_counts(folder / f"{name}.arrow", table)


def _check_corpus(tags: Sequence[str], words: int, transitions: int) -> None:
    """Refuse counts that suggest that a file was read with the wrong format or columns."""
    if len(tags) == 1:
        raise InputError(
            f"Every word has the tag {tags[0]!r}. Name the tags in the source's `columns`."
        )
    rows = transitions - words  # Each row has one more transition than it has words.
    if words < _LEAST_WORDS_PER_ROW * rows:
        raise InputError(
            "Nearly every training row is a single word. For a file with one word a line and a "
            'blank line after each sentence, set the source\'s format = "tagged".'
        )


def estimate(
    folder: Path, sums: Sequence[Sequence[StoredPath]], vocabularies: vocab.Vocabularies
) -> UnitMetadata:
    emissions, transitions = (pa.concat_tables(read_table(f.path) for f in files) for files in sums)
    model = estimation.estimate(emissions, transitions, vocabularies.load()[0].vocabulary)
    words, pairs = (int(table["count"].to_numpy().sum()) for table in (emissions, transitions))
    _check_corpus(model.tags, words, pairs)
    model.save(folder / WEIGHTS_FILE)
    return {"tags": len(model.tags), "word_classes": len(model.classes)}


COUNT = Step("train.count", 1, count)
ADD_UP = Step("train.sum", 1, vocab.add_up)
ESTIMATE = Step("train.hmm", 1, estimate)


def run(
    runner: Runner,
    settings: HmmSettings,
    cleaned: Cleaned,
    filtered: Filtered,
    vocabularies: vocab.Vocabularies,
) -> Trained:
    counted = runner.map(COUNT, [{"kept": kept} for kept in filtered.kept], cleaned.origins)
    sums, partitions = [], settings.partitions
    for name in _PAIRS:
        files = [unit.file(f"{name}.arrow") for unit in counted]
        sums.append(vocab.sum_by_partition(runner, ADD_UP, files, partitions, cleaned.rows))
    unit = runner.one(ESTIMATE, sums=sums, vocabularies=vocabularies)
    return Trained(unit, settings.model, vocabularies, filtered)


STAGE = Stage(
    follows=("vocab",),
    settings=lambda job: HmmSettings(job.model_settings, job.data.partitions),
    inputs=lambda results: (results[Cleaned], results[Filtered], results[vocab.Vocabularies]),
    run=run,
    keys=("model.", "train.", "seed", "languages"),
    source_keys=("weight",),
)
