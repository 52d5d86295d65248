"""Whether jobs/comet_metric.py gives the scores of COMET's own command, on a made-up checkpoint."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.corpus import read_lines
from benchmarks.processes import measure_seqmill
from seqcore.base.importing import import_function
from seqmill.engine.user_code import find_code

_ROOT = Path(__file__).parents[1]
_NAMES = "source", "hyp", "ref"


def _their_scores(environment: Path, folder: Path, checkpoint: Path) -> np.ndarray:
    files = "-s", "source", "-t", "hyp", "-r", "ref", "--to_json", "scores.json"
    command = environment / "bin/comet-score", *files, "--model", checkpoint, "--gpus", "0"
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return np.array([x["COMET"] for x in json.loads((folder / "scores.json").read_bytes())["hyp"]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path, help="a virtual environment with unbabel-comet")
    for name in _NAMES:
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    os.environ["COMET_ENV"] = str(environment := options.environment.absolute())
    with tempfile.TemporaryDirectory() as scratch:
        folder, texts = Path(scratch), [read_lines(getattr(options, name)) for name in _NAMES]
        for name, lines in zip(_NAMES, texts, strict=True):
            (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        writer = environment / "bin/python", "-I", _ROOT / "benchmarks/tools/comet_checkpoint.py"
        subprocess.run(
            [*writer, folder / "made", folder / "ref"], check=True, stdout=subprocess.DEVNULL
        )
        checkpoint = folder / "made/checkpoints/model.ckpt"
        example = (_ROOT / "jobs/comet_metric.py").read_text()
        own = example.replace("Unbabel/wmt22-comet-da", str(checkpoint))
        (folder / "comet_metric.py").write_text(own)

        theirs = _their_scores(environment, folder, checkpoint)
        find_code([function := "comet_metric:comet"], scratch)
        gap = abs(import_function(function)(*texts) - theirs).max()
        flags = (each for name in _NAMES for each in (f"--{name}", name))
        command = (
            "evaluate",
            *flags,
            "--language",
            "en",
            "--no-ter",
            "--metric",
            f"comet={function}",
        )
        mean = measure_seqmill(folder, *command).result["comet"]
    print(f"{len(theirs):,} rows, whose scores have a standard deviation of {theirs.std():.4f}.")
    print(f"The largest difference in a row is {gap:.1e}.")
    print(f"The mean is {theirs.mean():.7f} by comet-score, and {mean:.7f} by seqmill evaluate.")


if __name__ == "__main__":
    main()
