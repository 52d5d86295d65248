"""One reader per structured format. Line-based text needs none: tasks split it themselves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import PurePosixPath
from typing import IO

import pyarrow as pa

from seqcore.base.compression import DECOMPRESSORS
from seqmill.sources.records import ReadOptions

Read = Callable[[IO[bytes], ReadOptions], Iterator[pa.Table]]

_LINES = "encoding undecodable columns"
_TABLE = f"{_LINES} score_column"
_BINARY_TABLE = "columns score_column"
_DOCUMENT = "encoding columns"


@dataclass(frozen=True)
class Reader:
    module: str
    function: str
    suffixes: str
    must_seek: bool = False
    keys: str = _TABLE  # Those of a source that apply to the format.
    may_lack_languages: bool = False  # For formats other than tables, which check for themselves.

    @property
    def read(self) -> Read:
        found: Read = getattr(import_module(f"{__name__}.{self.module}"), self.function)
        return found


QUOTED_TSV = "quoted tsv"  # No source names it: a scan shows that a file is one.
READERS = {
    "csv": Reader("delimited", "read_csv", ".csv", keys=f"{_TABLE} separator"),
    QUOTED_TSV: Reader("delimited", "read_quoted_tsv", ""),
    "xlsx": Reader("workbook", "read", ".xlsx .xlsm", True, f"{_BINARY_TABLE} sheet"),
    "jsonl": Reader("jsonl", "read", ".jsonl .ndjson .json"),
    "parquet": Reader("columnar", "read_parquet", ".parquet", True, _BINARY_TABLE),
    "arrow": Reader("columnar", "read_arrow", ".arrow .arrows .feather", True, _BINARY_TABLE),
    "tmx": Reader("xml", "read", ".tmx", keys=_DOCUMENT),
    "xliff": Reader(
        "xml",
        "read",
        ".xlf .xliff .sdlxliff .mxliff .mqxliff",
        keys=_DOCUMENT,
        may_lack_languages=True,
    ),
    "xml": Reader("xml", "read", ".xml", keys=_DOCUMENT),
    "po": Reader("po", "read", ".po", keys=_DOCUMENT, may_lack_languages=True),
    "sgml": Reader("sgml", "read", ".sgm .sgml", keys=_LINES),
    "conllu": Reader("conllu", "read", ".conllu", keys=_LINES),
    "tagged": Reader("tagged", "read", ".conll", keys=_LINES),
    "labelled": Reader("labelled", "read", ".label", keys=_LINES),
}


def keys_of(kind: str) -> list[str]:
    """Return the keys of a source that apply to a format, of those that do not apply to all."""
    return (READERS[kind].keys if kind in READERS else _TABLE if kind == "tsv" else _LINES).split()


def suffix_of(name: str) -> str:
    """Return the last suffix that is not a compressor's."""
    path = PurePosixPath(name.lower())
    return (path.with_suffix("") if path.suffix in DECOMPRESSORS else path).suffix


def format_of(name: str) -> str | None:
    suffix = suffix_of(name)
    return next((key for key, each in READERS.items() if suffix in each.suffixes.split()), None)
