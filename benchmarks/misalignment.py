"""How much BLEU a filter wins back, when 40% of Multi30k's pairs have another pair's German."""

import argparse
from dataclasses import replace
from itertools import compress, product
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


def _job(options: argparse.Namespace, name: str, pairs: list[list[str]], steps: int) -> seqmill.Job:
    files = [options.folder.resolve() / f"{name}.{language}" for language in ("en", "de")]
    for file, lines in zip(files, zip(*pairs, strict=True), strict=True):
        file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    overrides = {"data.root": options.multi30k.resolve(), "data.train": [{"path": files}]}
    job = seqmill.load_job(_JOB, overrides | {"train.steps": steps})
    return job if name == "alignment" else replace(job, scores={})


def _won_back(bleu: dict[str, float], name: str) -> str:
    if name in ("clean", "misaligned"):
        return ""
    return f"{(bleu[name] - bleu['misaligned']) / (bleu['clean'] - bleu['misaligned']):.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("multi30k", type=Path, help="the folder with train.en.gz")
    parser.add_argument("folder", type=Path, help="for the corpora and the store")
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter with OpusFilter")
    parser.add_argument("--steps", type=int, nargs="+", default=[800, 2000])
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    sides = (read_lines(options.multi30k / f"train.{language}.gz") for language in ("en", "de"))
    clean = list(map(list, zip(*sides, strict=True)))
    noisy, is_moved = misaligned(clean, _SHARE)
    corpora = {
        "clean": (clean, np.zeros_like(is_moved)),
        "misaligned": (noisy, is_moved),
        "alignment": (noisy, is_moved),
        "perfect": (list(compress(noisy, ~is_moved)), is_moved[~is_moved]),
    }
    if options.peers:
        is_kept = peer_keeps(noisy, "de", options.peers)
        corpora["OpusFilter"] = list(compress(noisy, is_kept)), is_moved[is_kept]
    store, by_set = options.folder / "store", {"valid": dict[str, float](), "flickr2016": {}}
    print(f"steps {'':12}{'rows':>8}{'misaligned':>12}{'valid':>8}{'won':>6}{'test':>8}{'won':>6}")
    for steps, (name, (pairs, is_bad)) in product(options.steps, corpora.items()):
        metrics = seqmill.run(job := _job(options, name, pairs, steps), store=store).metrics
        kept = [row["line"] - 1 for row in seqmill.show(job, "rows", store=store)]
        cells = f"{steps:5} {name:12}{len(kept):8,}{is_bad[kept].sum():12,}"
        for set_name, bleu in by_set.items():
            bleu[name] = metrics[f"{set_name}.bleu"]
            cells += f"{bleu[name]:8.2f}{_won_back(bleu, name):>6}"
        print(cells, flush=True)


if __name__ == "__main__":
    main()
