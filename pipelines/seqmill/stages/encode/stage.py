"""The encode stage: writes each shard's kept rows as ids, with the line that each came from."""

import json
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.base.ragged import Ragged
from seqcore.text.columns import lists_from_arrow, lists_to_arrow
from seqcore.text.directions import Direction
from seqcore.text.filters.reasons import Reason, count_reasons
from seqcore.tokenizers.code_slots import SlotTokenizer, encode_pairs
from seqcore.tokenizers.renumbered import renumber
from seqcore.tokenizers.special_tokens import OWN_IDS
from seqmill.config.job import Job
from seqmill.engine.runner import Arguments, Runner, Step
from seqmill.engine.stage import AnyStage, Results, Stage
from seqmill.engine.tables import as_side_columns, read_table, side_columns, write_table
from seqmill.stages.clean.results import Cleaned, CleanedShard
from seqmill.stages.encode.max_length import LengthLimit
from seqmill.stages.filter.results import MASK, Filtered, KeptRows, read_reasons, write_reasons
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import StoredFolder, StoredPath, UnitMetadata

IDS = "ids.arrow"
_PUBLISHED = b"published"  # In the metadata of a shard that has a published tokenizer's ids.


@dataclass(frozen=True)
class EncodeSettings:
    is_tagged: bool
    limit: LengthLimit | None
    learns_codes: bool


@dataclass(frozen=True)
class DirectedIds:
    ids: StoredFolder
    is_reversed: bool  # The source is the second side.


@dataclass(frozen=True)
class Encoded:
    # For each cleaned shard, its ids in each of its directions.
    by_direction: list[dict[Direction, DirectedIds]]
    filtered: Filtered  # The filter's result, with the rows over the length limit dropped too.
    rows_too_long: int = 0  # Those that are dropped, or that training will cut.

    @property
    def shards(self) -> list[StoredFolder]:
        """Each cleaned shard's ids. A published model's are those of its first direction."""
        return [next(iter(each.values())).ids for each in self.by_direction]


def final_masks(results: Results) -> Filtered:
    """Return the kept and dropped rows after the last stage of this run that drops any."""
    encoded = results.get(Encoded)
    return encoded.filtered if encoded else results[Filtered]


def encode(
    folder: Path,
    kept: KeptRows,
    vocabularies: Vocabularies,
    is_tagged: bool,
    direction: Direction | None = None,
    is_reversed: bool = False,
    masks_codes: bool = False,
) -> UnitMetadata:
    """Only a published model with several directions is told which one the ids are for."""
    lines, sides = kept.read()
    processor = vocabularies.processor()
    if direction:
        processor = processor.in_direction(direction, direction)
        sides = sides[::-1] if is_reversed else sides
    slots = SlotTokenizer.of_both(processor.tokenizers) if masks_codes else ()
    ids = encode_pairs(slots, sides) if slots else processor.encode(sides, is_tagged)
    table = pa.table({"line": lines} | as_side_columns("ids", map(lists_to_arrow, ids)))
    if (special := processor.tokenizers[0].special) != OWN_IDS:
        published = {"texts": len(processor.tokenizers), "unk": special.unk}
        table = table.replace_schema_metadata({_PUBLISHED: json.dumps(published)})
    write_table(folder / IDS, table)
    return {
        "rows": len(lines),
        "tokens": [len(side.values) for side in ids],
        "longest": max(int(side.lengths.max(initial=0)) for side in ids),
    }


def read_ids(shard: Path, as_stored: bool = False) -> list[Ragged]:
    """Return each side's ids from a shard's folder, without any frame.

    A published tokenizer's ids are renumbered for seqmill's own models, unless `as_stored`.
    """
    table = read_table(shard / IDS)
    sides = [lists_from_arrow(side) for side in side_columns(table, "ids")]
    if not as_stored and (note := (table.schema.metadata or {}).get(_PUBLISHED)):
        published = json.loads(note)
        sides[: published["texts"]] = (
            renumber(side, published["unk"]) for side in sides[: published["texts"]]
        )
    return sides


