"""A bounded sample of the encoded training rows, for a translator's baseline and top n-grams.

It has the rows with the lowest hashes of their ids. So it is even over the corpus, whatever the
order of the rows and wherever the chunks are cut.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.base.hashing import hash_together, splitmix64
from seqcore.base.ragged import Ragged, offsets_of
from seqcore.text.columns import lists_to_arrow
from seqmill.engine.exchange import Parts, merge
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import write_table
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.encode.stage import IDS, Encoded, read_ids
from seqmill.store import StoredFolder, UnitMetadata

MAX_ROWS = 100_000
MAX_TOKENS = 3_000_000  # On each side. The row that passes this number is the sample's last.


@dataclass(frozen=True)
class CorpusSample:
    unit: StoredFolder  # It reads like an encoded shard.
    corpus_rows: int

    @property
    def rows(self) -> int:
        """A plan that lacks the unit gets an estimate."""
        return int(self.unit.metadata.get("rows", min(self.corpus_rows, MAX_ROWS)))

    @property
    def is_whole_corpus(self) -> bool:
        return self.rows == self.corpus_rows


def _row_hashes(rows: Ragged) -> np.ndarray:
    placed_ids = rows.positions() << 32 | rows.values
    return rows.with_values(splitmix64(placed_ids.view(np.uint64))).sums()


def take_sample(folder: Path, parts: Parts, max_rows: int, max_tokens: int) -> UnitMetadata:
    """Sample encoded shards, or merge their samples."""
    sample: list[Ragged] = []
    hashes = np.zeros(0, np.uint64)
    for sides in map(read_ids, parts.paths()):
        hashes = np.append(hashes, hash_together(list(map(_row_hashes, sides))))
        if sample:
            sides = [Ragged.concatenate(pair) for pair in zip(sample, sides, strict=True)]
        rows = np.argsort(hashes, kind="stable")[:max_rows]
        tokens_before = np.max([offsets_of(side.lengths[rows])[:-1] for side in sides], axis=0)
        rows = rows[tokens_before < max_tokens]
        sample, hashes = [side.take(rows) for side in sides], hashes[rows]
    columns = {f"ids_{index}": lists_to_arrow(side) for index, side in enumerate(sample)}
    write_table(folder / IDS, pa.table(columns))
    return {"rows": len(hashes)}


SAMPLE = Step("evaluate.sample", 1, take_sample)


def run(runner: Runner, cleaned: Cleaned, encoded: Encoded) -> CorpusSample:
    unit = merge(runner, SAMPLE, encoded.shards, max_rows=MAX_ROWS, max_tokens=MAX_TOKENS)
    shards = zip(encoded.shards, cleaned.chunks, strict=True)
    return CorpusSample(unit, sum(shard.metadata.get("rows", each.rows) for shard, each in shards))
