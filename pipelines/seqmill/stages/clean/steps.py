"""The clean stage's tasks. A chunk with many languages is cleaned once, for all of its pairs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from seqcore.tasks.spec import TAGS
from seqcore.text.cleaning import CleanConfig, clean, clean_each_word
from seqcore.text.columns import Words
from seqcore.text.filters.reasons import Reason, count_reasons, mark_dropped
from seqmill.engine.runner import Step
from seqmill.engine.tables import as_side_columns, write_table
from seqmill.sources.raw_chunks import PackLayout, read_chunk
from seqmill.sources.rows import ChunkLayout, RawRows
from seqmill.stages.clean.results import ANCHOR, ROWS
from seqmill.stages.translate import OtherSide
from seqmill.store import StoredFolder, StoredPath, UnitMetadata

# The reasons for entries that the file itself marks as lacking a translation in the job's language.
_NOT_PAIRS = (
    Reason.EMPTY,
    Reason.FUZZY,
    Reason.OBSOLETE,
    Reason.OTHER_LANGUAGE,
    Reason.UNTRANSLATED,
)

Places = tuple[int, ...]  # Where a pair's two sides are among a chunk's.


def _read_and_clean(
    pieces: Sequence[StoredPath],
    layout: ChunkLayout | PackLayout,
    config: CleanConfig,
    labels: str | None,
    other_side: OtherSide | None = None,
) -> tuple[RawRows, list[Words]]:
    raw = read_chunk(pieces, layout)
    if other_side:
        raw = replace(raw, sides=other_side.beside(raw.sides[0]))
    if labels != TAGS:
        *texts, last = raw.sides
        last_config = CleanConfig() if labels else config  # [clean] does not apply to a label.
        return raw, [*(clean(text, config) for text in texts), clean(last, last_config)]
    words, tags = map(clean_each_word, raw.sides, (config, CleanConfig()))
    mark_dropped(raw.reasons, words.rows.lengths != tags.rows.lengths, Reason.MALFORMED)
    return raw, [words, tags]


def _write_shard(
    folder: Path, raw: RawRows, sides: Sequence[Words], anchors: np.ndarray | None = None
) -> UnitMetadata:
    has_empty_side = np.any([side.rows.lengths == 0 for side in sides], axis=0)
    mark_dropped(raw.reasons, has_empty_side, Reason.EMPTY)
    words = as_side_columns("words", (side.to_arrow() for side in sides))
    columns = {"line": raw.lines.astype(np.int32), "reason": raw.reasons}
    optional = {"score": raw.scores, ANCHOR: anchors}
    columns |= {name: values for name, values in optional.items() if values is not None}
    write_table(folder / ROWS, pa.table(columns | words))
    return {"rows": count_reasons(raw.reasons)}


def clean_chunk(folder: Path, **arguments: Any) -> UnitMetadata:
    return _write_shard(folder, *_read_and_clean(**arguments))


def eval_table(
    chunks: np.ndarray, lines: np.ndarray, raw: Sequence[pa.Array], text: Sequence[pa.Array]
) -> pa.Table:
    """Return a table of valid or test rows. It keeps the raw text, which scores are measured on."""
    return pa.table(
        {"chunk": chunks.astype(np.int32), "line": lines.astype(np.int32)}
        | as_side_columns("raw", raw)
        | as_side_columns("text", text)
    )


def _write_eval_rows(
    folder: Path, raw: RawRows, sides: Sequence[Words], layout: ChunkLayout, is_sparse: bool = False
) -> UnitMetadata:
    """With `is_sparse`, a row that lacks a side is one of the file's rows for other pairs."""
    has_text = (np.all if is_sparse else np.any)([x.rows.lengths > 0 for x in sides], axis=0)
    is_left_out = np.isin(raw.reasons, _NOT_PAIRS)
    lines, trimmed = raw.lines, raw.trimmed_sides()
    table = eval_table(np.zeros_like(lines), lines, trimmed, [side.text() for side in sides])
    is_row = has_text & ~is_left_out
    # An empty line of a table is not a row. Line-aligned files keep theirs, to stay aligned.
    write_table(folder / ROWS, table if layout == "lines" else table.filter(is_row))
    return {
        "rows_with_text": int(is_row.sum()),
        "malformed": lines[raw.reasons == Reason.MALFORMED][:1].tolist(),
        "left_out": count_reasons(raw.reasons[is_left_out]),
    }


