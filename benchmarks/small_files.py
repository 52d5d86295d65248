"""The time and store files of a corpus in many small files, against the same rows in one file."""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from benchmarks.generate import pairs
from benchmarks.processes import measure_seqmill

Rows = Sequence[tuple[str, str]]

_SETTLED_SECONDS = 2  # The store remembers only the scans of files that are this old.
_JOB = """
name = "small-files"
languages = ["en", "de"]
tokenizer.kind = "word"
data.train = [{{ path = {path} }}]
"""


def _tsv(rows: Rows) -> dict[str, str]:
    return {"tsv": "".join(f"{source}\t{target}\n" for source, target in rows)}


def _aligned(rows: Rows) -> dict[str, str]:
    return {name: "".join(f"{row[i]}\n" for row in rows) for i, name in enumerate(("en", "de"))}


def _jsonl(rows: Rows) -> dict[str, str]:
    return {"jsonl": "".join(json.dumps({"en": en, "de": de}) + "\n" for en, de in rows)}


# Each gives the text of a file, or of line-aligned files, by suffix.
_FORMATS: dict[str, Callable[[Rows], dict[str, str]]] = {
    "tsv": _tsv,
    "aligned": _aligned,
    "jsonl": _jsonl,
}


def _write_job(folder: Path, format_name: str, rows: Rows, rows_per_file: int) -> None:
    (folder / "corpus").mkdir(parents=True)
    for start in range(0, len(rows), rows_per_file):
        texts = _FORMATS[format_name](rows[start : start + rows_per_file])
        for suffix, text in texts.items():
            (folder / f"corpus/{start:09}.{suffix}").write_text(text, encoding="utf-8")
    globs = [f"corpus/*.{suffix}" for suffix in texts]
    (folder / "job.toml").write_text(_JOB.format(path=json.dumps(globs if globs[1:] else globs[0])))


def _round(folder: Path, until: str) -> tuple[float, float, int]:
    """Return the seconds of a first run and of a rerun, and the files that the first one stores."""
    shutil.rmtree(folder / "store", ignore_errors=True)
    command = "run", "job.toml", "--until", until
    first = measure_seqmill(folder, *command)
    files = sum(path.is_file() for path in (folder / "store").rglob("*"))
    return first.seconds, measure_seqmill(folder, *command).seconds, files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=20, help="in each file")
    parser.add_argument("--format", choices=_FORMATS, default="tsv")
    parser.add_argument("--until", default="encode")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sides = (side.to_pylist() for side in pairs(range(options.files * options.rows)))
    rows = list(zip(*sides, strict=True))
    with tempfile.TemporaryDirectory() as scratch:
        folders = {count: Path(scratch, str(count)) for count in (1, options.files)}
        for count, folder in folders.items():
            _write_job(folder, options.format, rows, len(rows) // count)
        time.sleep(_SETTLED_SECONDS)
        rounds = [
            [_round(folder, options.until) for folder in folders.values()]
            for _ in range(options.rounds)
        ]
    for count, measured in zip(folders, zip(*rounds, strict=True), strict=True):
        first, rerun, files = map(median, zip(*measured, strict=True))
        times = f"first run {first:5.1f} s, rerun {rerun:4.1f} s"
        print(f"{count:7,} file(s): {times}, {files:6,.0f} store files")


if __name__ == "__main__":
    main()
