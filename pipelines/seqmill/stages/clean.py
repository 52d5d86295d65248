"""clean: each chunk of raw lines becomes a shard of words, with one row for every line."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import InputError
from seqcore.text.cleaning import CleanConfig, clean, clean_each_word
from seqcore.text.filters.config import Reason, count_reasons, mark
from seqcore.text.words import Words
from seqmill.config.data import TAGS, Source
from seqmill.config.job import Job
from seqmill.engine.runner import Origin, Runner, Step
from seqmill.engine.tables import write_table
from seqmill.sources.chunks import Chunk, ScannedSource, scan_sources
from seqmill.sources.rows import Layout, RawRows, read_rows
from seqmill.stages.translate import OtherSide
from seqmill.store import Output, Stored, UnitMetadata, blob_name, read_blob

log = logging.getLogger(__name__)

ROWS = "rows.arrow"
# Units that the file itself marks as having no translation into the job's language.
_NOT_PAIRS = (
    Reason.EMPTY,
    Reason.FUZZY,
    Reason.OBSOLETE,
    Reason.OTHER_LANGUAGE,
    Reason.UNTRANSLATED,
)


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
    in_domain: list[Output]

    @property
    def owners(self) -> list[Source]:
        """The source of each training chunk."""
        training = (each for each in self.sources if each.split == "train")
        return [each.source for each in training for _ in each.chunks]

    @property
    def weights(self) -> list[float]:
        return [source.weight for source in self.owners]

    @property
    def origins(self) -> list[Origin]:
        return [chunk.origin() for chunk in self.chunks]

    @property
    def rows(self) -> int:
        return sum(chunk.rows for chunk in self.chunks)


def _read(
    pieces: Sequence[Stored],
    layout: Layout,
    config: CleanConfig,
    labels: str | None,
    other_side: OtherSide | None = None,
) -> tuple[RawRows, list[Words]]:
    raw = read_rows([read_blob(piece) for piece in pieces], layout)
    if other_side:
        raw = replace(raw, sides=other_side.beside(raw.sides[0]))
    if labels != TAGS:
        configs = [config] * (len(raw.sides) - 1) + [CleanConfig() if labels else config]
        return raw, list(map(clean, raw.sides, configs))
    words, tags = map(clean_each_word, raw.sides, (config, CleanConfig()))
    mark(raw.reasons, words.rows.lengths != tags.rows.lengths, Reason.MALFORMED)
    return raw, [words, tags]


def clean_chunk(folder: Path, **how: Any) -> UnitMetadata:
    raw, sides = _read(**how)
    mark(raw.reasons, np.any([side.rows.lengths == 0 for side in sides], axis=0), Reason.EMPTY)
    words = {f"words_{index}": side.to_arrow() for index, side in enumerate(sides)}
    about = {"line": raw.lines.astype(np.int32), "reason": raw.reasons}
    scores = {} if raw.scores is None else {"score": raw.scores}
    write_table(folder / ROWS, pa.table(about | scores | words))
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


def clean_eval_chunk(folder: Path, layout: Layout, **how: Any) -> UnitMetadata:
    raw, sides = _read(layout=layout, **how)
    has_text = np.any([side.rows.lengths > 0 for side in sides], axis=0)
    is_left_out = np.isin(raw.reasons, _NOT_PAIRS)
    lines = raw.lines
    trimmed = [pc.utf8_trim(side, "\t\r\n\ufeff") for side in raw.sides]
    table = eval_table(np.zeros_like(lines), lines, trimmed, [side.text() for side in sides])
    # A table's empty line is no row at all. In line-aligned files it holds a place.
    is_row = has_text & ~is_left_out
    write_table(folder / ROWS, table if layout == "lines" else table.filter(is_row))
    return {
        "rows_with_text": int(is_row.sum()),
        "malformed": lines[raw.reasons == Reason.MALFORMED][:1].tolist(),
        "left_out": count_reasons(raw.reasons[is_left_out]),
    }


CLEAN = Step("clean", 2, clean_chunk)
CLEAN_EVAL = Step("clean.eval", 2, clean_eval_chunk)


def _map(
    runner: Runner,
    step: Step,
    chunks: Sequence[Chunk],
    job: Job,
    is_sample: bool = False,
    other_sides: Mapping[int, OtherSide] | None = None,
) -> list[Output]:
    how = {"config": job.clean, "labels": None if is_sample else job.label_side}
    calls: list[UnitMetadata] = [
        {"pieces": chunk.pieces, "layout": chunk.layout, **how} for chunk in chunks
    ]
    for index, other_side in (other_sides or {}).items():
        calls[index]["other_side"] = other_side
    return runner.map(step, calls, [chunk.origin() for chunk in chunks])


def _eval_sets(runner: Runner, sources: Sequence[ScannedSource], job: Job) -> list[EvalSet]:
    """Sources that share a name, or have none, make one set."""
    sets: dict[str, EvalSet] = {}
    for scanned in sources:
        outputs = _map(runner, CLEAN_EVAL, scanned.chunks, job)
        if not any(output.metadata.get("rows_with_text", 1) for output in outputs):
            raise InputError(
                f"{scanned.files[0][0]} has no text. Remove it from data.{scanned.split}."
            )
        name = scanned.source.name or scanned.split
        parts = sets.setdefault(name, EvalSet(name, scanned.split, [])).parts
        for chunk, output in zip(scanned.chunks, outputs, strict=True):
            for line in output.metadata.get("malformed", []):
                raise InputError(
                    f"{chunk.files[0]}:{chunk.first_line + line}: the row has too few or too many "
                    f"{'tags' if job.task == 'tag' else 'fields'}. A {scanned.split} set's rows "
                    "are never dropped, so mend or delete it."
                )
            parts.append(EvalPart(output.file(ROWS), [chunk], chunk.rows))
        left_out = sum((Counter(each.metadata.get("left_out")) for each in outputs), Counter[str]())
        if left_out:
            counts = ", ".join(f"{count} {reason}" for reason, count in left_out.items())
            log.warning("%s: units that hold no pair are left out (%s).", scanned.label, counts)
    return list(sets.values())


def _scan_samples(job: Job, runner: Runner) -> list[ScannedSource]:
    languages = job.select.languages or job.languages
    try:
        return scan_sources(job.data, languages, runner.store, runner.cluster, ["in_domain"])
    except InputError as error:
        if len(languages) == 1:
            raise
        raise InputError(
            f"{error} If data.in_domain has one language, set select.languages."
        ) from error


def scan(job: Job, runner: Runner) -> list[ScannedSource]:
    """Return the training sources, then the valid and test ones, then the in-domain samples."""
    sources = scan_sources(job.data, job.sides, runner.store, runner.cluster)
    samples = _scan_samples(job, runner) if job.data.in_domain else []
    if runner.journal:
        every_chunk = (chunk for each in sources + samples for chunk in each.chunks)
        runner.journal.claim(
            blob_name(piece.digest) for chunk in every_chunk for piece in chunk.pieces
        )
        runner.journal.note(has_read_sources=True)
    return sources + samples


def run(
    job: Job, runner: Runner, sources: list[ScannedSource], other_sides: Mapping[int, OtherSide]
) -> Cleaned:
    """`other_sides` has what a model wrote for some training chunks, by their index."""
    training = [scanned for scanned in sources if scanned.split == "train"]
    for each in training:
        if not each.chunks:
            log.warning("%s has no rows.", each.label)
    chunks = [chunk for scanned in training for chunk in scanned.chunks]
    if not chunks:
        raise InputError(f"{training[0].files[0][0]} is empty, so there is nothing to train on.")
    sets = _eval_sets(runner, [each for each in sources if each.split in ("valid", "test")], job)
    samples = [chunk for each in sources if each.split == "in_domain" for chunk in each.chunks]
    in_domain = _map(runner, CLEAN, samples, job, is_sample=True)
    shards = _map(runner, CLEAN, chunks, job, other_sides=other_sides)
    return Cleaned(sources, chunks, shards, sets, in_domain)
