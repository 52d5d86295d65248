"""Each run's journal of what it uses in the store. `gc` frees what no journal that counts names."""

import json
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from seqcore.base.errors import InputError, require_format
from seqmill.store import FolderStore, Store

FORMAT = 1
GC_LOCK = "gc"
_GROUP = "usage"
_OUR_NAME = re.compile(r"\d{20}-\w+\.jsonl")


def _lock_of(journal: str) -> str:
    return journal.removesuffix(".jsonl").replace("/", "-")


def _line(entry: dict[str, Any]) -> bytes:
    return f"{json.dumps(entry)}\n".encode()


@dataclass
class Journal:
    store: Store
    name: str
    is_written: bool = True  # A read-only store has no journal.
    _text: bytes = b""
    _claimed: set[str] = field(default_factory=set)

    def note(self, **entry: Any) -> None:
        if not self.is_written:
            return
        self._text += _line(entry)
        with self.store.exclusive(GC_LOCK, "gc"):
            self.store.write(self.name, self._text)

    def claim(self, names: Iterable[str]) -> None:
        """Claim before looking: then `gc` either sees the claim, or has already taken the unit."""
        if new := [name for name in dict.fromkeys(names) if name not in self._claimed]:
            self.note(uses=new)
            self._claimed.update(new)


@contextmanager
def open_journal(store: Store, job_name: str | None, is_upload: bool = False) -> Iterator[Journal]:
    """Keep a journal. One with no job's name counts only while its process lives.

    That of an upload outlasts it, for the sake of the submitted job.
    """
    store.require_usable()
    name = f"{_GROUP}/{time.time_ns():020}-{uuid.uuid4().hex[:8]}.jsonl"
    if store.is_read_only:  # Reading goes on, and the first write is refused.
        yield Journal(store, name, is_written=False)
        return
    try:
        with store.exclusive(_lock_of(name), "a look at this run's journal"):
            journal = Journal(store, name)
            journal.note(format=FORMAT, job=job_name, is_upload=is_upload)
            yield journal
    finally:
        if isinstance(store, FolderStore):
            store.address(f"locks/{_lock_of(name)}").unlink(missing_ok=True)
        if job_name is None and not is_upload:
            store.remove(*name.split("/"))


@dataclass
class JournalRecord:
    name: str
    is_live: bool
    job: str | None = None
    uses: set[str] = field(default_factory=set)
    has_read_sources: bool = False
    is_upload: bool = False
    is_sweep: bool = False  # While it runs, it may yet choose any run that started later.
    finished: list[str] = field(default_factory=list)  # Its stages, if the run came to its end.
    registered: dict[str, Any] | None = None

    @property
    def started(self) -> float:
        return int(self.name.removeprefix(f"{_GROUP}/").partition("-")[0]) / 1e9

    def forget_job(self, store: Store) -> None:
        if text := store.read(self.name):
            store.write(self.name, text + _line({"job": None}))


def read_journals(store: Store) -> list[JournalRecord]:
    """Return them, the newest first."""

    def read(key: str) -> JournalRecord | None:
        journal = JournalRecord(name := f"{_GROUP}/{key}", store.is_held(_lock_of(name)))
        if (text := store.read(name)) is None:
            return None
        try:
            for entry in map(json.loads, text.splitlines()):
                require_format({"format": entry.pop("format", FORMAT)}, FORMAT, store.address(name))
                journal.uses.update(entry.pop("uses", ()))
                vars(journal).update(entry)
        except (ValueError, TypeError, AttributeError):
            raise InputError(
                f"{store.address(name)} is damaged. Delete it, and run its job again before `gc`."
            ) from None
        return journal

    keys = filter(_OUR_NAME.fullmatch, reversed(store.keys(_GROUP)))
    return list(filter(None, store.each(read, keys)))
