"""Each run's journal of what it uses in the store. `gc` frees what no journal that counts names."""

import json
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock

from seqmill.store import Store

GC_LOCK = "gc"
_GROUP = "usage"


def _lock_file(store: Store, journal: Path) -> Path:
    return store.root / "locks" / f"{_GROUP}-{journal.stem}"


@dataclass(frozen=True)
class Usage:
    store: Store
    path: Path

    def note(self, **entry: Any) -> None:
        with self.store.exclusive(GC_LOCK, "gc"), self.path.open("a") as file:
            file.write(json.dumps(entry) + "\n")

    def claim(self, paths: Iterable[Path]) -> None:
        """Claim before looking: then `gc` either sees the claim, or has already taken the unit."""
        self.note(uses=[path.relative_to(self.store.root).as_posix() for path in paths])


@contextmanager
def recorded(store: Store, job_name: str | None) -> Iterator[Usage]:
    """Keep a journal. One with no job's name counts only while its process lives."""
    path = store.root / _GROUP / f"{time.time_ns():020}-{uuid.uuid4().hex[:8]}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(_lock_file(store, path)):
            usage = Usage(store, path)
            usage.note(job=job_name)
            yield usage
    finally:
        _lock_file(store, path).unlink(missing_ok=True)
        if job_name is None:
            path.unlink(missing_ok=True)


@dataclass
class Journal:
    path: Path
    is_live: bool
    job: str | None = None
    uses: set[str] = field(default_factory=set)
    has_read_sources: bool = False
    finished: list[str] = field(default_factory=list)  # Its stages, if the run came to its end.
    registered: dict[str, Any] | None = None

    @property
    def started(self) -> float:
        return int(self.path.name.partition("-")[0]) / 1e9


def _is_held(lock: Path) -> bool:
    if not lock.exists():
        return False
    try:
        with filelock.FileLock(lock, timeout=0):
            return False
    except filelock.Timeout:
        return True


def read_journals(store: Store) -> list[Journal]:
    """Return them, the newest first."""
    journals = []
    for path in sorted((store.root / _GROUP).glob("[0-9]" * 20 + "-*.jsonl"), reverse=True):
        journal = Journal(path, _is_held(_lock_file(store, path)))
        try:
            lines = path.read_bytes().split(b"\n")[:-1]  # A killed run's last line may be cut.
        except FileNotFoundError:
            continue
        for entry in map(json.loads, lines):
            journal.uses.update(entry.pop("uses", ()))
            vars(journal).update(entry)
        journals.append(journal)
    return journals
