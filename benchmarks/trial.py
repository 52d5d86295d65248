"""A trial is one timed run of one tool. This module starts trials and compares their rates."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import torch

from seqcore.base.ragged import Ragged

# seqmill tunes malloc for itself, so every tool gets the same settings.
_TUNED_MALLOC = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(16 << 30),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}

TrialResult = dict[str, Any]


class ToolError(Exception):
    """A tool's process has failed."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    work: str  # "train" or "decode".
    folder: str  # Holds the rows, and for decoding the weights.
    vocabulary: int
    model: dict[str, Any]
    device: str
    precision: str
    batch: int  # Tokens for training, and sentences for decoding.
    warm_steps: int = 0
    steps: int = 0
    beam: int = 5
    options: dict[str, Any] = field(default_factory=dict)

    def rows(self, side: str) -> Ragged:
        lines = (Path(self.folder) / f"{side}.txt").read_text().splitlines()
        return Ragged.from_lists([list(map(int, line.split())) for line in lines])

    def clock(self) -> float:
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def tokens_per_second(self, step: Callable[[], int]) -> float:
        """`step` makes one update, and returns its real target tokens."""
        for _ in range(self.warm_steps):
            step()
        started = self.clock()
        tokens = sum(step() for _ in range(self.steps))
        return tokens / (self.clock() - started)


def write_rows(folder: Path, side: str, rows: Ragged) -> None:
    lines = (" ".join(map(str, row)) + "\n" for row in rows.to_lists())
    (folder / f"{side}.txt").write_text("".join(lines))


def serve(**works: Callable[[Trial], TrialResult]) -> None:
    """Run the trial given as JSON on the command line, and print its result."""
    trial = Trial(**json.loads(sys.argv[1]))
    print(json.dumps(works[trial.work](trial)))


@dataclass(frozen=True)
class ToolRun:
    python: str
    tool: str
    trial: Trial

    def run(self, timeout: float | None = None) -> TrialResult:
        module, trial = f"benchmarks.tools.{self.tool}", json.dumps(asdict(self.trial))
        done = subprocess.run(
            [self.python, "-m", module, trial],
            cwd=Path(__file__).parent.parent,
            env=os.environ | _TUNED_MALLOC | {"HF_HUB_OFFLINE": "1"},
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        if done.returncode:
            raise ToolError(f"{module} failed:\n{done.stderr[-3000:]}")
        result: TrialResult = json.loads(done.stdout.splitlines()[-1])
        return result


def compare(entries: Mapping[str, ToolRun], rounds: int, unit: str) -> dict[str, TrialResult]:
    """Run the entries in turns, print their rates against the first's, and return the results."""
    runs: dict[str, list[TrialResult]] = {name: [] for name in entries}
    for _ in range(rounds):
        for name, entry in entries.items():
            runs[name].append(entry.run())
    rates = {name: [result["rate"] for result in each] for name, each in runs.items()}
    ours = median(next(iter(rates.values())))
    print(f"{'':36}{unit:>12}{'range':>20}{'seqmill is':>12}")
    for name, each in rates.items():
        spread = f"{min(each):,.0f} to {max(each):,.0f}"
        print(f"{name:36}{median(each):12,.0f}{spread:>20}{ours / median(each):11.2f}x", flush=True)
    return {name: each[-1] | {"rate": median(rates[name])} for name, each in runs.items()}
