"""Runs trials, each of which sends a series of faults to one job in a new store."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks.faults.attempt import SECONDS_TO_END, Attempt, pause
from benchmarks.faults.plan import PROCESS_TITLES, STAGE_ORDER, STAGE_WEIGHTS, Fault, draw_faults
from benchmarks.faults.project import new_project, outcome

_RESUMABLE_STAGES = ("data", "train", "evaluate")  # A rerun skips the finished part of these.
_LONGEST_FINISH = 0.3  # In seconds. Any later, the process is only exiting.


@dataclass
class FaultTrial:
    seed: str
    hits: list[Fault] = field(default_factory=list)  # Each with the stage that it really hit.
    problems: list[str] = field(default_factory=list)
    starts: int = 0
    orphans: int = 0  # Processes that outlived their run and had to be killed.
    seconds: float = 0


def run_unbroken(folder: Path) -> dict[str, float]:
    """Return how many seconds each stage took."""
    attempt, seconds = Attempt(folder), dict.fromkeys(STAGE_WEIGHTS, 0.0)
    try:
        while attempt.driver.poll() is None:
            stage, since = attempt.stage(), time.monotonic()
            pause()
            seconds[stage] += time.monotonic() - since
        if problems := list(attempt.end()):
            raise SystemExit(problems[0])
    finally:
        attempt.kill()
    return seconds | {"finish": min(seconds["finish"], _LONGEST_FINISH)}


def _inject(attempt: Attempt, fault: Fault, delay: float) -> str | None:
    """Wait for the fault's moment, or for its stage to pass. Return the stage that was hit."""
    due, wanted = None, STAGE_ORDER.index(fault.stage)
    deadline = time.monotonic() + SECONDS_TO_END
    while attempt.driver.poll() is None and time.monotonic() < deadline:
        if (reached := STAGE_ORDER.index(attempt.stage())) >= wanted:
            due = due or time.monotonic() + delay
            if (reached > wanted or time.monotonic() >= due) and (hit := attempt.strike(fault)):
                return hit
            if reached > wanted and fault.victim in PROCESS_TITLES:
                return None
        pause()
    return None


def run_trial(
    folder: Path, seed: str, count: int, seconds: dict[str, float], expected: dict[str, Any]
) -> FaultTrial:
    trial, started = FaultTrial(seed), time.monotonic()
    pause(0)
    attempts, done = [attempt := Attempt(folder)], dict.fromkeys(STAGE_WEIGHTS, 0.0)
    try:
        for fault in draw_faults(seed, count):
            delay = (fault.moment - done[fault.stage]) * seconds[fault.stage]
            if fault.stage in _RESUMABLE_STAGES:
                done[fault.stage] = fault.moment
            if stage := _inject(attempt, fault, delay):
                trial.hits.append(replace(fault, stage=stage))
                prefix = f"Trial {seed}, {time.monotonic() - started:.0f} s"
                print(f"{prefix}: {fault.signal} to {fault.victim} in {stage}", file=sys.stderr)
            if attempt.was_hit or attempt.driver.poll() is not None:
                trial.problems += attempt.end()
                trial.orphans += sum(each.end_orphans(wait=False) for each in attempts)
                attempts.append(attempt := Attempt(folder))
        trial.problems += attempt.end()
        trial.orphans += sum(each.end_orphans(wait=True) for each in attempts)
    finally:
        for each in attempts:
            each.kill()
    trial.starts = len(attempts)
    try:
        actual = outcome(folder)
        trial.problems += (
            f"{key}: {actual[key]}, not {value}"
            for key, value in expected.items()
            if actual[key] != value
        )
    except Exception as error:
        trial.problems.append(f"The store cannot be used: {error!r}")
    trial.seconds = round(time.monotonic() - started, 1)
    return trial


def run_batch(faults: int, seed: int, per_trial: int, side_by_side: int) -> Iterator[FaultTrial]:
    """Yield trials until `faults` faults have hit. A fault that finds no victim is replaced."""
    with tempfile.TemporaryDirectory() as parent, ThreadPoolExecutor(side_by_side) as pool:
        seconds = run_unbroken(unbroken := new_project(parent))
        expected = outcome(unbroken)
        expected |= {"runs": ["FINISHED"], "versions": [1], "logged models": ["READY"]}
        taken = ", ".join(f"{stage} {each:.1f}" for stage, each in seconds.items())
        print(f"Seconds of an unbroken run: {taken}", file=sys.stderr)
        slowdown = max(side_by_side / (os.cpu_count() or 1), 1)
        seconds, begun = {stage: slowdown * each for stage, each in seconds.items()}, 0
        while faults > 0:
            counts = [min(per_trial, left) for left in range(faults, 0, -per_trial)]
            seeds = [f"{seed}-{begun + index}" for index in range(len(counts))]
            begun += len(counts)
            running = [
                pool.submit(run_trial, new_project(parent), trial_seed, count, seconds, expected)
                for trial_seed, count in zip(seeds, counts, strict=True)
            ]
            for trial in (each.result() for each in as_completed(running)):
                faults -= len(trial.hits)
                yield trial
