"""Holds valid and test sets out of one source for each pair, avoiding what earlier models saw."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import InputError
from seqmill.config.directions import Pair
from seqmill.engine.exchange import merge_chunks
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, read_words, side_columns, write_table
from seqmill.sources.chunks import ScannedSource
from seqmill.stages.clean.results import ANCHOR, EvalPart, EvalSet
from seqmill.stages.clean.steps import eval_table
from seqmill.stages.filter.chunks import TrainingChunk, by_pair, map_chunks
from seqmill.stages.filter.duplicates import ChunkDuplicates
from seqmill.stages.filter.holdout_choice import (
    CHOSEN,
    DEFAULT_ROWS,
    JOIN_CHOICES,
    HoldoutRequest,
    by_match_rule,
    chosen_for,
    match_rule_of,
    pair_hashes,
)
from seqmill.stages.filter.merging import CONCATENATE, MERGED, Tables, concatenated
from seqmill.stages.filter.seen_rows import (
    HeldOutChoice,
    SeenRows,
    TrainingHistory,
    file_marks,
    seen_by_any,
)
from seqmill.stages.filter.settings import SPLITS, FilterSettings
from seqmill.stages.filter.text_hashes import HASHES, MatchRule, match_keys
from seqmill.store import StoredFolder, StoredPath, UnitMetadata, digest_of

log = logging.getLogger(__name__)

_KEYS = "keys.arrow"
# Why a source needed each stricter match rule. A warning names its rows before this.
_STRICTER_RULES = {
    MatchRule.EXACT.name: "differ only in case, digits or punctuation",
    MatchRule.SOURCE.name: "share a few targets",
}


@dataclass(frozen=True)
class HeldOut:
    """The held-out sets, and what the masks need to keep their rows out of training."""

    choice: HeldOutChoice | None = None
    sets: list[EvalSet] = field(default_factory=list)
    source_chunks: Collection[TrainingChunk] = ()  # The chunks that the rows were chosen from.
    match_keys: Mapping[TrainingChunk, StoredPath] = field(default_factory=dict)


def count_seen_rows(_: Path, chosen: StoredPath, runs: Sequence[SeenRows]) -> UnitMetadata:
    by_rule = by_match_rule(read_table(chosen.path))
    return {"seen": sum(int(seen_by_any(runs, rows, rule).sum()) for rule, rows in by_rule)}


COUNT_SEEN = Step("filter.seen", 1, count_seen_rows)


def unseen_by(runner: Runner, model: TrainingHistory, task: str, choice: HeldOutChoice) -> bool:
    """Say whether the model was trained on none of the held-out rows. A plan assumes so."""
    if model.held_out and model.held_out.rows.digest == choice.rows.digest:
        return True  # It held out the same rows. Its Bloom filter could give a false hit.
    runs = model.for_task(task)
    return not (runs and runner.one(COUNT_SEEN, chosen=choice.rows, runs=runs).metadata.get("seen"))


def write_keys(
    folder: Path,
    shard: StoredPath,
    passed: StoredPath,
    duplicates: ChunkDuplicates | None,
    texts: int,
    ranks_by_target: bool = False,
) -> None:
    """Write the match keys of the rows that passed the rules and repeat no earlier row."""
    table = read_table(shard.path)
    is_wanted = np.zeros(len(table), bool)
    is_wanted[read_table(passed.path)["row"].to_numpy()] = True
    if duplicates:
        is_wanted[duplicates.rows()] = False
    rows = np.flatnonzero(is_wanted).astype(np.int32)
    keys = match_keys(read_words(table)[:texts]).take(rows)
    if ANCHOR in table.column_names:
        keys = keys.append_column(ANCHOR, table[ANCHOR].take(rows))
    elif ranks_by_target:
        keys = keys.append_column(ANCHOR, keys["target"])
    write_table(folder / _KEYS, keys.append_column("row", pa.array(rows)))


@dataclass(frozen=True)
class _ChosenRows:
    """The held-out rows of one chunk."""

    chunk: int  # Its index in the source.
    keys: StoredPath
    shard: StoredPath
    chosen: StoredPath
    pair: Pair | None = None  # If `chosen` has the rows of all pairs.

    def read(self) -> pa.Table:
        chosen = chosen_for(read_table(self.chosen.path), self.pair)
        keys = read_table(self.keys.path)
        places = pc.index_in(pair_hashes(keys), value_set=pa.array(pair_hashes(chosen)))
        rows = keys["row"].filter(places.is_valid()).to_numpy()
        splits = chosen["split"].take(places.drop_null())
        columns = {"split": splits, "chunk": np.full(len(rows), self.chunk), "line": rows}
        if len(rows):  # Most shards of a large source have none, and are not downloaded.
            shard = read_table(self.shard.path)
            columns["line"] = shard["line"].take(rows)
            for index, side in enumerate(read_words(shard)):
                columns[f"text_{index}"] = side.take(rows).text()
        return pa.table(columns)


def write_sets(
    folder: Path, chosen: StoredPath, parts: Tables, pair: Pair | None = None
) -> UnitMetadata:
    found, sizes = concatenated(parts), {}
    for split in SPLITS:
        rows = found.filter(found["split"].to_numpy() == split)
        text, sizes[split] = side_columns(rows, "text"), len(rows)
        table = eval_table(rows["chunk"].to_numpy(), rows["line"].to_numpy(), text, text)
        write_table(folder / f"{split}.arrow", table)
    return {"rows": sizes, "match": match_rule_of(chosen_for(read_table(chosen.path), pair)).name}


WRITE_KEYS = Step("filter.keys", 1, write_keys)
WRITE_SETS = Step("filter.holdout", 3, write_sets)


@dataclass(frozen=True)
class _HoldoutSource:
    """The source that a pair's sets are held out of."""

    chunks: Sequence[TrainingChunk]
    splits: Sequence[str]

    @classmethod
    def among(cls, chunks: Sequence[TrainingChunk], splits: Sequence[str]) -> "_HoldoutSource":
        """Take the first source whose references no model wrote, if there is one."""
        first = next((each for each in chunks if not each.scanned.source.translate), chunks[0])
        return cls([each for each in chunks if each.scanned is first.scanned], splits)

    @property
    def scanned(self) -> ScannedSource:
        return self.chunks[0].scanned

    @property
    def pair(self) -> Pair:
        return self.chunks[0].pair

    @property
    def rows_read(self) -> int:
        return sum(chunk.raw.rows for chunk in self.chunks)

    def refusal(self, problem: str) -> InputError:
        keys = " and ".join(f'data.{split} = [{{ path = "{split}.tsv" }}]' for split in self.splits)
        return InputError(
            f"No rows can be held out of {self.scanned.label}: {problem}. Scores on rows that a "
            f"model has trained on would be too high. Name sets that it never saw, as in {keys}, "
            "or put a source with new rows first."
        )


