"""One reader per structured format. Line-based text needs none: tasks split it themselves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import PurePosixPath
from typing import IO

import pyarrow as pa

from seqcore.compression import DECOMPRESSORS
from seqmill.sources.records import Reading

Read = Callable[[IO[bytes], Reading], Iterator[pa.Table]]


@dataclass(frozen=True)
class Reader:
    module: str
    function: str
    suffixes: str
    must_seek: bool = False
    has_columns: bool = True

    @property
    def read(self) -> Read:
        found: Read = getattr(import_module(f"{__name__}.{self.module}"), self.function)
        return found


READERS = {
    "csv": Reader("spreadsheets", "read_csv", ".csv"),
    "xlsx": Reader("spreadsheets", "read_xlsx", ".xlsx .xlsm", must_seek=True),
    "jsonl": Reader("jsonl", "read", ".jsonl .ndjson .json"),
    "parquet": Reader("columnar", "read_parquet", ".parquet", must_seek=True),
    "arrow": Reader("columnar", "read_arrow", ".arrow .arrows .feather", must_seek=True),
    "tmx": Reader("xml", "read", ".tmx", has_columns=False),
    "xliff": Reader("xml", "read", ".xlf .xliff .sdlxliff .mxliff .mqxliff", has_columns=False),
    "xml": Reader("xml", "read", ".xml", has_columns=False),
    "po": Reader("po", "read", ".po", has_columns=False),
    "sgml": Reader("sgml", "read", ".sgm .sgml", has_columns=False),
    "conllu": Reader("conllu", "read", ".conllu", has_columns=False),
    "tagged": Reader("tagged", "read", ".conll", has_columns=False),
    "labelled": Reader("labelled", "read", ".label", has_columns=False),
}


def suffix_of(name: str) -> str:
    """Return the last suffix that is not a compressor's."""
    path = PurePosixPath(name.lower())
    return (path.with_suffix("") if path.suffix in DECOMPRESSORS else path).suffix


def format_of(name: str) -> str | None:
    suffix = suffix_of(name)
    return next((key for key, each in READERS.items() if suffix in each.suffixes.split()), None)
