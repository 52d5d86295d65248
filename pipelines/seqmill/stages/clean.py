"""The clean stage: turns each chunk of raw lines into a shard of words, one row for each line."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import InputError
from seqcore.tasks.spec import TAGS
from seqcore.text.cleaning import CleanConfig, clean, clean_each_word
from seqcore.text.columns import Words
from seqcore.text.filters.reasons import Reason, count_reasons, mark_dropped
from seqmill.config.data import Source
from seqmill.engine.runner import Origin, Runner, Step
from seqmill.engine.stage import Stage
from seqmill.engine.tables import write_table
from seqmill.sources.base.interface import naming_file
from seqmill.sources.chunks import ScannedSource
from seqmill.sources.packs import Chunk
from seqmill.sources.raw_chunks import PackLayout, read_chunk
from seqmill.sources.rows import ChunkLayout, RawRows, TsvLayout
from seqmill.stages.scan import Corpus
from seqmill.stages.translate import OtherSide, Translated
from seqmill.store import StoredFolder, StoredPath, UnitMetadata

log = logging.getLogger(__name__)

ROWS = "rows.arrow"
# The reasons for entries that the file itself marks as lacking a translation in the job's language.
_NOT_PAIRS = (
    Reason.EMPTY,
    Reason.FUZZY,
    Reason.OBSOLETE,
    Reason.OTHER_LANGUAGE,
    Reason.UNTRANSLATED,
)


@dataclass(frozen=True)
class CleanSettings:
    config: CleanConfig
    label_side: str | None


@dataclass(frozen=True)
class EvalPart:
    """A file of valid or test rows. Each row's `chunk` column is an index into `chunks`."""

    rows: StoredPath
    chunks: Sequence[Chunk]
    about_rows: int  # An estimate of the file's rows, which even a plan knows.


@dataclass(frozen=True)
class EvalSet:
    name: str
    split: str
    parts: list[EvalPart]


@dataclass(frozen=True)
class Cleaned:
    sources: list[ScannedSource]
    chunks: list[Chunk]  # The training chunks, in job order.
    shards: list[StoredFolder]  # One for each training chunk.
    sets: list[EvalSet]
    in_domain: list[StoredFolder]

    @property
    def owners(self) -> list[Source]:
        """The source of each training chunk."""
        training = (each for each in self.sources if each.split == "train")
        return [each.source for each in training for _ in each.chunks]

    @property
    def origins(self) -> list[Origin]:
        return [chunk.origin() for chunk in self.chunks]


def _read_and_clean(
    pieces: Sequence[StoredPath],
    layout: ChunkLayout | PackLayout,
    config: CleanConfig,
    labels: str | None,
    other_side: OtherSide | None = None,
) -> tuple[RawRows, list[Words]]:
    raw = read_chunk(pieces, layout)
    if other_side:
        raw = replace(raw, sides=other_side.beside(raw.sides[0]))
    if labels != TAGS:
        *texts, last = raw.sides
        last_config = CleanConfig() if labels else config  # [clean] does not apply to a label.
        return raw, [*(clean(text, config) for text in texts), clean(last, last_config)]
    words, tags = map(clean_each_word, raw.sides, (config, CleanConfig()))
    mark_dropped(raw.reasons, words.rows.lengths != tags.rows.lengths, Reason.MALFORMED)
    return raw, [words, tags]


def clean_chunk(folder: Path, **arguments: Any) -> UnitMetadata:
    raw, sides = _read_and_clean(**arguments)
    has_empty_side = np.any([side.rows.lengths == 0 for side in sides], axis=0)
    mark_dropped(raw.reasons, has_empty_side, Reason.EMPTY)
    words = {f"words_{index}": side.to_arrow() for index, side in enumerate(sides)}
    columns = {"line": raw.lines.astype(np.int32), "reason": raw.reasons}
    scores = {} if raw.scores is None else {"score": raw.scores}
    write_table(folder / ROWS, pa.table(columns | scores | words))
    return {"rows": count_reasons(raw.reasons)}


def eval_table(
    chunks: np.ndarray, lines: np.ndarray, raw: Sequence[pa.Array], text: Sequence[pa.Array]
) -> pa.Table:
    """Return a table of valid or test rows. It keeps the raw text, which scores are measured on."""
    return pa.table(
        {"chunk": chunks.astype(np.int32), "line": lines.astype(np.int32)}
        | {f"raw_{index}": side for index, side in enumerate(raw)}
        | {f"text_{index}": side for index, side in enumerate(text)}
    )


def clean_eval_chunk(folder: Path, layout: ChunkLayout, **arguments: Any) -> UnitMetadata:
    raw, sides = _read_and_clean(layout=layout, **arguments)
    has_text = np.any([side.rows.lengths > 0 for side in sides], axis=0)
    is_left_out = np.isin(raw.reasons, _NOT_PAIRS)
    lines = raw.lines
    trimmed = [pc.utf8_trim(side, "\t\r\n\ufeff") for side in raw.sides]
    table = eval_table(np.zeros_like(lines), lines, trimmed, [side.text() for side in sides])
    is_row = has_text & ~is_left_out
    # An empty line of a table is not a row. Line-aligned files keep theirs, to stay aligned.
    write_table(folder / ROWS, table if layout == "lines" else table.filter(is_row))
    return {
        "rows_with_text": int(is_row.sum()),
        "malformed": lines[raw.reasons == Reason.MALFORMED][:1].tolist(),
        "left_out": count_reasons(raw.reasons[is_left_out]),
    }


