"""A student's speed and BLEU beside its teacher's, in each engine and at each beam width."""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path
from statistics import median

from sacrebleu.metrics import BLEU

import seqmill
from benchmarks.corpus import read_lines

_ROUNDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("teacher")
    parser.add_argument("student")
    parser.add_argument("source", type=Path)
    parser.add_argument("reference", type=Path)
    options = parser.parse_args()
    lines, references, models = read_lines(options.source), read_lines(options.reference), {}
    with tempfile.TemporaryDirectory() as scratch:
        for role in ("teacher", "student"):
            address, export = getattr(options, role), Path(scratch, role)
            seqmill.export_model(address, export, to="ctranslate2", precision="int8")
            models[role, "torch"] = seqmill.load_model(address)
            models[role, "int8"] = seqmill.load_model(export)
    seconds: dict[tuple[str, str, int], list[float]] = {}
    outputs = {}
    for _, ((role, engine), model), beam in product(range(_ROUNDS), models.items(), (5, 1)):
        started = time.perf_counter()
        outputs[role, engine, beam] = model.translate(lines, beam=beam)
        seconds.setdefault((role, engine, beam), []).append(time.perf_counter() - started)
    print(f"{'':16}{'beam':>5}{'BLEU':>8}{'lines a second':>16}")
    for (role, engine, beam), times in seconds.items():
        bleu = BLEU(lowercase=models[role, engine].settings.clean.lowercase)
        score = bleu.corpus_score(outputs[role, engine, beam], [references]).score
        print(f"{role:9}{engine:7}{beam:5}{score:8.2f}{len(lines) / median(times):16,.0f}")


if __name__ == "__main__":
    main()
