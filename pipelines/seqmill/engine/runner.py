"""Runs the units of work that the store lacks, and counts what it ran and reused."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, is_dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from seqcore.base.errors import InputError, SeqmillError
from seqmill.base.json_values import JsonDict
from seqmill.base.progress import TaskBar, showing, working
from seqmill.cluster import Cluster
from seqmill.cluster.tasks import KeptDyingError
from seqmill.engine.user_code import UserCode
from seqmill.store import (
    PENDING,
    FolderStore,
    Store,
    StoredFolder,
    StoredPath,
    UnitMetadata,
    Unkeyed,
    digest_if_known,
    digest_of,
)
from seqmill.store.journal import Journal

Arguments = Mapping[str, Any]
Origin = Mapping[str, str | int]  # The file and first line of the chunk that a unit works on.

_FILES_READ = "files_read"  # In the metadata of a unit that ran a user's code.


def _user_code_in(values: Iterable[object]) -> UserCode | None:
    """Return the user's code among a call's arguments or their fields. A call has at most one."""
    for value in values:
        if isinstance(value, UserCode):
            return value
        has_fields = is_dataclass(value) and not isinstance(value, StoredPath | Unkeyed)
        if has_fields and (code := _user_code_in(vars(value).values())):
            return code
    return None


@dataclass(frozen=True)
class Setup:
    """How a step loads its model. `load` gets those of a call's arguments that are named here."""

    load: Callable[..., Any]
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Step:
    """A kind of work. `make(folder, **arguments)` writes a unit's files and returns its metadata.

    A unit's key is the hash of the name, the version and the arguments, so `make` must read
    nothing else. Raise the version whenever a change gives the same arguments another output.
    Only a user's function may read other files, and the unit then records which ones it read.

    A step with a `setup` runs on actors. Each loads the model once, and calls
    `make(folder, model, **other_arguments)` for one unit after another.
    """

    name: str
    version: int
    make: Callable[..., UnitMetadata | None]
    setup: Setup | None = None

    @property
    def stage(self) -> str:
        return self.name.partition(".")[0]

    def key(self, arguments: Arguments) -> str | None:
        parts = [self.name, self.version, arguments]
        return digest_if_known(
            [*parts, _FILES_READ] if _user_code_in(arguments.values()) else parts
        )


@dataclass
class StageReport:
    path: Path | str
    computed: int = 0
    reused: int = 0
    seconds: float = 0.0
    # In a plan: how many of `computed` have an input that is yet to be made, so may be reused.
    undecided: int = 0
    units: list[JsonDict] = field(default_factory=list)  # In a plan: the units to compute.


_models: dict[tuple[object, ...], Any] = {}  # The one model that this process has loaded.


def _loaded_model(setup: Setup, arguments: Arguments) -> Any:
    own = {name: arguments[name] for name in setup.arguments if name in arguments}
    code = _user_code_in(own.values())
    identity = setup, digest_of(own), code and code.activate()
    if identity not in _models:
        _models.clear()  # First, since two models may not fit in memory.
        _models[identity] = setup.load(**own)
    return _models[identity]


def _make(step: Step, folder: Path, arguments: Arguments) -> UnitMetadata | None:
    plain = {name: v.value if isinstance(v, Unkeyed) else v for name, v in arguments.items()}
    if not (setup := step.setup):
        return step.make(folder, **plain)
    others = {name: value for name, value in plain.items() if name not in setup.arguments}
    return step.make(folder, _loaded_model(setup, plain), **others)


def make_unit(store: Store, step: Step, key: str, arguments: Arguments) -> StoredFolder:
    # A node that joined after the nodes were checked may not see the store.
    if isinstance(store, FolderStore) and not store.root.is_dir():
        raise InputError(store.not_shared_message())
    if not (code := _user_code_in(arguments.values())):
        return store.publish(step.stage, key, lambda folder: _make(step, folder, arguments))

    files_read: UnitMetadata = {}

    def make_and_record(folder: Path) -> UnitMetadata:
        with code.running() as accesses:
            metadata = _make(step, folder, arguments) or {}
        files_read.update(accesses.as_metadata())
        return metadata | {_FILES_READ: files_read}

    output = store.publish(step.stage, key, make_and_record)
    published = output.metadata[_FILES_READ]  # Another job's, if that job published first.
    if published != files_read and (changed := code.folders.changes(published)):
        raise SeqmillError(
            f"Another job made the same unit just now, with another {min(changed)}. Run this job "
            "again."
        )
    return _without_files_read(output)


def _without_files_read(output: StoredFolder) -> StoredFolder:
    return replace(output, metadata={k: v for k, v in output.metadata.items() if k != _FILES_READ})


@contextmanager
def _naming_rows(step: Step, origins: Sequence[Origin | None]) -> Iterator[None]:
    """Say which rows a call was working on when it killed its process."""
    try:
        yield
    except KeptDyingError as error:
        if error.index is None or not (origin := origins[error.index]):
            raise
        place = f"{origin['file']}:{origin['line']}"
        raise SeqmillError(f"{place}: {step.name} failed on the rows from here. {error}") from None


