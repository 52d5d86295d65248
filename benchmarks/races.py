"""Times seqmill and its peers in turn, for several rounds, and reports the medians."""

import argparse
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median

from benchmarks.processes import Measurement

Entrant = Callable[[], Measurement]


def add_race_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", metavar="PYTHON", default=sys.executable, help="has the peers")


def _remove_all_but(folder: Path, kept: set[Path]) -> None:
    for path in set(folder.iterdir()) - kept:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def race(
    folder: Path, rounds: int, ours: Entrant, peers: Mapping[str, Entrant]
) -> dict[str, Measurement]:
    """Print each one's seconds, and return its last measurement. Ours is under "seqmill".

    Every round starts with only the files that the folder has now. The last one's files stay.
    """
    inputs, entrants = set(folder.iterdir()), {**peers, "seqmill": ours}
    runs: dict[str, list[Measurement]] = {name: [] for name in entrants}
    for _ in range(rounds):
        _remove_all_but(folder, inputs)
        for name, run in entrants.items():
            runs[name].append(run())
    seconds = {name: [each.seconds for each in measured] for name, measured in runs.items()}
    for name, times in seconds.items():
        line = f"{name:32}{median(times):7.1f} s ({min(times):.1f} to {max(times):.1f})"
        ratio = median(times) / median(seconds["seqmill"])
        print(
            f"{line}: seqmill is {ratio:.2f} times as fast" if name in peers else line, flush=True
        )
    return {name: measured[-1] for name, measured in runs.items()}


def print_costs(run: Measurement) -> None:
    stages = run.result["stages"].items()
    print("Seconds:", {name: round(stage["seconds"], 1) for name, stage in stages})
    print("Peak MB:", {kind: round(peak) for kind, peak in run.megabytes.items()})
