"""Combines the findings of the filter's other steps into each chunk's final mask."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.filters.reasons import Reason, count_reasons
from seqmill.engine.runner import Step
from seqmill.engine.tables import read_table, write_table
from seqmill.stages.filter import overlap
from seqmill.stages.filter.domain_selection import Unselected
from seqmill.stages.filter.duplicates import ChunkDuplicates
from seqmill.stages.filter.holdout_choice import match_rule_of, pair_hashes
from seqmill.stages.filter.results import MASK
from seqmill.stages.filter.rules import SIZES
from seqmill.stages.filter.text_hashes import HASHES, MatchRule
from seqmill.store import StoredFolder, StoredPath, UnitMetadata


def make_mask(
    folder: Path,
    screened: StoredFolder,
    duplicates: ChunkDuplicates | None,
    near_duplicates: ChunkDuplicates | None,
    held_out: StoredPath | None,  # The rows that were chosen for the held-out sets.
    gives_held_out: bool,  # Whether they were chosen from this chunk's source.
    keys: StoredPath | None,  # The chunk's match keys, to drop rows that resemble held-out ones.
    sets: StoredPath | None,  # The hashes of all valid and test rows.
    drop_overlap: bool,
    unselected: Unselected | None = None,
) -> UnitMetadata:
    reasons = read_table(screened.path / MASK)["reason"].to_numpy().copy()
    passed = read_table(screened.path / HASHES)
    rows = passed["row"].to_numpy()

    def drop(places: np.ndarray, reason: Reason) -> None:
        reasons[places[reasons[places] == Reason.KEPT]] = reason  # A row keeps its first reason.

    if duplicates:
        drop(duplicates.rows(), Reason.DUPLICATE)
    if held_out:
        chosen = read_table(held_out.path)
        if gives_held_out:
            drop(rows[np.isin(pair_hashes(passed), pair_hashes(chosen))], Reason.HOLDOUT)
        drop(rows[MatchRule.SOURCE.between(passed, chosen)], Reason.OVERLAP)
        if keys:
            table, rule = read_table(keys.path), match_rule_of(chosen)
            drop(table["row"].to_numpy()[rule.between(table, chosen)], Reason.OVERLAP)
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
    sizes = read_table(screened.path / SIZES)["bytes"].to_numpy()
    longest = int(sizes[reasons == Reason.KEPT].max(initial=0))
    return {"rows": count_reasons(reasons), "longest_bytes": longest}


MAKE_MASK = Step("filter.mask", 2, make_mask)
