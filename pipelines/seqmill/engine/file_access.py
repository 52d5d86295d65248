"""Which files a user's function reads, and whether they still hold what it found there.

A path is kept as the function gave it. One that ends in a slash stands for a folder's listing.
"""

import ast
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
from seqmill.base.overrides import override_attributes
from seqmill.cluster import code_package
from seqmill.store import UnitMetadata, digest_of

_FOLDER = "folder"
_NOT_DATA = tuple(
    f"{each}/"
    for each in ("/dev", "/proc", "/sys", sysconfig.get_path("stdlib"), *code_package.FOLDERS)
)
# Python has no audit event for these, and `Path.exists` and its like are built on them.
_PROBES = ("stat", "lstat", "access")

# The log that notes accesses. It stays set between units, since `show` calls a tokenizer then.
_latest: "AccessLog | None" = None


@lru_cache(maxsize=4096)
def _digest(path: Path, *stamp: int) -> str:
    """A file is hashed once in each process, and again only when its stamp changes."""
    return file_digest(path)


def _state(folder: Path, name: str) -> str | None:
    """Return the digest of a file or a listing, or None if there is nothing to read."""
    path = folder / name
    with suppress(OSError, ValueError):
        if name.endswith("/"):
            names = (each.name for each in path.iterdir())
            return digest_of(sorted(n for n in names if n[0] != "." and n != "__pycache__"))
        found = path.stat()
        if S_ISREG(found.st_mode):
            return _digest(path, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        return _FOLDER if S_ISDIR(found.st_mode) else None
    return None


def _is_library(path: str) -> bool:
    return path.startswith(_NOT_DATA) or "/site-packages/" in path or "/dist-packages/" in path


@dataclass(frozen=True)
class Folders:
    """The two places that a function finds its files from."""

    code: Path
    working: Path

    def _states(self, name: str, recorded: UnitMetadata) -> list[str]:
        """Return what a file of a log holds today, perhaps in a project that has moved.

        An absolute path may have been written out in full, or built on either folder. Nothing
        tells which, so the file counts in each of these places where there is one.
        """
        places, slash = [], "/" * name.endswith("/")
        for key, now in vars(self).items():
            if Path(name).is_absolute() and recorded[key] != str(now):
                places.append((now, os.path.relpath(name, recorded[key]) + slash))
        return [state for each in (*places, (self.working, name)) if (state := _state(*each))]

    def changes(self, recorded: UnitMetadata) -> dict[str, str | None]:
        """Return the files of a log that hold something else today, and what that is."""
        changed = {}
        for name, old in recorded["files"].items():
            if set(states := self._states(name, recorded)) != {old} - {None}:
                changed[name] = states[0] if states else None
        return changed


@dataclass
class AccessLog:
    """All that some code has read since its import, since it may keep what it read."""

    folders: Folders
    modules: Collection[str]  # The user's own, and those that the job names.
    read: dict[str, str | None] = field(default_factory=dict)
    written: set[Path] = field(default_factory=set)  # What the code writes is not its input.
    is_recording: bool = False

    def as_metadata(self) -> UnitMetadata:
        files = {
            name: state
            for name, state in sorted(self.read.items())
            if state != _FOLDER and self.folders.working / name not in self.written
        }
        return {key: str(each) for key, each in vars(self.folders).items()} | {"files": files}

    def is_current(self) -> bool:
        """Within one unit the code keeps what it has read, and the next run sees any change."""
        return self.is_recording or not self.folders.changes(self.as_metadata())

    def note(self, name: str) -> None:
        if name not in self.read:
            self.read[name] = None  # Hashing the file comes back here.
            self.read[name] = _state(self.folders.working, name)

    def _is_user_code_running(self) -> bool:
        frame: FrameType | None = sys._getframe(1)
        while frame:
            code = frame.f_code
            if code is call_user_code.__code__ or frame.f_globals.get("__name__") in self.modules:
                return True
            if code is AccessLog.note.__code__:
                return False
            if code.co_name == "<module>" and _is_library(code.co_filename):
                return False  # What a library reads on import describes the machine, not the job.
            frame = frame.f_back
        return False

    def observe(self, path: object, is_write: bool = False, suffix: str = "") -> None:
        if not isinstance(path, str | bytes | os.PathLike):  # A descriptor.
            return
        name = os.fsdecode(path).rstrip("/") + suffix
        if _is_library(name) or (name in self.read and not is_write):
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
        """Run the block in the working folder, and note what the user's code reads in it."""
        global _latest
        _latest = self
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
        if _latest:
            _latest.observe(path)
        return probe(path, *arguments, **options)

    return observed


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _latest is None:
        return
    if event == "open":
        flags = arguments[2]
        is_write = flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        _latest.observe(arguments[0], bool(is_write))
    elif event == "sqlite3.connect":
        _latest.observe(arguments[0])
    elif event == "os.rename":
        _latest.observe(arguments[1], is_write=True)
    elif event in ("os.listdir", "os.scandir"):
        caller = sys._getframe(1).f_globals.get("__name__", "")
        # Importing lists every folder on sys.path, the project's own among them.
        if not caller.startswith("importlib"):
            _latest.observe("." if arguments[0] is None else arguments[0], suffix="/")


@cache
def _add_audit_hook() -> None:
    """A hook cannot be removed, so only a process that runs a user's code gets one."""
    sys.addaudithook(_audit)


def _joined_strings(node: ast.AST) -> str:
    """Return the path in "a.txt", in `HERE / "lists" / "a.txt"` or in `join(HERE, "a.txt")`."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return "/".join(filter(None, map(_joined_strings, (node.left, node.right))))
    if isinstance(node, ast.Call):
        return "/".join(filter(None, map(_joined_strings, node.args)))
    return ""


def files_named_in(source: Path, folders: Folders) -> Iterator[str]:
    """Yield the files that a module's strings name.

    A compiled library, such as SentencePiece, opens its model with no event that Python can see.
    """
    with suppress(SyntaxError, ValueError):  # Importing it will say what is wrong.
        for text in set(map(_joined_strings, ast.walk(ast.parse(source.read_bytes())))) - {""}:
            for name in (text, str(source.parent / text), str(folders.code / text)):
                # Unlike Path's, this test takes any text, however long.
                if os.path.isfile(folders.working / name) and not _is_library(name):  # noqa: PTH113
                    yield name
