from hypothesis import given
from hypothesis import strategies as st

import oracle
from seqcore.ngram.counting import count_ngrams, merge_counts
from seqcore.ragged import Ragged

# The large ids make an n-gram too wide for one 64-bit key.
rows = st.lists(st.lists(st.sampled_from([3, 4, 5, 2**20, 2**31 - 1]), max_size=9))


@given(shards=st.lists(rows, min_size=1, max_size=4), order=st.integers(1, 6))
def test_counts_from_any_shards_match_a_plain_scan(shards, order):
    merged = merge_counts([count_ngrams(Ragged.from_lists(shard), order) for shard in shards])
    expected = oracle.ngrams([row for shard in shards for row in shard], order, first=1, last=2)
    found = zip(map(tuple, merged.ids.T.tolist()), merged.counts.tolist(), strict=True)
    assert list(found) == sorted(expected.items())
