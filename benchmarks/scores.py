"""How well and how fast the `alignment` and `embedding` scores tell good pairs from bad ones."""

import argparse
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from scipy.stats import rankdata

import seqmill
from benchmarks.corpus import read_lines
from benchmarks.processes import Measurement, measure, measure_seqmill
from benchmarks.web_filter import GOOD, NOISE, judged_sets, keeps
from seqcore.text.filters.config import FILTER_PRESETS

_SHIFTED_SHARE, _RECALL = 0.3, 0.9


def auc(good: np.ndarray, bad: np.ndarray) -> float:
    """Return the chance that a good pair outscores a bad one."""
    ranks = rankdata(np.append(good, bad))[: len(good)]
    return float((ranks.mean() - (len(good) + 1) / 2) / len(bad))


def _write_pairs(path: Path, pairs: Iterable[Sequence[str]]) -> None:
    lines = ("\t".join(" ".join(text.split()) for text in pair) for pair in pairs)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _score(
    folder: Path, languages: Sequence[str], sources: Sequence[Any], **score: str
) -> tuple[Measurement, dict[tuple[str, int], float]]:
    """Score every row from an empty store. Return the run, and each score by file and line."""
    job = {
        "name": "scores",
        "languages": languages,
        "data": {"train": sources, "holdout": 0},
        "filter": {"enabled": False},
        "scores": {"s": score},
    }
    (folder / "job.toml").write_text(tomli_w.dumps(job))
    run = measure_seqmill(folder, "run", "job.toml", "--until", "filter")
    rows = seqmill.show(folder / "job.toml", "scores", store=folder / "store")
    return run, {(Path(x["file"]).name, x["line"]): x["scores"]["s"] for x in rows}


def _alignment(folder: Path, files: Sequence[Path], languages: Sequence[str]) -> None:
    sources, targets = map(read_lines, files)
    is_shifted = np.random.default_rng(1).random(len(sources)) < _SHIFTED_SHARE
    is_shifted &= np.array(targets, object) != np.roll(np.array(targets, object), -1)
    places = (np.arange(len(sources)) + is_shifted) % len(sources)
    _write_pairs(folder / "a.tsv", zip(sources, (targets[at] for at in places), strict=True))
    source = {"path": "a.tsv", "columns": [1, 2]}
    run, by_line = _score(folder, languages, [source], kind="alignment")
    scores, is_bad = np.array([*by_line.values()]), is_shifted[[line - 1 for _, line in by_line]]
    seconds = run.result["stages"]["score"]["seconds"]
    print(f"{len(scores):,} pairs. AUC {auc(scores[~is_bad], scores[is_bad]):.3f}.")
    for title, time in (("The score stage", seconds), ("The whole process", run.seconds)):
        print(f"{title}: {time:.1f} s, or {len(scores) / time:,.0f} pairs a second.")


def _embedding(folder: Path, judged: Path, model: str, batch_size: int) -> None:
    sets = judged_sets(judged, "v7")
    for language, (pairs, _) in sets.items():
        _write_pairs(folder / f"{language}.tsv", pairs)
    sources = [{"path": f"{x}.tsv", "languages": ["en", x], "columns": [1, 2]} for x in sets]
    run, by_line = _score(folder, ["en", *sets], sources, kind="embedding", model=model)
    places = [(f"{x}.tsv", at + 1) for x, (pairs, _) in sets.items() for at in range(len(pairs))]
    scores = np.array([by_line.get(each, -1.0) for each in places])
    labels = np.concatenate([each for _, each in sets.values()])
    passes = np.concatenate([keeps(own, x, FILTER_PRESETS["web"]) for x, (own, _) in sets.items()])
    is_good, is_noise = np.isin(labels, GOOD), np.isin(labels, NOISE)
    print(
        f"AUC, valid against misaligned: {auc(scores[labels == 'V'], scores[labels == 'A']):.3f}."
    )
    for title, own in (("Alone", scores), ("With the web preset", np.where(passes, scores, -1))):
        least = np.quantile(own[is_good], 1 - _RECALL, method="lower")
        recall, dropped = np.mean(own[is_good] >= least), np.mean(own[is_noise] < least)
        print(f"{title}: min = {least:.3f} keeps {recall:.1%} of good pairs, drops {dropped:.1%}.")

    _write_pairs(folder / "all.tsv", (pair for pairs, _ in sets.values() for pair in pairs))
    script = Path(__file__).parent / "tools/sentence_cosines.py"
    peer = measure(sys.executable, "-P", script, model, "all.tsv", batch_size, folder=folder)
    gaps = abs(np.load(folder / "cosines.npy") - scores)
    print(f"seqmill {run.seconds:.1f} s, sentence-transformers {peer.seconds:.1f} s.")
    print(f"{np.mean(gaps < 1e-4):.2%} of the cosines agree within 0.0001.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    alignment, embedding = map(commands.add_parser, ("alignment", "embedding"))
    alignment.add_argument("files", type=Path, nargs=2, help="line-aligned")
    alignment.add_argument("languages", nargs=2)
    embedding.add_argument("folder", type=Path, help="with files such as v7.en-de.tsv.gz")
    embedding.add_argument("--model", default="sentence-transformers/LaBSE")
    embedding.add_argument("--batch-size", type=int, default=32, help="the peer's")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.command == "alignment":
            _alignment(Path(scratch), options.files, options.languages)
        else:
            _embedding(Path(scratch), options.folder, options.model, options.batch_size)


if __name__ == "__main__":
    main()
