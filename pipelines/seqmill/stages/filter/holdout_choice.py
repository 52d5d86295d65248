"""Chooses the rows of a pair's first training source that become the valid and test sets.

The parity of a source text's hash decides its split, and the lowest hashes are taken first. So all
translations of a sentence land in the same split, whatever the order and chunking of the rows.
Training loses each row that matches a chosen one, so a text that many rows share is never chosen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.directions import direction_name
from seqmill.config.directions import Pair
from seqmill.engine.exchange import in_groups
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, write_table
from seqmill.stages.clean.results import ANCHOR
from seqmill.stages.filter.holdout_candidates import (
    ShortlistedRows,
    ShortlistFiles,
    anchors,
    key_columns,
    make_shortlist,
)
from seqmill.stages.filter.seen_rows import SeenRows
from seqmill.stages.filter.settings import SPLITS
from seqmill.stages.filter.text_hashes import MatchRule, in_both_orders
from seqmill.store import StoredFolder, StoredPath, UnitMetadata, digest_if_known, local_paths

CHOSEN = "chosen.arrow"  # The chosen rows' hashes and splits, without their positions.
DEFAULT_ROWS = 1000
# A set gets at most one in this many of the source's rows: by default, and with `data.holdout`.
_DEFAULT_SHARE, _MAX_SHARE = 10, 4
# At most one in this many rows is dropped for matching a set, in the same two cases.
_DEFAULT_LOSS_SHARE, _MAX_LOSS_SHARE = 10, 5
_MAX_LOST_PER_SENTENCE = 20
# A source with fewer rows gets no sets by default: they would cost too much and tell too little.
MIN_SOURCE_ROWS = 100
_MIN_SET_ROWS = 5
_CANDIDATES_PER_ROW = 10
_MAX_OVERSHOOT = 2  # A sentence's translations may take a set to this many times its size.
# Unless many sentences are passed over, this many candidates for each row fill both sets.
_USUAL_CANDIDATES_PER_ROW = 3


@dataclass(frozen=True)
class _Limits:
    splits: Sequence[str]
    size: int  # The rows wanted in each set.
    lost_rows: int  # How many training rows may be dropped for matching each set.


def match_rule_of(chosen: pa.Table) -> MatchRule:
    return MatchRule[chosen.schema.metadata[b"match"].decode()]


def by_match_rule(chosen: pa.Table) -> Iterator[tuple[MatchRule, pa.Table]]:
    """Yield the rows that each rule chose. Only those of several pairs can differ in that."""
    if "match" not in chosen.column_names:
        yield match_rule_of(chosen), chosen
        return
    for name in chosen["match"].unique().to_pylist():
        yield MatchRule[name], chosen.filter(pc.field("match") == name)


def chosen_for(chosen: pa.Table, pair: Pair | None) -> pa.Table:
    """Return one pair's rows, as they were before they were joined with the other pairs'."""
    if not pair:
        return chosen
    own = chosen.filter(pc.field("pair") == direction_name(pair))
    return own.replace_schema_metadata({"match": own["match"][0].as_py()}) if len(own) else own


def pair_hashes(rows: pa.Table) -> np.ndarray:
    """Hash each row's exact texts together. The held-out rows are found by these hashes."""
    return key_columns(rows, MatchRule.EXACT)[-1]


