"""Valid and test sets from one training source, unseen by the parent and the champion."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import InputError
from seqcore.text.words import text_array
from seqmill.config.job import Job
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, read_words, write_table
from seqmill.stages.clean import ROWS, Cleaned, EvalPart, EvalSet, eval_table
from seqmill.stages.filter.holdout_choice import CHOOSE, CHOSEN, DEFAULT_ROWS, SPLITS, match_of
from seqmill.stages.filter.seen_rows import HeldOutChoice, Seen, seen_by_any
from seqmill.stages.filter.text_hashes import MatchRule
from seqmill.store import Stored, UnitMetadata

log = logging.getLogger(__name__)

_NARROWER_RULES = {
    MatchRule.EXACT.name: "differ only in case, digits or punctuation",
    MatchRule.SOURCE.name: "share a few targets",
}


def missing_splits(job: Job) -> list[str]:
    return [split for split in SPLITS if not job.data.splits[split] and job.data.holdout != 0]


def _source_index(job: Job) -> int:
    """Take the first source whose references no model wrote, if there is one."""
    return next((i for i, each in enumerate(job.data.train) if not each.translate), 0)


def source_chunks(job: Job, cleaned: Cleaned) -> range:
    """Return the places, among the training chunks, of those that rows are held out of."""
    *before, own = (len(each.chunks) for each in cleaned.sources[: _source_index(job) + 1])
    return range(sum(before), sum(before) + own * bool(missing_splits(job)))


def unseen_by(model: Seen, task: str, choice: HeldOutChoice) -> bool:
    if model.held_out and model.held_out.rows.digest == choice.rows.digest:
        return True  # Asking its filter could give a false "yes".
    rows = read_table(choice.rows.path)
    return not seen_by_any(model.for_task(task), rows, match_of(rows)).any()


def _texts(rows: pa.Table, shards: Sequence[Stored], sides: int) -> pa.Table:
    chunks, places = rows["chunk"].to_numpy(), rows["row"].to_numpy()
    nothing = [text_array([])] * sides
    parts = [eval_table(chunks[:0], places[:0], nothing, nothing)]
    for chunk in np.unique(chunks):
        shard, wanted = read_table(shards[chunk].path), np.sort(places[chunks == chunk])
        text = [side.take(wanted).text() for side in read_words(shard)]
        lines = shard["line"].to_numpy()[wanted]
        parts.append(eval_table(np.full(len(wanted), chunk), lines, text, text))
    return pa.concat_tables(parts)


def write_sets(folder: Path, chosen: Stored, shards: Sequence[Stored]) -> UnitMetadata:
    rows, sides = read_table(chosen.path), len(read_words(read_table(shards[0].path)))
    by_split = {split: rows.filter(pc.field("split") == split) for split in SPLITS}
    for split, own in by_split.items():
        write_table(folder / f"{split}.arrow", _texts(own, shards, sides))
    sizes = {split: len(own) for split, own in by_split.items()}
    return {"rows": sizes, "match": match_of(rows).name}


WRITE_SETS = Step("filter.holdout", 2, write_sets)


def _refuse(job: Job, cleaned: Cleaned, problem: str) -> NoReturn:
    keys = " and ".join(
        f'data.{each} = [{{ path = "{each}.tsv" }}]' for each in missing_splits(job)
    )
    source = cleaned.sources[_source_index(job)].label
    raise InputError(
        f"No rows can be held out of {source}: {problem}. Scores on rows that a model has trained "
        f"on would be too high. Name sets that it never saw, as in {keys}, or put a source with "
        "new rows first."
    )


def _check_files(job: Job, cleaned: Cleaned, model: Seen) -> None:
    """Of a run that left no record of its rows, only the files are known."""
    if not (theirs := model.files.get(job.task)):
        return
    for file, scan in cleaned.sources[_source_index(job)].files:
        if scan.sha256 in theirs:
            _refuse(job, cleaned, f"{model.title} was trained on {file.name}")
    log.warning(
        "There is no record of the rows that %s was trained on. Its files are not this job's first "
        "source; if they share rows all the same, name data.valid and data.test.",
        model.title,
    )


def _choose(
    job: Job,
    runner: Runner,
    cleaned: Cleaned,
    keys: Sequence[Stored],
    parent: Seen,
    champion: Seen,
) -> HeldOutChoice:
    rules = job.rules_for(job.data.train[_source_index(job)])
    how = {"keys": keys, "splits": missing_splits(job), "rows": job.data.holdout}
    how["drops_overlap"] = rules.enabled and rules.drop_overlap
    origin = CHOOSE.key(how | {"avoided": parent.for_task(job.task)})
    # Taking over the champion's own sets keeps a rerun the same after it has won the alias.
    if (theirs := champion.held_out) and theirs.origin == origin:
        return theirs
    models = parent, champion
    avoided = [run for each in models for run in each.for_task(job.task)]
    output = runner.one(CHOOSE, **how, avoided=avoided)
    who = " or ".join(each.title for each in models if each.for_task(job.task))
    if output.metadata.get("too_few_unseen"):
        if all(each.bits for each in avoided):
            _refuse(job, cleaned, f"nearly all of its rows have trained {who}")
        _refuse(job, cleaned, f"{who} was trained on too many rows to tell which are new")
    rows, possible, wanted = (output.metadata.get(k, 0) for k in ("rows", "possible", "wanted"))
    if rows < 0.9 * possible:
        log.warning("A held-out set has only %d rows, since the others trained %s.", rows, who)
    elif rows < (job.data.holdout or wanted / 2):
        log.warning(
            "A held-out set has only %d rows, since the first source can spare no more.", rows
        )
    return HeldOutChoice(output.file(CHOSEN), origin)


def run(
    job: Job,
    runner: Runner,
    cleaned: Cleaned,
    keys: Sequence[Stored],
    parent: Seen,
    champion: Seen,
) -> tuple[HeldOutChoice, list[EvalSet]]:
    """`keys` has a file for each training chunk."""
    places, splits, wanted = source_chunks(job, cleaned), missing_splits(job), job.data.holdout
    chunks = [cleaned.chunks[index] for index in places]
    choice = _choose(job, runner, cleaned, [keys[index] for index in places], parent, champion)
    shards = [cleaned.shards[index].file(ROWS) for index in places]
    output = runner.one(WRITE_SETS, chosen=choice.rows, shards=shards)
    if output.digest:
        splits = [split for split in splits if output.metadata["rows"][split]]
        for each in (parent, champion) if splits else ():
            _check_files(job, cleaned, each)
        if splits and (how := _NARROWER_RULES.get(output.metadata["match"])):
            log.warning(
                "The first source's rows %s. Held-out rows therefore resemble training rows, "
                "and their scores will be high.",
                how,
            )
    about = min(wanted or DEFAULT_ROWS, sum(chunk.rows for chunk in chunks))
    parts = {split: EvalPart(output.file(f"{split}.arrow"), chunks, about) for split in splits}
    return choice, [EvalSet(split, split, [part]) for split, part in parts.items()]
