"""Counts what each task of a job, and its driver, would ask of a store on S3 with a cold cache.

The units are really kept in a folder. Their paths are those of a bucket, so no file can be read
without fetching it, and a task's arguments are as large as on S3.
"""

import pickle
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path, PosixPath
from threading import Lock
from unittest.mock import patch

from in_process import run_task, tasks_in_process
from seqmill.engine.runner import Step
from seqmill.store import FolderStore, references
from seqmill.store.bucket import BucketPath


class Account:
    """The costs of one task, or of the driver."""

    def __init__(self):
        self.costs = Counter()
        self._cached = set()
        self._lock = Lock()  # Files are fetched in threads.

    def add(self, **costs):
        with self._lock:
            self.costs.update(costs)

    def fetch(self, address, size):
        with self._lock:
            if address not in self._cached:
                self._cached.add(address)
                self.costs.update(requests=1, files=1, fetched_bytes=size)


class Costs:
    current = None  # The account that the store charges.

    def __init__(self):
        self.driver = Account()
        self.tasks = defaultdict(list)  # By step, a Counter for each task.
        self.key_bytes = Counter()  # By step, the bytes that the driver hashed to find its units.

    def total(self, step):
        own = Counter(tasks=len(self.tasks[step]), key_bytes=self.key_bytes[step])
        return sum(self.tasks[step], own)

    def largest(self, step):
        return Counter({cost: max(e[cost] for e in self.tasks[step]) for cost in self._of(step)})

    def _of(self, step):
        return set().union(*self.tasks[step])


class _UnitPath(BucketPath):
    def fetch(self):
        for name, each in self.files.items():
            if not self.inner or f"{name}/".startswith(f"{self.inner}/"):
                Costs.current.fetch(f"{self.unit}/{name}", each["size"])
        return Path(self.unit, self.inner)


class _BlobPath(PosixPath):
    """A blob is read by its address, which must be a `Path` unless it is really on S3."""

    def read_bytes(self):
        data = super().read_bytes()
        Costs.current.fetch(str(self), len(data))
        return data


def _as_request(method):
    def counted(*arguments):
        Costs.current.add(requests=1)
        return method(*arguments)

    return counted


class _CountingStore(FolderStore):
    read, write, has, keys, sizes = (
        _as_request(getattr(FolderStore, name))
        for name in ("read", "write", "has", "keys", "sizes")
    )

    def _locate(self, name, manifest=None):
        path = self.root / name
        return _UnitPath(str(path), files=manifest["files"]) if manifest else _BlobPath(path)

    def _stamp(self, name, manifest):
        return None

    def _is_unaltered(self, name, manifest):
        return True

    def _commit(self, attempt, group, key, manifest):
        Costs.current.add(requests=len(manifest["files"]) + 1)
        return super()._commit(attempt, group, key, manifest)


@contextmanager
def counting_costs(fan_in):
    """Yield the `Costs` of the commands that the block runs. Their tasks run in this process."""
    costs, key, sha256 = Costs(), Step.key, references.sha256
    keyed_step = None

    def run_counted(function, call):
        Costs.current = account = Account()
        try:
            result = run_task(function, call)
        finally:
            Costs.current = costs.driver
        account.add(argument_bytes=len(pickle.dumps(call)), result_bytes=len(pickle.dumps(result)))
        name = next((each.name for each in call if isinstance(each, Step)), function.__name__)
        costs.tasks[name].append(account.costs)
        return result

    def counted_key(step, arguments):
        nonlocal keyed_step
        keyed_step = step.name
        try:
            return key(step, arguments)
        finally:
            keyed_step = None

    def counted_sha256(data):
        if keyed_step:
            costs.key_bytes[keyed_step] += len(data)
        return sha256(data)

    with (
        tasks_in_process(fan_in, run_counted),
        patch.object(FolderStore, "at", _CountingStore.at),
        patch.object(Costs, "current", costs.driver),
        patch.object(Step, "key", counted_key),
        patch.object(references, "sha256", counted_sha256),
    ):
        yield costs
