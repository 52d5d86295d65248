"""A corpus's most frequent n-grams, without counting all of them.

The sample's most frequent n-grams are the candidates, and only those are counted in every shard.
"""

from pathlib import Path

from seqcore.counted.ngram.counting import count_rows
from seqcore.counted.ngram.ranking import rank_partition, recount
from seqmill.engine.exchange import Parts, in_groups, merge_down
from seqmill.engine.runner import Runner, Step
from seqmill.stages.encode.stage import Encoded, read_ids
from seqmill.stages.evaluate.corpus_sample import CorpusSample
from seqmill.stages.ngram.top_ngrams import TOP, merge_top, merged, read_top, write_top
from seqmill.store import StoredFolder, StoredPath

_CANDIDATES = 250  # Of each side and order. A merge keeps more than this, so it drops none.


def find_candidates(folder: Path, sample: StoredFolder, orders: int) -> None:
    top = {}
    for side, rows in enumerate(read_ids(sample.path)):
        levels = count_rows(rows, orders)
        for order in range(1, orders + 1):
            top[side, order] = rank_partition(levels[:order], _CANDIDATES)
    write_top(folder, top)


def count_candidates(folder: Path, shards: Parts, candidates: StoredPath) -> None:
    listed = read_top(candidates.path)
    counted = (
        {(side, order): recount(each, sides[side]) for (side, order), each in listed.items()}
        for sides in map(read_ids, shards.paths())
    )
    write_top(folder, merged(counted))


FIND = Step("evaluate.ngram_candidates", 1, find_candidates)
COUNT = Step("evaluate.ngram_counts", 1, count_candidates)
ADD_UP = Step("evaluate.ngram_sums", 1, merge_top)


def run(runner: Runner, encoded: Encoded, sample: CorpusSample, orders: int) -> Parts:
    """Return files whose counts add up to those of the whole corpus."""
    candidates = runner.one(FIND, sample=sample.unit, orders=orders).file(TOP)
    if sample.is_whole_corpus:
        return Parts([candidates])
    calls = [
        {"shards": Parts(each), "candidates": candidates} for each in in_groups(encoded.shards)
    ]
    return merge_down(runner, ADD_UP, [unit.file(TOP) for unit in runner.map(COUNT, calls)], TOP)
