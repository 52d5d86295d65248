"""How a file's pieces become rows, judged from its scan."""

import re
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from seqcore.base.errors import InputError
from seqcore.text.filters.config import Reason
from seqcore.text.filters.measures import matches
from seqmill.sources.columns.cell_kinds import NOT_TEXT, Kind
from seqmill.sources.columns.direction import LanguageFields, are_reversed
from seqmill.sources.columns.sample import SAMPLE_ROWS, Sample
from seqmill.sources.decoding import FormatError
from seqmill.sources.files.locate import Location
from seqmill.sources.formats import READERS
from seqmill.sources.read_options import order_by_names
from seqmill.sources.records import ReadOptions
from seqmill.sources.rows import Columns, Layout, read_rows
from seqmill.sources.scan import VERSION, Scan
from seqmill.sources.tsv import find_columns, opening_rows
from seqmill.sources.uploaded import Files
from seqmill.store import Store, digest_of, read_blob

# Formats that are not read, as their first lines show them under any name.
_OPENINGS = {
    "subtitles": r"WEBVTT\b|\[Script Info\]|\d+\s*\n\d+:\d\d:\d\d[,.]\d+ --> ",
    "RTF": r"\{\\rtf",
    "PDF": r"%PDF-\d",
    "a web page": r"(?i:<!doctype html)",
}
_FEWEST_ROWS_OF_A_TABLE = 3


def _check_content(location: Location, found: Scan) -> None:
    for what, pattern in _OPENINGS.items():
        if re.match(pattern, found.opening.lstrip()):
            raise InputError(
                f"{location}:1: the file is {what}, which seqmill does not read. Save its text "
                "as plain lines. If it is that already, set the source's `format`."
            )


def _check_is_no_table(location: Location, found: Scan, reading: ReadOptions) -> None:
    """A numbered list of sentences would otherwise keep its numbers as words."""
    rows = opening_rows(found)
    if len(rows) < _FEWEST_ROWS_OF_A_TABLE or any(len(cells) < 2 for _, cells in rows):
        return
    sample = Sample(rows, reading.languages)
    kinds = [sample.kind(at) for at in sample.columns if sample.is_dense(at)]
    if Kind.TEXT in kinds and any(kind in NOT_TEXT for kind in kinds):
        fix = "Set the source's `columns` to the number of the text's"
        raise InputError(
            f"{location}:{rows[0][0]}: its lines have tab-separated columns ({sample.describe()}). "
            f"{fix if len(reading.languages) == 1 else 'Keep only the text'}, or set format = "
            '"text" to read whole lines.'
        )


def _check_order(files: Files, reading: ReadOptions) -> None:
    locations = [location for location, _ in files]
    if len(files) != 2 or reading.columns or len(reading.text_languages) != 2:
        return
    if order_by_names(locations, reading.languages):
        return
    first, second = (found.opening.split("\n")[:SAMPLE_ROWS] for _, found in files)
    count = min(len(first), len(second))
    if are_reversed(first[:count], second[:count], reading.languages):
        source, target = reading.languages
        raise InputError(
            f"{locations[0]}:1: the sides seem swapped: this file reads as {target}, and "
            f"{locations[1]} as {source}. Turn the source's `path` round, or set its `columns` to "
            "[1, 2] if they are right as they are."
        )


def _check_some_row_fits(files: Files, columns: Columns, store: Store) -> None:
    """A file of several language pairs may be sorted, so its first rows do not settle this."""
    [(location, found)] = files
    if not columns.fields or not store.has_blobs(found.pieces):
        return
    whole = replace(columns, lines_above_data=0)
    for digest in found.pieces:
        raw = read_rows([read_blob(store.blob(digest))], whole)
        if np.any((raw.reasons == Reason.KEPT) & matches(raw.sides[0], r"\S")):
            return
    raise InputError(f"{location}:{columns.fields.none_fit(columns.lines_above_data + 1)}")


def _judge(files: Files, reading: ReadOptions, is_format_stated: bool) -> Columns | None:
    for location, found in () if is_format_stated else files:
        _check_content(location, found)
        if reading.format == "text":
            _check_is_no_table(location, found, reading)
    if reading.format == "text":
        _check_order(files, reading)
        return None
    [(location, found)] = files
    try:
        return find_columns(found, reading)
    except FormatError as error:
        raise InputError(f"{location}:{error}") from None


def find_layout(
    files: Files, reading: ReadOptions, is_format_stated: bool, store: Store, keep: bool
) -> Layout:
    """The store remembers the result, since identifying languages takes a moment for each file."""
    if reading.format in READERS:
        return "records"
    contents = [(location.name, found.sha256) for location, found in files]
    key = digest_of(["layout", VERSION, contents, reading, is_format_stated])
    if note := store.recall("scans", key):
        return _from_note(note["columns"]) if note["columns"] else "lines"
    columns = _judge(files, reading, is_format_stated)
    if columns:
        _check_some_row_fits(files, columns, store)
    if keep:
        store.remember("scans", key, {"columns": columns and asdict(columns)})
    return columns or "lines"


def _from_note(columns: dict[str, Any]) -> Columns:
    fields = columns["fields"] and {key: tuple(each) for key, each in columns["fields"].items()}
    own: dict[str, Any] = {
        "picked": tuple(columns["picked"]),
        "fields": fields and LanguageFields(**fields),
    }
    return Columns(**columns | own)
