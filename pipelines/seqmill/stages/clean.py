"""clean: each chunk of raw lines becomes a shard of words, with one row for every line."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.errors import InputError
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.filters import Reason, count_reasons, mark
from seqmill.job import Job
from seqmill.runner import Runner, Step
from seqmill.sources.chunks import Chunk, ScannedSource, scan_sources
from seqmill.sources.lines import Columns, read_rows
from seqmill.store import Facts, Output, Stored, read_blob
from seqmill.tables import write_table

ROWS = "rows.arrow"


@dataclass(frozen=True)
class EvalPart:
    """A file of valid or test rows. Its column `chunk` indexes `chunks`."""

    rows: Stored
    chunks: Sequence[Chunk]
    about_rows: int


@dataclass(frozen=True)
class EvalSet:
    name: str
    split: str
    parts: list[EvalPart]


@dataclass(frozen=True)
class Cleaned:
    sources: list[ScannedSource]
    chunks: list[Chunk]  # The training chunks, in job order.
    shards: list[Output]  # One for each of them.
    sets: list[EvalSet]

    @property
    def weights(self) -> list[float]:
        """One for each training chunk."""
        training = (each for each in self.sources if each.split == "train")
        return [each.source.weight for each in training for _ in each.chunks]

    @property
    def lines(self) -> int:
        return sum(chunk.lines for chunk in self.chunks)


def clean_chunk(
    folder: Path, pieces: Sequence[Stored], columns: Columns | None, config: CleanConfig
) -> Facts:
    raw = read_rows([read_blob(piece) for piece in pieces], columns)
    sides = [clean(side, config) for side in raw.sides]
    mark(raw.reasons, np.any([side.rows.lengths == 0 for side in sides], axis=0), Reason.EMPTY)
    words = {f"words_{index}": side.to_arrow() for index, side in enumerate(sides)}
    lines = np.arange(len(raw.reasons), dtype=np.int32)
    write_table(folder / ROWS, pa.table({"line": lines, "reason": raw.reasons, **words}))
    return {"rows": count_reasons(raw.reasons)}


def eval_table(
    chunks: np.ndarray, lines: np.ndarray, raw: Sequence[pa.Array], text: Sequence[pa.Array]
) -> pa.Table:
    """Valid and test rows keep their raw text too, since that is what scores are measured on."""
    return pa.table(
        {"chunk": chunks.astype(np.int32), "line": lines.astype(np.int32)}
        | {f"raw_{index}": side for index, side in enumerate(raw)}
        | {f"text_{index}": side for index, side in enumerate(text)}
    )


def clean_eval_chunk(
    folder: Path, pieces: Sequence[Stored], columns: Columns | None, config: CleanConfig
) -> Facts:
    raw = read_rows([read_blob(piece) for piece in pieces], columns)
    sides = [clean(side, config) for side in raw.sides]
    has_text = np.any([side.rows.lengths > 0 for side in sides], axis=0)
    lines = np.arange(len(has_text))
    trimmed = [pc.utf8_trim(side, "\r\n\ufeff") for side in raw.sides]
    table = eval_table(np.zeros_like(lines), lines, trimmed, [side.text() for side in sides])
    # A table's empty line is no row at all. In line-aligned files it holds a place.
    write_table(folder / ROWS, table.filter(has_text) if columns else table)
    malformed = np.flatnonzero(raw.reasons == Reason.MALFORMED)
    return {"rows_with_text": int(has_text.sum()), "malformed": malformed[:1].tolist()}


CLEAN = Step("clean", 1, clean_chunk)
CLEAN_EVAL = Step("clean.eval", 1, clean_eval_chunk)


def _map(runner: Runner, step: Step, chunks: Sequence[Chunk], job: Job) -> list[Output]:
    calls = [{"pieces": c.pieces, "columns": c.columns, "config": job.clean} for c in chunks]
    return runner.map(step, calls)


def _eval_sets(runner: Runner, sources: Sequence[ScannedSource], job: Job) -> list[EvalSet]:
    """Sources that share a name, or have none, make one set."""
    sets: dict[str, EvalSet] = {}
    for scanned in sources:
        outputs = _map(runner, CLEAN_EVAL, scanned.chunks, job)
        if not any(output.facts.get("rows_with_text", 1) for output in outputs):
            raise InputError(
                f"{scanned.files[0][0]} has no text. Remove it from data.{scanned.split}."
            )
        name = scanned.source.name or scanned.split
        parts = sets.setdefault(name, EvalSet(name, scanned.split, [])).parts
        for chunk, output in zip(scanned.chunks, outputs, strict=True):
            for line in output.facts.get("malformed", []):
                raise InputError(
                    f"{chunk.files[0]}:{chunk.first_line + line}: the row has too few or too many "
                    f"tabs. Rows of a {scanned.split} set are never dropped, so mend or delete it."
                )
            parts.append(EvalPart(output.file(ROWS), [chunk], chunk.lines))
    return list(sets.values())


def run(job: Job, runner: Runner) -> Cleaned:
    sources = scan_sources(job.data, len(job.languages), runner.store, bool(runner.cluster))
    training = [scanned for scanned in sources if scanned.split == "train"]
    chunks = [chunk for scanned in training for chunk in scanned.chunks]
    if not chunks:
        raise InputError(f"{training[0].files[0][0]} is empty, so there is nothing to train on.")
    sets = _eval_sets(runner, sources[len(training) :], job)
    return Cleaned(sources, chunks, _map(runner, CLEAN, chunks, job), sets)
