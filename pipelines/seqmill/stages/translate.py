"""translate: a model translates text in one language, a slice of a chunk at a time."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.memory import keep_freed_memory
from seqcore.loading import load_model
from seqcore.text.filters.config import Reason
from seqcore.text.words import text_array
from seqmill.cluster.placement import was_given_gpu
from seqmill.config.job import Job
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import array, read_table, write_table
from seqmill.engine.user_code import UserCode
from seqmill.sources.chunks import Chunk, ScannedSource
from seqmill.sources.rows import Layout, read_rows
from seqmill.stages import TRANSLATE
from seqmill.stages.input_models import InputModels
from seqmill.store import Stored, UnitMetadata, Unkeyed, read_blob

log = logging.getLogger(__name__)

ROWS_PER_SLICE = 5000
_OUTPUT = "output.arrow"


@lru_cache(maxsize=1)  # A worker translates one slice after another.
def _opened(
    models: tuple[Stored, ...], use_gpu: bool, trusted: tuple[str, ...], code: object
) -> Any:
    keep_freed_memory()
    opened = [load_model(each.path, use_gpu=use_gpu, trusted=trusted) for each in models]
    return opened[0].ensemble(*opened[1:]) if opened[1:] else opened[0]


def translate(
    folder: Path,
    pieces: Sequence[Stored],
    layout: Layout,
    start: int,
    models: tuple[Stored, ...],
    code: UserCode | None,
    search: Mapping[str, Any],
    how: Mapping[str, Any],
) -> UnitMetadata:
    imported = code and code.activate()
    raw, rows = (
        read_rows(list(map(read_blob, pieces)), layout),
        slice(start, start + ROWS_PER_SLICE),
    )
    lines = pc.if_else(raw.reasons[rows] == Reason.KEPT, raw.sides[0][rows], "").to_pylist()
    translator = _opened(models, was_given_gpu(), code.paths if code else (), imported)
    output = translator.translate(lines, **search, **how)
    write_table(folder / _OUTPUT, pa.table({"text": text_array(output)}))
    splitting = search.get("split_over"), search.get("split_sentences")
    return {"long_lines": translator.count_long(lines, *splitting)}


STEP = Step(TRANSLATE, 2, translate)


def read_output(slices: Sequence[Stored]) -> pa.Array:
    return pa.concat_arrays([array(read_table(each.path), "text") for each in slices])


def map_chunks(
    runner: Runner,
    chunks: Sequence[Chunk],
    models: Sequence[Stored],
    code: UserCode | None,
    search: Mapping[str, Any],
    use_gpu: bool,
) -> list[list[Stored]]:
    """Return each chunk's slices of output, in order. Several models are an ensemble."""
    # The size of a batch changes a translation only by rounding.
    how = {name: value for name, value in search.items() if name == "batch_size"}
    search = {name: value for name, value in search.items() if name not in how}
    shared = {"models": tuple(models), "code": code, "search": search, "how": Unkeyed(how)}
    slices = [(chunk, at) for chunk in chunks for at in range(0, chunk.rows, ROWS_PER_SLICE)]
    calls = [shared | {"pieces": c.pieces, "layout": c.layout, "start": at} for c, at in slices]
    made = runner.map(STEP, calls, [chunk.origin() for chunk, _ in slices], use_gpu)
    if long := sum(each.metadata.get("long_lines", 0) for each in made):
        log.warning("%d over-long line(s) are translated in parts.", long)
    outputs = iter(made)
    counts = (math.ceil(chunk.rows / ROWS_PER_SLICE) for chunk in chunks)
    return [[next(outputs).file(_OUTPUT) for _ in range(count)] for count in counts]


@dataclass(frozen=True)
class OtherSide:
    """What a model wrote for a chunk that has one side."""

    slices: Sequence[Stored]
    is_source: bool

    def beside(self, given: pa.Array) -> list[pa.Array]:
        written = read_output(self.slices)
        return [written, given] if self.is_source else [given, written]


def run(
    job: Job,
    runner: Runner,
    sources: Sequence[ScannedSource],
    parent: InputModels,
    code: UserCode | None,
) -> dict[int, OtherSide]:
    """Return the other side of each training chunk that lacks one, by its index."""
    found, first = {}, 0
    for scanned in sources[: len(job.data.train)]:
        if wanted := scanned.source.translate:
            taken = parent.translators[wanted.model]
            search = {"beam": wanted.beam} if wanted.beam else {}
            how = (
                [taken.folder],
                code if taken.calls_code else None,
                search,
                job.train.device != "cpu",
            )
            is_source = wanted.language != job.languages[0]
            for index, slices in enumerate(map_chunks(runner, scanned.chunks, *how), first):
                found[index] = OtherSide(slices, is_source)
        first += len(scanned.chunks)
    return found
