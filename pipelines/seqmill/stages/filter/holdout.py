"""Holds valid and test sets out of one training source, avoiding rows that earlier models saw."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import InputError
from seqcore.text.columns import text_array
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, read_words, write_table
from seqmill.sources.chunks import ScannedSource
from seqmill.stages.clean import Cleaned, EvalPart, EvalSet, eval_table
from seqmill.stages.filter.chunks import TrainingChunk, map_chunks
from seqmill.stages.filter.duplicates import ChunkDuplicates
from seqmill.stages.filter.holdout_choice import CHOOSE, CHOSEN, DEFAULT_ROWS, match_rule_of
from seqmill.stages.filter.seen_rows import HeldOutChoice, TrainingHistory, seen_by_any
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


def _texts(rows: pa.Table, shards: Sequence[StoredPath], sides: int) -> pa.Table:
    chunks, places = rows["chunk"].to_numpy(), rows["row"].to_numpy()
    nothing = [text_array([])] * sides
    parts = [eval_table(chunks[:0], places[:0], nothing, nothing)]
    for chunk in np.unique(chunks):
        shard, wanted = read_table(shards[chunk].path), np.sort(places[chunks == chunk])
        text = [side.take(wanted).text() for side in read_words(shard)]
        lines = shard["line"].to_numpy()[wanted]
        parts.append(eval_table(np.full(len(wanted), chunk), lines, text, text))
    return pa.concat_tables(parts)


def write_sets(folder: Path, chosen: StoredPath, shards: Sequence[StoredPath]) -> UnitMetadata:
    rows, sides = read_table(chosen.path), len(read_words(read_table(shards[0].path)))
    by_split = {split: rows.filter(pc.field("split") == split) for split in SPLITS}
    for split, table in by_split.items():
        write_table(folder / f"{split}.arrow", _texts(table, shards, sides))
    sizes = {split: len(table) for split, table in by_split.items()}
    return {"rows": sizes, "match": match_rule_of(rows).name}


WRITE_KEYS = Step("filter.keys", 1, write_keys)
WRITE_SETS = Step("filter.holdout", 2, write_sets)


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
        if scan.sha256 in training_files:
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
    arguments = {
        "keys": list(keys.values()),
        "splits": settings.held_out_splits,
        "rows": settings.holdout,
        "drops_overlap": first.rules.drop_overlap,
    }
    origin = CHOOSE.key(arguments | {"avoided": parent.for_task(task)})
    # If this very job made the champion, reuse its sets, so that a rerun computes nothing.
    if champion.held_out and champion.held_out.origin == origin:
        return champion.held_out
    avoided = parent.for_task(task) + champion.for_task(task)
    output = runner.one(CHOOSE, **arguments, avoided=avoided)
    who = " or ".join(model.title for model in (parent, champion) if model.for_task(task))
    if output.metadata.get("too_few_unseen"):
        problem = f"nearly all of its rows have trained {who}"
        if not all(run.bits for run in avoided):
            problem = f"{who} was trained on too many rows to tell which are new"
        raise _refusal(settings, first.scanned, problem)
    rows, possible, wanted = (output.metadata.get(k, 0) for k in ("rows", "possible", "wanted"))
    if rows < 0.9 * possible:
        log.warning("A held-out set has only %d rows, since the others trained %s.", rows, who)
    elif rows < (settings.holdout or wanted / 2):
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
    written = runner.one(WRITE_SETS, chosen=choice.rows, shards=[chunk.shard for chunk in chunks])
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