class Runner:
    """Finds or computes units. With no cluster it only plans, and a missing unit is PENDING."""

    def __init__(
        self, store: Store, cluster: Cluster | None, journal: Journal | None = None
    ) -> None:
        self.store, self.cluster, self.journal = store, cluster, journal
        self.reports: dict[str, StageReport] = {}
        # For each stage, the files that a user's code has read and that have changed since.
        self.changed_files: dict[str, set[str]] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Add the block's time to the report of that stage, except that of any block inside it."""
        report = self.reports.setdefault(name, StageReport(self.store.address(name)))
        started = self._unreported_clock()
        with working(name):
            yield
        report.seconds += self._unreported_clock() - started

    def _unreported_clock(self) -> float:
        return time.perf_counter() - sum(each.seconds for each in self.reports.values())

    def look_up(self, step: Step, key: str | None) -> StoredFolder:
        """Return the unit, or count it as one to compute and return PENDING."""
        [found] = self._find(step, [key])
        return self._count(step, key, found, {})

    def _find(self, step: Step, keys: Sequence[str | None]) -> Iterator[StoredFolder | None]:
        if self.journal and keys:
            self.journal.claim(f"{step.stage}/{key}" for key in keys if key)
        return self.store.map(lambda key: self.store.find(step.stage, key) if key else None, keys)

    def _resolve(
        self, step: Step, calls: Sequence[Arguments]
    ) -> tuple[list[str | None], dict[str | None, StoredFolder | None]]:
        """Return each call's key, and the unit that the store has under each key.

        The files that a user's code reads are known only after it has run. If a stored unit's
        files have changed, the call gets a new key, from the old key and the files' new digests.
        """
        keys = [step.key(arguments) for arguments in calls]
        found: dict[str | None, StoredFolder | None] = {}
        while todo := {k: call for k, call in zip(keys, calls, strict=True) if k not in found}:
            successors: dict[str | None, str] = {}
            for key, output in zip(todo, self._find(step, list(todo)), strict=True):
                if output and (code := _user_code_in(todo[key].values())):
                    if changed := code.folders.changes(output.metadata[_FILES_READ]):
                        successors[key] = digest_of([key, changed])
                        self.changed_files.setdefault(step.stage, set()).update(changed)
                        continue
                    output = _without_files_read(output)
                found[key] = output
            keys = [successors.get(key, key) for key in keys]
        return keys, found

    def _count(
        self, step: Step, key: str | None, found: StoredFolder | None, origin: Origin
    ) -> StoredFolder:
        if (report := self.reports.get(step.stage)) is None:
            raise ValueError(
                f'The name of the step "{step.name}" must start with that of its stage.'
            )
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
        rows: Sequence[int] = (),
    ) -> list[StoredFolder]:
        """Return one output per call. The missing ones run on Ray.

        `rows` has each call's rows, or an estimate of them, for the progress bar.
        """
        keys, found = self._resolve(step, calls)
        outputs: dict[str | None, StoredFolder] = {}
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
            sizes = dict(zip(keys, rows, strict=False))
            own_sizes = [max(sizes[key], 1) for key in missing if rows]
            bar = TaskBar(step.name, len(tasks), own_sizes, "rows")
            on_actors = bool(step.setup)
            finished = self.cluster.map(make_unit, tasks, step.stage, use_gpu, on_actors, bar.show)
            bar.time_from(0)  # Ray may have started just now.
            places = dict(zip(keys, origins, strict=False))
            naming = _naming_rows(step, [places.get(key) for key in missing])
            with naming, showing(bar):
                for index, output in finished:
                    outputs[tasks[index][2]] = output
                    bar.finish(index)
        return [outputs[key] for key in keys]

    def map_groups(
        self,
        step: Step,
        groups: Sequence[Sequence[Arguments]],
        origins: Sequence[Origin] = (),
        use_gpu: bool = False,
        rows: Sequence[int] = (),
    ) -> list[list[StoredFolder]]:
        """Run the calls of all groups side by side, and return the outputs of each group.

        `rows` has each group's rows, which its calls are taken to share evenly.
        """
        by_call = [n // len(calls) for n, calls in zip(rows, groups, strict=False) for _ in calls]
        outputs = iter(self.map(step, list(chain(*groups)), origins, use_gpu, by_call))
        return [list(islice(outputs, len(calls))) for calls in groups]

    def one(self, step: Step, **arguments: Any) -> StoredFolder:
        return self.map(step, [arguments])[0]

    def here(self, step: Step, **arguments: Any) -> StoredFolder:
        """Run a unit in this process, for work too small to start Ray for."""
        [key], found = self._resolve(step, [arguments])
        output = self._count(step, key, found[key], {})
        if key and self.cluster and output is PENDING:
            return make_unit(self.store, step, key, arguments)
        return output
