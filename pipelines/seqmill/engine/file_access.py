"""Recording which files a user's function reads, and finding out later whether they changed.

A path is recorded as the function gave it. A trailing slash stands for a folder's listing.
"""

import os
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache, wraps
from importlib.util import source_from_cache
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from types import FrameType
from typing import Any

from seqcore.base.checksums import file_digest
from seqcore.base.importing import call_user_code
from seqmill.base.patching import override_attributes
from seqmill.cluster import code_package
from seqmill.store import UnitMetadata, digest_of

_FOLDER = "folder"
_LIBRARY_FOLDERS = tuple(
    f"{each}/"
    for each in ("/dev", "/proc", "/sys", sysconfig.get_path("stdlib"), *code_package.FOLDERS)
)
# These functions of `os` raise no audit event, and `Path.exists` and the like rely on them.
_PROBES = ("stat", "lstat", "access")

# The log in use. It stays set after a unit ends, as `show` calls a tokenizer outside any unit.
_current_log: "AccessLog | None" = None


@lru_cache(maxsize=4096)
def _digest(path: Path, *stamp: int) -> str:
    """Hash a file. `stamp` is part of the cache's key, so a changed file is hashed again."""
    return file_digest(path)


def _state(folder: Path, name: str) -> str | None:
    """Return the digest of a file or a listing, or None if there is nothing to read."""
    path = folder / name
    with suppress(OSError, ValueError):
        if name.endswith("/"):
            names = (each.name for each in path.iterdir())
            return digest_of(sorted(n for n in names if n[0] != "." and n != "__pycache__"))
        stat = path.stat()
        if S_ISREG(stat.st_mode):
            return _digest(path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        return _FOLDER if S_ISDIR(stat.st_mode) else None
    return None


def is_library(path: str) -> bool:
    return (
        path.startswith(_LIBRARY_FOLDERS) or "/site-packages/" in path or "/dist-packages/" in path
    )


@dataclass(frozen=True)
class CodeFolders:
    """The two folders that a user's function may build its paths on."""

    code: Path
    working: Path

    def _states(self, name: str, recorded: UnitMetadata) -> list[str]:
        """Return the current digests of a recorded file, in a project that may have moved.

        An absolute path may have been written out in full, or built on either folder. The record
        does not say which, so the file is looked for in all of these places.
        """
        places, slash = [], "/" if name.endswith("/") else ""
        for key, folder in vars(self).items():
            if Path(name).is_absolute() and recorded[key] != str(folder):
                places.append((folder, os.path.relpath(name, recorded[key]) + slash))
        return [state for each in (*places, (self.working, name)) if (state := _state(*each))]

    def changes(self, recorded: UnitMetadata) -> dict[str, str | None]:
        """Return the recorded files that have changed, each with its new digest or None."""
        changed = {}
        for name, old in recorded["files"].items():
            if set(states := self._states(name, recorded)) != {old} - {None}:
                changed[name] = states[0] if states else None
        return changed


@dataclass
class AccessLog:
    """Everything that a user's code has read since its import, as it may have cached any of it."""

    folders: CodeFolders
    modules: Collection[str]  # The user's own modules, and those that the job names.
    read: dict[str, str | None] = field(default_factory=dict)
    written: set[Path] = field(default_factory=set)  # These files do not count as inputs.
    is_recording: bool = False

    def as_metadata(self) -> UnitMetadata:
        files = {
            name: state
            for name, state in sorted(self.read.items())
            if state != _FOLDER and self.folders.working / name not in self.written
        }
        return {key: str(each) for key, each in vars(self.folders).items()} | {"files": files}

    def is_current(self) -> bool:
        """Return whether the files read are unchanged. While a unit runs, they count as such."""
        return self.is_recording or not self.folders.changes(self.as_metadata())

    def note(self, name: str) -> None:
        if name not in self.read:
            self.read[name] = None  # Hashing opens the file, which must not be noted again.
            self.read[name] = _state(self.folders.working, name)

    def _is_user_code_running(self) -> bool:
        frame: FrameType | None = sys._getframe(1)
        while frame:
            code = frame.f_code
            if code is call_user_code.__code__ or frame.f_globals.get("__name__") in self.modules:
                return True
            if code is AccessLog.note.__code__:
                return False
            if code.co_name == "<module>" and is_library(code.co_filename):
                return False  # What a library reads on import describes the machine, not the job.
            frame = frame.f_back
        return False

    def observe(self, path: object, is_write: bool = False, suffix: str = "") -> None:
        if not isinstance(path, str | bytes | os.PathLike):  # It is a file descriptor.
            return
        name = os.fsdecode(path).rstrip("/") + suffix
        if is_library(name) or (name in self.read and not is_write):
            return
        if not name or not self._is_user_code_running():
            return
        if name.endswith(".pyc") or "/__pycache__" in name:
            with suppress(ValueError):
                self.note(source_from_cache(name))
            return
        if not Path(name).is_absolute() and (here := Path.cwd()) != self.folders.working:
            name = f"{here / name}{suffix}"
        if is_write:
            self.written.add(self.folders.working / name)
        else:
            self.note(name)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Run the block in the working folder, and record what the user's code reads meanwhile."""
        global _current_log
        _current_log = self
        _add_audit_hook()
        with ExitStack() as stack:
            if self.folders.working.is_dir():  # Another node may lack it.
                stack.enter_context(chdir(self.folders.working))
            if not self.is_recording:
                probes = {name: _observed(getattr(os, name)) for name in _PROBES}
                stack.enter_context(override_attributes(os, **probes))
            stack.enter_context(override_attributes(self, is_recording=True))
            yield


def _observed(probe: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(probe)
    def observed(path: Any, *arguments: Any, **options: Any) -> Any:
        if _current_log:
            _current_log.observe(path)
        return probe(path, *arguments, **options)

    return observed


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _current_log is None:
        return
    if event == "open":
        flags = arguments[2]
        is_write = flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        _current_log.observe(arguments[0], bool(is_write))
    elif event == "sqlite3.connect":
        _current_log.observe(arguments[0])
    elif event == "os.rename":
        _current_log.observe(arguments[1], is_write=True)
    elif event in ("os.listdir", "os.scandir"):
        caller = sys._getframe(1).f_globals.get("__name__", "")
        # An import lists every folder on sys.path, which is no input of the user's code.
        if not caller.startswith("importlib"):
            _current_log.observe("." if arguments[0] is None else arguments[0], suffix="/")


@cache
def _add_audit_hook() -> None:
    """Install the hook on first use only, since an audit hook can never be removed."""
    sys.addaudithook(_audit)
