"""filter: a mask for each shard, which gives every dropped row its reason. No text is rewritten.

screen (map) applies the rules and hashes the rows that pass, duplicates (reduce) finds repeats
by hash partition, and mask (map) puts these together with the valid and test sets.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.hashing import hash_together
from seqcore.text.filters.config import FilterConfig, Reason, count_reasons, mark
from seqcore.text.words import Words
from seqmill.config.data import Source
from seqmill.config.job import Job
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, read_words, write_table
from seqmill.engine.user_code import UserCode
from seqmill.stages.clean import ROWS, Cleaned, EvalPart, EvalSet
from seqmill.stages.filter import domain_selection, holdout, length_ratios, overlap
from seqmill.stages.filter.duplicates import Repeats, find_repeats
from seqmill.stages.filter.holdout_choice import match_of
from seqmill.stages.filter.rules import HASH_LETTERS, HASHES, MASK, SCREEN, warn_of_unjudged
from seqmill.stages.filter.seen_rows import HeldOutChoice, Seen
from seqmill.stages.filter.text_hashes import KEYS, WRITE_KEYS, MatchRule
from seqmill.store import Output, Stored, UnitMetadata, Unkeyed


def read_reasons(mask: Stored) -> np.ndarray:
    reasons: np.ndarray = read_table(mask.path)["reason"].to_numpy()
    return reasons


@dataclass(frozen=True)
class KeptRows:
    """A cleaned shard seen through its mask."""

    shard: Stored
    mask: Stored
    tag: str | None = None  # It starts each kept source text. No rule has seen it.

    def reasons(self) -> np.ndarray:
        return read_reasons(self.mask)

    def read(self, rows: np.ndarray | None = None) -> tuple[np.ndarray, list[Words]]:
        """Return the lines and the sides of the kept rows, or of the rows given."""
        table = read_table(self.shard.path)
        lines, sides = table["line"].to_numpy(), read_words(table)
        if rows is not None:
            return lines[rows], [side.take(rows) for side in sides]
        is_kept = self.reasons() == Reason.KEPT
        sides = [Words(side.rows.where(is_kept), side.dictionary) for side in sides]
        if self.tag:
            tag, space = (pa.scalar(text, pa.large_string()) for text in (self.tag, " "))
            sides[0] = Words.split(pc.binary_join_element_wise(tag, sides[0].text(), space))
        return lines[is_kept], sides


@dataclass(frozen=True)
class Filtered:
    kept: list[KeptRows]  # One for each training chunk.
    masks: list[Output]
    sets: list[EvalSet]  # The job's own, then the held-out ones.
    overlap: dict[str, dict[str, int]]  # For each set, how many rows the training sources have too.
    held_out: HeldOutChoice | None
    ancestors: Seen  # What the parent's weights were trained on.

    def parts(self, split: str) -> list[EvalPart]:
        return [part for each in self.sets if each.split == split for part in each.parts]


def _pair_keys(rows: pa.Table) -> np.ndarray:
    return hash_together([rows[side].to_numpy() for side in MatchRule.EXACT.value])


def _longest_bytes(shard: Stored, is_kept: np.ndarray) -> int:
    sides = read_words(read_table(shard.path))
    sizes = (side.total(pc.binary_length(side.dictionary).to_numpy() + 1) for side in sides)
    return max(int(each[is_kept].max(initial=0)) for each in sizes)


def make_mask(
    folder: Path,
    screened: Output,
    duplicates: Repeats | None,
    near_duplicates: Repeats | None,
    shard: Stored,
    held_out: Stored | None,
    keys: Stored | None,
    gives_held_out: bool,
    sets: Stored | None,
    drop_overlap: bool,
    unselected: domain_selection.Unselected | None = None,
) -> UnitMetadata:
    reasons = read_table(screened.path / MASK)["reason"].to_numpy().copy()
    passed = read_table(screened.path / HASHES)
    rows = passed["row"].to_numpy()

    def drop(places: np.ndarray, reason: Reason) -> None:
        failing = np.zeros(len(reasons), bool)
        failing[places] = True
        mark(reasons, failing, reason)

    if duplicates:
        drop(duplicates.rows(), Reason.DUPLICATE)
    if held_out:
        chosen = read_table(held_out.path)
        if gives_held_out:
            drop(rows[np.isin(_pair_keys(passed), _pair_keys(chosen))], Reason.HOLDOUT)
        drop(rows[MatchRule.SOURCE.between(passed, chosen)], Reason.OVERLAP)
        if keys:
            own = read_table(keys.path)
            drop(own["row"].to_numpy()[match_of(chosen).between(own, chosen)], Reason.OVERLAP)
    eval_rows = read_table(sets.path) if sets else None
    if eval_rows is not None and drop_overlap:
        given = eval_rows.filter(~pc.field("is_held_out"))
        drop(rows[MatchRule.EXACT.between(passed, given)], Reason.OVERLAP)
    if near_duplicates:
        drop(near_duplicates.rows(), Reason.NEAR_DUPLICATE)
    if unselected:
        drop(unselected.rows(), Reason.OUT_OF_DOMAIN)
    if eval_rows is not None:
        offered = passed.filter(~np.isin(reasons[rows], (Reason.HOLDOUT, Reason.DUPLICATE)))
        overlap.write_hits(folder, eval_rows, offered, passed.filter(reasons[rows] == Reason.KEPT))
    write_table(folder / MASK, pa.table({"reason": reasons}))
    longest = _longest_bytes(shard, reasons == Reason.KEPT)
    return {"rows": count_reasons(reasons), "longest_bytes": longest}


MAKE_MASK = Step("filter.mask", 2, make_mask)


def _row_rules(rules: FilterConfig, source: Source) -> FilterConfig | None:
    """Reset what the first step does not read, so that changing it screens nothing again."""
    min_score = rules.min_score if source.score_column else None
    rules = replace(rules, dedup=True, drop_near_duplicates=False, drop_overlap=True)
    return replace(rules, preset=None, min_score=min_score) if rules.enabled else None


def _screen(
    job: Job, runner: Runner, cleaned: Cleaned, code: Mapping[str, UserCode]
) -> list[Output]:
    warn_of_unjudged(job)
    # This is in the keys, so it must not change while any source has rules to run again.
    has_rules = any(job.rules_for(source).enabled for source in job.data.train)
    needs_hashes = has_rules or bool(cleaned.sets) or job.data.holdout != 0
    calls = [
        {
            "shard": shard.file(ROWS),
            "rules": _row_rules(job.rules_for(source), source),
            "languages": job.languages,
            "code": code.get(job.rules_for(source).function),
            "origin": Unkeyed((str(chunk.files[0]), chunk.first_line)),
            "needs_hashes": needs_hashes,
        }
        for chunk, shard, source in zip(cleaned.chunks, cleaned.shards, cleaned.owners, strict=True)
    ]
    for call, usual in zip(calls, length_ratios.run(job, runner, cleaned), strict=True):
        call["usual_ratios"] = usual
    return runner.map(SCREEN, calls, cleaned.origins)


def _repeats(
    job: Job, runner: Runner, cleaned: Cleaned, hashes: Sequence[Stored], wanted: Sequence[bool]
) -> list[Repeats | None]:
    """Return each chunk's repeats, where they are wanted."""
    found = find_repeats(runner, hashes[: _reach(wanted)], job.data.partitions, cleaned.rows)
    return [found[index] if is_wanted else None for index, is_wanted in enumerate(wanted)]


