"""Measures Transformer-base and big, beside Transformers if it is installed."""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from benchmarks import corpus
from benchmarks.trial import ToolError, ToolRun, Trial, TrialResult, write_rows
from seqcore.models.config import PRESETS

_UTILISATION_TARGETS, _RATIO_TARGET = {"base": 0.30, "big": 0.45}, 1.5
_PEERS: dict[str, dict[str, object]] = {
    "Transformers": {"attention": "sdpa"},
    "Transformers, compiled": {"attention": "sdpa", "compile": True},
}


def _run(name: str, tool: str, trial: Trial, deadline: float) -> TrialResult | None:
    try:
        return ToolRun(sys.executable, tool, trial).run(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        print(f"{name}: not measured, as time ran out. A second run reuses what was compiled.")
    except ToolError as error:
        print(f"{name}: {error}")
    return None


def measure(device: str, precision: str, tokens: int, steps: int, deadline: float) -> bool:
    """Print the speeds, the slowest tool to start last. Return whether seqmill's were measured."""
    with tempfile.TemporaryDirectory() as folder:
        vocabulary = 32_768
        for side, rows in zip(
            ("source", "target"), corpus.generated(100_000, vocabulary), strict=True
        ):
            write_rows(Path(folder), side, rows)
        trials = {
            preset: Trial(
                work="train",
                folder=folder,
                vocabulary=vocabulary,
                model=PRESETS[preset] | {"norm": "post", "dropout": 0.1},
                device=device,
                precision=precision,
                batch=tokens,
                warm_steps=steps,
                steps=steps,
            )
            for preset in _UTILISATION_TARGETS
        }
        rates = {}
        for preset, trial in trials.items():
            if result := _run(name := f"{preset}, seqmill", "seqmill", trial, deadline):
                rates[preset], share = result["rate"], result["utilisation"]
                of_peak = f"{share:.0%} of the peak" if share else "an unknown peak"
                print(
                    f"{name}: {result['rate']:,.0f} tokens/s, {result['tflops']:.3g} TFLOP/s, "
                    f"{of_peak} (the target on an H100 is {_UTILISATION_TARGETS[preset]:.0%}), "
                    f"{result['peak_memory_gb']:.1f} GB",
                    *result["warnings"],
                    sep="\n  ",
                )
        if not (has_peer := find_spec("transformers")):
            print("Transformers is not installed, so there is nothing to compare with.")
        for peer, options in _PEERS.items() if has_peer else ():
            target = f" (the target is {_RATIO_TARGET})" if "compile" in options else ""
            for preset, rate in rates.items():
                name, trial = f"{preset}, {peer}", replace(trials[preset], options=options)
                if result := _run(name, "transformers", trial, deadline):
                    ratio = f"seqmill is {rate / result['rate']:.2f} times as fast{target}"
                    print(f"{name}: {result['rate']:,.0f} tokens/s; {ratio}")
    return len(rates) == len(trials)