CLEAN = Step("clean", 2, clean_chunk)
CLEAN_EVAL = Step("clean.eval", 2, clean_eval_chunk)


def _check_has_job_languages(chunks: Sequence[Chunk], shards: Sequence[StoredFolder]) -> None:
    """Refuse a file whose rows state their languages, if no row has the job's.

    The scan has checked the files in packs.
    """
    pairs = zip(chunks, shards, strict=True)
    alone = ((chunk.parts[0], shard) for chunk, shard in pairs if len(chunk.parts) == 1)
    for files, of_file in groupby(alone, lambda pair: pair[0].files):
        (first, *_), its_shards = zip(*of_file, strict=True)
        is_cleaned = all(each.digest for each in its_shards)  # A plan may lack some shards.
        if is_cleaned and isinstance(layout := first.layout, TsvLayout) and layout.fields:
            reasons = {label for each in its_shards for label in each.metadata["rows"]}
            if Reason.OTHER_LANGUAGE.label in reasons and Reason.KEPT.label not in reasons:
                with naming_file(files[0]):
                    raise layout.fields.no_row_error(layout.lines_above_data + 1)


def _clean_chunks(
    runner: Runner,
    step: Step,
    chunks: Sequence[Chunk],
    settings: CleanSettings,
    translated: Translated | None = None,
) -> list[StoredFolder]:
    shared: dict[str, object] = {"config": settings.config, "labels": settings.label_side}
    calls = [shared | {"pieces": chunk.raw_chunks, "layout": chunk.layout} for chunk in chunks]
    for index, other_side in translated.other_sides.items() if translated else ():
        calls[index]["other_side"] = other_side
    return runner.map(step, calls, [chunk.origin() for chunk in chunks])


def _eval_sets(runner: Runner, corpus: Corpus, settings: CleanSettings) -> list[EvalSet]:
    """Clean the valid and test sources. Those that share a name, or have none, make one set."""
    sets: dict[str, EvalSet] = {}
    cells = "tags" if settings.label_side == TAGS else "fields"
    for scanned in corpus.of_split("valid", "test"):
        outputs = _clean_chunks(runner, CLEAN_EVAL, scanned.chunks, settings)
        if not any(output.metadata.get("rows_with_text", 1) for output in outputs):
            raise InputError(
                f"{scanned.files[0][0]} has no text. Remove it from data.{scanned.split}."
            )
        name = scanned.source.name or scanned.split
        parts = sets.setdefault(name, EvalSet(name, scanned.split, [])).parts
        for chunk, output in zip(scanned.chunks, outputs, strict=True):
            for line in output.metadata.get("malformed", []):
                file, number = chunk.places.of_line(line)
                raise InputError(
                    f"{file}:{number}: the row has too few or too many {cells}. "
                    f"A {scanned.split} set's rows are never dropped, so mend or delete it."
                )
            parts.append(EvalPart(output.file(ROWS), [chunk], chunk.rows))
        left_out = sum((Counter(each.metadata.get("left_out")) for each in outputs), Counter[str]())
        if left_out:
            counts = ", ".join(f"{count} {reason}" for reason, count in left_out.items())
            log.warning("%s: units that hold no pair are left out (%s).", scanned.label, counts)
    return list(sets.values())


def run(
    runner: Runner, settings: CleanSettings, corpus: Corpus, translated: Translated | None
) -> Cleaned:
    training = corpus.of_split("train")
    for source in training:
        if not source.chunks:
            log.warning("%s has no rows.", source.label)
    chunks = [chunk for source in training for chunk in source.chunks]
    if not chunks:
        raise InputError(f"{training[0].files[0][0]} is empty, so there is nothing to train on.")
    sets = _eval_sets(runner, corpus, settings)
    samples = [chunk for source in corpus.of_split("in_domain") for chunk in source.chunks]
    in_domain = _clean_chunks(runner, CLEAN, samples, replace(settings, label_side=None))
    shards = _clean_chunks(runner, CLEAN, chunks, settings, translated)
    _check_has_job_languages([*samples, *chunks], [*in_domain, *shards])
    return Cleaned(corpus.sources, chunks, shards, sets, in_domain)


STAGE = Stage(
    follows=("translate",),
    settings=lambda job: CleanSettings(job.clean, job.label_side),
    inputs=lambda results: (results[Corpus], results.get(Translated)),
    run=run,
    keys=("clean.", "task", "languages", "data.chunk_lines", "data.labelled"),
    source_keys=("format", "columns", "score_column", "separator", "sheet", "encoding"),
    depends_on_user_code=False,
)
