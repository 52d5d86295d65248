"""Valid and test sets taken from the first training source, by the hash of each source text.

A hash's parity names its split, and the rows with the lowest hashes are taken. So every
translation of one sentence lands in the same split, whatever the order and chunking of the rows.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.words import text_array
from seqmill.runner import Step
from seqmill.stages.clean import eval_table
from seqmill.store import Facts, Stored
from seqmill.tables import read_table, read_words, write_table

SOURCES = "sources.arrow"
SPLITS = ("valid", "test")
DEFAULT_ROWS = 1000
# A small corpus gives each set at most one row in this many: by default, and when asked for more.
_DEFAULT_SHARE, _GREATEST_SHARE = 10, 4
# Below this many rows, sets that nobody asked for would cost more than they tell.
_FEWEST_ROWS = 100

_ORDER = [(name, "ascending") for name in ("source", "high", "low", "chunk", "row")]


def _lowest(rows: pa.Table, count: int) -> pa.Table:
    """Return the first `count` sorted rows, and any more that share the last one's source."""
    if not 0 < count < len(rows):
        return rows[:count]
    return rows.filter(pc.less_equal(rows["source"], rows["source"][count - 1]))


def _candidates(hashes: Sequence[Stored], count: int, dedup: bool) -> pa.Table:
    """Return the rows with the lowest source hashes, holding one chunk in memory at a time."""
    lowest = None
    for index, file in enumerate(hashes):
        rows = read_table(file.path)
        rows = rows.append_column("chunk", pa.array(np.full(len(rows), index)))
        if lowest is not None:
            if len(lowest) >= count:
                rows = rows.filter(pc.less_equal(rows["source"], lowest["source"][-1]))
            rows = pa.concat_tables([lowest, rows])
        rows = rows.sort_by(_ORDER)
        if dedup and len(rows):
            pairs = np.stack([rows["high"].to_numpy(), rows["low"].to_numpy()])
            rows = rows.filter(np.append(True, np.diff(pairs).any(axis=0)))
        lowest = _lowest(rows, count)
    return lowest


def _texts(rows: pa.Table, shards: Sequence[Stored], sides: int) -> pa.Table:
    chunks, places = rows["chunk"].to_numpy(), rows["row"].to_numpy()
    nothing = [text_array([])] * sides
    parts = [eval_table(chunks[:0], places[:0], nothing, nothing)]
    for chunk in np.unique(chunks):
        shard, wanted = read_table(shards[chunk].path), np.sort(places[chunks == chunk])
        text = [side.take(wanted).text() for side in read_words(shard)]
        lines = shard["line"].to_numpy()[wanted]
        parts.append(eval_table(np.full(len(wanted), chunk), lines, text, text))
    return pa.concat_tables(parts)


def hold_out(
    folder: Path,
    hashes: Sequence[Stored],
    shards: Sequence[Stored],
    splits: Sequence[str],
    rows: int | None,
    dedup: bool,
) -> Facts:
    wanted, share = (rows, _GREATEST_SHARE) if rows else (DEFAULT_ROWS, _DEFAULT_SHARE)
    candidates = _candidates(hashes, wanted * share, dedup)
    size = min(wanted, len(candidates) // share) if rows or len(candidates) >= _FEWEST_ROWS else 0
    parity = candidates["source"].to_numpy() % 2
    sides = len(read_words(read_table(shards[0].path)))
    chosen = {}
    for split in splits:
        chosen[split] = _lowest(candidates.filter(parity == SPLITS.index(split)), size)
        # One sentence with very many translations must not take the corpus with it.
        if len(chosen[split]) > 2 * size:
            sources = chosen[split]["source"]
            chosen[split] = chosen[split].filter(pc.less(sources, sources[-1]))
        write_table(folder / f"{split}.arrow", _texts(chosen[split], shards, sides))
    sources = np.unique(np.concatenate([each["source"].to_numpy() for each in chosen.values()]))
    write_table(folder / SOURCES, pa.table({"source": sources}))
    return {"rows": {split: len(each) for split, each in chosen.items()}, "size": size}


HOLD_OUT = Step("filter.holdout", 1, hold_out)
