"""Each run lists the units that it uses in a journal, which tells `gc` what to keep."""

import json
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from seqcore.base.errors import InputError, require_format
from seqmill.base.json_values import JsonDict
from seqmill.store import INPUTS, FolderStore, Store, StoredPath

FORMAT = 1
GC_LOCK = "gc"
_GROUP = "usage"
_JOURNAL_NAME = re.compile(r"\d{20}-\w+\.jsonl")


def _lock_name(journal: str) -> str:
    return journal.removesuffix(".jsonl").replace("/", "-")


def _line(entry: JsonDict) -> bytes:
    return f"{json.dumps(entry)}\n".encode()


@dataclass
class Journal:
    store: Store
    name: str
    is_written: bool = True  # False on a read-only store, where nothing is recorded.
    _text: bytes = b""
    _claimed: set[str] = field(default_factory=set)

    def note(self, **entry: Any) -> None:
        if not self.is_written:
            return
        self._text += _line(entry)
        with self.store.exclusive(GC_LOCK, "gc"):
            self.store.write(self.name, self._text)

    def claim_inputs(self, folders: Iterable[StoredPath]) -> None:
        """List the store's copies of these models, or of users' code, as in use."""
        self.claim(f"{INPUTS}/{each.digest}" for each in folders)

    def claim(self, names: Iterable[str]) -> None:
        """List units as in use. Do so before looking them up, so that `gc` cannot delete them."""
        if new := [name for name in dict.fromkeys(names) if name not in self._claimed]:
            self.note(uses=new)
            self._claimed.update(new)


@contextmanager
def open_journal(store: Store, job_name: str | None, is_upload: bool = False) -> Iterator[Journal]:
    """Open a journal for the block. Without a job's name, it is deleted when the block ends.

    An upload's journal always stays, to protect the files that the submitted job will need.
    """
    store.require_usable()
    name = f"{_GROUP}/{time.time_ns():020}-{uuid.uuid4().hex[:8]}.jsonl"
    if store.is_read_only:  # The command can still read, and fails at its first write.
        yield Journal(store, name, is_written=False)
        return
    try:
        with store.exclusive(_lock_name(name), "another process to check this run's journal"):
            journal = Journal(store, name)
            journal.note(format=FORMAT, job=job_name, is_upload=is_upload)
            yield journal
    finally:
        if isinstance(store, FolderStore):
            store.address(f"locks/{_lock_name(name)}").unlink(missing_ok=True)
        if job_name is None and not is_upload:
            store.remove(*name.split("/"))


@dataclass
class JournalRecord:
    """A journal as read back. Its entries set the fields of the same names."""

    name: str
    is_live: bool  # Whether its run is still going.
    job: str | None = None
    uses: set[str] = field(default_factory=set)
    has_read_sources: bool = False
    is_upload: bool = False
    is_sweep: bool = False  # A running sweep may still need any run that started after it.
    finished: list[str] = field(default_factory=list)  # The run's stages, if it ended well.
    registered: JsonDict | None = None

    @property
    def started(self) -> float:
        return int(self.name.removeprefix(f"{_GROUP}/").partition("-")[0]) / 1e9

    def forget_job(self, store: Store) -> None:
        if text := store.read(self.name):
            store.write(self.name, text + _line({"job": None}))


def read_journals(store: Store) -> list[JournalRecord]:
    """Return the store's journals, the newest first."""

    def read(key: str) -> JournalRecord | None:
        name = f"{_GROUP}/{key}"
        journal = JournalRecord(name, store.is_held(_lock_name(name)))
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

    keys = filter(_JOURNAL_NAME.fullmatch, reversed(store.keys(_GROUP)))
    return list(filter(None, store.map(read, keys)))