def lacking_splits(settings: FilterSettings, given: Sequence[EvalSet]) -> dict[Pair, list[str]]:
    """Return the splits to hold out for each pair: those in which the job names no rows for it."""
    named = {(each.pair, each.split) for each in given}
    pairs = settings.directions.by_pair if settings.holdout != 0 else ()
    lacking = {pair: [x for x in SPLITS if (pair, x) not in named] for pair in pairs}
    return {pair: splits for pair, splits in lacking.items() if splits}


def _check_files(task: str, source: _HoldoutSource, model: TrainingHistory) -> Iterator[str]:
    """Refuse a source whose files trained a model that has no record of its rows, or else warn."""
    if not (training_files := model.files.get(task)):
        return
    for file, scan in source.scanned.files:
        if any(mark in training_files for mark in file_marks(scan.sha256, scan.size, scan.lines)):
            raise source.refusal(f"{model.title} was trained on {file.name}")
    yield (
        f"There is no record of the rows that {model.title} was trained on. Its files are not "
        f"{source.scanned.label}; if they share rows all the same, name data.valid and data.test."
    )


def _check_choice(
    settings: FilterSettings,
    source: _HoldoutSource,
    output: StoredFolder,
    models: Sequence[TrainingHistory],
) -> None:
    who = " or ".join(model.title for model in models if model.for_task(settings.task))
    of_pair = f" for {' and '.join(source.pair)}" if settings.directions.are_several else ""
    if output.metadata.get("too_few_unseen"):
        problem = f"nearly all of its rows{of_pair} have trained {who}"
        if not all(run.bits for model in models for run in model.for_task(settings.task)):
            problem = f"{who} was trained on too many rows to tell which are new"
        raise source.refusal(problem)
    rows, possible, wanted = (output.metadata.get(k, 0) for k in ("rows", "possible", "wanted"))
    small = f"A held-out set{of_pair} has only {rows} rows"
    if rows < 0.9 * possible:
        log.warning("%s, since the others trained %s.", small, who)
    elif output.digest and rows < (settings.holdout or wanted / 2):  # A plan has chosen none.
        log.warning("%s, since %s can spare no more.", small, source.scanned.label)


