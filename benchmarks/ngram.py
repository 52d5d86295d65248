"""N-gram models against KenLM: agreement on real text, and speed on generated text."""

import argparse
import re
import subprocess
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.corpus import read_lines
from benchmarks.generate import blocks
from benchmarks.processes import Measurement, measure_peer, measure_seqmill
from benchmarks.races import add_race_options, print_costs, race
from seqcore.inference.ngram_model import NgramLanguageModel
from seqcore.loading import load_model
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import Words, text_array

_JOB = """
name = "b"
task = "lm"
languages = ["en"]
data = { train = [{ path = "train.txt" }], holdout = 0 }
filter.enabled = false
tokenizer.kind = "space"
"""


def _words(path: Path) -> Words:
    """Return text that KenLM reads as seqmill does: cleaned, with no <unk> and no blank line."""
    lines = [line.replace("<unk>", "<rare>") for line in read_lines(path)]
    words = clean(text_array(lines), CleanConfig())
    return words.take(np.flatnonzero(words.rows.lengths))


def _append(path: Path, words: Words) -> None:
    with path.open("a") as file:
        file.writelines(f"{line}\n" for line in words.text().to_pylist())


def _write_generated(path: Path, lines: int, seed: int) -> None:
    """Write the source side of generated pairs."""
    for source, _ in blocks(lines, seed):
        _append(path, clean(source, CleanConfig()))


def _lmplz(folder: Path, kenlm: Path, order: int, memory: str) -> Measurement:
    """Run KenLM's estimator. Its result is the number of n-grams of each order."""
    files = "--text", "train.txt", "--arpa", "kenlm.arpa", "-T", "."
    started = time.perf_counter()
    _call(folder, kenlm / "lmplz", "-o", order, "-S", memory, "--discount_fallback", *files)
    seconds = time.perf_counter() - started
    with (folder / "kenlm.arpa").open("rb") as file:
        return Measurement(
            seconds, list(map(int, re.findall(rb"ngram \d=(\d+)", file.read(200)))), {}
        )


def _call(folder: Path, *command: object, stdin: bytes = b"") -> str:
    done = subprocess.run(list(map(str, command)), cwd=folder, input=stdin, capture_output=True)
    if done.returncode:
        raise SystemExit(done.stderr.decode()[-3000:])
    return done.stdout.decode()


def _open(run: Measurement) -> NgramLanguageModel:
    model = load_model(run.result["model"]["path"])
    assert isinstance(model, NgramLanguageModel)
    return model


def agreement(folder: Path, options: argparse.Namespace) -> None:
    for name, path in (("train", options.text), ("test", options.test)):
        _append(folder / f"{name}.txt", _words(path))
    test = folder / "test.txt"

    def query(arpa: str) -> np.ndarray:
        output = _call(
            folder, options.kenlm / "query", "-v", "summary", arpa, stdin=test.read_bytes()
        )
        return np.array(re.findall(r"Perplexity .*\t(\S+)", output), float)

    for order in (3, 5):
        counts, peer = _lmplz(folder, options.kenlm, order, "1G").result, query("kenlm.arpa")
        print(f"Order {order}, KenLM: perplexity {peer.round(4)}, n-grams {counts}")
        for split in ([], ["data.chunk_lines=2500", "data.partitions=7"]):
            run = measure_seqmill(folder, "run", "job.toml", f"ngram.order={order}", *split)
            (model := _open(run)).export_arpa(folder / "ours.arpa", overwrite=True)
            scores = model.score(read_lines(test))
            ours = np.array([scores.perplexity, scores.perplexity_without_oov])
            print(
                f"  seqmill {' '.join(split)}: {ours.round(4)}, "
                f"{run.result['training']['ngrams']}. "
                f"Off by {abs(ours / peer - 1).max():.1e}, "
                f"and its ARPA file in KenLM by {abs(query('ours.arpa') / peer - 1).max():.1e}."
            )


def _build_and_export(folder: Path) -> Measurement:
    run = measure_seqmill(folder, "run", "job.toml", "ngram.order=5", watch_memory=True)
    export = measure_seqmill(folder, "export", "models:/b/1", "--to", "arpa", "-o", "ours.arpa")
    return replace(
        run, seconds=run.seconds + export.seconds, result=run.result | {"export": export.seconds}
    )


def _score(folder: Path) -> Measurement:
    with (folder / "test.txt").open("rb") as lines:
        return measure_seqmill(folder, "score", "models:/b/1", stdin=lines)


def speed(folder: Path, options: argparse.Namespace) -> None:
    _write_generated(folder / "train.txt", options.lines, seed=0)
    _write_generated(folder / "test.txt", options.lines // 2, seed=1)
    lmplz = partial(_lmplz, folder, options.kenlm, 5, options.memory)
    runs = race(folder, options.rounds, partial(_build_and_export, folder), {"lmplz": lmplz})
    ours = runs["seqmill"]
    print_costs(ours)
    print(f"The export took {ours.result['export']:.1f} s.")
    print(f"N-grams: {ours.result['training']['ngrams']}, and the peer's {runs['lmplz'].result}.")
    (folder / "ours.arpa").unlink()
    _call(folder, options.kenlm / "build_binary", "probing", "kenlm.arpa", "kenlm.bin")
    kenlm = partial(measure_peer, options.peers, folder, "kenlm")
    runs = race(folder, options.rounds, partial(_score, folder), {"kenlm": kenlm})
    scores = runs["seqmill"].result
    theirs = 10 ** -(runs["kenlm"].result / scores["tokens"])
    print(
        f"Perplexity of {scores['tokens']:,} tokens: {scores['perplexity']:.3f} and {theirs:.3f}."
    )


def main() -> None:
    works = {each.__name__: each for each in (agreement, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=works)
    parser.add_argument("text", type=Path, nargs="?", help="for agreement: tokenized real text")
    parser.add_argument("test", type=Path, nargs="?", help="for agreement: the text to score")
    parser.add_argument("--kenlm", type=Path, required=True, help="the folder that has lmplz")
    add_race_options(parser)
    parser.add_argument("--lines", type=int, default=2_000_000, help="for speed")
    parser.add_argument("--memory", default="8G", help="for lmplz")
    options = parser.parse_args()
    if options.work == "agreement" and not options.test:
        parser.error("agreement needs the text to train on and the text to score")
    options.kenlm = options.kenlm.resolve()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.toml").write_text(_JOB)
        works[options.work](Path(folder), options)


if __name__ == "__main__":
    main()
