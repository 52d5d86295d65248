"""The filter's first step: each shard's rows meet the rules, and those that pass are hashed."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.base.hashing import hash_together
from seqcore.text.filters.config import FilterConfig, Reason
from seqcore.text.filters.measures import bare_hashes
from seqcore.text.filters.rules import RuleInput, apply_rules, language_warnings
from seqmill.config.job import Job
from seqmill.engine.runner import Step
from seqmill.engine.tables import read_table, read_words, write_for_reducers, write_table
from seqmill.engine.user_code import UserCode
from seqmill.stages.filter.length_ratios import read_usual
from seqmill.stages.filter.overlap import side_hashes
from seqmill.store import Stored

log = logging.getLogger(__name__)

MASK = "mask.arrow"
HASHES = "hashes.arrow"


def warn_of_unjudged(job: Job) -> None:
    """Say it once, however many sources have the rule."""
    rules = (each for each in map(job.rules_for, job.data.train) if each.enabled)
    for warning in dict.fromkeys(w for each in rules for w in language_warnings(each, job.languages)):
        log.warning("%s", warning)


def _write_hashes(
    folder: Path, sides: Sequence[np.ndarray], reasons: np.ndarray, texts: int = 2
) -> None:
    """Only the first `texts` sides can overlap with a test set, and not the tags after them."""
    rows = np.flatnonzero(reasons == Reason.KEPT).astype(np.int32)
    hashes = [side[:, rows] for side in sides]
    high, low = hash_together(hashes)
    passed = pa.table({"row": rows, "high": high, "low": low, **side_hashes(hashes[:texts])})
    write_for_reducers(folder / HASHES, passed, high)


def screen(
    folder: Path,
    shard: Stored,
    rules: FilterConfig | None,
    languages: Sequence[str],
    code: UserCode | None,
    origin: tuple[str, int],
    needs_hashes: bool,
    usual_ratios: Stored | None = None,
) -> None:
    table = read_table(shard.path)
    sides, reasons = read_words(table), table["reason"].to_numpy().copy()
    if code:
        code.activate()
    if rules:
        has_scores = "score" in table.column_names
        scores = table["score"].to_numpy() if has_scores else np.full(len(table), np.nan)
        file, lines = origin[0], origin[1] + table["line"].to_numpy().astype(np.int64)
        texts = sides[: len(languages)]
        usual = read_usual(usual_ratios) if usual_ratios else None
        rows = RuleInput(texts, languages, scores, lambda row: f"{file}:{lines[row]}", usual)
        apply_rules(rows, rules, reasons)
    write_table(folder / MASK, pa.table({"reason": reasons}))
    if needs_hashes:
        _write_hashes(folder, [side.hashes() for side in sides], reasons, len(languages))
    else:  # No row is compared with any other.
        _write_hashes(folder, [np.empty((2, 0), np.uint64)], reasons[:0])


def hash_letters(folder: Path, shard: Stored, mask: Stored) -> None:
    """Near-duplicates get equal hashes."""
    sides = read_words(read_table(shard.path))
    _write_hashes(folder, list(map(bare_hashes, sides)), read_table(mask.path)["reason"].to_numpy())


SCREEN = Step("filter.screen", 2, screen)
HASH_LETTERS = Step("filter.letters", 1, hash_letters)