def _choose(
    runner: Runner,
    settings: FilterSettings,
    sources: Sequence[_HoldoutSource],
    keys: Mapping[TrainingChunk, StoredPath],
    parent: TrainingHistory,
    others: Sequence[TrainingHistory],
) -> HeldOutChoice:
    task, is_joined = settings.task, settings.directions.are_several
    requests = [
        HoldoutRequest(
            [keys[chunk] for chunk in each.chunks],
            each.splits,
            settings.holdout,
            each.chunks[0].rules.drop_overlap,
        )
        for each in sources
    ]
    origins = [each.origin(parent.for_task(task)) for each in requests]
    origin, pairs = origins[0], [each.pair for each in sources]
    if is_joined:
        origin = digest_of([origins, pairs]) if all(origins) else None
    # If a job like this one made another model, reuse its sets, so that their scores compare.
    for choice in filter(None, (each.held_out for each in others)):
        if choice.origin == origin and all(
            unseen_by(runner, each, task, choice) for each in others
        ):
            return choice
    seen_by_others = [run for each in others for run in each.for_task(task)]
    avoided, files = parent.for_task(task) + seen_by_others, []
    for source, request in zip(sources, requests, strict=True):
        output = request.choose(runner, avoided, source.rows_read, is_joined)
        _check_choice(settings, source, output, (parent, *others))
        files.append(output.file(CHOSEN))
    if is_joined:
        files = [runner.one(JOIN_CHOICES, choices=files, pairs=pairs).file(CHOSEN)]
    return HeldOutChoice(files[0], origin, avoids_others=bool(seen_by_others))


def _write_sets(
    runner: Runner,
    sources: Sequence[_HoldoutSource],
    keys: Mapping[TrainingChunk, StoredPath],
    chosen: StoredPath,
    is_joined: bool,
) -> list[StoredFolder]:
    calls = []
    for source in sources:
        pair = source.pair if is_joined else None
        found = [
            _ChosenRows(at, keys[x], x.shard, chosen, pair) for at, x in enumerate(source.chunks)
        ]
        call = {"chosen": chosen, "parts": merge_chunks(runner, CONCATENATE, found, MERGED)}
        calls.append(call | {"pair": pair} if pair else call)
    return runner.map(WRITE_SETS, calls)


def _is_target_more_shared(settings: FilterSettings, pair: Pair) -> bool:
    """Pairs that rank by the language they share choose the same sentences, and lose fewer rows."""
    return settings.directions.most_shared_first(pair)[0] != pair[0]


def hold_out(
    runner: Runner,
    settings: FilterSettings,
    lacking: Mapping[Pair, Sequence[str]],
    screened: Mapping[TrainingChunk, StoredFolder],
    duplicates: Mapping[TrainingChunk, ChunkDuplicates],
    parent: TrainingHistory,
    others: Sequence[TrainingHistory],
) -> HeldOut:
    """`others` are the champion and the other models that must not have seen the rows."""
    chunks = by_pair(screened)
    sources = [_HoldoutSource.among(chunks[pair], splits) for pair, splits in lacking.items()]
    if not sources:
        return HeldOut()
    source_chunks = {chunk for each in sources for chunk in each.chunks}
    calls = {
        chunk: {
            "shard": chunk.shard,
            "passed": output.file(HASHES),
            "duplicates": duplicates.get(chunk),
            "texts": settings.texts,
        }
        | ({"ranks_by_target": True} if _is_target_more_shared(settings, chunk.pair) else {})
        for chunk, output in screened.items()
        if chunk in source_chunks or chunk.rules.drop_overlap
    }
    keys = {c: output.file(_KEYS) for c, output in map_chunks(runner, WRITE_KEYS, calls).items()}
    choice = _choose(runner, settings, sources, keys, parent, others)
    units = _write_sets(runner, sources, keys, choice.rows, settings.directions.are_several)
    sets, warnings = [], list[str]()
    for source, written in zip(sources, units, strict=True):
        # In a plan, the sets may not exist yet. Otherwise those that got no rows are left out.
        splits = [x for x in source.splits if not written.digest or written.metadata["rows"][x]]
        if written.digest and splits:
            for model in (parent, *others):
                warnings += _check_files(settings.task, source, model)
            if likeness := _STRICTER_RULES.get(written.metadata["match"]):
                warnings.append(
                    f"The rows of {source.scanned.label} {likeness}. Held-out rows therefore "
                    "resemble training rows, and their scores will be high."
                )
        size = min(settings.holdout or DEFAULT_ROWS, source.rows_read)
        for split in splits:
            counted = written.metadata["rows"][split] if written.digest else None
            file, raw_chunks = written.file(f"{split}.arrow"), [x.raw for x in source.chunks]
            part = EvalPart(file, raw_chunks, size, counted)
            sets.append(EvalSet(split, split, source.pair, [part]))
    for warning in dict.fromkeys(warnings):
        log.warning("%s", warning)
    return HeldOut(choice, sets, source_chunks, keys)
