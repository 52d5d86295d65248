"""Holds valid and test sets out of one training source, avoiding rows that earlier models saw."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import InputError
from seqmill.engine.exchange import merge_chunks
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, read_words, side_columns, write_table
from seqmill.sources.chunks import ScannedSource
from seqmill.stages.clean import Cleaned, EvalPart, EvalSet, eval_table
from seqmill.stages.filter.chunks import TrainingChunk, map_chunks
from seqmill.stages.filter.duplicates import ChunkDuplicates
from seqmill.stages.filter.holdout_choice import (
    CHOSEN,
    DEFAULT_ROWS,
    HoldoutRequest,
    match_rule_of,
    pair_hashes,
)
from seqmill.stages.filter.merging import CONCATENATE, MERGED, Tables, concatenated
from seqmill.stages.filter.seen_rows import HeldOutChoice, TrainingHistory, file_marks, seen_by_any
from seqmill.stages.filter.settings import SPLITS, FilterSettings
from seqmill.stages.filter.text_hashes import HASHES, MatchRule, match_keys
from seqmill.store import StoredFolder, StoredPath, UnitMetadata

log = logging.getLogger(__name__)

_KEYS = "keys.arrow"
# Why a source needed each stricter match rule. A warning puts "The first source's rows" before it.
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


def unseen_by(model: TrainingHistory, task: str, choice: HeldOutChoice) -> bool:
    """Say whether the model was trained on none of the held-out rows."""
    if model.held_out and model.held_out.rows.digest == choice.rows.digest:
        return True  # It held out the same rows. Its Bloom filter could give a false hit.
    rows = read_table(choice.rows.path)
    return not seen_by_any(model.for_task(task), rows, match_rule_of(rows)).any()


def write_keys(
    folder: Path,
    shard: StoredPath,
    passed: StoredPath,
    duplicates: ChunkDuplicates | None,
    texts: int,
) -> None:
    """Write the match keys of the rows that passed the rules and repeat no earlier row."""
    table = read_table(shard.path)
    is_wanted = np.zeros(len(table), bool)
    is_wanted[read_table(passed.path)["row"].to_numpy()] = True
    if duplicates:
        is_wanted[duplicates.rows()] = False
    rows = np.flatnonzero(is_wanted).astype(np.int32)
    keys = match_keys(read_words(table)[:texts]).take(rows)
    write_table(folder / _KEYS, keys.append_column("row", pa.array(rows)))


@dataclass(frozen=True)
class _ChosenRows:
    """The held-out rows of one chunk."""

    chunk: int  # Its index in the source.
    keys: StoredPath
    shard: StoredPath
    chosen: StoredPath

    def read(self) -> pa.Table:
        keys, chosen = read_table(self.keys.path), read_table(self.chosen.path)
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


def write_sets(folder: Path, chosen: StoredPath, parts: Tables) -> UnitMetadata:
    found, sizes = concatenated(parts), {}
    for split in SPLITS:
        rows = found.filter(found["split"].to_numpy() == split)
        text, sizes[split] = side_columns(rows, "text"), len(rows)
        table = eval_table(rows["chunk"].to_numpy(), rows["line"].to_numpy(), text, text)
        write_table(folder / f"{split}.arrow", table)
    return {"rows": sizes, "match": match_rule_of(read_table(chosen.path)).name}


WRITE_KEYS = Step("filter.keys", 1, write_keys)
WRITE_SETS = Step("filter.holdout", 3, write_sets)


def _refusal(settings: FilterSettings, source: ScannedSource, problem: str) -> InputError:
    keys = " and ".join(f'data.{s} = [{{ path = "{s}.tsv" }}]' for s in settings.held_out_splits)
    return InputError(
        f"No rows can be held out of {source.label}: {problem}. Scores on rows that a model has "
        f"trained on would be too high. Name sets that it never saw, as in {keys}, or put a source "
        "with new rows first."
    )


def _check_files(settings: FilterSettings, source: ScannedSource, model: TrainingHistory) -> None:
    """Refuse a source whose files trained a model that has no record of its rows."""
    if not (training_files := model.files.get(settings.task)):
        return
    for file, scan in source.files:
        if any(mark in training_files for mark in file_marks(scan.sha256, scan.size, scan.lines)):
            raise _refusal(settings, source, f"{model.title} was trained on {file.name}")
    log.warning(
        "There is no record of the rows that %s was trained on. Its files are not this job's first "
        "source; if they share rows all the same, name data.valid and data.test.",
        model.title,
    )


def _choose(
    runner: Runner,
    settings: FilterSettings,
    keys: Mapping[TrainingChunk, StoredPath],
    parent: TrainingHistory,
    champion: TrainingHistory,
) -> HeldOutChoice:
    task, first = settings.task, next(iter(keys))
    request = HoldoutRequest(
        list(keys.values()), settings.held_out_splits, settings.holdout, first.rules.drop_overlap
    )
    origin = request.origin(parent.for_task(task))
    # If this very job made the champion, reuse its sets, so that a rerun computes nothing.
    if champion.held_out and champion.held_out.origin == origin:
        return champion.held_out
    avoided = parent.for_task(task) + champion.for_task(task)
    output = request.choose(runner, avoided, sum(chunk.raw.rows for chunk in keys))
    who = " or ".join(model.title for model in (parent, champion) if model.for_task(task))
    if output.metadata.get("too_few_unseen"):
        problem = f"nearly all of its rows have trained {who}"
        if not all(run.bits for run in avoided):
            problem = f"{who} was trained on too many rows to tell which are new"
        raise _refusal(settings, first.scanned, problem)
    rows, possible, wanted = (output.metadata.get(k, 0) for k in ("rows", "possible", "wanted"))
    if rows < 0.9 * possible:
        log.warning("A held-out set has only %d rows, since the others trained %s.", rows, who)
    elif output.digest and rows < (settings.holdout or wanted / 2):  # A plan has chosen none.
        log.warning(
            "A held-out set has only %d rows, since the first source can spare no more.", rows
        )
    return HeldOutChoice(output.file(CHOSEN), origin)


def hold_out(
    runner: Runner,
    settings: FilterSettings,
    cleaned: Cleaned,
    screened: Mapping[TrainingChunk, StoredFolder],
    duplicates: Mapping[TrainingChunk, ChunkDuplicates],
    parent: TrainingHistory,
    champion: TrainingHistory,
) -> HeldOut:
    # Take the first source whose references no model wrote, if there is one.
    training = [scanned for scanned in cleaned.sources if scanned.split == "train"]
    source = next((scanned for scanned in training if not scanned.source.translate), training[0])
    splits, chunks = settings.held_out_splits, [c for c in screened if c.scanned is source]
    if not splits or not chunks:
        return HeldOut()

    calls = {
        chunk: {
            "shard": chunk.shard,
            "passed": output.file(HASHES),
            "duplicates": duplicates.get(chunk),
            "texts": len(settings.languages),
        }
        for chunk, output in screened.items()
        if chunk.scanned is source or chunk.rules.drop_overlap
    }
    keys = {c: output.file(_KEYS) for c, output in map_chunks(runner, WRITE_KEYS, calls).items()}
    choice = _choose(runner, settings, {chunk: keys[chunk] for chunk in chunks}, parent, champion)
    found = [_ChosenRows(i, keys[c], c.shard, choice.rows) for i, c in enumerate(chunks)]
    merged = merge_chunks(runner, CONCATENATE, found, MERGED)
    written = runner.one(WRITE_SETS, chosen=choice.rows, parts=merged)
    # In a plan, the sets may not exist yet. Otherwise those that got no rows are left out.
    if written.digest and (splits := [s for s in splits if written.metadata["rows"][s]]):
        _check_files(settings, source, parent)
        _check_files(settings, source, champion)
        if likeness := _STRICTER_RULES.get(written.metadata["match"]):
            log.warning(
                "The first source's rows %s. Held-out rows therefore resemble training rows, "
                "and their scores will be high.",
                likeness,
            )
    size = min(settings.holdout or DEFAULT_ROWS, sum(chunk.rows for chunk in source.chunks))
    parts = {s: EvalPart(written.file(f"{s}.arrow"), source.chunks, size) for s in splits}
    return HeldOut(choice, [EvalSet(s, s, [part]) for s, part in parts.items()], set(chunks), keys)