def _set_size(source_rows: int, wanted: int | None) -> int:
    if wanted:
        return min(wanted, source_rows // _MAX_SHARE)
    if source_rows < MIN_SOURCE_ROWS:
        return 0
    return min(DEFAULT_ROWS, source_rows // _DEFAULT_SHARE)


def _candidates(
    shortlist: ShortlistedRows, size: int, avoided: Sequence[SeenRows], match: MatchRule
) -> np.ndarray:
    """Return the places of the first unseen rows, and of the rest of the last one's sentence."""
    places = shortlist.unseen(avoided, match)
    sources = anchors(shortlist.rows)[places]
    return places[sources <= sources[: size * _CANDIDATES_PER_ROW].max(initial=0)]


def _sentences(candidates: pa.Table) -> Iterator[range]:
    starts = np.unique(anchors(candidates), return_index=True)[1]
    return (range(*ends) for ends in pairwise([*starts.tolist(), len(candidates)]))


def _pick(
    shortlist: ShortlistedRows, limits: _Limits, avoided: Sequence[SeenRows], match: MatchRule
) -> pa.Table:
    """Fill the sets a sentence at a time, in hash order, skipping sentences that cost too much."""
    shortlisted = _candidates(shortlist, limits.size, avoided, match)
    candidates = shortlist.rows.take(shortlisted)
    sources, targets, _ = (each.tolist() for each in key_columns(candidates, match))
    by_source, by_target, by_both = shortlist.counts.sharing_by(match)[:, shortlisted].tolist()
    parities = (anchors(candidates) % 2).tolist()
    picked: dict[str, list[int]] = {split: [] for split in limits.splits}
    lost, split_of_text = dict.fromkeys(picked, 0), dict[tuple[str, int], str]()
    for rows in _sentences(candidates):
        split = SPLITS[parities[rows[0]]]
        if split not in picked or len(picked[split]) >= limits.size:
            continue
        # For each of the sentence's texts, the rows that training would lose by matching it.
        costs = {("target", targets[row]): by_target[row] - by_both[row] for row in rows}
        costs |= {("source", sources[row]): by_source[row] for row in rows}
        cost = sum(count for key, count in costs.items() if key not in split_of_text) - len(rows)
        if (
            len(picked[split]) + len(rows) <= _MAX_OVERSHOOT * limits.size
            and cost <= min(_MAX_LOST_PER_SENTENCE, limits.lost_rows - lost[split])
            and all(split_of_text.get(key, split) == split for key in costs)
        ):
            picked[split] += rows
            lost[split] += cost
            split_of_text |= dict.fromkeys(costs, split)
    places = np.array([row for rows in picked.values() for row in rows], np.int64)
    splits = pa.array([split for split, rows in picked.items() for _ in rows], pa.string())
    chosen = candidates.take(places).append_column("split", splits)
    return chosen.replace_schema_metadata({"match": match.name})


def _smallest_set(chosen: pa.Table, splits: Sequence[str]) -> int:
    return min(map(chosen["split"].to_pylist().count, splits))


def write_choice(
    folder: Path,
    files: ShortlistFiles,
    splits: Sequence[str],
    rows: int | None,
    drops_overlap: bool,
    has_directions: bool = False,  # Training then loses each row that shares a target, too.
) -> UnitMetadata:
    shortlist = files.read()
    size = _set_size(shortlist.counts.rows, rows)
    lost = shortlist.counts.rows // (_MAX_LOSS_SHARE if rows else _DEFAULT_LOSS_SHARE)
    limits, least = _Limits(splits, size, lost if drops_overlap else 0), min(size, _MIN_SET_ROWS)
    # If all rows follow a few templates, only a stricter match rule leaves anything to hold out.
    for match in (MatchRule.LETTERS, MatchRule.EXACT) if has_directions else MatchRule:
        chosen = _pick(shortlist, limits, (), match)
        if (possible := _smallest_set(chosen, splits)) >= least:
            break
    if files.avoided:
        chosen = _pick(shortlist, limits, files.avoided, match)
    write_table(folder / CHOSEN, chosen)
    smallest = _smallest_set(chosen, splits)
    return {
        "rows": smallest,  # The size of the smaller set.
        "possible": possible,  # The size that it would have if no row were avoided.
        "wanted": size,
        "too_few_unseen": smallest < min(possible, _MIN_SET_ROWS),
        # Whether a longer shortlist could change the choice.
        "needs_more": match is not MatchRule.LETTERS or min(possible, smallest) < size,
    }


def join_choices(folder: Path, choices: Sequence[StoredPath], pairs: Sequence[Pair]) -> None:
    """Write the chosen rows of all pairs. The file's own rule is the strictest of theirs."""
    tables, rules = [], []
    for path, pair in zip(local_paths(choices), pairs, strict=True):
        rules.append(rule := match_rule_of(chosen := read_table(path)))
        table = chosen.select([name for name in chosen.column_names if name != ANCHOR])
        for name, value in (("pair", direction_name(pair)), ("match", rule.name)):
            table = table.append_column(name, pa.repeat(value, len(table)))
        tables.append(table)
    strictest = max(rules, key=list(MatchRule).index)
    joined = pa.concat_tables(tables).replace_schema_metadata({"match": strictest.name})
    # Pairs with no language in common choose apart, and may put one sentence in both splits.
    is_valid = np.asarray(pc.equal(joined["split"], "valid"))
    is_shared = strictest.between(joined, in_both_orders(joined.filter(is_valid)))
    joined = joined.filter(is_valid | ~is_shared)
    write_table(folder / CHOSEN, joined)


CHOOSE = Step("filter.holdout_choice", 3, write_choice)
JOIN_CHOICES = Step("filter.holdout_choices", 1, join_choices)


@dataclass(frozen=True)
class HoldoutRequest:
    """Asks for about `rows` rows of one source for each split."""

    keys: Sequence[StoredPath]  # The match keys of each of the source's chunks.
    splits: Sequence[str]
    rows: int | None
    drops_overlap: bool

    def origin(self, avoided: Sequence[SeenRows]) -> str | None:
        """Digest all that decides the choice. Model folders store this, so its form is fixed."""
        return digest_if_known(["filter.holdout_choice", 1, vars(self) | {"avoided": avoided}])

    def choose(
        self,
        runner: Runner,
        avoided: Sequence[SeenRows],
        rows_read: int,
        has_directions: bool = False,
    ) -> StoredFolder:
        """Choose rows that no `avoided` run trained on. `rows_read` only sizes the first try."""

        def choose_among(length: int) -> StoredFolder:
            files = make_shortlist(runner, self.keys, length, avoided)
            rules = {"splits": self.splits, "rows": self.rows, "drops_overlap": self.drops_overlap}
            rules |= {"has_directions": True} if has_directions else {}
            return runner.one(CHOOSE, files=files, **rules)

        # A merge tree stores its shortlists, so it starts with short ones. Rows are picked in
        # order, so if those fill the sets, longer ones would give the same rows.
        if len(in_groups(self.keys)) > 1:
            unit = choose_among(max(_set_size(rows_read, self.rows), 1) * _USUAL_CANDIDATES_PER_ROW)
            if not unit.metadata.get("needs_more"):
                return unit
        # A candidate's sentence that reaches the end of this list has too many rows for a set. So
        # a sentence with millions of translations needs no longer list.
        return choose_among((self.rows or DEFAULT_ROWS) * (_CANDIDATES_PER_ROW + _MAX_OVERSHOOT))