def _reach(wanted: Sequence[bool]) -> int:
    """Return how many chunks there are up to the last that wants something."""
    return max((index + 1 for index, is_wanted in enumerate(wanted) if is_wanted), default=0)


def _side_keys(
    job: Job,
    runner: Runner,
    cleaned: Cleaned,
    hashes: Sequence[Stored],
    duplicates: Sequence[Repeats | None],
) -> list[Stored]:
    texts = len(job.languages)
    calls = [
        {"shard": shard.file(ROWS), "passed": passed, "duplicates": repeats, "texts": texts}
        for shard, passed, repeats in zip(cleaned.shards, hashes, duplicates, strict=True)
    ]
    return [each.file(KEYS) for each in runner.map(WRITE_KEYS, calls, cleaned.origins)]


def _select(
    job: Job,
    runner: Runner,
    cleaned: Cleaned,
    hashes: Sequence[Stored],
    masks: Sequence[Output],
    calls: Sequence[UnitMetadata],
) -> list[Output]:
    """Make the masks again, without the rows that are least like the in-domain sample."""
    chunks = [i for i, source in enumerate(cleaned.owners) if job.rules_for(source).enabled]
    if not chunks:
        return list(masks)
    pool = [
        domain_selection.Candidates(cleaned.shards[i].file(ROWS), masks[i].file(MASK), hashes[i])
        for i in chunks
    ]
    origins = list(map(cleaned.origins.__getitem__, chunks))
    sample = [each.file(ROWS) for each in cleaned.in_domain]
    found = domain_selection.run(job, runner, sample, pool, origins)
    again = [calls[i] | {"unselected": each} for i, each in zip(chunks, found, strict=True)]
    remade = dict(zip(chunks, runner.map(MAKE_MASK, again, origins), strict=True))
    return [remade.get(index, mask) for index, mask in enumerate(masks)]


