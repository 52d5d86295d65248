"""Kills or interrupts a small job at seeded random moments, and checks the result of its rerun.

Each trial uses a new store. Its job is hit several times, in the order of the stages, and is
restarted whenever it ends. After a last, undisturbed run, the store must have the weights and loss
curve of an unbroken run, one finished MLflow run, and one registered version that loads.

Each trial prints a JSON line, and `--add-up FILE...` summarises the lines of separate runs.
"""

import argparse
import json
import os
import signal
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.faults.attempt import cancelled
from benchmarks.faults.plan import STAGE_ORDER
from benchmarks.faults.trials import run_batch


def summary(trials: Iterable[dict[str, Any]]) -> str:
    trials = list(trials)
    hits = [hit for trial in trials for hit in trial["hits"]]
    failed = [trial for trial in trials if trial["problems"]]
    lines = [f"{len(hits)} faults in {len(trials)} trials, of which {len(failed)} ended wrong."]
    for key in ("victim", "signal", "stage"):
        counts = Counter(hit[key] for hit in hits)
        names = STAGE_ORDER if key == "stage" else sorted(counts)
        lines.append(f"By {key}: {', '.join(f'{name} {counts[name]}' for name in names)}")
    lines.append(f"Processes left behind: {sum(trial['orphans'] for trial in trials)}")
    lines += (f"Trial {trial['seed']}: {each}" for trial in failed for each in trial["problems"])
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--per-trial", type=int, default=20, help="faults aimed at one store")
    parser.add_argument("--side-by-side", type=int, default=3, help="trials at a time")
    parser.add_argument("--add-up", nargs="+", type=Path, default=[], metavar="FILE")
    options = parser.parse_args()
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "RAY_ADDRESS"):
        os.environ.pop(name, None)
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # Spinning threads would starve the other trials.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: cancelled.set())
    trials = [json.loads(line) for file in options.add_up for line in file.read_text().splitlines()]
    if not options.add_up:
        settings = options.faults, options.seed, options.per_trial, options.side_by_side
        with suppress(KeyboardInterrupt):  # The trials that have ended still count.
            for trial in map(asdict, run_batch(*settings)):
                print(json.dumps(trial), flush=True)
                trials.append(trial)
    print(summary(trials), file=sys.stderr)
    sys.exit(cancelled.is_set() or any(trial["problems"] for trial in trials))


if __name__ == "__main__":
    main()
