"""The clean stage's flow: a shard for each pair of each chunk, with one row for each line."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby

from seqcore.base.errors import InputError
from seqcore.tasks.spec import TAGS
from seqcore.text.cleaning import CleanConfig
from seqcore.text.directions import Direction, in_words
from seqcore.text.filters.reasons import Reason
from seqmill.config.directions import JobDirections, Pair
from seqmill.engine.runner import Arguments, Runner, Step
from seqmill.engine.stage import Stage
from seqmill.sources.base.interface import naming_file
from seqmill.sources.chunks import ScannedSource
from seqmill.sources.packs import Chunk
from seqmill.sources.rows import TsvLayout
from seqmill.stages.clean import steps
from seqmill.stages.clean.results import ROWS, Cleaned, CleanedShard, EvalPart, EvalSet
from seqmill.stages.clean.stated_languages import check_stated_languages
from seqmill.stages.scan import Corpus
from seqmill.stages.translate import Translated
from seqmill.store import StoredFolder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CleanSettings:
    config: CleanConfig
    label_side: str | None
    directions: JobDirections


@dataclass(frozen=True)
class _Request:
    """One call of a step, and the pairs that it gives."""

    source: ScannedSource
    chunk: Chunk
    pairs: Sequence[Pair]
    extra: Arguments = field(default_factory=dict)
    direction: Direction | None = None  # The only one that its rows are for.

    @property
    def picks_pairs(self) -> bool:
        return "pairs" in self.extra


def _requests(source: ScannedSource, settings: CleanSettings) -> list[_Request]:
    """Return a request for each of the source's chunks that has one of the job's pairs."""
    directions, requests, unused = settings.directions, list[_Request](), list[Chunk]()
    for chunk in source.chunks:
        languages = chunk.sides[:-1] if settings.label_side else chunk.sides
        if not (pairs := directions.pairs_among(languages)):
            unused.append(chunk)
        elif pairs == [languages]:
            requests.append(_Request(source, chunk, pairs))
        else:
            places = [tuple(map(languages.index, pair)) for pair in pairs]
            extra: dict[str, object] = {"pairs": places}
            ranked = directions.most_shared_first(set(chain(*pairs)))
            if source.split == "train" and not all(ranked[0] in pair for pair in pairs):
                extra["most_shared_first"] = tuple(map(languages.index, ranked))
            requests.append(_Request(source, chunk, pairs, extra))
    used = {part.files for each in requests for part in each.chunk.parts}
    if lost := [part for chunk in unused for part in chunk.parts if part.files not in used]:
        problem = (
            f"{lost[0].files[0]} has {' and '.join(lost[0].sides)}, and the job translates only "
            f"{in_words(directions.all)}."
        )
        if not requests:
            raise InputError(
                f"{problem} Add its direction to `directions`, or leave the source out."
            )
        log.warning("%s It is left out, with any other such file of its source.", problem)
    return requests


def _clean(
    runner: Runner,
    plain: Step,
    by_pair: Step,
    requests: Sequence[_Request],
    settings: CleanSettings,
) -> list[list[StoredFolder]]:
    """Return a folder for each pair of each request."""
    outputs: dict[int, list[StoredFolder]] = {}
    for step, shared in ((plain, {"labels": settings.label_side}), (by_pair, {})):
        own = {at: x for at, x in enumerate(requests) if x.picks_pairs == (step is by_pair)}
        calls = [
            {"config": settings.config, **shared, **each.extra}
            | {"pieces": each.chunk.raw_chunks, "layout": each.chunk.layout}
            for each in own.values()
        ]
        chunks = [each.chunk for each in own.values()]
        units = runner.map(step, calls, [x.origin() for x in chunks], rows=[x.rows for x in chunks])
        for (at, request), unit in zip(own.items(), units, strict=True):
            parts = (steps.folder_of_pair(unit, index) for index in range(len(request.pairs)))
            outputs[at] = list(parts) if request.picks_pairs else [unit]
    return [outputs[at] for at in range(len(requests))]


def _check_has_job_languages(
    requests: Sequence[_Request], outputs: Sequence[Sequence[StoredFolder]]
) -> None:
    """Refuse a file whose rows state their languages, if no row has the job's.

    The scan has checked the files in packs.
    """
    pairs = zip((each.chunk for each in requests), outputs, strict=True)
    alone = ((x.parts[0], shard) for x, shards in pairs if len(x.parts) == 1 for shard in shards)
    for files, of_file in groupby(alone, lambda pair: pair[0].files):
        (first, *_), its_shards = zip(*of_file, strict=True)
        is_cleaned = all(each.digest for each in its_shards)  # A plan may lack some shards.
        if is_cleaned and isinstance(layout := first.layout, TsvLayout) and layout.fields:
            reasons = {label for each in its_shards for label in each.metadata["rows"]}
            if Reason.OTHER_LANGUAGE.label in reasons and Reason.KEPT.label not in reasons:
                with naming_file(files[0]):
                    raise layout.fields.no_row_error(layout.lines_above_data + 1)


def _check_eval_rows(request: _Request, output: StoredFolder, settings: CleanSettings) -> None:
    cells = "tags" if settings.label_side == TAGS else "fields"
    for line in output.metadata.get("malformed", []):
        file, number = request.chunk.places.of_line(line)
        raise InputError(
            f"{file}:{number}: the row has too few or too many {cells}. "
            f"A {request.source.split} set's rows are never dropped, so mend or delete it."
        )


def _eval_sets(runner: Runner, corpus: Corpus, settings: CleanSettings) -> list[EvalSet]:
    """Clean the valid and test sources. Those that share a name, or have none, make one set."""
    sets: dict[tuple[str, Pair], EvalSet] = {}
    for scanned in corpus.of_split("valid", "test"):
        requests = _requests(scanned, settings)
        outputs = _clean(runner, steps.CLEAN_EVAL, steps.CLEAN_EVAL_PAIRS, requests, settings)
        parts = [
            (request, pair, unit)
            for request, units in zip(requests, outputs, strict=True)
            for pair, unit in zip(request.pairs, units, strict=True)
        ]
        with_text = {pair for _, pair, unit in parts if unit.metadata.get("rows_with_text", 1)}
        if not with_text:
            raise InputError(
                f"{scanned.files[0][0]} has no text. Remove it from data.{scanned.split}."
            )
        name = scanned.source.name or scanned.split
        for request, pair, unit in parts:
            _check_eval_rows(request, unit, settings)
            if pair in with_text:
                own = sets.setdefault((name, pair), EvalSet(name, scanned.split, pair, []))
                own.parts.append(EvalPart(unit.file(ROWS), [request.chunk], request.chunk.rows))
        if left_out := sum(
            (Counter(x[0].metadata.get("left_out")) for x in outputs), Counter[str]()
        ):
            counts = ", ".join(f"{count} {reason}" for reason, count in left_out.items())
            log.warning("%s: units that hold no pair are left out (%s).", scanned.label, counts)
    return list(sets.values())


def _training_requests(
    training: Sequence[ScannedSource], settings: CleanSettings, translated: Translated | None
) -> Iterator[_Request]:
    for index, source in enumerate(training):
        if not source.chunks:
            log.warning("%s has no rows.", source.label)
        if not (translated and source.source.translate):
            yield from _requests(source, settings)
            continue
        for direction, other_sides in translated.by_source[index].items():
            pairs = [settings.directions.pair_of(direction)]
            for chunk, other_side in zip(source.chunks, other_sides, strict=True):
                yield _Request(source, chunk, pairs, {"other_side": other_side}, direction)


def _shards(
    requests: Sequence[_Request],
    outputs: Sequence[Sequence[StoredFolder]],
    directions: JobDirections,
) -> list[CleanedShard]:
    """A chunk of many languages may have no row for some of their pairs. Those get no shards."""
    return [
        CleanedShard(
            x.source,
            x.chunk,
            pair,
            (x.direction,) if x.direction else directions.by_pair[pair],
            unit,
        )
        for x, units in zip(requests, outputs, strict=True)
        for pair, unit in zip(x.pairs, units, strict=True)
        if unit.metadata.get("rows", True) or not x.picks_pairs
    ]


def _require_each_direction(directions: JobDirections, covered: set[Direction]) -> None:
    if missing := [each for each in directions.all if each not in covered]:
        raise InputError(
            f"No source in data.train has rows for {in_words(missing)}. Add one, or set "
            "`directions` to those that the sources have. If a table has the language under "
            "another name, give the source's `languages` and `columns`."
        )


def run(
    runner: Runner, settings: CleanSettings, corpus: Corpus, translated: Translated | None
) -> Cleaned:
    training, directions = corpus.of_split("train"), settings.directions
    if not (requests := list(_training_requests(training, settings, translated))):
        raise InputError(f"{training[0].files[0][0]} is empty, so there is nothing to train on.")
    # This first check needs no cleaning, so it refuses most such jobs at once.
    offered = {pair for each in requests for pair in each.pairs}
    _require_each_direction(
        directions, {each for pair in offered for each in directions.by_pair[pair]}
    )
    sets = _eval_sets(runner, corpus, settings)
    samples = [_Request(x, chunk, []) for x in corpus.of_split("in_domain") for chunk in x.chunks]
    unlabelled = replace(settings, label_side=None)
    in_domain = _clean(runner, steps.CLEAN, steps.CLEAN_PAIRS, samples, unlabelled)
    outputs = _clean(runner, steps.CLEAN, steps.CLEAN_PAIRS, requests, settings)
    _check_has_job_languages([*samples, *requests], [*in_domain, *outputs])
    shards = _shards(requests, outputs, directions)
    check_stated_languages(runner, shards, directions)
    _require_each_direction(directions, {each for shard in shards for each in shard.directions})
    return Cleaned(directions, corpus.sources, shards, sets, [unit for [unit] in in_domain])


STAGE = Stage(
    follows=("translate",),
    settings=lambda job: CleanSettings(job.clean, job.label_side, job.resolved_directions),
    inputs=lambda results: (results[Corpus], results.get(Translated)),
    run=run,
    keys=("clean.", "task", "languages", "directions", "data.chunk_lines", "data.labelled"),
    source_keys=(
        "languages",
        "format",
        "columns",
        "score_column",
        "separator",
        "sheet",
        "encoding",
    ),
    depends_on_user_code=False,
)