def clean_eval_chunk(folder: Path, layout: ChunkLayout, **arguments: Any) -> UnitMetadata:
    return _write_eval_rows(folder, *_read_and_clean(layout=layout, **arguments), layout)


def _for_each_pair(
    folder: Path, pairs: Sequence[Places], write: Callable[[Path, Places], UnitMetadata]
) -> UnitMetadata:
    folders = [folder / str(index) for index in range(len(pairs))]
    for each in folders:
        each.mkdir()
    return {"pairs": list(map(write, folders, pairs))}


def folder_of_pair(unit: StoredFolder, index: int) -> StoredFolder:
    """Return one pair's part of a unit. It reads like the unit of a chunk with only that pair."""
    metadata = unit.metadata["pairs"][index] if unit.digest else {}
    return replace(unit.folder(str(index)), metadata=metadata)


def _clean_sides(raw: RawRows, pairs: Sequence[Places], config: CleanConfig) -> dict[int, Words]:
    return {place: clean(raw.sides[place], config) for place in dict.fromkeys(chain(*pairs))}


def _anchors(sides: Sequence[Words]) -> np.ndarray:
    """Hash each row's first side that has text."""
    anchors, is_unset = np.zeros(len(sides[0]), np.uint64), np.ones(len(sides[0]), bool)
    for side in sides:
        rows = np.flatnonzero(is_unset & (side.rows.lengths > 0))
        anchors[rows], is_unset[rows] = side.take(rows).hashes()[0], False
    return anchors


def _rows_by_pair(sides: Mapping[int, Words], pairs: Sequence[Places]) -> dict[Places, np.ndarray]:
    """Mark the rows that have each pair. A row with none goes to one pair, to be counted there."""
    has_text = {place: side.rows.lengths > 0 for place, side in sides.items()}
    masks = {pair: np.all([has_text[place] for place in pair], axis=0) for pair in pairs}
    largest = max(masks.values(), key=np.count_nonzero)
    largest |= ~reduce(np.logical_or, masks.values())
    return masks


def clean_pairs(
    folder: Path,
    pieces: Sequence[StoredPath],
    layout: ChunkLayout | PackLayout,
    config: CleanConfig,
    pairs: Sequence[Places],
    most_shared_first: Places = (),  # Only if the pairs have no language in common.
) -> UnitMetadata:
    sides = _clean_sides(raw := read_chunk(pieces, layout), pairs, config)
    anchors = _anchors([sides[place] for place in most_shared_first]) if most_shared_first else None
    masks = _rows_by_pair(sides, pairs)

    def write(own: Path, pair: Places) -> UnitMetadata:
        rows, texts = np.flatnonzero(masks[pair]), [sides[place] for place in pair]
        if len(rows) < len(raw.lines):  # Splitting again leaves the other rows' words out.
            texts = [Words.split(side.take(rows).text()) for side in texts]
        scores = None if raw.scores is None else raw.scores[rows]
        own_anchors = None if anchors is None or most_shared_first[0] in pair else anchors[rows]
        own_raw = RawRows(raw.lines[rows], [], raw.reasons[rows], scores)
        return _write_shard(own, own_raw, texts, own_anchors)

    return _for_each_pair(folder, pairs, write)


def clean_eval_pairs(
    folder: Path,
    pieces: Sequence[StoredPath],
    layout: ChunkLayout,
    config: CleanConfig,
    pairs: Sequence[Places],
) -> UnitMetadata:
    sides = _clean_sides(raw := read_chunk(pieces, layout), pairs, config)

    def write(own: Path, pair: Places) -> UnitMetadata:
        rows = replace(raw, sides=[raw.sides[place] for place in pair])
        return _write_eval_rows(
            own, rows, [sides[place] for place in pair], layout, len(raw.sides) > 2
        )

    return _for_each_pair(folder, pairs, write)


CLEAN = Step("clean", 2, clean_chunk)
CLEAN_EVAL = Step("clean.eval", 2, clean_eval_chunk)
CLEAN_PAIRS = Step("clean.pairs", 1, clean_pairs)
CLEAN_EVAL_PAIRS = Step("clean.eval_pairs", 1, clean_eval_pairs)
