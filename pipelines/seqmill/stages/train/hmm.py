"""The train stage of a hidden Markov model: counts pairs, sums them, and estimates the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from seqcore.base.errors import InputError
from seqcore.counted.hmm import estimation
from seqcore.inference.model_folder import WEIGHTS_FILE, ModelSettings
from seqmill.engine.exchange import Parts, merge_down, numbered_file
from seqmill.engine.runner import Runner, Step
from seqmill.engine.stage import Stage
from seqmill.engine.tables import read_table, write_table
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.filter.results import Filtered, KeptRows
from seqmill.stages.train.result import Trained
from seqmill.stages.vocab.counts import CountSteps, write_counts
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import UnitMetadata

_LEAST_WORDS_PER_ROW = 1.1
_EMISSIONS, _TRANSITIONS = range(2)  # The numbers of the two count tables.


@dataclass(frozen=True)
class HmmSettings:
    model: ModelSettings
    partitions: int | None


def count(folder: Path, kept: KeptRows) -> UnitMetadata:
    words, tags = kept.read()[1]
    tables = estimation.count_emissions(words, tags), estimation.count_transitions(tags)
    return write_counts(folder, tables, key=estimation.first_parts)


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


def _merged(parts: Parts, vocabularies: Vocabularies) -> tuple[pa.Table, pa.Table]:
    names = numbered_file(_EMISSIONS), numbered_file(_TRANSITIONS)
    tables = ((read_table(unit / names[0]), read_table(unit / names[1])) for unit in parts.paths())
    return estimation.merge_counts(tables, vocabularies.load()[0].vocabulary)


def merge(folder: Path, parts: Parts, vocabularies: Vocabularies) -> None:
    for index, table in enumerate(_merged(parts, vocabularies)):
        write_table(folder / numbered_file(index), table)


def estimate(folder: Path, parts: Parts, vocabularies: Vocabularies) -> UnitMetadata:
    emissions, transitions = _merged(parts, vocabularies)
    model = estimation.estimate(emissions, transitions, vocabularies.load()[0].vocabulary)
    words, pairs = (int(table["count"].to_numpy().sum()) for table in (emissions, transitions))
    _check_corpus(model.tags, words, pairs)
    model.save(folder / WEIGHTS_FILE)
    return {"tags": len(model.tags), "word_classes": len(model.classes)}


STEPS = CountSteps.named("train", count)
MERGE = Step("train.merge_counts", 1, merge)
ESTIMATE = Step("train.hmm", 2, estimate)


def run(
    runner: Runner,
    settings: HmmSettings,
    cleaned: Cleaned,
    filtered: Filtered,
    vocabularies: Vocabularies,
) -> Trained:
    partitions = STEPS.count_by_partition(
        runner, filtered.kept, cleaned.origins, settings.partitions
    )
    sums = STEPS.sums(runner, partitions, [[_EMISSIONS], [_TRANSITIONS]])
    mapping = vocabularies.for_encoding()
    parts = merge_down(runner, MERGE, sums, vocabularies=mapping)
    unit = runner.one(ESTIMATE, parts=parts, vocabularies=mapping)
    return Trained(unit, settings.model, vocabularies, filtered)


STAGE = Stage(
    follows=("vocab",),
    settings=lambda job: HmmSettings(job.model_settings, job.data.partitions),
    inputs=lambda results: (results[Cleaned], results[Filtered], results[Vocabularies]),
    run=run,
    keys=("model.", "train.", "seed", "languages"),
    source_keys=("weight",),
)
