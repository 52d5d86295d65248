"""Dividing a list of files into groups of neighbours, so that an edit regroups only a few."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
import xxhash

T = TypeVar("T")


def group_by_hash(
    items: Sequence[T],
    keys: Sequence[str],
    sizes: Sequence[Sequence[int]],
    limits: Sequence[int],
) -> Iterator[Sequence[T]]:
    """Yield groups, in order, whose sizes add up to no more than `limits`, or that have one item.

    A group that is too large is split before the item whose key has the lowest hash. Whether an
    item starts a group thus depends only on the items around it, and not on its position.

    sizes: (items, limits).
    """
    if not items:
        return
    hashes = np.array(
        [xxhash.xxh3_64_intdigest(key.encode(errors="replace")) for key in keys], "u8"
    )
    totals = np.cumsum([[0] * len(limits), *sizes], axis=0)
    pending = [(0, len(items))]
    while pending:
        start, stop = pending.pop()
        if stop - start == 1 or (totals[stop] - totals[start] <= limits).all():
            yield items[start:stop]
            continue
        candidates = hashes[start + 1 : stop]
        lowest = np.flatnonzero(candidates == candidates.min())
        cut = start + 1 + int(lowest[len(lowest) // 2])  # Copies of one file are split in half.
        pending += [(cut, stop), (start, cut)]
