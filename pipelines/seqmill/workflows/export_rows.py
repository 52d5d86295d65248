"""Exports a job's kept rows to files that other tools can read."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seqcore.base.errors import ConfigError, InputError
from seqcore.base.paths import local_target
from seqcore.base.prefetch import run_prefetched
from seqcore.text.columns import text_array
from seqcore.text.directions import direction_name
from seqmill.base.progress import working
from seqmill.config.directions import Pair
from seqmill.config.job_file import JobOrFile, as_job
from seqmill.engine.tables import read_table, side_columns
from seqmill.sources.packs import Chunk
from seqmill.stages.clean.results import Cleaned, EvalPart
from seqmill.stages.filter.results import Filtered, KeptRows
from seqmill.stages.filter.row_counts import RowCounts
from seqmill.store import StoreAddress, hash_folder
from seqmill.workflows.run import prepared_data

FORMATS = ("parquet", "text", "datasets")
_SET_NAME = re.compile(r"(valid|validation|test)(_\w+)?")  # What `_splits` may call a set.

Batch = tuple[list[pa.Array], pa.Array, np.ndarray]  # Each side's text, the files and the lines.
LoadBatch = Callable[[], Batch]


def _train_batch(chunk: Chunk, kept: KeptRows) -> Batch:
    lines, sides = kept.read()
    return [side.text() for side in sides], *chunk.places.of_lines(lines)


def _eval_batch(part: EvalPart) -> Batch:
    table = read_table(part.rows.path)
    rows = zip(table["chunk"].to_pylist(), table["line"].to_pylist(), strict=True)
    places = [part.chunks[chunk].places.of_line(line) for chunk, line in rows]
    files, lines = [file for file, _ in places], [line for _, line in places]
    return side_columns(table, "text"), text_array(files), np.array(lines, np.int64)


def _splits(
    cleaned: Cleaned, filtered: Filtered, pair: Pair, to: str
) -> dict[str, list[LoadBatch]]:
    shards = zip(cleaned.training, filtered.kept, strict=True)
    splits: dict[str, list[LoadBatch]] = {
        "train": [partial(_train_batch, x.chunk, kept) for x, kept in shards if x.pair == pair]
    }
    for each in (each for each in filtered.sets if each.pair == pair):
        name = each.split if each.name == each.split else f"{each.split}_{each.name}"
        name = re.sub(r"\W+", "_", name)[:100]  # Valid in `datasets`, and as a file name.
        name = "validation" if (name, to) == ("valid", "datasets") else name
        while name in splits:
            name += "_"
        splits[name] = [partial(_eval_batch, part) for part in each.parts]
    return splits


def _write_text(stem: Path, sides: Sequence[str], batches: Iterator[Batch]) -> int:
    rows = 0
    empty, newline = (pa.scalar(text, pa.large_string()) for text in ("", "\n"))
    with ExitStack() as stack:
        files = [stack.enter_context(Path(f"{stem}.{side}").open("wb")) for side in sides]
        for texts, _, lines in batches:
            rows += len(lines)
            for file, text in zip(files, texts, strict=True):
                ended = pc.binary_join_element_wise(text, empty, newline)
                file.write(ended.buffers()[2][: pc.sum(pc.binary_length(ended)).as_py() or 0])
    return rows


def _write_parquet(
    stem: Path, sides: Sequence[str], batches: Iterator[Batch], as_translation: bool
) -> int:
    rows, writer = 0, None
    with ExitStack() as stack:
        for texts, files, lines in batches:
            columns = {
                side: text.cast(pa.string()) for side, text in zip(sides, texts, strict=True)
            }
            if as_translation:
                columns = {"translation": pa.StructArray.from_arrays(columns.values(), sides)}
            table = pa.table(columns | {"file": files.cast(pa.string()), "line": lines})
            writer = writer or stack.enter_context(
                pq.ParquetWriter(f"{stem}.parquet", table.schema)
            )
            if len(table):
                writer.write_table(table)
            rows += len(table)
    return rows


def _write_card(folder: Path, splits: Iterable[str]) -> None:
    """Write the README. Its header has the rows' digest, or `datasets` would use a stale cache."""
    digest = hash_folder(folder).digest
    files = "".join(f"  - split: {name}\n    path: {name}.parquet\n" for name in splits)
    config = f"- config_name: default\n  description: rows-{digest}\n  data_files:\n{files}"
    text = f"---\nconfigs:\n{config}---\n\nCleaned and filtered rows, exported by seqmill.\n"
    (folder / "README.md").write_text(text, encoding="utf-8")


