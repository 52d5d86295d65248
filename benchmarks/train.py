"""Real target tokens per second, for one model trained on the same rows by each tool."""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import corpus
from benchmarks.trial import ToolRun, Trial, compare, write_rows
from seqcore.models.config import PRESETS


def _entries(trial: Trial, peers: str | None, names: list[str]) -> dict[str, ToolRun]:
    """Return seqmill's run, and a run of each peer with every setting that might be fastest."""
    entries = {"seqmill": ToolRun(sys.executable, "seqmill", trial)}
    variants: dict[str, tuple[str, dict[str, object]]] = {
        "Transformers, eager attention": ("transformers", {"attention": "eager"}),
        "Transformers, SDPA": ("transformers", {"attention": "sdpa"}),
        "Eole": ("eole", {"use_amp": True}),
    }
    if trial.precision == "bf16":
        variants["Eole, bf16 weights"] = "eole", {"use_amp": False}
    if trial.device == "cuda":
        variants["Transformers, compiled"] = "transformers", {"attention": "sdpa", "compile": True}
    for name, (tool, options) in variants.items():
        if peers and tool in names:
            entries[name] = ToolRun(peers, tool, replace(trial, options=options))
    return entries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, nargs=2, help="line-aligned files; else generated")
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter that has the peers")
    parser.add_argument("--tools", nargs="+", default=["transformers", "eole"], help="which peers")
    parser.add_argument("--preset", choices=PRESETS, default="tiny")
    parser.add_argument("--vocabulary", type=int, default=10_000)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["bf16", "fp32"], default="bf16")
    parser.add_argument("--batch-tokens", type=int, default=2048)
    parser.add_argument("--warm-steps", type=int, default=10)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    size = options.vocabulary
    sides = (
        corpus.encoded(options.corpus, size) if options.corpus else corpus.generated(200_000, size)
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in zip(("source", "target"), sides, strict=True):
            write_rows(Path(folder), name, rows)
        trial = Trial(
            work="train",
            folder=folder,
            vocabulary=size,
            model=PRESETS[options.preset] | {"norm": "post", "dropout": 0.1},
            device=options.device,
            precision=options.precision,
            batch=options.batch_tokens,
            warm_steps=options.warm_steps,
            steps=options.steps,
        )
        entries = _entries(trial, options.peers, options.tools)
        tflops = compare(entries, options.rounds, "tokens/s")["seqmill"]["tflops"]
    print(f"In its last round, seqmill did {tflops:.3f} TFLOP/s of model work.")


if __name__ == "__main__":
    main()
