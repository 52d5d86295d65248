"""How many of a domain's rows Moore-Lewis selection recovers from a mix of other corpora."""

import argparse
import random
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

import seqmill
from benchmarks.corpus import read_lines
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import text_array
from seqmill.stages.encode.stage import final_masks
from seqmill.workflows.run import prepared_data

_JOB = """
name = "b"
languages = ["de", "en"]
data = { train = [{ path = "pool.tsv" }], in_domain = [{ path = "sample.tsv" }], holdout = 0 }
filter = { max_words = 9999, max_chars = 99999, max_word_ratio = 9999.0 }
"""
_ESCAPES = re.compile(r"@-@|&\w+;|&#\d+;")


def _rows(stems: Iterable[Path]) -> list[str]:
    """Return distinct pairs as bare lowercase words, so that tokenization reveals no corpus."""
    rows, config = [], CleanConfig(lowercase=True, letters_only=True)
    for stem in stems:
        texts = (read_lines(Path(f"{stem}.{language}.gz")) for language in ("de", "en"))
        sides = (text_array([_ESCAPES.sub(" ", line) for line in text]) for text in texts)
        pairs = zip(*(clean(side, config).text().to_pylist() for side in sides), strict=True)
        rows += ["\t".join(pair) for pair in pairs if all(pair)]
    return list(dict.fromkeys(rows))


def _kept(folder: Path, *overrides: str) -> set[str]:
    job = seqmill.load_job(folder / "job.toml", overrides)
    with prepared_data(job, folder / "store", "filter") as flow:
        kept = final_masks(flow.results).kept
        shards = ([side.text().to_pylist() for side in k.read()[1]] for k in kept)
        return {"\t".join(pair) for sides in shards for pair in zip(*sides, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domain", type=Path, help="with train and test, each as .de.gz and .en.gz")
    parser.add_argument("others", type=Path, nargs="+", help="the .de.gz file of each corpus")
    options = parser.parse_args()
    hidden = _rows([options.domain / "train"])
    sample = sorted(set(_rows([options.domain / "test"])) - set(hidden))
    others = _rows(Path(str(each).removesuffix(".de.gz")) for each in options.others)
    pool = sorted({*hidden, *others})
    random.Random(0).shuffle(pool)
    print(f"{len(hidden):,} rows hidden among {len(pool):,}, and a sample of {len(sample):,}.")
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in (("pool.tsv", pool), ("sample.tsv", sample), ("job.toml", [_JOB])):
            Path(folder, name).write_text("\n".join(rows))
        for rows_kept in ([f"select.rows={len(hidden)}"], [f"select.rows={2 * len(hidden)}"], []):
            kept = _kept(Path(folder), *rows_kept)
            found = len(kept.intersection(hidden))
            print(
                f"Of {len(kept):,} kept, {found:,} were hidden: {found / len(hidden):.1%} of all."
            )


if __name__ == "__main__":
    main()
