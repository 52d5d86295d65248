"""How much BLEU a filter wins back, when 40% of Multi30k's pairs have another pair's German."""

import argparse
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

import seqmill
from benchmarks.corpus import read_lines
from benchmarks.web_filter import peer_keeps

_JOB = Path(__file__).parents[1] / "jobs/multi30k-en-de-aligned.toml"
_SHARE = 0.4


def misaligned(pairs: list[list[str]], share: float) -> tuple[list[list[str]], np.ndarray]:
    """Pass the targets of a random share of the pairs round among them. Say which were moved."""
    rows = np.random.default_rng(1).permutation(len(pairs))[: round(share * len(pairs))]
    donors = dict(zip(rows.tolist(), np.roll(rows, 1).tolist(), strict=True))
    moved = [[source, pairs[donors.get(row, row)][1]] for row, (source, _) in enumerate(pairs)]
    return moved, np.isin(np.arange(len(pairs)), rows)


def _job(root: Path, folder: Path, name: str, pairs: list[list[str]]) -> dict[str, object]:
    files = [folder.resolve() / f"{name}.{language}" for language in ("en", "de")]
    for file, lines in zip(files, zip(*pairs, strict=True), strict=True):
        file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return {"data.root": root.resolve(), "data.train": [{"path": files}]}


def _train(overrides: dict[str, object], store: Path, is_scored: bool) -> tuple[int, float]:
    job = seqmill.load_job(_JOB, overrides)
    result = seqmill.run(job if is_scored else replace(job, scores={}), store=store)
    assert result.rows
    return result.rows.kept, result.metrics["flickr2016.bleu"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("multi30k", type=Path, help="the folder with train.en.gz")
    parser.add_argument("folder", type=Path, help="for the corpora and the store")
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter with OpusFilter")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    sides = (read_lines(options.multi30k / f"train.{language}.gz") for language in ("en", "de"))
    clean = list(map(list, zip(*sides, strict=True)))
    noisy, is_moved = misaligned(clean, _SHARE)
    corpora = {"clean": clean, "misaligned": noisy, "alignment": noisy}
    if options.peers:
        is_kept = peer_keeps(noisy, "de", options.peers)
        corpora["OpusFilter"] = list(compress(noisy, is_kept))
        print(f"OpusFilter drops {1 - is_kept[is_moved].mean():.1%} of the misaligned pairs.")
    bleu: dict[str, float] = {}
    print(f"{'':12}{'rows':>8}{'BLEU':>8}{'won back':>10}")
    for name, pairs in corpora.items():
        overrides = _job(options.multi30k, options.folder, name, pairs)
        rows, bleu[name] = _train(overrides, options.folder / "store", name == "alignment")
        won = ""
        if len(bleu) > 2:
            won = f"{(bleu[name] - bleu['misaligned']) / (bleu['clean'] - bleu['misaligned']):.0%}"
        print(f"{name:12}{rows:8,}{bleu[name]:8.2f}{won:>10}", flush=True)


if __name__ == "__main__":
    main()
