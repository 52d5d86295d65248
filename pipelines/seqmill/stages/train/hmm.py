"""train, for a hidden Markov model: count pairs (map), add them up (reduce), and estimate."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from seqcore.base.errors import InputError
from seqcore.counted.hmm import estimation
from seqcore.inference.model_folder import WEIGHTS_FILE
from seqmill.config.job import Job
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table
from seqmill.stages.clean import Cleaned
from seqmill.stages.filter.stage import Filtered, KeptRows
from seqmill.stages.vocab import stage as vocab
from seqmill.store import Output, Stored, UnitMetadata

_LEAST_WORDS_PER_ROW = 1.1
_PAIRS = ("emissions", "transitions")


def count(folder: Path, kept: KeptRows) -> None:
    words, tags = kept.read()[1]
    tables = estimation.count_emissions(words, tags), estimation.count_transitions(tags)
    for name, table in zip(_PAIRS, tables, strict=True):
        vocab.write_counts(folder / f"{name}.arrow", table)


def _check_corpus(tags: Sequence[str], words: int, moves: int) -> None:
    """Refuse what a file gives when it is read by the wrong layout."""
    if len(tags) == 1:
        raise InputError(
            f"Every word has the tag {tags[0]!r}. Name the tags in the source's `columns`."
        )
    if words < _LEAST_WORDS_PER_ROW * (moves - words):  # A row has one move more than words.
        raise InputError(
            "Nearly every training row is a single word. For a file with one word a line and a "
            'blank line after each sentence, set the source\'s format = "tagged".'
        )


def estimate(
    folder: Path, sums: Sequence[Sequence[Stored]], vocabularies: vocab.Vocabularies
) -> UnitMetadata:
    emissions, moves = (pa.concat_tables(read_table(f.path) for f in files) for files in sums)
    model = estimation.estimate(emissions, moves, vocabularies.load()[0].vocabulary)
    _check_corpus(model.tags, *(int(each["count"].to_numpy().sum()) for each in (emissions, moves)))
    model.save(folder / WEIGHTS_FILE)
    return {"tags": len(model.tags), "word_classes": len(model.classes)}


COUNT = Step("train.count", 1, count)
ADD_UP = Step("train.sum", 1, vocab.add_up)
ESTIMATE = Step("train.hmm", 1, estimate)


def run(
    job: Job, runner: Runner, cleaned: Cleaned, filtered: Filtered, vocabularies: vocab.Vocabularies
) -> Output:
    counted = runner.map(COUNT, [{"kept": kept} for kept in filtered.kept], cleaned.origins)
    files = ([each.file(f"{name}.arrow") for each in counted] for name in _PAIRS)
    sums = [vocab.reduce_counts(job, runner, cleaned, ADD_UP, each) for each in files]
    return runner.one(ESTIMATE, sums=sums, vocabularies=vocabularies)
