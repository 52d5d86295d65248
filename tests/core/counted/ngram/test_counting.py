import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import counted
import oracle
from seqcore.counted.ngram.counting import ranked_ngrams

# The large id makes a window too wide for one 64-bit key.
rows = st.lists(st.lists(st.sampled_from([3, 4, 5, 300, 2**20]), max_size=9), max_size=8)


def plain(rows, order):
    counts = oracle.ngrams(rows, order, first=1, last=2)
    return sorted(((list(ids), n) for ids, n in counts.items()), key=lambda e: (-e[1], e[0]))


@given(st.lists(rows, min_size=1, max_size=4), st.integers(1, 6), st.integers(1, 7))
def test_counts_from_any_shards_and_partitions_match_a_plain_scan(shards, order, count):
    parts = counted.partitions(shards, order, count)
    for length in range(1, order + 1):
        assert list(ranked_ngrams(parts, length)) == plain(
            [r for shard in shards for r in shard], length
        )


def test_a_ranking_longer_than_one_band_is_whole_and_in_order():
    rows = (np.random.default_rng(0).zipf(1.3, (6000, 8)) % 5000 + 3).tolist()
    assert list(ranked_ngrams(counted.partitions([rows], 3, 3), 3)) == plain(rows, 3)


def test_a_word_that_is_half_of_the_text_overloads_no_partition():
    ids = np.random.default_rng(0).integers(5, 3000, (4, 1000, 20))
    ids[..., ::2] = 4
    sizes = [len(part[-1].words) for part in counted.partitions(ids.tolist(), 4, 16)]
    assert max(sizes) < 1.25 * sum(sizes) / 16
