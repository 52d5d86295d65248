"""Inferring from a file's scan how its raw chunks are split into rows and sides."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from seqcore.base.errors import InputError
from seqcore.text.columns import matches
from seqcore.text.filters.reasons import Reason
from seqmill.base.json_values import JsonDict
from seqmill.sources.base.interface import ReadOptions, naming_file
from seqmill.sources.columns.cell_kinds import NOT_TEXT, CellKind
from seqmill.sources.columns.language_fields import LanguageFields
from seqmill.sources.columns.many_languages import narrowed
from seqmill.sources.columns.sample import SAMPLE_ROWS, TableSample, width_of
from seqmill.sources.columns.swapped_sides import (
    check_in_order,
    check_not_swapped,
    checking_sides_together,
)
from seqmill.sources.files.location import Location
from seqmill.sources.files.name_languages import languages_in_name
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


class FileLayout(NamedTuple):
    layout: ChunkLayout
    sides: tuple[str, ...]  # The languages that it gives, in their order, and any label.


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
    """Refuse aligned files that seem swapped, unless `columns` or two files' names order them."""
    locations = [location for location, _ in files]
    if len(files) == len(options.text_languages) > 2 and not options.columns:
        with naming_file(locations[0]):
            openings = {str(location): scan.opening.split("\n") for location, scan in files}
            check_in_order(openings, options.languages, 1)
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
        has_text = np.any([matches(side, r"\S") for side in raw.sides], axis=0)
        return bool(np.any((raw.reasons == Reason.KEPT) & has_text))

    if has_row(f"{scan.opening}\n".encode()) or not store.has_blobs(scan.blobs):
        return
    if not any(has_row(*read_raw_chunks([each])) for each in scan.raw_chunks(store)):
        raise layout.fields.no_row_error(layout.lines_above_data + 1)


def _for_own_languages(location: Location, scan: Scan, options: ReadOptions) -> ReadOptions:
    """Two columns with no header are in the languages of a name such as news.en-de.tsv."""
    own = narrowed(rows := opening_rows(scan), options)
    named = languages_in_name(location.name, options.languages) if own.rows_state_languages else ()
    if len(named) == 2 and max((width_of(cells) for _, cells in rows), default=0) == 2:
        return replace(options, languages=named, is_open=False)
    return own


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
        columns, sides = find_tsv_layout(scan, _for_own_languages(location, scan, options))
        _check_has_job_languages(scan, columns, store)
    return asdict(columns) | ({"sides": sides} if options.is_open else {})


def find_layouts(
    groups: Sequence[tuple[ScannedFiles, ReadOptions]],
    is_format_stated: bool,
    store: Store,
    may_write: bool,
) -> list[FileLayout]:
    """Return each group's layout. One note keeps them, since language identification is slow."""
    of_lines = [(files, options) for files, options in groups if options.format not in READERS]
    if not of_lines:
        return [FileLayout("records", options.languages) for _, options in groups]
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
    notes = iter(columns)
    return [
        FileLayout("records", options.languages)
        if options.format in READERS
        else _from_note(next(notes), options.languages)
        for _, options in groups
    ]


def _from_note(note: JsonDict | None, sides: tuple[str, ...]) -> FileLayout:
    """Rebuild a stored layout, whose tuples JSON has turned into lists."""
    if not note:
        return FileLayout("lines", sides)
    layout = TsvLayout(**{name: each for name, each in note.items() if name != "sides"})
    fields = note["fields"] and LanguageFields(**{k: tuple(v) for k, v in note["fields"].items()})
    layout = replace(layout, picked=tuple(layout.picked), fields=fields)
    return FileLayout(layout, tuple(note.get("sides", sides)))
