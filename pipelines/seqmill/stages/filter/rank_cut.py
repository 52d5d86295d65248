"""Finds the worst rank that is kept, however many rows there are and however they tie.

A merge tree counts the ranks by their highest bits, which shows the range that holds the cut. More
trees count within that range by the lower bits, as in a radix selection.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqmill.config.tables import SelectConfig
from seqmill.engine.exchange import Parts, merge_down
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, write_table
from seqmill.store import StoredPath

_COUNTS, _CUT = "counts.arrow", "cut.txt"
_BITS_PER_PASS = 17  # No pass counts many more than 2**17 values.


def read_cut(file: StoredPath) -> int:
    return int(file.path.read_text())


def _read_counts(parts: Parts) -> tuple[np.ndarray, np.ndarray]:
    """Return ranks, and how many rows have each. A chunk's own file lists every row."""
    tables = list(map(read_table, parts.paths()))
    ranks = np.concatenate([table["rank"].to_numpy() for table in tables])
    if parts.span == 1:
        return ranks, np.ones(len(ranks), np.int64)
    return ranks, np.concatenate([table["rows"].to_numpy() for table in tables])


def count_ranks(folder: Path, parts: Parts, shift: int, rough_cut: StoredPath | None) -> None:
    """Count the rows by rank, rounded down to `shift` bits. Rounding keeps their order."""
    ranks, rows = _read_counts(parts)
    if rough_cut:  # Outside the range that holds the cut, one count on each side is enough.
        low = read_cut(rough_cut)
        ranks = ranks.clip(low - 1, low + 2 ** (shift + _BITS_PER_PASS))
    rounded, places = np.unique_inverse(ranks >> shift << shift)
    totals = np.zeros(len(rounded), np.int64)
    np.add.at(totals, places, rows)
    write_table(folder / _COUNTS, pa.table({"rank": rounded, "rows": totals}))


def write_cut(folder: Path, parts: Parts, config: SelectConfig) -> None:
    ranks, rows = _read_counts(parts)
    order, total = np.argsort(ranks), int(rows.sum())
    wanted = min(config.rows or max(round((config.share or 0) * total), 1), total)
    last = ranks[order[np.searchsorted(rows[order].cumsum(), wanted)]] if total else 0
    (folder / _CUT).write_text(str(last))


COUNT_RANKS = Step("filter.rank_counts", 1, count_ranks)
CUT = Step("filter.cut", 1, write_cut)


def find_cut(
    runner: Runner, ranks: Sequence[StoredPath], config: SelectConfig, bits: int = 50
) -> StoredPath:
    """Return a file with the rank of the last of `config.rows` or `config.share` of the rows.

    No rank is much further from 0 than 2**bits.
    """
    cut: StoredPath | None = None
    for shift in reversed(range(0, bits, _BITS_PER_PASS)):
        counts = merge_down(runner, COUNT_RANKS, ranks, _COUNTS, shift=shift, rough_cut=cut)
        cut = runner.one(CUT, parts=counts, config=config).file(_CUT)
        if counts.span == 1:  # One task read the ranks themselves, so its cut is exact.
            break
    assert cut is not None
    return cut
