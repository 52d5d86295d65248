"""Each source's usual ratio of lengths: count each shard's rows (map), and add them up (reduce)."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from seqcore.text.filters.config import Reason
from seqcore.text.filters.length_ratios import UsualRatios, count_ratios
from seqmill.config.job import Job
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, read_words
from seqmill.stages.clean import ROWS, Cleaned
from seqmill.store import Stored

_COUNTS, _USUAL = "counts.json", "usual.json"


def count(folder: Path, shard: Stored) -> None:
    table = read_table(shard.path)
    is_pair = table["reason"].to_numpy() == Reason.KEPT
    sides = [side.take(np.flatnonzero(is_pair)) for side in read_words(table)[:2]]
    (folder / _COUNTS).write_text(json.dumps(count_ratios(sides).tolist()))


def add_up(folder: Path, counts: Sequence[Stored]) -> None:
    total = np.sum([json.loads(each.path.read_bytes()) for each in counts], axis=0)
    (folder / _USUAL).write_text(json.dumps(asdict(UsualRatios.of(total))))


def read_usual(file: Stored) -> UsualRatios:
    return UsualRatios(**json.loads(file.path.read_bytes()))


COUNT = Step("filter.ratios", 1, count)
ADD_UP = Step("filter.usual_ratios", 1, add_up)


def run(job: Job, runner: Runner, cleaned: Cleaned) -> list[Stored | None]:
    """Return for each chunk its source's usual ratios, where the source's rules need them."""
    chunks_by_source: dict[int, list[int]] = {}
    for index, source in enumerate(cleaned.owners):
        rules = job.rules_for(source)
        if rules.enabled and rules.needs_usual_ratios and len(job.languages) == 2:
            chunks_by_source.setdefault(id(source), []).append(index)
    groups, origins = list(chunks_by_source.values()), cleaned.origins
    chunks = [index for group in groups for index in group]
    calls = [{"shard": cleaned.shards[index].file(ROWS)} for index in chunks]
    counted = dict(zip(chunks, runner.map(COUNT, calls, [origins[i] for i in chunks]), strict=True))
    sums = runner.map(ADD_UP, [{"counts": [counted[i].file(_COUNTS) for i in g]} for g in groups])
    usual = {i: each.file(_USUAL) for group, each in zip(groups, sums, strict=True) for i in group}
    return list(map(usual.get, range(len(cleaned.chunks))))
