"""Kills or interrupts a small job at seeded random moments, and checks what its rerun gives.

A trial is one new store. Its job is hit several times, in the order of its stages, and is started
again whenever it has ended. After a last, undisturbed run, the store must have the weights and the
loss curve of an unbroken run, one finished MLflow run, and one version whose model loads.

Each trial is a JSON line on stdout, so batches can run apart: `--add-up FILE...` sums them.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from threading import Event, Lock
from typing import Any

import psutil

from seqcore.base.checksums import file_digest
from seqcore.inference.model_folder import WEIGHTS_FILE
from seqmill.cluster.training import MOST_RESTARTS
from seqmill.store import open_store
from seqmill.tracking.client import existing_tracker
from seqmill.tracking.model_folders import model_folder
from seqmill.workflows.models import load_model

JOB = """
name = "faults"
languages = ["en", "fr"]
data = { train = [{ path = "pairs.tsv" }], holdout = 4, chunk_lines = 40, partitions = 2 }
tokenizer = { kind = "word" }
model = { layers = 1, dim = 16, heads = 2 }
decode = { beam = 1 }
gate = { set = "valid" }

[train]
steps = 120
batch_tokens = 64
checkpoint_every = 15
log_every = 5
precision = "fp32"
"""
CORPUS = "".join(f"word{i % 7} number {i}\tmot{i % 5} nombre {i}\n" for i in range(120))

# The stages in their order, each with the share of faults that are aimed at it. Most of them are
# short, so a moment drawn evenly from the whole job would nearly always find it importing.
STAGES = {
    "start": 2,  # Until the first unit of work is looked for.
    "ray": 1,  # Until one is done.
    "data": 3,
    "database": 3,  # While MLflow's tables are made.
    "open run": 2,
    "start workers": 1,
    "train": 2,
    "evaluate": 2,  # With the logging of its results.
    "register": 5,
    "finish": 2,  # From the version's creation on: the gate, and closing the run.
}
_ORDER = list(STAGES)
_DATA_GROUPS = ("clean", "filter", "vocab", "encode", "ngram")
_RESUMED = ("data", "train", "evaluate")  # A rerun does only the rest of these.
_LONGEST_FINISH = 0.3  # After that the process is only exiting.
# How a Ray process's title begins while it runs a task, or trains.
_TITLES = {"task": "ray::_in_task", "worker": "ray::RayTrainWorker"}
_VICTIMS = {
    "data": ["driver", "all", "task", "task", "task"],
    "start workers": ["driver", "all", "worker"],
    "train": ["driver", "all", "worker", "worker"],
    "evaluate": ["driver", "all", "task", "task"],
}
_POLL_SECONDS = 0.02
_SECONDS_TO_END = 600
_SECONDS_FOR_ORPHANS = 10
_cancelled = Event()
_inspecting = Lock()  # MLflow's client keeps state in its modules.


def _pause(seconds: float = _POLL_SECONDS) -> None:
    """Once the benchmark is interrupted, this unwinds each trial, which ends its processes."""
    if _cancelled.wait(seconds):
        raise KeyboardInterrupt


def _cancel(*_: object) -> None:
    _cancelled.set()


@dataclass(frozen=True)
class Fault:
    stage: str
    victim: str  # "all" is the driver's process group, which is what a terminal's Ctrl-C reaches.
    signal: str
    moment: float  # The share of the stage's usual length that passes first.


@dataclass
class Trial:
    seed: str
    hits: list[Fault] = field(default_factory=list)  # Each with the stage that it really hit.
    problems: list[str] = field(default_factory=list)
    starts: int = 0
    orphans: int = 0  # Processes that outlived their run, and that this had to end.
    seconds: float = 0


class Attempt:
    """One `seqmill run`, in a session of its own, by which all its processes are known."""

    def __init__(self, folder: Path) -> None:
        self._store, self._log = folder / "store", folder / "output.txt"
        self._earlier = set(self._store.glob("usage/*"))
        self._checkpoints = set(self._store.glob("checkpoints/*/*"))
        self._draft, self._units = self._draft_time(), self._data_units()
        self._members: list[psutil.Process] = []
        self._listed_at = self._ended_at = 0.0
        self._struck: set[int] = set()
        self._workers_struck = 0
        self._is_over = False
        self.was_hit = False  # The driver itself.
        with self._log.open("wb") as log:
            self.driver = subprocess.Popen(
                [sys.executable, "-m", "seqmill", "run", "job.toml", "--store", "store"],
                cwd=folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _draft_time(self) -> int | None:
        with suppress(FileNotFoundError):
            return (self._store / "mlflow.db.new").stat().st_mtime_ns
        return None

    def _data_units(self) -> int:
        return sum(len(list(self._store.glob(f"{group}/*"))) for group in _DATA_GROUPS)

    def stage(self) -> str:
        """Tell from this attempt's journal, which names each unit before it is looked for."""
        journal = "".join(e.read_text() for e in set(self._store.glob("usage/*")) - self._earlier)
        for mark, stage in (
            ('"registered"', "finish"),
            ('"register/', "register"),
            ('"evaluate/', "evaluate"),
        ):
            if mark in journal:
                return stage
        if '"train/' in journal:
            has_saved = set(self._store.glob("checkpoints/*/*")) - self._checkpoints
            return "train" if has_saved else "start workers"
        if self._draft_time() not in (None, self._draft):
            return "database"
        if '"checkpoints/' in journal and (self._store / "mlflow.db").exists():
            return "open run"
        if '"clean/' in journal:
            return "data" if self._data_units() > self._units else "ray"
        return "start"

    def members(self, max_age: float = 0) -> list[psutil.Process]:
        if self._is_over:
            return []
        if time.monotonic() - self._listed_at >= max_age:
            self._members, self._listed_at = [], time.monotonic()
            for pid in psutil.pids():
                with suppress(OSError, psutil.Error):
                    is_ours = os.getsid(pid) == self.driver.pid
                    if is_ours and (each := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
                        self._members.append(each)
        return self._members

    def strike(self, fault: Fault) -> str | None:
        """Return the stage that was hit, or None if there is no such victim just now.

        The victim is paused first, so that what is recorded is what it was doing.
        """
        title = _TITLES.get(fault.victim, "")

        def fits(process: psutil.Process) -> bool:
            if process.pid in self._struck:
                return False
            with suppress(psutil.Error):
                is_driver = process.pid == self.driver.pid
                words = " ".join(process.cmdline())  # A process that has ended has none.
                return words.startswith(title) if title else is_driver and bool(words)
            return False

        for victim in filter(fits, self.members(max_age=0.2 if title else 0)):
            with suppress(psutil.NoSuchProcess):
                victim.suspend()
                if stage := self.stage() if fits(victim) else None:
                    send = os.killpg if fault.victim == "all" else os.kill
                    send(victim.pid, signal.Signals[fault.signal])
                    self._struck.add(victim.pid)
                    self._workers_struck += fault.victim == "worker"
                    self.was_hit |= not title
                with suppress(psutil.NoSuchProcess):
                    victim.resume()
                return stage
        return None

    def end(self) -> Iterator[str]:
        """Wait for the driver, and yield what was wrong."""
        deadline = time.monotonic() + _SECONDS_TO_END
        while (status := self.driver.poll()) is None and time.monotonic() < deadline:
            _pause(0.05)
        if status is None:
            yield f"A run hung in {self.stage()}."
            self.kill()
        elif status and not self.was_hit and self._workers_struck <= MOST_RESTARTS:
            yield f"A run ended with status {status}: {self._log.read_text()[-1500:]}"
        self._ended_at = time.monotonic()

    def end_orphans(self, wait: bool) -> int:
        """Return how many of its processes were still there some time after the driver ended."""
        while time.monotonic() < self._ended_at + _SECONDS_FOR_ORPHANS:
            if not wait or not self.members():
                return 0
            _pause(0.2)
        left = len(self.members())
        self.kill()
        return left

    def kill(self) -> None:
        """Only once, since the session's id may later go to another process."""
        members, self._is_over = self.members(), True
        for each in members:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        self.driver.wait()


def new_project(parent: str) -> Path:
    folder = Path(tempfile.mkdtemp(dir=parent))
    (folder / "job.toml").write_text(JOB)
    (folder / "pairs.tsv").write_text(CORPUS)
    return folder


def outcome(folder: Path) -> dict[str, Any]:
    """Return all that must be the same as after an unbroken run."""
    store, address = open_store(folder / "store"), "models:/faults@champion"
    with _inspecting:
        with existing_tracker(store) as client:
            experiments = [each.experiment_id for each in client.search_experiments()]
            runs = client.search_runs(experiments)
            curve = client.get_metric_history(runs[0].info.run_id, "train.loss")
            found: dict[str, Any] = {
                "runs": [run.info.status for run in runs],
                "versions": [int(each.version) for each in client.search_model_versions()],
                "logged models": [str(e.status) for e in client.search_logged_models(experiments)],
                "curve": sorted((each.step, each.value) for each in curve),
            }
        with model_folder(address, store) as (model, _):
            found["weights"] = file_digest(model / WEIGHTS_FILE)
            found["translation"] = load_model(model).translate(["word1 number 8"])
    return found


def run_unbroken(folder: Path) -> dict[str, float]:
    """Return how many seconds each stage took."""
    attempt, seconds = Attempt(folder), dict.fromkeys(STAGES, 0.0)
    try:
        while attempt.driver.poll() is None:
            stage, since = attempt.stage(), time.monotonic()
            _pause()
            seconds[stage] += time.monotonic() - since
        if problems := list(attempt.end()):
            raise SystemExit(problems[0])
    finally:
        attempt.kill()
    return seconds | {"finish": min(seconds["finish"], _LONGEST_FINISH)}


def draw_faults(seed: str, count: int) -> list[Fault]:
    generator, faults = random.Random(seed), []
    for stage in generator.choices(_ORDER, list(STAGES.values()), k=count):
        victim = generator.choice(_VICTIMS.get(stage, ["driver", "driver", "all"]))
        # Ray starts its own processes with SIGINT blocked, so that one would not reach them.
        names = ["SIGKILL", "SIGKILL", "SIGTERM", *["SIGINT"] * (victim not in _TITLES)]
        faults.append(Fault(stage, victim, generator.choice(names), round(generator.random(), 3)))
    faults.sort(key=lambda each: (_ORDER.index(each.stage), each.moment))
    return faults


def _inject(attempt: Attempt, fault: Fault, delay: float) -> str | None:
    """Wait for the fault's moment, or for its stage to pass. Return the stage that was hit."""
    due, wanted = None, _ORDER.index(fault.stage)
    deadline = time.monotonic() + _SECONDS_TO_END
    while attempt.driver.poll() is None and time.monotonic() < deadline:
        if (reached := _ORDER.index(attempt.stage())) >= wanted:
            due = due or time.monotonic() + delay
            if (reached > wanted or time.monotonic() >= due) and (hit := attempt.strike(fault)):
                return hit
            if reached > wanted and fault.victim in _TITLES:
                return None
        _pause()
    return None


def run_trial(
    folder: Path, seed: str, count: int, seconds: dict[str, float], expected: dict[str, Any]
) -> Trial:
    trial, started = Trial(seed), time.monotonic()
    _pause(0)
    attempts, done = [attempt := Attempt(folder)], dict.fromkeys(STAGES, 0.0)
    try:
        for fault in draw_faults(seed, count):
            delay = (fault.moment - done[fault.stage]) * seconds[fault.stage]
            if fault.stage in _RESUMED:
                done[fault.stage] = fault.moment
            if stage := _inject(attempt, fault, delay):
                trial.hits.append(replace(fault, stage=stage))
                at = f"Trial {seed}, {time.monotonic() - started:.0f} s"
                print(f"{at}: {fault.signal} to {fault.victim} in {stage}", file=sys.stderr)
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
        found = outcome(folder)
        trial.problems += (
            f"{key}: {found[key]}, not {value}"
            for key, value in expected.items()
            if found[key] != value
        )
    except Exception as error:
        trial.problems.append(f"The store cannot be used: {error!r}")
    trial.seconds = round(time.monotonic() - started, 1)
    return trial


def run_batch(faults: int, seed: int, per_trial: int, side_by_side: int) -> Iterator[Trial]:
    """Yield trials until `faults` faults have hit. One that finds no victim is drawn again."""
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
                pool.submit(run_trial, new_project(parent), own, count, seconds, expected)
                for own, count in zip(seeds, counts, strict=True)
            ]
            for trial in (each.result() for each in as_completed(running)):
                faults -= len(trial.hits)
                yield trial


def summary(trials: Iterable[dict[str, Any]]) -> str:
    trials = list(trials)
    hits = [hit for trial in trials for hit in trial["hits"]]
    failed = [trial for trial in trials if trial["problems"]]
    lines = [f"{len(hits)} faults in {len(trials)} trials, of which {len(failed)} ended wrong."]
    for key in ("victim", "signal", "stage"):
        counts = Counter(hit[key] for hit in hits)
        names = _ORDER if key == "stage" else sorted(counts)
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
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # A thread that spins would starve the other trials.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _cancel)
    trials = [json.loads(line) for file in options.add_up for line in file.read_text().splitlines()]
    if not options.add_up:
        how = options.faults, options.seed, options.per_trial, options.side_by_side
        with suppress(KeyboardInterrupt):  # The trials that have ended still count.
            for trial in map(asdict, run_batch(*how)):
                print(json.dumps(trial), flush=True)
                trials.append(trial)
    print(summary(trials), file=sys.stderr)
    sys.exit(_cancelled.is_set() or any(trial["problems"] for trial in trials))


if __name__ == "__main__":
    main()