def mark_long(
    folder: Path, ids: StoredFolder, mask: StoredPath, limit: int, joined_sides: int
) -> UnitMetadata:
    lengths = np.stack([side.lengths for side in read_ids(ids.path)])
    tokens = lengths[:joined_sides].sum(axis=0) if joined_sides else lengths.max(axis=0)
    reasons = read_reasons(mask).copy()
    reasons[np.flatnonzero(reasons == Reason.KEPT)[tokens > limit]] = Reason.OVER_MAX_LENGTH
    write_reasons(folder, reasons)
    return {"rows": count_reasons(reasons)}


ENCODE = Step("encode", 2, encode)
MARK_LONG = Step("encode.max_length", 1, mark_long)


def _apply_limit(runner: Runner, limit: LengthLimit, encoded: Encoded) -> Encoded:
    filtered, shards = encoded.filtered, encoded.shards
    shared = {"limit": limit.tokens, "joined_sides": limit.joined_sides}
    calls = {
        index: {"ids": ids, "mask": mask.file(MASK), **shared}
        for index, (ids, mask) in enumerate(zip(shards, filtered.masks, strict=True))
        if limit.may_exceed(mask, ids.metadata.get("longest", np.inf))
    }
    marked = runner.map(MARK_LONG, list(calls.values()))
    too_long = sum(x.metadata.get("rows", {}).get(Reason.OVER_MAX_LENGTH.label, 0) for x in marked)
    if not limit.drops:
        return replace(encoded, rows_too_long=too_long)
    masks, kept = list(filtered.masks), list(filtered.kept)
    for index, mask in zip(calls, marked, strict=True):
        masks[index], kept[index] = mask, replace(kept[index], mask=mask.file(MASK))
    return Encoded(encoded.by_direction, replace(filtered, masks=masks, kept=kept), too_long)


def run(
    runner: Runner,
    settings: EncodeSettings,
    cleaned: Cleaned,
    filtered: Filtered,
    vocabularies: Vocabularies,
) -> Encoded:
    directions, vocabularies = cleaned.directions, vocabularies.for_encoding()
    # A published tokenizer's ids depend on the side and the prompt. Ours serve both directions.
    is_directed = directions.are_several and vocabularies.config.is_published

    def calls_for(shard: CleanedShard, kept: KeptRows) -> list[Arguments]:
        own = vocabularies.at(directions.places(shard.pair))
        call = {"kept": kept, "vocabularies": own, "is_tagged": settings.is_tagged}
        call |= {"masks_codes": True} if settings.learns_codes else {}
        ways = ({"direction": x, "is_reversed": x != shard.pair} for x in shard.directions)
        return [call | way for way in ways] if is_directed else [call]

    calls = list(map(calls_for, cleaned.training, filtered.kept))
    origins = [origin for origin, own in zip(cleaned.origins, calls, strict=True) for _ in own]
    units, by_direction = iter(runner.map(ENCODE, list(chain(*calls)), origins)), []
    for shard in cleaned.training:
        if is_directed:
            by_direction.append({x: DirectedIds(next(units), False) for x in shard.directions})
        else:
            ids = next(units)
            by_direction.append({x: DirectedIds(ids, x != shard.pair) for x in shard.directions})
    encoded = Encoded(by_direction, filtered)
    return _apply_limit(runner, settings.limit, encoded) if settings.limit else encoded


STAGE = Stage(
    follows=("vocab",),
    settings=lambda job: EncodeSettings(
        job.task_spec.tags_words, LengthLimit.of(job), job.learns_codes
    ),
    inputs=lambda results: (results[Cleaned], results[Filtered], results[Vocabularies]),
    run=run,
    on_demand=True,
    keys=("tokenizer.", "train.code_rate"),
)


def stage_for(job: Job) -> AnyStage:
    """A job with several directions and no model ends here, as it has no n-grams to count."""
    return replace(STAGE, on_demand=not (job.model.is_none and job.resolved_directions.are_several))
