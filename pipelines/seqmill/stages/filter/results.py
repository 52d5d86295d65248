"""What the filter stage hands to later stages."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.columns import Words
from seqcore.text.filters.reasons import Reason
from seqmill.config.directions import JobDirections
from seqmill.engine.tables import read_table, read_words, write_table
from seqmill.stages.clean.results import EvalPart, EvalSet
from seqmill.stages.filter.seen_rows import HeldOutChoice, TrainingHistory
from seqmill.store import StoredFolder, StoredPath

MASK = "mask.arrow"


def read_reasons(mask: StoredPath) -> np.ndarray:
    return read_table(mask.path)["reason"].to_numpy()


def write_reasons(folder: Path, reasons: np.ndarray) -> None:
    write_table(folder / MASK, pa.table({"reason": reasons}))


@dataclass(frozen=True)
class KeptRows:
    """A cleaned shard, with the mask that says which of its rows are kept."""

    shard: StoredPath
    mask: StoredPath
    tag: str | None = None  # A word to put before each kept source text. The rules never see it.
    tagged_side: int = 0

    def reasons(self) -> np.ndarray:
        return read_reasons(self.mask)

    def read(self, rows: np.ndarray | None = None) -> tuple[np.ndarray, list[Words]]:
        """Return the line numbers and the sides of the kept rows, or of the rows given."""
        table = read_table(self.shard.path)
        lines, sides = table["line"].to_numpy(), read_words(table)
        if rows is not None:
            return lines[rows], [side.take(rows) for side in sides]
        is_kept = self.reasons() == Reason.KEPT
        sides = [Words(side.rows.where(is_kept), side.dictionary) for side in sides]
        if self.tag:
            tag, space = (pa.scalar(text, pa.large_string()) for text in (self.tag, " "))
            text = sides[self.tagged_side].text()
            sides[self.tagged_side] = Words.split(pc.binary_join_element_wise(tag, text, space))
        return lines[is_kept], sides


@dataclass(frozen=True)
class Filtered:
    directions: JobDirections
    kept: list[KeptRows]  # One for each cleaned shard.
    masks: list[StoredFolder]
    sets: list[EvalSet]  # The sets that the job names, then the held-out ones.
    overlap: dict[str, dict[str, int]]  # For each set, how many of its rows are in training data.
    held_out: HeldOutChoice | None
    ancestors: TrainingHistory  # What the parent model's weights were trained on.

    def parts(self, split: str) -> list[EvalPart]:
        return [part for each in self.sets if each.split == split for part in each.parts]
