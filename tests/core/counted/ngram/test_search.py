import numpy as np
import pytest

from seqcore.base.ragged import Ragged
from seqcore.counted.ngram import search


@pytest.mark.parametrize("is_compiled", [True, False])
def test_followers_are_found_where_a_scan_finds_them(is_compiled, monkeypatch):
    assert search.library() is not None
    if not is_compiled:
        monkeypatch.setattr(search, "library", lambda: None)
    random = np.random.default_rng(0)
    rows = [sorted(set(random.integers(40, size=n).tolist())) for n in (0, 1, 2, 3, 70, 9, 0)]
    level = Ragged.from_lists(rows)
    contexts, tokens = random.integers(len(rows), size=1000), random.integers(41, size=1000)
    expected = [
        level.offsets[row] + rows[row].index(token) if token in rows[row] else -1
        for row, token in zip(contexts, tokens, strict=True)
    ]
    found = search.find_followers(level.offsets.astype(np.uint32), level.values, contexts, tokens)
    assert found.tolist() == expected