def run(
    job: Job,
    runner: Runner,
    cleaned: Cleaned,
    code: Mapping[str, UserCode],
    parent: Seen,
    champion: Seen,
) -> Filtered:
    """`code` has the user's filter functions, by import path."""
    rules = list(map(job.rules_for, cleaned.owners))
    dedup = [each.enabled and each.dedup for each in rules]
    near = [each.enabled and each.drop_near_duplicates for each in rules]
    screened = _screen(job, runner, cleaned, code)
    hashes = [output.file(HASHES) for output in screened]
    duplicates = _repeats(job, runner, cleaned, hashes, dedup)
    pairs = list(zip(cleaned.shards, screened, strict=True))[: _reach(near)]
    calls = [{"shard": shard.file(ROWS), "mask": each.file(MASK)} for shard, each in pairs]
    letters = [each.file(HASHES) for each in runner.map(HASH_LETTERS, calls, cleaned.origins)]
    near_duplicates = _repeats(job, runner, cleaned, letters, near)

    held_out, held_sets, keys = None, list[EvalSet](), list[Stored]()
    if held_chunks := holdout.source_chunks(job, cleaned):
        keys = _side_keys(job, runner, cleaned, hashes, duplicates)
        held_out, held_sets = holdout.run(job, runner, cleaned, keys, parent, champion)
    sets = cleaned.sets + held_sets
    parts = [(part.rows, each in held_sets) for each in sets for part in each.parts]
    hashed = parts and runner.one(overlap.HASH_SETS, parts=parts, texts=len(job.languages))
    eval_rows = hashed.file(overlap.SETS) if hashed else None
    mask_calls = [
        {
            "screened": screened[index],
            "duplicates": duplicates[index],
            "near_duplicates": near_duplicates[index],
            "shard": cleaned.shards[index].file(ROWS),
            "held_out": held_out and held_out.rows,
            "keys": keys[index] if keys and each.enabled and each.drop_overlap else None,
            "gives_held_out": index in held_chunks,
            "sets": eval_rows,
            "drop_overlap": each.enabled and each.drop_overlap,
        }
        for index, each in enumerate(rules)
    ]
    masks = runner.map(MAKE_MASK, mask_calls, cleaned.origins)
    if job.data.in_domain:
        masks = _select(job, runner, cleaned, hashes, masks, mask_calls)
    kept = [
        KeptRows(
            shard.file(ROWS), mask.file(MASK), source.translate.tag if source.translate else None
        )
        for shard, mask, source in zip(cleaned.shards, masks, cleaned.owners, strict=True)
    ]
    if not eval_rows:
        return Filtered(kept, masks, sets, {}, held_out, parent)
    hits = [mask.file(overlap.HITS) for mask in masks]
    counted = runner.one(
        overlap.COUNT_OVERLAP, sets=eval_rows, hits=hits, ancestors=parent.for_task(job.task)
    )
    owners = [
        sorted({each.name, "valid"} if each.split == "valid" else {each.name})
        for each in sets
        for _ in each.parts
    ]
    return Filtered(kept, masks, sets, overlap.by_set(counted.metadata, owners), held_out, parent)
