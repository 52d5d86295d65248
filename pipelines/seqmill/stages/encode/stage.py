"""The encode stage: writes each shard's kept rows as ids, with the line that each came from."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.base.ragged import Ragged
from seqcore.text.columns import lists_from_arrow, lists_to_arrow
from seqcore.text.filters.reasons import Reason, count_reasons
from seqcore.tokenizers.renumbered import renumber
from seqcore.tokenizers.special_tokens import OWN_IDS
from seqmill.engine.runner import Runner, Step
from seqmill.engine.stage import Results, Stage
from seqmill.engine.tables import read_table, side_columns, write_table
from seqmill.stages.clean import Cleaned
from seqmill.stages.encode.max_length import LengthLimit
from seqmill.stages.filter.results import MASK, Filtered, KeptRows, read_reasons
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import StoredFolder, StoredPath, UnitMetadata

IDS = "ids.arrow"
_PUBLISHED = b"published"  # In the metadata of a shard that has a published tokenizer's ids.


@dataclass(frozen=True)
class EncodeSettings:
    is_tagged: bool
    limit: LengthLimit | None


@dataclass(frozen=True)
class Encoded:
    shards: list[StoredFolder]  # One for each training chunk.
    filtered: Filtered  # The filter's result, with the rows over the length limit dropped too.
    rows_too_long: int = 0  # Those that are dropped, or that training will cut.


def final_masks(results: Results) -> Filtered:
    """Return the kept and dropped rows after the last stage of this run that drops any."""
    encoded = results.get(Encoded)
    return encoded.filtered if encoded else results[Filtered]


def encode(
    folder: Path, kept: KeptRows, vocabularies: Vocabularies, is_tagged: bool
) -> UnitMetadata:
    lines, sides = kept.read()
    processor = vocabularies.processor()
    ids = processor.encode(sides, is_tagged)
    columns = {f"ids_{index}": lists_to_arrow(side) for index, side in enumerate(ids)}
    table = pa.table({"line": lines, **columns})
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
    write_table(folder / MASK, pa.table({"reason": reasons}))
    return {"rows": count_reasons(reasons)}


ENCODE = Step("encode", 2, encode)
MARK_LONG = Step("encode.max_length", 1, mark_long)


def _apply_limit(
    runner: Runner, limit: LengthLimit, filtered: Filtered, shards: list[StoredFolder]
) -> Encoded:
    shared = {"limit": limit.tokens, "joined_sides": limit.joined_sides}
    calls = {
        index: {"ids": ids, "mask": mask.file(MASK), **shared}
        for index, (ids, mask) in enumerate(zip(shards, filtered.masks, strict=True))
        if limit.may_exceed(mask, ids.metadata.get("longest", np.inf))
    }
    marked = runner.map(MARK_LONG, list(calls.values()))
    too_long = sum(x.metadata.get("rows", {}).get(Reason.OVER_MAX_LENGTH.label, 0) for x in marked)
    if not limit.drops:
        return Encoded(shards, filtered, too_long)
    masks, kept = list(filtered.masks), list(filtered.kept)
    for index, mask in zip(calls, marked, strict=True):
        masks[index], kept[index] = mask, replace(kept[index], mask=mask.file(MASK))
    return Encoded(shards, replace(filtered, masks=masks, kept=kept), too_long)


def run(
    runner: Runner,
    settings: EncodeSettings,
    cleaned: Cleaned,
    filtered: Filtered,
    vocabularies: Vocabularies,
) -> Encoded:
    shared = {"vocabularies": vocabularies.for_encoding(), "is_tagged": settings.is_tagged}
    calls = [{"kept": kept, **shared} for kept in filtered.kept]
    shards = runner.map(ENCODE, calls, cleaned.origins)
    if settings.limit:
        return _apply_limit(runner, settings.limit, filtered, shards)
    return Encoded(shards, filtered)


STAGE = Stage(
    follows=("vocab",),
    settings=lambda job: EncodeSettings(job.task_spec.tags_words, LengthLimit.of(job)),
    inputs=lambda results: (results[Cleaned], results[Filtered], results[Vocabularies]),
    run=run,
    on_demand=True,
    keys=("tokenizer.",),
)
