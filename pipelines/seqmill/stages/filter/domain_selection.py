"""Keeps the rows that are most like an in-domain sample.

One task learns n-gram models of the sample and of the corpus, a task for each shard ranks its
rows, and a last task finds the rank at which to cut.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.base.errors import InputError
from seqcore.base.hashing import hash_together
from seqcore.counted.ngram.selection import DomainModels, learn_domain
from seqcore.text.columns import Words
from seqcore.text.filters.reasons import Reason
from seqmill.config.tables import SelectConfig
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import array, read_table, read_words, write_table
from seqmill.stages.clean import ROWS, Cleaned
from seqmill.stages.filter.chunks import TrainingChunk, map_chunks
from seqmill.stages.filter.results import MASK, read_reasons
from seqmill.stages.filter.settings import FilterSettings
from seqmill.stages.filter.text_hashes import HASHES
from seqmill.store import StoredFolder, StoredPath

_MODELS, _RANKS, _CUT = "models", "ranks.arrow", "cut.txt"
_MAX_SAMPLE_ROWS = 100_000
# Distances are clipped and rounded to steps, so that a histogram can count them. A rank holds the
# step in its high 32 bits, and part of the row's hash in the low ones to break ties.
_STEPS_PER_NAT, _MAX_DISTANCE = 4096, 64


@dataclass(frozen=True)
class Candidates:
    """A shard's rows that every other rule keeps."""

    shard: StoredPath
    mask: StoredPath
    hashes: StoredPath

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and their hashes."""
        table = read_table(self.hashes.path)
        table = table.filter(read_reasons(self.mask)[table["row"].to_numpy()] == Reason.KEPT)
        return table["row"].to_numpy(), table["high"].to_numpy()


@dataclass(frozen=True)
class Unselected:
    """A shard's rows that rank beyond the cut."""

    ranks: StoredPath
    cut: StoredPath

    def rows(self) -> np.ndarray:
        table = read_table(self.ranks.path)
        is_far = table["rank"].to_numpy() > int(self.cut.path.read_text())
        return table["row"].to_numpy()[is_far]


def _sample_by_hash(
    parts: Iterable[tuple[StoredPath, np.ndarray, np.ndarray]], count: int
) -> pa.Table:
    """Sample the `count` distinct rows with the lowest hashes. A part is (shard, rows, hashes)."""
    lowest = None
    for shard, rows, hashes in parts:
        if lowest is not None and len(lowest) == count:
            is_lower = hashes < lowest["hash"][-1].as_py()
            rows, hashes = rows[is_lower], hashes[is_lower]
        sides = enumerate(read_words(read_table(shard.path)))
        table = pa.table({"hash": hashes} | {str(i): side.take(rows).text() for i, side in sides})
        table = table if lowest is None else pa.concat_tables([lowest, table])
        lowest = table.take(np.unique(table["hash"].to_numpy(), return_index=True)[1][:count])
    return lowest


def _in_domain_rows(shard: StoredPath) -> tuple[StoredPath, np.ndarray, np.ndarray]:
    table = read_table(shard.path)
    rows = np.flatnonzero(table["reason"].to_numpy() == Reason.KEPT)
    return shard, rows, hash_together([side.hashes()[0, rows] for side in read_words(table)])


def learn(
    folder: Path, sample: Sequence[StoredPath], pool: Sequence[Candidates], sides: Sequence[int]
) -> None:
    """Learn the models for each of `sides`, the indexes of the job's sides that the sample has."""
    wanted = _sample_by_hash(map(_in_domain_rows, sample), _MAX_SAMPLE_ROWS)
    if wanted is None or not len(wanted):
        raise InputError("data.in_domain has no row with text on every side. Check its files.")
    general = _sample_by_hash(((each.shard, *each.read()) for each in pool), 2 * len(wanted))
    # Each half gets its own general model, so that no row is scored by one that has learnt it.
    halves = [general.filter(general["hash"].to_numpy() % 2 == half) for half in (0, 1)]
    (folder / _MODELS).mkdir()
    for index, side in enumerate(sides):
        texts = [Words.split(array(each, str(side))) for each in halves]
        learn_domain(folder / _MODELS / str(side), Words.split(array(wanted, str(index))), texts)


def rank(folder: Path, candidates: Candidates, models: StoredPath, sides: Sequence[int]) -> None:
    (rows, hashes), words = candidates.read(), read_words(read_table(candidates.shard.path))
    distances = sum(
        DomainModels.load(models.path / str(side)).distances(words[side].take(rows), hashes % 2)
        for side in sides
    )
    steps = np.floor(np.clip(distances, -_MAX_DISTANCE, _MAX_DISTANCE) * _STEPS_PER_NAT)
    ranks = steps.astype(np.int64) << 32 | (hashes >> 32).astype(np.int64)
    write_table(folder / _RANKS, pa.table({"row": rows, "rank": ranks}))


def _last_kept(files: Sequence[StoredPath], config: SelectConfig) -> int:
    """Return the worst rank to keep, with only one shard's or one step's ranks in memory."""

    def each_shard() -> Iterator[np.ndarray]:
        return (read_table(file.path)["rank"].to_numpy() for file in files)

    zero = _MAX_DISTANCE * _STEPS_PER_NAT
    counts = np.zeros(2 * zero + 1, np.int64)
    for ranks in each_shard():
        np.add.at(counts, (ranks >> 32) + zero, 1)
    total, running = int(counts.sum()), np.cumsum(counts)
    wanted = min(config.rows or max(round((config.share or 0) * total), 1), total)
    step = int(np.searchsorted(running, wanted))
    tied = np.sort(np.concatenate([ranks[ranks >> 32 == step - zero] for ranks in each_shard()]))
    return int(tied[wanted - running[step] - 1]) if total else 0


def cut(folder: Path, ranks: Sequence[StoredPath], config: SelectConfig) -> None:
    # By default, rows are kept if they are nearer to the sample than to the corpus: below rank 0.
    last = _last_kept(ranks, config) if config.rows or config.share else -1
    (folder / _CUT).write_text(str(last))


LEARN = Step("filter.domain", 1, learn)
RANK = Step("filter.rank", 1, rank)
CUT = Step("filter.cut", 1, cut)


def select(
    runner: Runner,
    settings: FilterSettings,
    cleaned: Cleaned,
    screened: Mapping[TrainingChunk, StoredFolder],
    masks: Mapping[TrainingChunk, StoredFolder],
) -> dict[TrainingChunk, Unselected]:
    config, languages = settings.select, settings.languages
    if not config or not (chunks := [chunk for chunk in masks if chunk.rules.enabled]):
        return {}
    pool = {
        chunk: Candidates(chunk.shard, masks[chunk].file(MASK), screened[chunk].file(HASHES))
        for chunk in chunks
    }
    sides = list(map(languages.index, config.languages)) or list(range(len(languages)))
    sample = [output.file(ROWS) for output in cleaned.in_domain]
    models = runner.one(LEARN, sample=sample, pool=list(pool.values()), sides=sides).folder(_MODELS)
    calls = {chunk: {"candidates": pool[chunk], "models": models, "sides": sides} for chunk in pool}
    ranks = [output.file(_RANKS) for output in map_chunks(runner, RANK, calls).values()]
    last = runner.one(CUT, ranks=ranks, config=config).file(_CUT)
    return {chunk: Unselected(file, last) for chunk, file in zip(chunks, ranks, strict=True)}
