"""What the clean stage hands to later stages."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqcore.text.directions import Direction
from seqmill.config.directions import JobDirections, Pair
from seqmill.engine.runner import Origin
from seqmill.sources.chunks import ScannedSource
from seqmill.sources.packs import Chunk
from seqmill.store import StoredFolder, StoredPath

ROWS = "rows.arrow"
# The hash of a row's text in its file's most shared language, by which all of the row's pairs are
# held out together. Only a shard that lacks that language has this column.
ANCHOR = "anchor"


@dataclass(frozen=True)
class EvalPart:
    """A file of valid or test rows. Each row's `chunk` column is an index into `chunks`."""

    rows: StoredPath
    chunks: Sequence[Chunk]
    about_rows: int  # An estimate of the file's rows, which even a plan knows.
    counted_rows: int | None = None  # For progress bars, where the estimate may be far off.


@dataclass(frozen=True)
class EvalSet:
    """The rows that a valid or test set has for one pair."""

    name: str
    split: str
    pair: Pair
    parts: list[EvalPart]


@dataclass(frozen=True)
class CleanedShard:
    """The rows that a training chunk has for one pair."""

    source: ScannedSource
    chunk: Chunk
    pair: Pair
    directions: tuple[Direction, ...]  # All of the pair's, unless a model wrote one side.
    unit: StoredFolder


@dataclass(frozen=True)
class Cleaned:
    directions: JobDirections
    sources: list[ScannedSource]
    training: list[CleanedShard]  # In job order. Later stages' lists have an entry for each.
    sets: list[EvalSet]
    in_domain: list[StoredFolder]

    @property
    def chunks(self) -> list[Chunk]:
        return [each.chunk for each in self.training]

    @property
    def shards(self) -> list[StoredFolder]:
        return [each.unit for each in self.training]

    @property
    def origins(self) -> list[Origin]:
        return [each.chunk.origin() for each in self.training]
