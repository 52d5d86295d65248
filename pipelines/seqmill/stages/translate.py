"""The translate stage: a model writes the missing side of sources that are in one language."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from seqcore.backends.direction import WantedDirection
from seqcore.base.memory import keep_freed_memory
from seqcore.inference.model_folder import ModelSettings
from seqcore.inference.translator import Translator
from seqcore.loading import open_model
from seqcore.text.columns import text_array
from seqcore.text.directions import Direction
from seqcore.text.filters.reasons import Reason
from seqmill.base.json_values import JsonDict
from seqmill.cluster.placement import was_given_gpu
from seqmill.config.directions import JobDirections
from seqmill.config.job import Job
from seqmill.engine.exchange import numbered_file
from seqmill.engine.runner import Runner, Setup, Step
from seqmill.engine.stage import AnyStage, Stage
from seqmill.engine.tables import array, read_table, write_table
from seqmill.engine.user_code import UserCode
from seqmill.sources.base.cutting import cut_by_content, most_rows
from seqmill.sources.packs import Chunk
from seqmill.sources.raw_chunks import PackLayout, read_chunk
from seqmill.sources.rows import ChunkLayout
from seqmill.stages.job_code import JobCode
from seqmill.stages.scan import Corpus
from seqmill.store import StoredFolder, StoredPath, UnitMetadata, Unkeyed, local_paths

log = logging.getLogger(__name__)

USUAL_BATCH_ROWS = 5000
_OUTPUT = "output.arrow"
WARNING = "warning"  # An output has this column if any of its lines has to be reported.


@dataclass(frozen=True)
class InputTranslator:
    folder: StoredFolder
    settings: ModelSettings
    provenance: JsonDict
    direction: WantedDirection | None = None  # Only a model that has a choice needs one.
    # The job's directions that it writes rows for, or that it scores, each with its `direction`.
    ways: Mapping[Direction, WantedDirection | None] = field(default_factory=dict)

    def tokenizer_code(self, code: JobCode) -> UserCode | None:
        """A custom tokenizer is the job's own, as was checked when the model was fetched."""
        return code.tokenizer if self.settings.tokenizer.import_paths else None


@dataclass(frozen=True)
class Translators:
    by_source: Mapping[int, InputTranslator]  # By the index of the training source.


@dataclass(frozen=True)
class TranslateSettings:
    directions: JobDirections
    use_gpu: bool


@dataclass(frozen=True)
class OtherSide:
    """What a model wrote for a chunk that has one side."""

    batches: Sequence[StoredPath]
    is_source: bool  # The written side is the first of its pair, whatever the direction.

    def beside(self, given: pa.Array) -> list[pa.Array]:
        written = pa.concat_arrays(list(read_texts(self.batches)))
        return [written, given] if self.is_source else [given, written]


@dataclass(frozen=True)
class Translated:
    # By the index of the training source and by the job's direction, an entry for each chunk.
    by_source: dict[int, dict[Direction, list[OtherSide]]]


def load_translator(
    models: Sequence[StoredPath], code: UserCode | None, direction: WantedDirection | None = None
) -> Translator:
    keep_freed_memory()
    use_gpu, trusted = was_given_gpu(), code.paths if code else ()
    first, *rest = (open_model(each.path, use_gpu, trusted, direction) for each in models)
    return first.ensemble(*rest) if rest else first


def read_texts(files: Sequence[StoredPath]) -> Iterator[pa.Array]:
    return (array(read_table(path), "text") for path in local_paths(files))


@dataclass(frozen=True)
class ChunkText:
    raw_chunks: Sequence[StoredPath]
    layout: ChunkLayout | PackLayout

    def read(self) -> pa.Array:
        """Return the rows to translate. A row that was dropped on reading is left empty."""
        raw = read_chunk(self.raw_chunks, self.layout)
        return pc.if_else(raw.reasons == Reason.KEPT, raw.sides[0], "")


def split_into_batches(folder: Path, chunk: ChunkText, usual_rows: int) -> None:
    """Write a file for each batch. As with chunks, an edit moves only the cuts nearest to it."""
    text = chunk.read()
    for index, rows in enumerate(cut_by_content(text, usual_rows)):
        write_table(folder / numbered_file(index), pa.table({"text": text.take(rows)}))


