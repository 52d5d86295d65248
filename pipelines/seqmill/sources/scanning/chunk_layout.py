"""Inferring from a file's scan how its raw chunks are split into rows and sides."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import chain

import numpy as np

from seqcore.base.errors import InputError
from seqcore.text.columns import matches
from seqcore.text.filters.reasons import Reason
from seqmill.base.json_values import JsonDict
from seqmill.sources.base.interface import ReadOptions, naming_file
from seqmill.sources.columns.cell_kinds import NOT_TEXT, CellKind
from seqmill.sources.columns.language_fields import LanguageFields
from seqmill.sources.columns.sample import SAMPLE_ROWS, TableSample
from seqmill.sources.columns.swapped_sides import check_not_swapped, checking_sides_together
from seqmill.sources.files.location import Location
from seqmill.sources.formats import READERS
from seqmill.sources.raw_chunks import read_raw_chunks
from seqmill.sources.rows import ChunkLayout, TsvLayout, read_rows
from seqmill.sources.scanning.format_choice import order_by_names
from seqmill.sources.scanning.scan import VERSION, Scan, ScannedFiles
from seqmill.sources.scanning.tsv_layout import find_tsv_layout, opening_rows
from seqmill.store import Store, digest_of

# Formats that seqmill does not read, recognised by their first lines whatever the file's name.
_UNSUPPORTED_OPENINGS = {
    "subtitles": r"WEBVTT\b|\[Script Info\]|\d+\s*\n\d+:\d\d:\d\d[,.]\d+ --> ",
    "RTF": r"\{\\rtf",
    "PDF": r"%PDF-\d",
    "a web page": r"(?i:<!doctype html)",
}
_FEWEST_ROWS_OF_A_TABLE = 3
_MOST_CHUNKS_TO_READ = 8


def _check_supported_content(location: Location, scan: Scan) -> None:
    for what, pattern in _UNSUPPORTED_OPENINGS.items():
        if re.match(pattern, scan.opening.lstrip()):
            raise InputError(
                f"{location}:1: the file is {what}, which seqmill does not read. Save its text "
                "as plain lines. If it is that already, set the source's `format`."
            )


def _check_not_a_table(location: Location, scan: Scan, options: ReadOptions) -> None:
    """Refuse plain text with columns, or a numbered list would keep its numbers as words."""
    rows = opening_rows(scan)
    if len(rows) < _FEWEST_ROWS_OF_A_TABLE or any(len(cells) < 2 for _, cells in rows):
        return
    sample = TableSample(rows, options)
    kinds = [sample.kind(col) for col in sample.columns if sample.is_dense(col)]
    if CellKind.TEXT in kinds and any(kind in NOT_TEXT for kind in kinds):
        fix = "Set the source's `columns` to the number of the text's"
        raise InputError(
            f"{location}:{rows[0][0]}: its lines have tab-separated columns ({sample.describe()}). "
            f"{fix if len(options.languages) == 1 else 'Keep only the text'}, or set format = "
            '"text" to read whole lines.'
        )


def _check_file_order(files: ScannedFiles, options: ReadOptions) -> None:
    """Refuse two aligned files that seem swapped, unless their names or `columns` order them."""
    locations = [location for location, _ in files]
    is_pair = len(files) == len(options.text_languages) == 2
    if not is_pair or options.columns or order_by_names(locations, options.languages):
        return
    first, second = (scan.opening.split("\n")[:SAMPLE_ROWS] for _, scan in files)
    sides = {"this file": first[: len(second)], str(locations[1]): second[: len(first)]}
    fix = "Reverse the source's `path`, or set its `columns` to [1, 2] if the order is right."
    with naming_file(locations[0]):
        check_not_swapped(sides, options.languages, 1, fix)


def _check_has_job_languages(scan: Scan, layout: TsvLayout, store: Store) -> None:
    """Look at every chunk if need be, since a file may be sorted by its language pairs.

    A file of many chunks is checked by the clean stage instead, whose tasks read it anyway.
    """
    if not layout.fields or len(scan.pieces) > _MOST_CHUNKS_TO_READ:
        return

    def has_row(raw_chunk: bytes) -> bool:
        raw = read_rows([raw_chunk], replace(layout, lines_above_data=0))
        return bool(np.any((raw.reasons == Reason.KEPT) & matches(raw.sides[0], r"\S")))

    if has_row(f"{scan.opening}\n".encode()) or not store.has_blobs(scan.blobs):
        return
    if not any(has_row(*read_raw_chunks([each])) for each in scan.raw_chunks(store)):
        raise layout.fields.no_row_error(layout.lines_above_data + 1)


def _infer(
    files: ScannedFiles, options: ReadOptions, is_format_stated: bool, store: Store
) -> JsonDict | None:
    """Return the columns of a tab-separated file, as a note keeps them, or None for plain lines."""
    if not is_format_stated:
        for location, scan in files:
            _check_supported_content(location, scan)
            if options.format == "text":
                _check_not_a_table(location, scan, options)
    if options.format == "text":
        _check_file_order(files, options)
        return None
    [(location, scan)] = files
    with naming_file(location):
        columns = find_tsv_layout(scan, options)
        _check_has_job_languages(scan, columns, store)
    return asdict(columns)


def find_layouts(
    groups: Sequence[tuple[ScannedFiles, ReadOptions]],
    is_format_stated: bool,
    store: Store,
    may_write: bool,
) -> list[ChunkLayout]:
    """Return each group's layout. One note keeps them, since language identification is slow."""
    of_lines = [(files, options) for files, options in groups if options.format not in READERS]
    if not of_lines:
        return ["records"] * len(groups)
    parts = (([(file.name, scan.sha256) for file, scan in x], options) for x, options in of_lines)
    key = digest_of(["layout", VERSION, *chain(*parts), is_format_stated])
    if note := store.read_note("scans", key):
        columns = [note["columns"], *note.get("others", ())]
    else:
        columns = checking_sides_together(
            lambda: [_infer(files, options, is_format_stated, store) for files, options in of_lines]
        )
        if may_write:
            others = {"others": columns[1:]} if columns[1:] else {}
            store.write_note("scans", key, {"columns": columns[0], **others})
    layouts = map(_from_note, columns)
    return ["records" if options.format in READERS else next(layouts) for _, options in groups]


def _from_note(note: JsonDict | None) -> ChunkLayout:
    """Rebuild a stored layout, whose tuples JSON has turned into lists."""
    if not note:
        return "lines"
    layout = TsvLayout(**note)
    fields = note["fields"] and LanguageFields(**{k: tuple(v) for k, v in note["fields"].items()})
    return replace(layout, picked=tuple(layout.picked), fields=fields)
