"""What is in the store for a job, as a stream of records. Missing data stages are run first."""

import heapq
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from seqcore.errors import ConfigError
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.filters import Reason
from seqcore.text.splitters import SPLITTERS, Splitter
from seqcore.text.tokenizer import split_words
from seqcore.text.words import Words
from seqmill.cluster import Cluster
from seqmill.job import Job
from seqmill.parent import adopt
from seqmill.pipeline import Data, prepare_data
from seqmill.runner import Runner
from seqmill.sources.chunks import Chunk
from seqmill.stages import needed_for
from seqmill.stages.encode import IDS
from seqmill.stages.ngram import counts_file, from_table
from seqmill.store import Output, Store
from seqmill.tables import read_table, side_columns

Record = dict[str, Any]
Rows = tuple[Sequence[Chunk], np.ndarray, list[Words]]

_NGRAMS_AT_ONCE = 4096


def _origin(chunk: Chunk, line: int) -> Record:
    return {"file": str(chunk.files[0]), "line": chunk.first_line + line}


def _ranked_ngrams(partition: Output, name: str) -> Iterator[tuple[int, list[int]]]:
    table = read_table(partition.path / name)
    for start in range(0, len(table), _NGRAMS_AT_ONCE):
        ngrams = from_table(table[start : start + _NGRAMS_AT_ONCE])
        yield from zip((-ngrams.counts).tolist(), ngrams.ids.T.tolist(), strict=True)


class Viewer:
    def __init__(self, job: Job, store: str | os.PathLike[str] | None = None) -> None:
        self._store = Store.at(store)
        self._job, self._parent = adopt(job, self._store, keep=True)
        self._sides = len(job.languages)

    def _data(self, stage: str) -> Data:
        with Cluster(None) as cluster:
            runner = Runner(self._store, cluster)
            return prepare_data(self._job, self._parent, runner, needed_for(stage))

    def _splitters(self, data: Data) -> list[Splitter]:
        if data.vocabularies is None:
            return [SPLITTERS[self._job.tokenizer.kind]()] * self._sides
        return [each.splitter for each in data.vocabularies.load_for_sides(self._sides)]

    def _tokens(self, data: Data, side: int) -> Sequence[str]:
        assert data.vocabularies is not None
        return data.vocabularies.load_for_sides(self._sides)[side].vocabulary.tokens

    def _check_side(self, side: int) -> None:
        if side not in range(self._sides):
            sides = ", ".join(f"{i} ({name})" for i, name in enumerate(self._job.languages))
            raise ConfigError("--side", f"is {side}; use one of {sides}")

    def _split_rows(self, data: Data, split: str) -> Iterator[Rows]:
        assert data.filtered is not None
        if split == "train":
            for chunk, kept in zip(data.cleaned.chunks, data.filtered.kept, strict=True):
                lines, sides = kept.read()
                yield [chunk] * len(lines), lines, sides
            return
        sets = [each for each in data.filtered.sets if split in (each.name, each.split)]
        if not sets and split not in self._job.data.splits:
            names = ", ".join(["train", *(each.name for each in data.filtered.sets)])
            raise ConfigError("--split", f"is {split!r}; use one of {names}")
        for part in (part for each in sets for part in each.parts):
            table = read_table(part.rows.path)
            chunks = [part.chunks[index] for index in table["chunk"].to_pylist()]
            sides = [clean(text, CleanConfig()) for text in side_columns(table, "text")]
            yield chunks, table["line"].to_numpy(), sides

    def rows(self, split: str = "train") -> Iterator[Record]:
        config = self._job.tokenizer
        data = self._data("vocab" if config.learns_pieces else "filter")
        splitters = self._splitters(data)
        for chunks, lines, sides in self._split_rows(data, split):
            texts = [side.text().to_pylist() for side in sides]
            tokens = [
                split_words(side, splitter, config.whole_words).to_lists().to_pylist()
                for side, splitter in zip(sides, splitters, strict=True)
            ]
            for row, (chunk, line) in enumerate(zip(chunks, lines.tolist(), strict=True)):
                yield _origin(chunk, line) | {
                    "text": [side[row] for side in texts],
                    "tokens": [side[row] for side in tokens],
                }

    def dropped(self) -> Iterator[Record]:
        data = self._data("filter")
        assert data.filtered is not None
        for chunk, kept in zip(data.cleaned.chunks, data.filtered.kept, strict=True):
            reasons = kept.reasons()
            rows = np.flatnonzero(reasons != Reason.KEPT)
            lines, sides = kept.read(rows)
            texts = [side.text().to_pylist() for side in sides]
            for line, reason, *text in zip(lines.tolist(), reasons[rows], *texts, strict=True):
                yield _origin(chunk, line) | {"reason": Reason(reason).label, "text": text}

    def vocab(self, side: int = 0) -> Iterator[Record]:
        self._check_side(side)
        vocabularies = self._data("vocab").vocabularies
        assert vocabularies is not None
        vocabulary = vocabularies.load_for_sides(self._sides)[side].vocabulary
        for index, token in enumerate(vocabulary.tokens):
            yield {"id": index, "token": token, "count": vocabulary.counts[index]}

    def ngrams(self, order: int, side: int = 0) -> Iterator[Record]:
        self._check_side(side)
        if not 1 <= order <= (counted := self._job.ngram.order):
            raise ConfigError("--order", f"is {order}; use 1 to ngram.order ({counted})")
        data = self._data("ngram")
        tokens = self._tokens(data, side)
        streams = [_ranked_ngrams(each, counts_file(side, order)) for each in data.ngrams]
        for negated_count, ids in heapq.merge(*streams):
            yield {"tokens": [tokens[index] for index in ids], "count": -negated_count}

    def shards(self) -> Iterator[Record]:
        data = self._data("encode")
        for chunk, shard in zip(data.cleaned.chunks, data.encoded, strict=True):
            yield _origin(chunk, 0) | {"rows": shard.facts["rows"], "path": str(shard.path / IDS)}
