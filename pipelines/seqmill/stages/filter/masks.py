"""Combines the findings of the filter's other steps into each chunk's final mask."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.filters.reasons import Reason, count_reasons
from seqmill.config.directions import Pair
from seqmill.engine.runner import Step
from seqmill.engine.tables import read_table
from seqmill.stages.filter import overlap
from seqmill.stages.filter.domain_selection import Unselected
from seqmill.stages.filter.duplicates import ChunkDuplicates
from seqmill.stages.filter.holdout_choice import by_match_rule, chosen_for, pair_hashes
from seqmill.stages.filter.results import MASK, read_reasons, write_reasons
from seqmill.stages.filter.rules import SIZES
from seqmill.stages.filter.text_hashes import HASHES, MatchRule, in_both_orders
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
    pair: Pair | None = None,  # Only a job with several directions gives it.
) -> UnitMetadata:
    reasons = read_reasons(screened.file(MASK)).copy()
    passed = read_table(screened.path / HASHES)
    rows = passed["row"].to_numpy()

    def drop(places: np.ndarray, reason: Reason) -> None:
        reasons[places[reasons[places] == Reason.KEPT]] = reason  # A row keeps its first reason.

    def compared(others: pa.Table) -> pa.Table:
        """With several directions, a sentence counts on either side and in any pair."""
        return in_both_orders(others) if pair else others

    if duplicates:
        drop(duplicates.rows(), Reason.DUPLICATE)
    if held_out:
        chosen, table = read_table(held_out.path), read_table(keys.path) if keys else None
        if gives_held_out:
            own = pair_hashes(chosen_for(chosen, pair))
            drop(rows[np.isin(pair_hashes(passed), own)], Reason.HOLDOUT)
        always = MatchRule.EXACT if pair else MatchRule.SOURCE
        drop(rows[always.between(passed, compared(chosen))], Reason.OVERLAP)
        if table is not None:
            for rule, others in by_match_rule(chosen):
                drop(table["row"].to_numpy()[rule.between(table, compared(others))], Reason.OVERLAP)
    eval_rows = read_table(sets.path) if sets else None
    if eval_rows is not None and drop_overlap:
        given = compared(eval_rows.filter(~pc.field("is_held_out")))
        drop(rows[MatchRule.EXACT.between(passed, given)], Reason.OVERLAP)
    if near_duplicates:
        drop(near_duplicates.rows(), Reason.NEAR_DUPLICATE)
    if unselected:
        drop(unselected.rows(), Reason.OUT_OF_DOMAIN)
    if eval_rows is not None:
        offered = passed.filter(~np.isin(reasons[rows], (Reason.HOLDOUT, Reason.DUPLICATE)))
        kept = passed.filter(reasons[rows] == Reason.KEPT)
        overlap.write_hits(folder, eval_rows, compared(offered), compared(kept))
    write_reasons(folder, reasons)
    sizes = read_table(screened.path / SIZES)["bytes"].to_numpy()
    longest = int(sizes[reasons == Reason.KEPT].max(initial=0))
    return {"rows": count_reasons(reasons), "longest_bytes": longest}


MAKE_MASK = Step("filter.mask", 2, make_mask)
