"""The counts of the words that a model was trained on."""

from seqmill.engine.exchange import numbered_file
from seqmill.engine.runner import Runner
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.train.result import Trained
from seqmill.stages.vocab.counts import CountSteps, TokenCounts
from seqmill.store import StoredPath

STEPS = CountSteps.named("evaluate.word_counts")


def count_words(
    runner: Runner,
    cleaned: Cleaned,
    trained: Trained,
    tokens: TokenCounts | None,
    partitions: int | None,
) -> list[list[StoredPath]]:
    """Return, for each side, a count table for each hash partition of its words.

    `tokens` are the vocab stage's counts, which serve if its tokens are these words.
    """
    kept, splittings = trained.filtered.kept, trained.vocabularies.word_splittings
    if tokens and tokens.are_of(kept, splittings):
        ranges = tokens.partitions
    else:
        shared = {"splittings": splittings, "code": trained.vocabularies.code}
        ranges = STEPS.count_by_partition(runner, kept, cleaned.origins, partitions, **shared)
    sides = range(len(splittings))
    sums = STEPS.sums(runner, ranges, [[side] for side in sides])
    return [[unit.file(numbered_file(side)) for unit in sums] for side in sides]