def _check_free(files: Sequence[Path], cleaned: Cleaned, overwrite: bool) -> None:
    sources = {Path(each.address).resolve() for s in cleaned.sources for each, _ in s.files}
    for file in files:
        if file.resolve() in sources:
            raise InputError(f"{file} is one of the job's sources. Export to another folder.")
        if file.exists() and not overwrite:
            raise InputError(f"{file} exists. Export to another folder, or add --overwrite.")
    suffixes = {file.suffix for file in files}
    for other in sorted(set(files[0].parent.glob("*")) - sources - set(files)):
        if other.suffix in suffixes and _SET_NAME.fullmatch(other.stem):
            raise InputError(
                f"{other} is not a set of this job, so its rows may be among the training rows. "
                "Delete it, or export to another folder."
            )


def _safe(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)


@dataclass(frozen=True)
class _PairExport:
    """The files of one pair, which have a folder to themselves."""

    target: Path
    sides: list[str]
    splits: dict[str, list[LoadBatch]]
    to: str

    @property
    def names(self) -> list[str]:
        suffixes = self.sides if self.to == "text" else ["parquet"]
        names = [f"{name}.{suffix}" for name in self.splits for suffix in suffixes]
        return [*names, "README.md"] if self.to == "datasets" else names

    def write(self, as_translation: bool) -> dict[str, int]:
        parquet = partial(_write_parquet, as_translation=as_translation)
        write = _write_text if self.to == "text" else parquet
        self.target.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.target, prefix=".unfinished-") as scratch:
            folder, rows = Path(scratch), dict[str, int]()
            for name, batches in self.splits.items():
                rows[name] = write(folder / name, self.sides, run_prefetched(batches))
            if self.to == "datasets":
                _write_card(folder, filter(rows.get, self.splits))
            for name in self.names:
                (folder / name).replace(self.target / name)
        return rows


def _side_names(pair: Pair, label_side: str | None) -> list[str]:
    """Name the texts by their languages, unless two columns would then share a name."""
    texts, labels = list(map(_safe, pair)), [label_side] if label_side else []
    names = [*texts, *labels, "file", "line"]
    has_clash = len(set(names)) < len(names)
    return (["source", "target"][: len(pair)] if has_clash else texts) + labels


@working("export")
def export_rows(
    job: JobOrFile,
    output: str | os.PathLike[str],
    *,
    to: str = "parquet",
    store: StoreAddress = None,
    overwrite: bool = False,
) -> dict[str, int]:
    """Write each split's cleaned text into that folder, and return how many rows each has.

    In a job with several pairs of languages, each gets a folder of its own, such as en_de.
    """
    if to not in FORMATS:
        raise ConfigError("to", f"is {to!r}; use one of {', '.join(FORMATS)}")
    if (target := local_target(output)).exists() and not target.is_dir():
        raise InputError(f"{target} is a file. Name a folder, which gets a file for each split.")
    job = as_job(job)
    with prepared_data(job, store, "filter", is_kept=True) as flow:
        cleaned, filtered = flow.results[Cleaned], flow.results[Filtered]
        if counts := RowCounts.of(cleaned, filtered):
            counts.require_some_kept()
        pairs, exports = cleaned.directions.by_pair, {}
        for pair in pairs:
            prefix = f"{_safe(direction_name(pair))}/" if len(pairs) > 1 else ""
            sides, splits = _side_names(pair, job.label_side), _splits(cleaned, filtered, pair, to)
            exports[prefix] = export = _PairExport(target / prefix, sides, splits, to)
            _check_free([export.target / name for name in export.names], cleaned, overwrite)
        as_translation = to == "datasets" and job.task_spec.translates
        return {
            prefix + name: rows
            for prefix, export in exports.items()
            for name, rows in export.write(as_translation).items()
        }
