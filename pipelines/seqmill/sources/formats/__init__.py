"""The table of structured formats, each with its reader.

Plain text and TSV need no reader: their lines are stored as they are, and `rows.py` splits them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from seqcore.base.compression import DECOMPRESSORS
from seqcore.tasks.spec import LABEL, TAGS
from seqmill.sources.base.interface import ReadOptions
from seqmill.sources.base.records import records_to_tables

# The keys of a source that apply to each kind of format.
_LINE_KEYS = ("encoding", "undecodable", "columns")
_TABLE_KEYS = (*_LINE_KEYS, "score_column")
_BINARY_KEYS = ("columns", "score_column")
_DOCUMENT_KEYS = ("encoding", "columns")


@dataclass(frozen=True)
class FormatReader:
    module: str  # In this package. It is imported on first use, since some load large libraries.
    suffixes: str
    keys: tuple[str, ...]
    function: str = "read"  # It takes a stream and `ReadOptions`, and yields `CorpusRecord`s.
    yields_tables: bool = False  # The function yields Arrow tables of records instead.
    must_seek: bool = False
    may_lack_languages: bool = False  # If so, the scan checks that the sides are not swapped.
    # Many tasks can share a large file if its rows end at line ends, have no key, and depend on
    # no other part of the file but its first SAMPLE_LINES rows.
    has_rows_in_lines: bool = False
    # For a first look at a file, a function that yields its rows as cells, before any language is
    # known. A format with no columns to choose from has none, and gives the sides of `fixed_sides`.
    cells_function: str = "cells"
    fixed_sides: tuple[str, ...] = ()
    count_function: str | None = None  # It gives the number of rows, if a file states that.

    def _call(self, function: str, *arguments: object) -> Any:
        return getattr(import_module(f"{__name__}.{self.module}"), function)(*arguments)

    def read(self, stream: IO[bytes], options: ReadOptions) -> Iterator[pa.Table]:
        rows = self._call(self.function, stream, options)
        return rows if self.yields_tables else records_to_tables(rows)

    def cells(self, stream: IO[bytes], options: ReadOptions) -> Iterator[Sequence[str]]:
        """Yield every row. If the format names its columns, the names come first."""
        if not self.fixed_sides:
            yield from self._call(self.cells_function, stream, options)
            return
        yield from [self.fixed_sides] * (len(self.fixed_sides) > 1)
        for record in self._call(
            self.function, stream, replace(options, languages=self.fixed_sides)
        ):
            yield record.texts

    def stated_rows(self, stream: IO[bytes]) -> int | None:
        """Return how many rows `cells` yields, if that is known without reading them."""
        return self._call(self.count_function, stream) if self.count_function else None


_TABLE_IN_LINES = partial(FormatReader, yields_tables=True, has_rows_in_lines=True)
_BINARY_TABLE = partial(FormatReader, yields_tables=True, must_seek=True)
_XLIFF_SUFFIXES = ".xlf .xliff .sdlxliff .mxliff .mqxliff"

QUOTED_TSV = "quoted tsv"  # A job cannot name this format. The scan of a TSV file detects it.
READERS = {
    "csv": _TABLE_IN_LINES("csv", ".csv", (*_TABLE_KEYS, "separator")),
    QUOTED_TSV: _TABLE_IN_LINES("csv", "", _TABLE_KEYS, "read_quoted_tsv"),
    "xlsx": _BINARY_TABLE("xlsx", ".xlsx .xlsm", (*_BINARY_KEYS, "sheet")),
    "jsonl": _TABLE_IN_LINES("jsonl", ".jsonl .ndjson .json", _TABLE_KEYS),
    "parquet": _BINARY_TABLE(
        "parquet_arrow",
        ".parquet",
        _BINARY_KEYS,
        "read_parquet",
        cells_function="parquet_cells",
        count_function="count_parquet",
    ),
    "arrow": _BINARY_TABLE(
        "parquet_arrow",
        ".arrow .arrows .feather",
        _BINARY_KEYS,
        "read_arrow",
        cells_function="arrow_cells",
    ),
    "tmx": FormatReader("xml", ".tmx", _DOCUMENT_KEYS),
    "xliff": FormatReader("xml", _XLIFF_SUFFIXES, _DOCUMENT_KEYS, may_lack_languages=True),
    "xml": FormatReader("xml", ".xml", _DOCUMENT_KEYS),
    "po": FormatReader("po", ".po", _DOCUMENT_KEYS, may_lack_languages=True),
    "sgml": FormatReader("sgml", ".sgm .sgml", _LINE_KEYS, fixed_sides=("text",)),
    "conllu": FormatReader("conllu", ".conllu", _LINE_KEYS, fixed_sides=("text", TAGS)),
    "tagged": FormatReader("tagged", ".conll", _LINE_KEYS, fixed_sides=("text", TAGS)),
    "labelled": FormatReader(
        "labelled", ".label", _LINE_KEYS, has_rows_in_lines=True, fixed_sides=("text", LABEL)
    ),
}


def keys_of(format_name: str) -> tuple[str, ...]:
    """Return which of a source's format-specific keys apply to this format."""
    if format_name in READERS:
        return READERS[format_name].keys
    return _TABLE_KEYS if format_name == "tsv" else _LINE_KEYS


def suffix_of(name: str) -> str:
    """Return a file's suffix, ignoring a compressor's: ".tsv" for "a.tsv.gz"."""
    path = PurePosixPath(name.lower())
    return (path.with_suffix("") if path.suffix in DECOMPRESSORS else path).suffix


def format_of(name: str) -> str | None:
    suffix = suffix_of(name)
    return next((key for key, each in READERS.items() if suffix in each.suffixes.split()), None)
