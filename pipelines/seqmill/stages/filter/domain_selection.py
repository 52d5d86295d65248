"""Keeps the rows that are most like an in-domain sample.

A merge tree samples rows by their hashes, and one task learns n-gram models of the sample and of
the corpus from them. A task for each shard then ranks its rows, and the worst ranks are cut off.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.base.errors import InputError
from seqcore.base.hashing import hash_together
from seqcore.counted.ngram.selection import DomainModels, learn_domain
from seqcore.text.columns import Words
from seqcore.text.filters.reasons import Reason
from seqmill.engine.exchange import merge_chunks
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import array, read_table, read_words, write_table
from seqmill.stages.clean.results import ROWS, Cleaned
from seqmill.stages.filter.chunks import TrainingChunk, by_pair, map_chunks
from seqmill.stages.filter.merging import MERGED, Tables, read_tables
from seqmill.stages.filter.rank_cut import find_cut, read_cut
from seqmill.stages.filter.results import MASK, read_reasons
from seqmill.stages.filter.settings import FilterSettings
from seqmill.stages.filter.text_hashes import HASHES
from seqmill.store import StoredFolder, StoredPath

_MODELS, _RANKS = "models", "ranks.arrow"
_MAX_SAMPLE_ROWS = 100_000
# Distances are clipped and rounded to steps, so that a histogram can count them. A rank holds the
# step in its high 32 bits, and part of the row's hash in the low ones to break ties.
_STEPS_PER_NAT, _MAX_DISTANCE = 4096, 64


def _text_table(sides: Sequence[Words], rows: np.ndarray, hashes: np.ndarray) -> pa.Table:
    texts = {str(index): side.take(rows).text() for index, side in enumerate(sides)}
    return pa.table({"hash": hashes} | texts)


@dataclass(frozen=True)
class InDomainRows:
    """The rows of one of the in-domain sample's shards that have text on every side."""

    shard: StoredPath

    def read(self) -> pa.Table:
        table = read_table(self.shard.path)
        sides, rows = read_words(table), np.flatnonzero(table["reason"].to_numpy() == Reason.KEPT)
        return _text_table(sides, rows, hash_together([side.hashes()[0, rows] for side in sides]))


@dataclass(frozen=True)
class Candidates:
    """A shard's rows that every other rule keeps."""

    shard: StoredPath
    mask: StoredPath
    hashes: StoredPath

    def rows_and_hashes(self) -> tuple[np.ndarray, np.ndarray]:
        table = read_table(self.hashes.path)
        table = table.filter(read_reasons(self.mask)[table["row"].to_numpy()] == Reason.KEPT)
        return table["row"].to_numpy(), table["high"].to_numpy()

    def read(self) -> pa.Table:
        return _text_table(read_words(read_table(self.shard.path)), *self.rows_and_hashes())


@dataclass(frozen=True)
class Unselected:
    """A shard's rows that rank beyond the cut."""

    ranks: StoredPath
    cut: StoredPath | None  # With no cut, a row is kept if it is nearer to the sample.

    def rows(self) -> np.ndarray:
        table = read_table(self.ranks.path)
        is_far = table["rank"].to_numpy() > (read_cut(self.cut) if self.cut else -1)
        return table["row"].to_numpy()[is_far]


def _sample_by_hash(parts: Tables, count: int) -> pa.Table:
    """Sample the `count` distinct rows with the lowest hashes."""
    lowest = pa.table({"hash": np.empty(0, np.uint64)})
    for table in read_tables(parts):
        both = pa.concat_tables([lowest, table], promote_options="default")
        lowest = both.take(np.unique(both["hash"].to_numpy(), return_index=True)[1][:count])
    return lowest


def write_sample(folder: Path, parts: Tables, count: int) -> None:
    write_table(folder / MERGED, _sample_by_hash(parts, count), compression="zstd")


