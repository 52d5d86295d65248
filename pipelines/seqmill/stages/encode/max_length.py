"""Marking the rows that training leaves out for their length, which only their ids can tell."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.text.filters.config import Reason, count_reasons
from seqmill.config.job import Job
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import write_table
from seqmill.stages.encode.stage import read_ids
from seqmill.stages.filter.rules import MASK
from seqmill.stages.filter.stage import Filtered, read_reasons
from seqmill.store import Output, Stored, UnitMetadata

# What a row can have beside its text's bytes: a tag, and a mark for the start of each side.
_FURTHER_TOKENS = 8


def mark_long(
    folder: Path, ids: Output, mask: Stored, limit: int, joined_sides: int
) -> UnitMetadata:
    lengths = np.stack([side.lengths for side in read_ids(ids)])
    tokens = lengths[:joined_sides].sum(axis=0) if joined_sides else lengths.max(axis=0)
    reasons = read_reasons(mask).copy()
    reasons[np.flatnonzero(reasons == Reason.KEPT)[tokens > limit]] = Reason.OVER_MAX_LENGTH
    write_table(folder / MASK, pa.table({"reason": reasons}))
    return {"rows": count_reasons(reasons)}


MARK_LONG = Step("encode.max_length", 1, mark_long)


def _joined_sides(job: Job) -> int:
    """A classifier reads its texts as one sequence. Elsewhere each side has the limit to itself."""
    return len(job.languages) if job.task == "classify" else 0


def may_leave_out(job: Job, mask: Output) -> bool:
    """Say, without a vocabulary, whether a chunk can have a row that training would leave out."""
    settings = job.model_settings
    is_cut_into_parts = settings.is_running_text or job.task == "mlm"
    if not job.model.is_network or is_cut_into_parts or job.train.too_long != "drop":
        return False
    if not mask.metadata.get("rows", {}).get(Reason.KEPT.label):
        return False
    # Only a user's tokenizer can make more tokens of a text than it has bytes.
    most = mask.metadata["longest_bytes"] * max(_joined_sides(job), 1) + _FURTHER_TOKENS
    return bool(job.tokenizer.import_paths) or most > settings.max_length


def run(job: Job, runner: Runner, filtered: Filtered, encoded: list[Output]) -> Filtered:
    """Return the masks with those rows dropped as `over_max_length`."""
    limit, joined = job.model_settings.max_length, _joined_sides(job)
    calls = {
        index: {"ids": ids, "mask": mask.file(MASK), "limit": limit, "joined_sides": joined}
        for index, (ids, mask) in enumerate(zip(encoded, filtered.masks, strict=True))
        if may_leave_out(job, mask) and ids.metadata.get("longest", np.inf) * max(joined, 1) > limit
    }
    masks, kept = list(filtered.masks), list(filtered.kept)
    for index, mask in zip(calls, runner.map(MARK_LONG, list(calls.values())), strict=True):
        masks[index], kept[index] = mask, replace(kept[index], mask=mask.file(MASK))
    return replace(filtered, masks=masks, kept=kept)
