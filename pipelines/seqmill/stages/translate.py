"""The translate stage: a model writes the missing side of sources that are in one language."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.memory import keep_freed_memory
from seqcore.inference.model_folder import ModelSettings
from seqcore.inference.translator import Translator
from seqcore.loading import load_model
from seqcore.text.columns import text_array
from seqcore.text.filters.reasons import Reason
from seqmill.base.json_values import JsonDict
from seqmill.cluster.placement import was_given_gpu
from seqmill.config.job import Job
from seqmill.engine.runner import Runner, Step
from seqmill.engine.stage import AnyStage, Stage
from seqmill.engine.tables import array, read_table, write_table
from seqmill.engine.user_code import UserCode
from seqmill.sources.chunks import Chunk
from seqmill.sources.rows import ChunkLayout, read_rows
from seqmill.stages.job_code import JobCode
from seqmill.stages.scan import Corpus
from seqmill.store import StoredFolder, StoredPath, UnitMetadata, Unkeyed, read_blob

log = logging.getLogger(__name__)

_ROWS_PER_UNIT = 5000
_OUTPUT = "output.arrow"


@dataclass(frozen=True)
class InputTranslator:
    folder: StoredFolder
    settings: ModelSettings
    provenance: JsonDict


@dataclass(frozen=True)
class Translators:
    by_name: Mapping[str, InputTranslator]  # By the address that the job gives.


@dataclass(frozen=True)
class TranslateSettings:
    source_language: str
    use_gpu: bool


@dataclass(frozen=True)
class OtherSide:
    """What a model wrote for a chunk that has one side."""

    slices: Sequence[StoredPath]  # One file for each batch of rows.
    is_source: bool

    def beside(self, given: pa.Array) -> list[pa.Array]:
        written = read_output(self.slices)
        return [written, given] if self.is_source else [given, written]


@dataclass(frozen=True)
class Translated:
    other_sides: dict[int, OtherSide]  # By the index of the training chunk.


@lru_cache(maxsize=1)  # A worker translates many batches with the same model.
def _load_translator(
    models: tuple[StoredPath, ...], use_gpu: bool, trusted: tuple[str, ...], imported_code: object
) -> Translator:
    keep_freed_memory()
    first, *rest = (load_model(each.path, use_gpu=use_gpu, trusted=trusted) for each in models)
    return first.ensemble(*rest) if rest else first


def translate(
    folder: Path,
    pieces: Sequence[StoredPath],
    layout: ChunkLayout,
    start: int,
    models: tuple[StoredPath, ...],
    code: UserCode | None,
    search: JsonDict,
    how: JsonDict,
) -> UnitMetadata:
    """Translate one batch of a chunk's rows. `how` has the options that are not in the key."""
    imported = code and code.activate()
    raw = read_rows(list(map(read_blob, pieces)), layout)
    rows = slice(start, start + _ROWS_PER_UNIT)
    lines = pc.if_else(raw.reasons[rows] == Reason.KEPT, raw.sides[0][rows], "").to_pylist()
    translator = _load_translator(models, was_given_gpu(), code.paths if code else (), imported)
    output = translator.translate(lines, **search, **how)
    write_table(folder / _OUTPUT, pa.table({"text": text_array(output)}))
    splitting = search.get("split_over"), search.get("split_sentences")
    return {"long_lines": translator.count_long(lines, *splitting)}


TRANSLATE = Step("translate", 2, translate)


def read_output(files: Sequence[StoredPath]) -> pa.Array:
    return pa.concat_arrays([array(read_table(file.path), "text") for file in files])


def translate_chunks(
    runner: Runner,
    chunks: Sequence[Chunk],
    models: Sequence[StoredPath],
    code: UserCode | None,
    search: JsonDict,
    use_gpu: bool,
) -> list[list[StoredPath]]:
    """Return each chunk's files of output, in order. Several models form an ensemble."""
    # The batch size changes a translation only through rounding, so it stays out of the key.
    unkeyed = {name: value for name, value in search.items() if name == "batch_size"}
    search = {name: value for name, value in search.items() if name not in unkeyed}
    shared = {"models": tuple(models), "code": code, "search": search, "how": Unkeyed(unkeyed)}
    starts = [range(0, chunk.rows, _ROWS_PER_UNIT) for chunk in chunks]
    batches = [(chunk, at) for chunk, own in zip(chunks, starts, strict=True) for at in own]
    calls = [
        shared | {"pieces": c.raw_chunks, "layout": c.layout, "start": at} for c, at in batches
    ]
    units = runner.map(TRANSLATE, calls, [chunk.origin() for chunk, _ in batches], use_gpu)
    if long_lines := sum(unit.metadata.get("long_lines", 0) for unit in units):
        log.warning("%d over-long line(s) are translated in parts.", long_lines)
    files = (unit.file(_OUTPUT) for unit in units)
    return [[next(files) for _ in own] for own in starts]


def run(
    runner: Runner,
    settings: TranslateSettings,
    corpus: Corpus,
    translators: Translators,
    code: JobCode,
) -> Translated:
    other_sides, first_chunk = {}, 0
    for scanned in corpus.of_split("train"):
        if request := scanned.source.translate:
            model = translators.by_name[request.model]
            tokenizer = code.tokenizer if model.settings.tokenizer.import_paths else None
            search = {"beam": request.beam} if request.beam else {}
            outputs = translate_chunks(
                runner, scanned.chunks, [model.folder], tokenizer, search, settings.use_gpu
            )
            for index, files in enumerate(outputs, first_chunk):
                other_sides[index] = OtherSide(files, request.language != settings.source_language)
        first_chunk += len(scanned.chunks)
    return Translated(other_sides)


STAGE = Stage(
    follows=(),
    settings=lambda job: TranslateSettings(job.languages[0], job.train.device != "cpu"),
    inputs=lambda results: (results[Corpus], results[Translators], results[JobCode]),
    run=run,
    fixed_reason="the text, the model or the search is new",
)


def stage_for(job: Job) -> AnyStage | None:
    return STAGE if any(source.translate for source in job.data.train) else None