def learn(folder: Path, sample: Tables, pool: Tables, sides: Sequence[int | None]) -> None:
    """Learn the models of the pair's sides. `sides` has that of each of the sample's, if any."""
    wanted = _sample_by_hash(sample, _MAX_SAMPLE_ROWS)
    if not len(wanted):
        raise InputError("data.in_domain has no row with text on every side. Check its files.")
    general = _sample_by_hash(pool, 2 * len(wanted))
    # Each half gets its own general model, so that no row is scored by one that has learnt it.
    halves = [general.filter(general["hash"].to_numpy() % 2 == half) for half in (0, 1)]
    (folder / _MODELS).mkdir()
    for index, side in enumerate(sides):
        if side is None:
            continue
        texts = [Words.split(array(each, str(side))) for each in halves]
        learn_domain(folder / _MODELS / str(side), Words.split(array(wanted, str(index))), texts)


def rank(folder: Path, candidates: Candidates, models: StoredPath, sides: Sequence[int]) -> None:
    rows, hashes = candidates.rows_and_hashes()
    words = read_words(read_table(candidates.shard.path))
    distances = sum(
        DomainModels.load(models.path / str(side)).distances(words[side].take(rows), hashes % 2)
        for side in sides
    )
    steps = np.floor(np.clip(distances, -_MAX_DISTANCE, _MAX_DISTANCE) * _STEPS_PER_NAT)
    ranks = steps.astype(np.int64) << 32 | (hashes >> 32).astype(np.int64)
    write_table(folder / _RANKS, pa.table({"row": rows, "rank": ranks}))


SAMPLE = Step("filter.sample", 1, write_sample)
LEARN = Step("filter.domain", 1, learn)
RANK = Step("filter.rank", 1, rank)


def _learn_models(
    runner: Runner, cleaned: Cleaned, pool: Sequence[Candidates], sides: Sequence[int | None]
) -> StoredFolder:
    shards = [InDomainRows(output.file(ROWS)) for output in cleaned.in_domain]
    sources = (each for each in cleaned.sources if each.split == "in_domain")
    most = min(sum(chunk.rows for each in sources for chunk in each.chunks), _MAX_SAMPLE_ROWS)
    sample = merge_chunks(runner, SAMPLE, shards, MERGED, count=_MAX_SAMPLE_ROWS)
    general = merge_chunks(runner, SAMPLE, pool, MERGED, count=2 * most)
    return runner.one(LEARN, sample=sample, pool=general, sides=sides).folder(_MODELS)


def select(
    runner: Runner,
    settings: FilterSettings,
    cleaned: Cleaned,
    screened: Mapping[TrainingChunk, StoredFolder],
    masks: Mapping[TrainingChunk, StoredFolder],
) -> dict[TrainingChunk, Unselected]:
    """Select among each pair's rows. A pair with none of the sample's languages keeps them all."""
    if not (config := settings.select):
        return {}
    languages = config.languages or settings.directions.listed_languages
    unselected: dict[TrainingChunk, Unselected] = {}
    for pair, chunks in by_pair(chunk for chunk in masks if chunk.rules.enabled).items():
        places: list[int | None] = list(range(len(pair)))
        if languages != pair:
            places = [pair.index(each) if each in pair else None for each in languages]
        if not (sides := [place for place in places if place is not None]):
            continue
        pool = {
            x: Candidates(x.shard, masks[x].file(MASK), screened[x].file(HASHES)) for x in chunks
        }
        models = _learn_models(runner, cleaned, list(pool.values()), places)
        calls = {x: {"candidates": pool[x], "models": models, "sides": sides} for x in pool}
        ranks = [output.file(_RANKS) for output in map_chunks(runner, RANK, calls).values()]
        last = find_cut(runner, ranks, config) if config.rows or config.share else None
        unselected |= {x: Unselected(file, last) for x, file in zip(chunks, ranks, strict=True)}
    return unselected
