"""Drops the rows whose stored scores are under a `min`, or outside the best share to `keep`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.text.filters.reasons import Reason
from seqmill.config.tables import SelectConfig
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, write_table
from seqmill.stages.filter.chunks import TrainingChunk, by_pair, map_chunks
from seqmill.stages.filter.rank_cut import find_cut, read_cut
from seqmill.stages.filter.results import MASK, read_reasons
from seqmill.stages.filter.rules import write_rescreened
from seqmill.stages.filter.scored import SCORES, Scored
from seqmill.stages.filter.settings import FilterSettings
from seqmill.store import StoredFolder, StoredPath

_RANKS = "ranks.arrow"
# A rank has a score's highest bits, which hold nine digits, and then bits of the row's hash.
_RANK_BITS, _TIE_BITS = 62, 20


def _in_order(bits: np.ndarray) -> np.ndarray:
    """Make floats' bits sort as the floats do, or undo that. A negative one's run backwards."""
    return bits ^ (bits >> 63 & np.iinfo(np.int64).max)


def _ranks(scores: pa.Table) -> np.ndarray:
    """Return integers in the order of the scores, with the best first and ties in random order."""
    ordered = _in_order((0.0 - scores["score"].to_numpy()).view(np.int64))
    ties = (scores["hash"].to_numpy() >> np.uint64(64 - _TIE_BITS)).astype(np.int64)
    return ordered >> (63 - _RANK_BITS + _TIE_BITS) << _TIE_BITS | ties


def _score_of(rank: int) -> float:
    """Undo `_ranks`, to the eight digits that are sure to survive it."""
    ordered = np.array([rank >> _TIE_BITS << (63 - _RANK_BITS + _TIE_BITS)], np.int64)
    [score] = 0.0 - _in_order(ordered).view(np.float64)
    return float(f"{score:.8g}")


def write_ranks(folder: Path, scores: StoredPath) -> None:
    write_table(folder / _RANKS, pa.table({"rank": _ranks(read_table(scores.path))}))


@dataclass(frozen=True)
class ChunkScores:
    """One score's values for a chunk, and its threshold there, if it has one."""

    file: StoredPath
    least: float | None = None
    cut: StoredPath | None = None  # The rank of the last row that is kept.

    def read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows that were scored, their scores, and whether each is too low."""
        table = read_table(self.file.path)
        values = table["score"].to_numpy()
        if self.cut:
            is_low = _ranks(table) > read_cut(self.cut)
        else:
            is_low = values < (-np.inf if self.least is None else self.least)
        return table["row"].to_numpy(), values, is_low

    def limit(self) -> float | None:
        """Return the `min`, or the lowest score that `keep` lets through."""
        return _score_of(read_cut(self.cut)) if self.cut else self.least

    @property
    def drops(self) -> bool:
        return self.least is not None or self.cut is not None


def apply(folder: Path, screened: StoredFolder, scores: Sequence[ChunkScores]) -> None:
    """Write what screening would have written, had the thresholds been among its rules."""
    reasons = read_reasons(screened.file(MASK)).copy()
    for rows, _, is_low in (each.read() for each in scores):
        reasons[rows[is_low]] = Reason.SCORE
    write_rescreened(folder, screened, reasons)


RANK = Step("filter.score_ranks", 1, write_ranks)
APPLY = Step("filter.thresholds", 1, apply)


def _cuts(
    runner: Runner, files: Mapping[TrainingChunk, StoredPath], share: float
) -> dict[TrainingChunk, StoredPath]:
    """Find a cut for each pair of languages, since scores are higher in some than in others."""
    ranks = map_chunks(runner, RANK, {chunk: {"scores": file} for chunk, file in files.items()})
    cuts: dict[TrainingChunk, StoredPath] = {}
    for chunks in by_pair(ranks).values():
        own = [ranks[chunk].file(_RANKS) for chunk in chunks]
        cuts |= dict.fromkeys(chunks, find_cut(runner, own, SelectConfig(share=share), _RANK_BITS))
    return cuts


def find(
    runner: Runner, settings: FilterSettings, scored: Scored
) -> dict[TrainingChunk, dict[str, ChunkScores]]:
    """Return each chunk's scores by name. A source that turns the filter off loses no row."""
    by_chunk: dict[TrainingChunk, dict[str, ChunkScores]] = {}
    for name, units in scored.by_name.items():
        config, files = settings.scores[name], {x: unit.file(SCORES) for x, unit in units.items()}
        judged = {
            x: file for x, file in files.items() if x.rules.enabled or not settings.is_enabled
        }
        cuts = _cuts(runner, judged, config.keep) if config.keep else {}
        for chunk, file in files.items():
            least = config.min if chunk in judged else None
            by_chunk.setdefault(chunk, {})[name] = ChunkScores(file, least, cuts.get(chunk))
    return by_chunk


def screen_again(
    runner: Runner,
    screened: Mapping[TrainingChunk, StoredFolder],
    scores: Mapping[TrainingChunk, Mapping[str, ChunkScores]],
) -> dict[TrainingChunk, StoredFolder]:
    """Return a unit to use in place of the screened one, for each chunk that has a threshold."""
    calls = {
        chunk: {"screened": screened[chunk], "scores": dropping}
        for chunk, own in scores.items()
        if (dropping := [each for each in own.values() if each.drops])
    }
    return map_chunks(runner, APPLY, calls)
