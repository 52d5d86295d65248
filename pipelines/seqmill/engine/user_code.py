"""Importing a user's filter or tokenizer, hashing it for keys, and copying it to other nodes."""

import os
import re
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib import invalidate_caches, metadata
from pathlib import Path

from seqcore.base.errors import ConfigError
from seqcore.base.importing import import_function
from seqmill.base.patching import override_attributes
from seqmill.engine import code_files
from seqmill.engine.file_access import AccessLog, CodeFolders
from seqmill.store import INPUTS, Store, StoredFolder, Unkeyed, digest_of, hash_folder, sha256
from seqmill.store.bucket import local_folder
from seqmill.store.references import DamagedError

_STORED_COPY = re.compile(rf"/{INPUTS}/([0-9a-f]{{32}})/")


@cache
def _local_code_folder(folder: str) -> Path:
    """Return the code's folder on this machine. A copy from the store must match its digest."""
    local = local_folder(folder, is_kept=True).resolve()
    if stored := _STORED_COPY.search(folder):
        files = hash_folder(local).files
        if digest_of({k: v for k, v in files.items() if not k.endswith(".pyc")}) != stored[1]:
            raise DamagedError(folder)
    return local


@dataclass(frozen=True)
class CodeLocation:
    """Where a user's code and data are. It is in no key, so that a project can move."""

    code: str
    working: str  # The driver's working folder or, for code in the store, the code's folder.
    named_files: tuple[str, ...] = ()

    @property
    def folders(self) -> CodeFolders:
        code = _local_code_folder(self.code)
        return CodeFolders(code, code if self.working == self.code else Path(self.working))


@dataclass(frozen=True)
class _LoadedCode:
    """The user's code that this process has imported, and what that code has read."""

    code: "UserCode"
    accesses: AccessLog
    generation: int


_loaded: _LoadedCode | None = None


@dataclass(frozen=True)
class UserCode:
    paths: tuple[str, ...]  # Each function, as "module:name".
    digest: str
    folder: Unkeyed  # Its CodeLocation.
    local_modules: Unkeyed  # The names of the user's own modules, and of their parent packages.

    @property
    def folders(self) -> CodeFolders:
        location: CodeLocation = self.folder.value
        return location.folders

    def activate(self) -> int:
        """Import the functions, and return a number that changes whenever they are reloaded.

        They are reloaded if this process holds an earlier version of the code or of its data.
        """
        return self._load().generation

    @contextmanager
    def running(self) -> Iterator[AccessLog]:
        """Run the block in the functions' working folder, and yield the log of their reads."""
        with (accesses := self._load().accesses).recording():
            yield accesses

    def _load(self) -> _LoadedCode:
        global _loaded
        if not _loaded or _loaded.code != self or not _loaded.accesses.is_current():
            _loaded = self._reset_imports(_loaded)
        # Cached bytecode would hide an edit that keeps a file's size, within the same second.
        with override_attributes(sys, dont_write_bytecode=True), _loaded.accesses.recording():
            for path in self.paths:
                import_function(path)
        return _loaded

    def _reset_imports(self, old: _LoadedCode | None) -> _LoadedCode:
        if old:
            _unload(old)
        for name in self.local_modules.value:
            sys.modules.pop(name, None)
        sys.path.append(str(self.folders.code))  # At the end, so that it hides no library.
        invalidate_caches()
        named = {path.partition(":")[0] for path in self.paths}
        accesses = AccessLog(self.folders, named | self.local_modules.value)
        for name in self.folder.value.named_files:
            accesses.note(name)
        return _LoadedCode(self, accesses, old.generation + 1 if old else 1)


def _unload(old: _LoadedCode) -> None:
    """Drop every module that may have cached what the code read, so that it is read again."""
    folders, names = old.accesses.folders, set(old.code.local_modules.value)
    if read := {str(folders.working / name) for name in old.accesses.read}:
        loaded = {name: getattr(each, "__dict__", {}) for name, each in list(sys.modules.items())}
        names |= {name for name, module in loaded.items() if module.get("__file__") in read}
        names |= set(old.accesses.modules) - sys.stdlib_module_names
    for name in names:
        sys.modules.pop(name, None)
    if (folder := str(folders.code)) in sys.path[1:]:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]


def _read_files(accesses: AccessLog) -> set[Path]:
    """Return the files in the project's folders that the code is known to read.

    Hidden files are left out. They are taken to be secrets, of which each node has its own.
    """
    files, folders = set(), accesses.folders
    for name, state in accesses.as_metadata()["files"].items():
        file = Path(os.path.normpath(folders.working / name))
        root = next(filter(file.is_relative_to, (folders.code, folders.working)), None)
        is_hidden = root and any(part.startswith(".") for part in file.relative_to(root).parts)
        if state and root and file.is_file() and not is_hidden:
            files.add(file)
    return files


def copy_code_to_store(
    paths: Sequence[str], folder: str, patterns: Sequence[str], store: Store
) -> StoredFolder | None:
    """Copy the user's modules and listed files into the store, where every node finds them."""
    root = _local_code_folder(folder)
    local = _local_modules(paths, root)
    if not local or not (code := find_code(paths, folder, patterns)):
        return None
    files = {*local.values(), *code_files.data_files(patterns, root)}
    with code.running() as accesses:
        unlisted = _read_files(accesses) - files
    # Copying unlisted files could put a password where every user of the store can read it.
    if unlisted:
        raise ConfigError(
            "python_files",
            f"lacks {', '.join(sorted(map(str, unlisted)))}, which your code reads and other nodes "
            f"would not have. Put such files in {root} and list them, which copies them into the "
            "store. Keep a secret in a hidden file, or outside the project.",
        )
    with store.scratch() as copy:
        for file in files:
            (copy / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy / file.relative_to(root))
        return store.keep(hash_folder(copy))


def _locate(folder: str, sources: Collection[Path]) -> CodeLocation:
    location = CodeLocation(folder, folder if _STORED_COPY.search(folder) else str(Path.cwd()))
    named = {name for file in sources for name in code_files.files_named_in(file, location.folders)}
    return replace(location, named_files=tuple(sorted(named)))


def _local_modules(paths: Sequence[str], folder: Path) -> dict[str, Path]:
    in_use = _loaded.accesses.folders.code if _loaded else None
    return code_files.local_modules([path.partition(":")[0] for path in paths], folder, in_use)


def find_code(paths: Sequence[str], folder: str, patterns: Sequence[str] = ()) -> UserCode | None:
    """Import the functions to check them, and hash the files and packages that define them."""
    if not paths:
        return None
    root = _local_code_folder(folder)
    local = _local_modules(paths, root)
    files = [*(local[name] for name in sorted(local)), *code_files.data_files(patterns, root)]
    contents = [sha256(file.read_bytes()) for file in files]
    names = {each for name in local for each in code_files.with_packages(name)}
    unkeyed = Unkeyed(_locate(folder, local.values())), Unkeyed(names)
    UserCode(tuple(paths), digest_of(contents), *unkeyed).activate()
    for module in (path.partition(":")[0] for path in paths):
        if module not in local and (file := getattr(sys.modules[module], "__file__", None)):
            packages = metadata.packages_distributions().get(module.partition(".")[0], [])
            contents += [sha256(Path(file).read_bytes()), *map(metadata.version, packages)]
    return UserCode(tuple(paths), digest_of(contents), *unkeyed)
