"""Runs the units of work that the store lacks, and counts what it ran and reused."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seqcore.errors import InputError
from seqmill.cluster import Cluster
from seqmill.progress import progress_bar
from seqmill.store import PENDING, Facts, FolderStore, Output, Store, Unkeyed, key_of
from seqmill.usage import Usage

Arguments = Mapping[str, Any]
Origin = Mapping[str, str | int]  # The file and first line of the chunk that a unit works on.


@dataclass(frozen=True)
class Step:
    """A kind of work. `make(folder, **arguments)` writes one unit's files and returns its facts.

    A unit's key is the hash of the name, the version and the arguments, so `make` must read
    nothing else. Raise the version whenever the same arguments come to give another output.
    """

    name: str
    version: int
    make: Callable[..., Facts | None]

    @property
    def stage(self) -> str:
        return self.name.partition(".")[0]

    def key(self, arguments: Arguments) -> str | None:
        return key_of([self.name, self.version, arguments])


@dataclass
class StageReport:
    path: Path | str
    computed: int = 0
    reused: int = 0
    seconds: float = 0.0
    # In a plan: the part of `computed` that is reused after all if its inputs come out unchanged.
    undecided: int = 0
    units: list[Facts] = field(default_factory=list)  # In a plan: each one of `computed`.


def make_unit(store: Store, step: Step, key: str, arguments: Arguments) -> Output:
    if isinstance(store, FolderStore) and not store.root.is_dir():  # On a node that came late.
        raise InputError(store.why_unseen())
    plain = {name: v.value if isinstance(v, Unkeyed) else v for name, v in arguments.items()}
    return store.publish(step.stage, key, lambda folder: step.make(folder, **plain))


class Runner:
    """With no cluster it only plans: what is missing is counted and comes back as PENDING."""

    def __init__(self, store: Store, cluster: Cluster | None, usage: Usage | None = None) -> None:
        self.store, self.cluster, self.usage = store, cluster, usage
        self.reports: dict[str, StageReport] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        report = self.reports.setdefault(name, StageReport(self.store.address(name)))
        started = time.perf_counter()
        yield
        report.seconds += time.perf_counter() - started

    def look_up(self, step: Step, key: str | None) -> Output:
        """Return the unit, or count it as one to compute and return PENDING."""
        [found] = self._find(step, [key])
        return self._count(step, key, found, {})

    def _find(self, step: Step, keys: Sequence[str | None]) -> Iterator[Output | None]:
        if self.usage and keys:
            self.usage.claim(f"{step.stage}/{key}" for key in keys if key)
        return self.store.each(lambda key: self.store.find(step.stage, key) if key else None, keys)

    def _count(self, step: Step, key: str | None, found: Output | None, origin: Origin) -> Output:
        report = self.reports[step.stage]
        if found:
            report.reused += 1
        else:
            report.computed += 1
            report.undecided += key is None
            if not self.cluster:
                report.units.append({"step": step.name, **origin, "undecided": key is None})
        return found or PENDING

    def map(
        self,
        step: Step,
        calls: Sequence[Arguments],
        origins: Sequence[Origin] = (),
        use_gpu: bool = False,
    ) -> list[Output]:
        """Return one output per call. The missing ones run as Ray tasks."""
        keys = [step.key(arguments) for arguments in calls]
        distinct = list(dict.fromkeys(keys))
        found = dict(zip(distinct, self._find(step, distinct), strict=True))
        outputs: dict[str | None, Output] = {}
        missing: dict[str, Arguments] = {}
        for index, (key, arguments) in enumerate(zip(keys, calls, strict=True)):
            if key and key in outputs:
                self.reports[step.stage].reused += 1
                continue
            outputs[key] = self._count(step, key, found[key], origins[index] if origins else {})
            if key and outputs[key] is PENDING:
                missing[key] = arguments
        if missing and self.cluster:
            tasks = [(self.store, step, key, arguments) for key, arguments in missing.items()]
            finished = self.cluster.map(make_unit, tasks, step.stage, use_gpu)
            with progress_bar(step.name, len(tasks)) as bar:
                for done, (index, output) in enumerate(finished, start=1):
                    outputs[tasks[index][2]] = output
                    bar.show(done)
        return [outputs[key] for key in keys]

    def one(self, step: Step, **arguments: Any) -> Output:
        return self.map(step, [arguments])[0]

    def here(self, step: Step, **arguments: Any) -> Output:
        """Run a unit in this process, for work too small to start Ray for."""
        key = step.key(arguments)
        output = self.look_up(step, key)
        if key and self.cluster and output is PENDING:
            return make_unit(self.store, step, key, arguments)
        return output
