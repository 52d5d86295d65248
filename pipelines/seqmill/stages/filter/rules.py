"""Screening: applies the per-row rules to each shard, and hashes the rows that pass."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.columns import Words
from seqcore.text.filters.config import FilterConfig
from seqcore.text.filters.reasons import Reason
from seqcore.text.filters.rules import RuleInput, apply_rules, language_warnings
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, read_words, write_table
from seqmill.engine.user_code import UserCode
from seqmill.sources.packs import Places
from seqmill.stages.filter import length_ratios
from seqmill.stages.filter.chunks import TrainingChunk, map_chunks
from seqmill.stages.filter.results import write_reasons
from seqmill.stages.filter.settings import FilterSettings
from seqmill.stages.filter.text_hashes import HASHES, write_row_hashes
from seqmill.stages.job_code import JobCode
from seqmill.store import StoredFolder, StoredPath, Unkeyed

log = logging.getLogger(__name__)

SIZES = "sizes.arrow"


def _write_sizes(folder: Path, sides: Sequence[Words]) -> None:
    """Write the bytes of each row's longest side, so that its mask need not fetch the shard."""
    sizes = [side.total(pc.binary_length(side.dictionary).to_numpy() + 1) for side in sides]
    write_table(folder / SIZES, pa.table({"bytes": np.max(sizes, axis=0).astype(np.uint32)}))


def screen(
    folder: Path,
    shard: StoredPath,
    rules: FilterConfig | None,
    languages: Sequence[str],
    code: UserCode | None,
    origin: Places,
    needs_hashes: bool,  # False if no row will be compared with any other.
    usual_ratios: StoredPath | None,
) -> None:
    table = read_table(shard.path)
    sides, reasons = read_words(table), table["reason"].to_numpy().copy()
    if code:
        code.activate()

    def locate(row: int) -> str:
        return origin.name(table["line"][int(row)].as_py())

    if rules:
        has_scores = "score" in table.column_names
        scores = table["score"].to_numpy() if has_scores else np.full(len(table), np.nan)
        texts = sides[: len(languages)]
        usual = length_ratios.read_usual(usual_ratios) if usual_ratios else None
        rows = RuleInput(texts, languages, scores, locate, usual)
        apply_rules(rows, rules, reasons)
    write_reasons(folder, reasons)
    _write_sizes(folder, sides)
    if needs_hashes:
        write_row_hashes(folder, [side.hashes() for side in sides], reasons, len(languages))
    else:
        write_row_hashes(folder, [np.empty((2, 0), np.uint64)], reasons[:0])


def write_rescreened(folder: Path, screened: StoredFolder, reasons: np.ndarray) -> None:
    """Write what `screen` would have written, had it given these reasons."""
    write_reasons(folder, reasons)
    hashes = read_table(screened.file(HASHES).path)
    write_table(folder / HASHES, hashes.filter(reasons[hashes["row"].to_numpy()] == Reason.KEPT))
    shutil.copyfile(screened.file(SIZES).path, folder / SIZES)


SCREEN = Step("filter.screen", 3, screen)


def row_rules(chunk: TrainingChunk, languages: tuple[str, ...]) -> FilterConfig | None:
    """Reset the settings that screening does not read, so that they stay out of its key."""
    unread = "keep_latest", "dedup", "drop_near_duplicates", "drop_overlap", "check_health"
    rules = replace(chunk.rules, **{key: getattr(FilterConfig, key) for key in unread})
    if rules.scripts and chunk.pair != languages:
        rules = replace(rules, scripts=tuple(rules.scripts[languages.index(x)] for x in chunk.pair))
    min_score = rules.min_score if chunk.scanned.source.score_column else None
    return replace(rules, preset=None, min_score=min_score) if rules.enabled else None


def screen_chunks(
    runner: Runner,
    settings: FilterSettings,
    chunks: Sequence[TrainingChunk],
    code: JobCode,
    has_sets: bool,
    usual_ratios: Mapping[TrainingChunk, StoredPath],
) -> dict[TrainingChunk, StoredFolder]:
    languages = settings.directions.listed_languages
    enabled = [r for r in settings.source_rules if r.enabled]
    # Sources often share their rules, and each warning is given once.
    for warning in dict.fromkeys(w for r in enabled for w in language_warnings(r, languages)):
        log.warning("%s", warning)
    calls = {
        chunk: {
            "shard": chunk.shard,
            "rules": row_rules(chunk, languages),
            "languages": chunk.pair,
            "code": code.filters.get(chunk.rules.function),
            "origin": Unkeyed(chunk.raw.places),
            # It does not depend on keys such as `dedup`, so changing one reruns no rule.
            "needs_hashes": bool(enabled) or has_sets or settings.holdout != 0,
            "usual_ratios": usual_ratios.get(chunk),
        }
        for chunk in chunks
    }
    return map_chunks(runner, SCREEN, calls)