def translate(
    folder: Path,
    translator: Translator,
    batch: ChunkText | StoredPath,
    search: JsonDict,
    unkeyed_search: JsonDict,
) -> UnitMetadata:
    [text] = [batch.read()] if isinstance(batch, ChunkText) else read_texts([batch])
    best = translator.best(text.to_pylist(), **search, **unkeyed_search)
    columns = {"text": text_array([each.text for each in best])}
    if any(each.warning for each in best):
        columns[WARNING] = text_array([each.warning or "" for each in best])
    write_table(folder / _OUTPUT, pa.table(columns))
    return {"long_lines": sum(each.is_long for each in best)}


SPLIT = Step("translate.split", 1, split_into_batches)
TRANSLATE = Step("translate", 3, translate, Setup(load_translator, ("models", "code", "direction")))


def _batches(runner: Runner, chunks: Sequence[Chunk]) -> list[Sequence[ChunkText | StoredPath]]:
    """Return each chunk's batches. A chunk as short as a batch is not split, which saves a task."""
    texts = [ChunkText(chunk.raw_chunks, chunk.layout) for chunk in chunks]
    batches: list[Sequence[ChunkText | StoredPath]] = [[text] for text in texts]
    long = [index for index, chunk in enumerate(chunks) if chunk.rows > most_rows(USUAL_BATCH_ROWS)]
    calls = [{"chunk": texts[index], "usual_rows": USUAL_BATCH_ROWS} for index in long]
    units = runner.map(SPLIT, calls, [chunks[index].origin() for index in long])
    for index, unit in zip(long, units, strict=True):
        # A plan cannot know the cuts of a chunk that is yet to be split, so it estimates them.
        count = len(unit.files) or round(chunks[index].rows / USUAL_BATCH_ROWS)
        batches[index] = [unit.file(numbered_file(number)) for number in range(count)]
    return batches


def translate_chunks(
    runner: Runner,
    chunks: Sequence[Chunk],
    models: Sequence[InputTranslator],
    code: UserCode | None,
    search: JsonDict,
    use_gpu: bool,
) -> list[list[StoredPath]]:
    """Return each chunk's files of output, in order. Several models form an ensemble."""
    # The batch size changes a translation only through rounding, so it stays out of the key.
    unkeyed = {name: value for name, value in search.items() if name == "batch_size"}
    search = {name: value for name, value in search.items() if name not in unkeyed}
    shared: JsonDict = {
        "models": tuple(each.folder for each in models),
        "code": code,
        "search": search,
        "unkeyed_search": Unkeyed(unkeyed),
    }
    if direction := models[0].direction:
        shared["direction"] = direction
    calls = [[{**shared, "batch": x} for x in batches] for batches in _batches(runner, chunks)]
    origins = [chunk.origin() for chunk, own in zip(chunks, calls, strict=True) for _ in own]
    by_chunk = runner.map_groups(TRANSLATE, calls, origins, use_gpu, [x.rows for x in chunks])
    if long_lines := sum(x.metadata.get("long_lines", 0) for units in by_chunk for x in units):
        log.warning("%d over-long line(s) are translated in parts.", long_lines)
    return [[unit.file(_OUTPUT) for unit in units] for units in by_chunk]


def run(
    runner: Runner,
    settings: TranslateSettings,
    corpus: Corpus,
    translators: Translators,
    code: JobCode,
) -> Translated:
    by_source: dict[int, dict[Direction, list[OtherSide]]] = {}
    for number, scanned in enumerate(corpus.of_split("train")):
        if not (request := scanned.source.translate):
            continue
        model, by_source[number] = translators.by_source[number], {}
        tokenizer = model.tokenizer_code(code)
        search: JsonDict = {"beam": request.beam} if request.beam else {}
        search |= {"sampling": request.sampling} if request.sampling else {}
        for direction, way in model.ways.items():
            models = [replace(model, direction=way)]
            outputs = translate_chunks(
                runner, scanned.chunks, models, tokenizer, search, settings.use_gpu
            )
            is_first = request.language != settings.directions.pair_of(direction)[0]
            by_source[number][direction] = [OtherSide(files, is_first) for files in outputs]
    return Translated(by_source)


STAGE = Stage(
    follows=(),
    settings=lambda job: TranslateSettings(job.resolved_directions, job.train.device != "cpu"),
    inputs=lambda results: (results[Corpus], results[Translators], results[JobCode]),
    run=run,
    fixed_reason="the text, the model or the search is new",
)


def stage_for(job: Job) -> AnyStage | None:
    return STAGE if any(source.translate for source in job.data.train) else None
