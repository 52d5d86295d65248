from itertools import repeat

import pytest

from seqcore.base.prefetch import run_prefetched


def test_one_thread_keeps_an_iterators_order_and_passes_its_error_on():
    def updates():
        yield from (1, 2, 3)
        raise OSError("a shard is gone")

    prefetched = run_prefetched(repeat(updates().__next__), threads=1)
    assert [next(prefetched) for _ in range(3)] == [1, 2, 3]
    with pytest.raises(OSError, match="gone"):
        next(prefetched)
