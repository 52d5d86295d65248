"""Compares a CTranslate2 export's output with its model's, and its speed with the bare engine's."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import ctranslate2

import seqmill
from benchmarks.corpus import read_lines
from seqcore.inference.ctranslate2 import token_names
from seqcore.metrics.translation import Scorer
from seqcore.text.cleaning import clean
from seqcore.text.columns import text_array


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _piped(folder: Path, lines: list[str], beam: int) -> float:
    """Time the `translate` command, starting once it has answered a first line."""
    command = [sys.executable, "-m", "seqmill", "translate", str(folder), "--beam", str(beam)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8") as process:
        assert process.stdin
        assert process.stdout
        print(lines[0], file=process.stdin, flush=True)
        process.stdout.readline()
        return _seconds(lambda: process.communicate("\n".join(lines)))


def _summary(ratios: list[float]) -> str:
    return f"{median(ratios):.0%} ({min(ratios):.0%} to {max(ratios):.0%})"


def _speeds(folder: Path, lines: list[str], beam: int, rounds: int) -> str:
    model: Any = seqmill.load_model(folder)
    tokenizer = model.processor.tokenizers[0]
    names = token_names(tokenizer.vocabulary.tokens)
    ids = tokenizer.encode(clean(text_array(lines), model.settings.clean)).to_lists()
    tokens = [[names[each] for each in row] for row in ids]
    engine = ctranslate2.Translator(str(folder), inter_threads=os.cpu_count(), intra_threads=1)
    settings = {
        "beam_size": beam,
        "max_decoding_length": model.settings.decode.limit(max(map(len, ids))),
    }

    def direct(size: int) -> float:
        return _seconds(lambda: engine.translate_batch(tokens, max_batch_size=size, **settings))

    best = min((16, 32, 64, 128, 256), key=direct)
    times = [
        (
            direct(best),
            _seconds(lambda: model.translate(lines, beam=beam)),
            _piped(folder, lines, beam),
        )
        for _ in range(rounds)
    ]
    peer = len(lines) / median(each[0] for each in times)
    called, piped = (_summary([each[0] / each[way] for each in times]) for way in (1, 2))
    return (
        f"CTranslate2 {peer:,.0f} lines/s (batches of {best}), Python {called}, the command {piped}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a Transformer translator's folder")
    parser.add_argument("source", type=Path)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--repeats", type=int, default=4, help="of the source, for the speeds")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precisions", nargs="+", default=["fp32", "int8"])
    parser.add_argument("--beams", nargs="+", type=int, default=[1, 5])
    options = parser.parse_args()
    lines, references = read_lines(options.source), [read_lines(options.reference)]
    model: Any = seqmill.load_model(options.model)
    bleu = Scorer(model.settings.languages[1], model.settings.clean.lowercase).bleu()
    for precision, beam in product(options.precisions, options.beams):
        with tempfile.TemporaryDirectory() as scratch:
            seqmill.export_model(options.model, scratch, to="ctranslate2", precision=precision)
            exported: Any = seqmill.load_model(scratch)
            outputs = [each.translate(lines, beam=beam) for each in (model, exported)]
            same = sum(one == other for one, other in zip(*outputs, strict=True))
            before, after = (bleu.corpus_score(each, references).score for each in outputs)
            print(f"{precision}, beam {beam}: {same} of {len(lines)} lines are torch's,", end=" ")
            print(f"BLEU {after:.2f} against {before:.2f}")
            speeds = _speeds(Path(scratch), lines * options.repeats, beam, options.rounds)
            print(" ", speeds, flush=True)


if __name__ == "__main__":
    main()
