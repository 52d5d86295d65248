"""Each view of `seqmill show` as records. A view first runs the data stages that it lacks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from seqcore.base.errors import ConfigError, InputError
from seqcore.text.columns import Words
from seqcore.text.filters.reasons import Reason
from seqcore.tokenizers.wordwise import split_words
from seqmill.base.json_values import JsonDict
from seqmill.config.directions import Pair
from seqmill.config.job import Job
from seqmill.config.job_file import JobOrFile, as_job
from seqmill.engine.tables import read_table, side_columns
from seqmill.sources.packs import Chunk
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.encode.max_length import LengthLimit
from seqmill.stages.encode.stage import IDS, Encoded, final_masks
from seqmill.stages.filter.row_counts import RowCounts, rows_by_source
from seqmill.stages.filter.stage import Findings
from seqmill.stages.flow import Flow
from seqmill.stages.job_code import JobCode
from seqmill.stages.ngram.stage import NgramCounts
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import StoreAddress
from seqmill.workflows.run import prepared_data
from seqmill.workflows.show.filter_views import dropped_rows, scored_rows
from seqmill.workflows.show.trace_line import trace_line

# A pair, each row's chunk and line, and the sides.
Rows = tuple[Pair, Sequence[Chunk], np.ndarray, list[Words]]


def _check_side(job: Job, side: int) -> None:
    if side not in range(len(languages := job.resolved_directions.languages)):
        sides = ", ".join(f"{index} ({name})" for index, name in enumerate(languages))
        raise ConfigError("--side", f"is {side}; use one of {sides}")


def _tokenizers(flow: Flow, pair: Pair) -> list[Callable[[Words], Words]]:
    """Return what splits each side into tokens. Labels and tags are split only at spaces."""
    job, functions = flow.job, list[Callable[[Words], Words]]()
    places = job.resolved_directions.places(pair)
    if vocabularies := flow.results.get(Vocabularies):
        functions += (tokenizer.tokenize for tokenizer in vocabularies.at(places).load())
    else:
        if code := flow.results[JobCode].tokenizer:
            code.activate()
        for each in job.tokenizer.for_languages(job.languages, pair).splittings(pair):
            whole_words = job.tokenizer.whole_words
            functions.append(
                partial(split_words, splitter=each.splitter(), whole_words=whole_words)
            )
    return [*functions, lambda words: words] if job.label_side else functions


def _rows_of_split(flow: Flow, split: str) -> Iterator[Rows]:
    filtered = final_masks(flow.results)
    if split == "train":
        for shard, kept in zip(flow.results[Cleaned].training, filtered.kept, strict=True):
            lines, sides = kept.read()
            yield shard.pair, [shard.chunk] * len(lines), lines, sides
        return
    sets = [each for each in filtered.sets if split in (each.name, each.split)]
    if not sets and split not in flow.job.data.splits:
        names = ", ".join(dict.fromkeys(["train", *(each.name for each in filtered.sets)]))
        raise ConfigError("--split", f"is {split!r}; use one of {names}")
    for pair, part in ((each.pair, part) for each in sets for part in each.parts):
        table = read_table(part.rows.path)
        chunks = [part.chunks[index] for index in table["chunk"].to_pylist()]
        sides = list(map(Words.split, side_columns(table, "text")))
        yield pair, chunks, table["line"].to_numpy(), sides


def _files_of_pack(chunk: Chunk) -> JsonDict:
    """List a pack's files, each with the value of a shard's `line` column at which it starts."""
    files = [chunk.origin(start) | {"start": start} for start in chunk.places.starts]
    return {"files": files} if len(files) > 1 else {}


@dataclass(frozen=True)
class _Viewer:
    job: Job
    store: StoreAddress = None

    @contextmanager
    def _with_final_masks(self, until: str = "filter") -> Iterator[Flow]:
        """Prepare the data, and encode it too if training may drop rows for their length."""
        with prepared_data(self.job, self.store, until) as flow:
            limit = LengthLimit.of(flow.job)
            if not (limit and any(map(limit.may_exceed, final_masks(flow.results).masks))):
                yield flow
                return
        with prepared_data(self.job, self.store, "encode") as flow:
            yield flow

    def rows(self, split: str) -> Iterator[JsonDict]:
        tokenizer = self.job.tokenizer
        needs_vocabulary = tokenizer.learns_pieces or tokenizer.from_ or self.job.model.from_
        with self._with_final_masks("vocab" if needs_vocabulary else "filter") as flow:
            for pair, chunks, lines, sides in _rows_of_split(flow, split):
                tokenizers = _tokenizers(flow, pair)
                label = flow.results[Cleaned].directions.label(pair)
                texts = [side.text().to_pylist() for side in sides]
                tokens = [
                    tokenize(side).to_lists().to_pylist()
                    for side, tokenize in zip(sides, tokenizers, strict=True)
                ]
                for row, (chunk, line) in enumerate(zip(chunks, lines.tolist(), strict=True)):
                    cells = {"text": [x[row] for x in texts], "tokens": [x[row] for x in tokens]}
                    yield chunk.origin(line) | label | cells

    def dropped(self, reason: str | None) -> Iterator[JsonDict]:
        reasons = [each for each in Reason if each != Reason.KEPT]
        if not (wanted := [each for each in reasons if reason in (None, each.label)]):
            labels = ", ".join(each.label for each in reasons)
            raise ConfigError("--reason", f"is {reason!r}; use one of {labels}")
        with self._with_final_masks() as flow:
            yield from dropped_rows(final_masks(flow.results), flow.results[Findings], wanted)

    @contextmanager
    def _with_scores(self) -> Iterator[Flow]:
        if not self.job.scores:
            raise InputError(
                'The job has no scores. Add a table such as [scores.fit] with kind = "alignment".'
            )
        with prepared_data(self.job, self.store, "filter") as flow:
            yield flow

    def scores(self) -> Iterator[JsonDict]:
        with self._with_scores() as flow:
            yield from scored_rows(final_masks(flow.results), flow.results[Findings])

    def histograms(self) -> Iterator[JsonDict]:
        with self._with_scores() as flow:
            yield from (each.to_json() for each in flow.results[Findings].histograms)

    def funnel(self) -> Iterator[JsonDict]:
        with self._with_final_masks() as flow:
            cleaned, filtered = flow.results[Cleaned], final_masks(flow.results)
            rows = rows_by_source(cleaned, filtered)  # The training sources come first.
            for source, by_pair in zip(cleaned.sources, rows, strict=False):
                if cleaned.directions.are_several and by_pair:
                    yield from ({"source": source.label, **each.to_json()} for each in by_pair)
                else:
                    counts = RowCounts.total(each.counts for each in by_pair)
                    yield {"source": source.label, **asdict(counts)}

    def line(self, place: str) -> Iterator[JsonDict]:
        with self._with_final_masks() as flow:
            results = flow.results
            yield from trace_line(results[Cleaned], final_masks(results), results[Findings], place)

    def vocab(self, side: int) -> Iterator[JsonDict]:
        _check_side(self.job, side)
        with prepared_data(self.job, self.store, "vocab") as flow:
            vocabulary = flow.results[Vocabularies].load()[side].vocabulary
        for index, token in enumerate(vocabulary.tokens):
            yield {"id": index, "token": token, "count": vocabulary.counts[index]}

    def ngrams(self, order: int, side: int) -> Iterator[JsonDict]:
        _check_side(self.job, side)
        if not 1 <= order <= (counted := self.job.ngram.order):
            raise ConfigError("--order", f"is {order}; use 1 to ngram.order ({counted})")
        with prepared_data(self.job, self.store, "ngram") as flow:
            tokens = flow.results[Vocabularies].load_with_own_ids()[side].vocabulary.tokens
            for *ids, count in flow.results[NgramCounts].ranked(side, order):
                yield {"tokens": [tokens[index] for index in ids], "count": count}

    def shards(self) -> Iterator[JsonDict]:
        with prepared_data(self.job, self.store, "encode") as flow:
            cleaned, shards = flow.results[Cleaned], flow.results[Encoded].by_direction
            for shard, by_direction in zip(cleaned.training, shards, strict=True):
                # Both directions share their ids, unless a published tokenizer made them.
                in_order = {
                    direction[:: -1 if each.is_reversed else 1]: each.ids
                    for direction, each in by_direction.items()
                }
                for languages, ids in in_order.items():
                    about = {"rows": ids.metadata["rows"], "path": str(ids.where / IDS)}
                    label = cleaned.directions.label(languages)
                    yield shard.chunk.origin() | label | about | _files_of_pack(shard.chunk)


def show(
    job: JobOrFile,
    view: str,
    place: str | None = None,
    *,
    split: str = "train",
    reason: str | None = None,
    side: int = 0,
    order: int = 1,
    store: StoreAddress = None,
) -> Iterator[JsonDict]:
    """Yield the records of `seqmill show --json`. `place` is FILE:LINE, for the view "line"."""
    viewer = _Viewer(as_job(job), store)
    views = {
        "rows": viewer.rows(split),
        "dropped": viewer.dropped(reason),
        "scores": viewer.scores(),
        "histograms": viewer.histograms(),
        "funnel": viewer.funnel(),
        "line": viewer.line(place or ""),
        "vocab": viewer.vocab(side),
        "ngrams": viewer.ngrams(order, side),
        "shards": viewer.shards(),
    }
    if view not in views:
        raise ConfigError("view", f"is {view!r}; use one of {', '.join(views)}")
    return views[view]
