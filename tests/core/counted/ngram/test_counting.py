import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import counted
import oracle
from seqcore.base.ragged import Ragged
from seqcore.counted.ngram import ranking
from seqcore.counted.ngram.ranking import merge_rankings, rank_partition, recount, whole_ranking
from seqcore.counted.ngram.windows import partition_bounds, thin_sample

# The large id makes a window too wide for one 64-bit key.
rows = st.lists(st.lists(st.sampled_from([3, 4, 5, 300, 2**20]), max_size=9), max_size=8)


@given(st.lists(rows, min_size=1, max_size=4), st.integers(1, 6), st.integers(1, 7))
def test_counts_from_any_shards_and_partitions_match_a_plain_scan(shards, order, count):
    parts = counted.partitions(shards, order, count)
    for length in range(1, order + 1):
        expected = oracle.ngram_ranking([row for shard in shards for row in shard], length)
        assert merge_rankings([rank_partition(p[:length]) for p in parts]).tolist() == expected
        if length > 1:
            assert list(whole_ranking(parts, length)) == expected
            tops = [rank_partition(part[:length], limit=3) for part in parts]
            assert merge_rankings(tops, limit=3).tolist() == expected[:3]


def test_a_ranking_larger_than_its_buffers_is_whole_and_in_order(monkeypatch):
    monkeypatch.setattr(ranking, "_ROWS_IN_MEMORY", 500)
    rows = (np.random.default_rng(0).zipf(1.3, (1000, 8)) % 5000 + 3).tolist()
    assert list(whole_ranking(counted.partitions([rows], 3, 3), 3)) == oracle.ngram_ranking(rows, 3)


@given(rows, rows, st.integers(1, 6))
def test_listed_ngrams_are_counted_in_other_rows(listed_in, others, order):
    listed = np.array(oracle.ngram_ranking(listed_in, order), np.int64).reshape(-1, order + 1)
    counts = oracle.ngrams(others, order, first=1, last=2)
    expected = [[*ids, counts[tuple(ids)]] for *ids, _ in listed.tolist()]
    assert recount(listed, Ragged.from_lists(others)).tolist() == expected


def test_thinned_samples_of_similar_shards_still_cut_even_ranges():
    rng = np.random.default_rng(0)
    shards = [rng.integers(0, 2**32, rng.integers(900, 1100)) for _ in range(300)]
    keys = np.concatenate([thin_sample(each, np.ones(len(each), int), 100) for each in shards])
    bounds = [low for _, low in partition_bounds(keys, np.full(len(keys), 100), 50)]
    sizes = np.histogram(np.concatenate(shards), bounds)[0]
    assert max(sizes) < 1.5 * sizes.mean()


def test_a_word_that_is_half_of_the_text_overloads_no_partition():
    ids = np.random.default_rng(0).integers(5, 3000, (4, 1000, 20))
    ids[..., ::2] = 4
    sizes = [len(part[-1].words) for part in counted.partitions(ids.tolist(), 4, 16)]
    assert max(sizes) < 1.25 * sum(sizes) / 16
