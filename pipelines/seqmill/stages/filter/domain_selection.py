"""The filter's last step: keeping the rows that are most like an in-domain sample.

One task learns the models, each shard's rows are ranked (map), and one task finds the cut.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.base.errors import InputError
from seqcore.base.hashing import hash_together
from seqcore.counted.ngram.selection import Domain, learn_domain
from seqcore.text.filters.config import Reason
from seqcore.text.words import Words
from seqmill.config.job import Job, SelectConfig
from seqmill.engine.runner import Origin, Runner, Step
from seqmill.engine.tables import array, read_table, read_words, write_table
from seqmill.store import Stored

_MODELS, _RANKS, _CUT = "models", "ranks.arrow", "cut.txt"
_MOST_SAMPLE_ROWS = 100_000
# Distances are rounded, so that they can be counted, and a row's hash breaks the ties.
_STEPS_PER_NAT, _FARTHEST = 4096, 64


@dataclass(frozen=True)
class Candidates:
    """A shard's rows that every other rule keeps."""

    shard: Stored
    mask: Stored
    hashes: Stored

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and their hashes."""
        table, reasons = read_table(self.hashes.path), read_table(self.mask.path)["reason"]
        table = table.filter(reasons.take(table["row"]).to_numpy() == Reason.KEPT)
        return table["row"].to_numpy(), table["high"].to_numpy()


@dataclass(frozen=True)
class Unselected:
    ranks: Stored
    cut: Stored

    def rows(self) -> np.ndarray:
        table = read_table(self.ranks.path)
        is_far = table["rank"].to_numpy() > int(self.cut.path.read_text())
        rows: np.ndarray = table["row"].to_numpy()[is_far]
        return rows


def _lowest(parts: Iterable[tuple[Stored, np.ndarray, np.ndarray]], count: int) -> pa.Table:
    """Return the text of the distinct rows with the lowest hashes, from each shard's rows."""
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


def _sample_rows(shard: Stored) -> tuple[Stored, np.ndarray, np.ndarray]:
    table = read_table(shard.path)
    rows = np.flatnonzero(table["reason"].to_numpy() == Reason.KEPT)
    return shard, rows, hash_together([side.hashes()[0, rows] for side in read_words(table)])


def learn(
    folder: Path, sample: Sequence[Stored], pool: Sequence[Candidates], sides: Sequence[int]
) -> None:
    """`sides` says which of the job's sides the sample has."""
    wanted = _lowest(map(_sample_rows, sample), _MOST_SAMPLE_ROWS)
    if wanted is None or not len(wanted):
        raise InputError("data.in_domain has no row with text on every side. Check its files.")
    general = _lowest(((each.shard, *each.read()) for each in pool), 2 * len(wanted))
    halves = [general.filter(general["hash"].to_numpy() % 2 == half) for half in (0, 1)]
    (folder / _MODELS).mkdir()
    for index, side in enumerate(sides):
        texts = [Words.split(array(each, str(side))) for each in halves]
        learn_domain(folder / _MODELS / str(side), Words.split(array(wanted, str(index))), texts)


def rank(folder: Path, candidates: Candidates, models: Stored, sides: Sequence[int]) -> None:
    (rows, hashes), words = candidates.read(), read_words(read_table(candidates.shard.path))
    distances = sum(
        Domain.load(models.path / str(side)).distances(words[side].take(rows), hashes % 2)
        for side in sides
    )
    steps = np.floor(np.clip(distances, -_FARTHEST, _FARTHEST) * _STEPS_PER_NAT).astype(np.int64)
    ranks = steps << 32 | (hashes >> 32).astype(np.int64)
    write_table(folder / _RANKS, pa.table({"row": rows, "rank": ranks}))


def _last_kept(files: Sequence[Stored], config: SelectConfig) -> int:
    """Hold only one shard's ranks at a time: count them by step, then sort one step's."""

    def each_shard() -> Iterator[np.ndarray]:
        return (read_table(file.path)["rank"].to_numpy() for file in files)

    zero = _FARTHEST * _STEPS_PER_NAT
    counts = np.zeros(2 * zero + 1, np.int64)
    for ranks in each_shard():
        np.add.at(counts, (ranks >> 32) + zero, 1)
    total, running = int(counts.sum()), np.cumsum(counts)
    wanted = min(config.rows or max(round((config.share or 0) * total), 1), total)
    step = int(np.searchsorted(running, wanted))
    tied = np.sort(np.concatenate([ranks[ranks >> 32 == step - zero] for ranks in each_shard()]))
    return int(tied[wanted - running[step] - 1]) if total else 0


def cut(folder: Path, ranks: Sequence[Stored], config: SelectConfig) -> None:
    (folder / _CUT).write_text(
        str(_last_kept(ranks, config) if config.rows or config.share else -1)
    )


LEARN = Step("filter.domain", 1, learn)
RANK = Step("filter.rank", 1, rank)
CUT = Step("filter.cut", 1, cut)


def run(
    job: Job,
    runner: Runner,
    sample: Sequence[Stored],
    pool: Sequence[Candidates],
    origins: Sequence[Origin],
) -> list[Unselected]:
    sides = [job.languages.index(language) for language in job.select.languages]
    sides = sides or list(range(len(job.languages)))
    models = runner.one(LEARN, sample=sample, pool=pool, sides=sides).folder(_MODELS)
    calls = [{"candidates": each, "models": models, "sides": sides} for each in pool]
    ranks = [each.file(_RANKS) for each in runner.map(RANK, calls, origins)]
    last = runner.one(CUT, ranks=ranks, config=job.select).file(_CUT)
    return [Unselected(each, last) for each in ranks]
