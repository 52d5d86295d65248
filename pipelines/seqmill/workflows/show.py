"""What is in the store for a job, as a stream of records. Missing data stages are run first."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

import numpy as np

from seqcore.base.errors import ConfigError
from seqcore.counted.ngram.counting import ranked
from seqcore.text.filters.config import Reason
from seqcore.text.words import Words
from seqcore.tokenizers.splitters import Splitter
from seqcore.tokenizers.tokenizer import split_words
from seqcore.tokenizers.vocabulary import Vocabulary
from seqmill.config.job import Job
from seqmill.config.job_file import JobOrFile, as_job
from seqmill.engine.tables import read_table, side_columns
from seqmill.sources.chunks import Chunk
from seqmill.stages.encode.max_length import may_leave_out
from seqmill.stages.encode.stage import IDS
from seqmill.stages.filter.row_counts import RowCounts
from seqmill.stages.flow import Data
from seqmill.stages.ngram.stage import level_files, read_levels
from seqmill.store import StorePath
from seqmill.workflows.run import stored_data
from seqmill.workflows.trace_line import fates

Record = dict[str, Any]
Rows = tuple[Sequence[Chunk], np.ndarray, list[Words]]


def _check_side(job: Job, side: int) -> None:
    if side not in range(len(job.languages)):
        sides = ", ".join(f"{index} ({name})" for index, name in enumerate(job.languages))
        raise ConfigError("--side", f"is {side}; use one of {sides}")


def _vocabulary(data: Data, side: int) -> Vocabulary:
    assert data.vocabularies is not None
    return data.vocabularies.load()[side].vocabulary


def _splitters(job: Job, data: Data) -> list[Splitter]:
    for_tags = [Splitter()] * bool(job.label_side)
    if data.vocabularies:
        return [each.splitter for each in data.vocabularies.load()] + for_tags
    for code in data.code[-1:]:
        code.activate()
    return [each.splitter() for each in job.tokenizer.splittings(job.languages)] + for_tags


def _split_rows(job: Job, data: Data, split: str) -> Iterator[Rows]:
    assert data.filtered is not None
    if split == "train":
        for chunk, kept in zip(data.cleaned.chunks, data.filtered.kept, strict=True):
            lines, sides = kept.read()
            yield [chunk] * len(lines), lines, sides
        return
    sets = [each for each in data.filtered.sets if split in (each.name, each.split)]
    if not sets and split not in job.data.splits:
        names = ", ".join(["train", *(each.name for each in data.filtered.sets)])
        raise ConfigError("--split", f"is {split!r}; use one of {names}")
    for part in (part for each in sets for part in each.parts):
        table = read_table(part.rows.path)
        chunks = [part.chunks[index] for index in table["chunk"].to_pylist()]
        sides = list(map(Words.split, side_columns(table, "text")))
        yield chunks, table["line"].to_numpy(), sides


@dataclass(frozen=True)
class _Viewer:
    job: Job
    store: StorePath = None

    @contextmanager
    def _with_fates(self, until: str = "filter") -> Iterator[tuple[Job, Data]]:
        """Go on to `encode` only if training may leave rows out for their number of tokens."""
        with stored_data(self.job, self.store, until) as (job, data):
            assert data.filtered is not None
            if not any(may_leave_out(job, mask) for mask in data.filtered.masks):
                yield job, data
                return
        with stored_data(self.job, self.store, "encode") as found:
            yield found

    def rows(self, split: str = "train") -> Iterator[Record]:
        is_learnt = (
            self.job.tokenizer.learns_pieces or self.job.tokenizer.from_ or self.job.model.from_
        )
        with self._with_fates("vocab" if is_learnt else "filter") as (job, data):
            splitters, whole_words = _splitters(job, data), job.tokenizer.whole_words
            for chunks, lines, sides in _split_rows(job, data, split):
                texts = [side.text().to_pylist() for side in sides]
                tokens = [
                    split_words(side, splitter, whole_words).to_lists().to_pylist()
                    for side, splitter in zip(sides, splitters, strict=True)
                ]
                for row, (chunk, line) in enumerate(zip(chunks, lines.tolist(), strict=True)):
                    yield chunk.origin(line) | {
                        "text": [side[row] for side in texts],
                        "tokens": [side[row] for side in tokens],
                    }

    def dropped(self, reason: str | None = None) -> Iterator[Record]:
        reasons = [each for each in Reason if each != Reason.KEPT]
        if not (wanted := [each for each in reasons if reason in (None, each.label)]):
            labels = ", ".join(each.label for each in reasons)
            raise ConfigError("--reason", f"is {reason!r}; use one of {labels}")
        with self._with_fates() as (_, data):
            assert data.filtered is not None
            for chunk, kept in zip(data.cleaned.chunks, data.filtered.kept, strict=True):
                found = kept.reasons()
                rows = np.flatnonzero(np.isin(found, wanted))
                lines, sides = kept.read(rows)
                texts = [side.text().to_pylist() for side in sides]
                for line, why, *text in zip(lines.tolist(), found[rows], *texts, strict=True):
                    yield chunk.origin(line) | {"reason": Reason(why).label, "text": text}

    def funnel(self) -> Iterator[Record]:
        with self._with_fates() as (_, data):
            assert data.filtered is not None
            masks = iter(data.filtered.masks)
            for each in data.cleaned.sources[: len(self.job.data.train)]:
                counts = RowCounts.in_units(islice(masks, len(each.chunks)))
                yield {"source": each.label, **asdict(counts)}

    def line(self, place: str) -> Iterator[Record]:
        with self._with_fates() as (_, data):
            yield from fates(data, place)

    def vocab(self, side: int = 0) -> Iterator[Record]:
        _check_side(self.job, side)
        with stored_data(self.job, self.store, "vocab") as (_, data):
            vocabulary = _vocabulary(data, side)
        for index, token in enumerate(vocabulary.tokens):
            yield {"id": index, "token": token, "count": vocabulary.counts[index]}

    def ngrams(self, order: int, side: int = 0) -> Iterator[Record]:
        _check_side(self.job, side)
        if not 1 <= order <= (counted := self.job.ngram.order):
            raise ConfigError("--order", f"is {order}; use 1 to ngram.order ({counted})")
        with stored_data(self.job, self.store, "ngram") as (_, data):
            tokens = _vocabulary(data, side).tokens
            parts = [read_levels(level_files(each, side, order)) for each in data.ngrams]
            for ids, count in ranked(parts, order):
                yield {"tokens": [tokens[index] for index in ids], "count": count}

    def shards(self) -> Iterator[Record]:
        with stored_data(self.job, self.store, "encode") as (_, data):
            for chunk, shard in zip(data.cleaned.chunks, data.encoded, strict=True):
                yield chunk.origin() | {
                    "rows": shard.metadata["rows"],
                    "path": str(shard.where / IDS),
                }


def show(
    job: JobOrFile,
    view: str,
    place: str | None = None,
    *,
    split: str = "train",
    reason: str | None = None,
    side: int = 0,
    order: int = 1,
    store: StorePath = None,
) -> Iterator[Record]:
    """Yield the records of `seqmill show --json`. `place` is FILE:LINE, for the view "line"."""
    viewer = _Viewer(as_job(job), store)
    views = {
        "rows": viewer.rows(split),
        "dropped": viewer.dropped(reason),
        "funnel": viewer.funnel(),
        "line": viewer.line(place or ""),
        "vocab": viewer.vocab(side),
        "ngrams": viewer.ngrams(order, side),
        "shards": viewer.shards(),
    }
    if view not in views:
        raise ConfigError("view", f"is {view!r}; use one of {', '.join(views)}")
    return views[view]
