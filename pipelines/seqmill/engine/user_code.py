"""The user's own filter or tokenizer: where to import it from, and a digest for the units' keys."""

import ast
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import invalidate_caches, metadata
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

from seqcore.base.errors import ConfigError, InputError
from seqcore.base.importing import import_function
from seqmill.base.overrides import override_attributes
from seqmill.engine.file_access import AccessLog, Folders, files_named_in
from seqmill.store import INPUTS, Output, Store, Unkeyed, describe, digest_of, sha256
from seqmill.store.bucket import local_folder
from seqmill.store.stored import DamagedError

_STORED_COPY = re.compile(rf"/{INPUTS}/([0-9a-f]{{32}})/")


@cache
def _on_this_machine(folder: str) -> Path:
    """The store's copy is named by its digest, so code that was changed there is never run."""
    here = local_folder(folder, is_kept=True).resolve()
    if kept := _STORED_COPY.search(folder):
        own = {name: each for name, each in describe(here).files.items() if name[-4:] != ".pyc"}
        if digest_of(own) != kept[1]:
            raise DamagedError(folder)
    return here


@dataclass(frozen=True)
class CodeLocation:
    """Where some code and its data are. No key holds this, so that a project can move."""

    code: str
    working: str  # The driver's working folder. The store's copy of the code stands in for it.
    named_files: tuple[str, ...] = ()

    @classmethod
    def of(cls, folder: str) -> "CodeLocation":
        return cls(folder, folder if _STORED_COPY.search(folder) else str(Path.cwd()))

    @property
    def folders(self) -> Folders:
        code = _on_this_machine(self.code)
        return Folders(code, code if self.working == self.code else Path(self.working))


@dataclass(frozen=True)
class _Import:
    """The user's code that this process holds."""

    code: "UserCode"
    accesses: AccessLog
    number: int


_active: _Import | None = None


@dataclass(frozen=True)
class UserCode:
    paths: tuple[str, ...]
    digest: str
    folder: Unkeyed  # A Location.
    local_modules: Unkeyed  # Their names, with those of the packages that they are in.

    @property
    def folders(self) -> Folders:
        location: CodeLocation = self.folder.value
        return location.folders

    def activate(self) -> int:
        """Import the functions, and return a number that changes with each new import.

        A process that outlives a job may hold an earlier version of the code, or of its data.
        """
        return self._imported().number

    @contextmanager
    def running(self) -> Iterator[AccessLog]:
        """Let the block call the functions, in their working folder. Yield what they have read."""
        with (accesses := self._imported().accesses).recording():
            yield accesses

    def _imported(self) -> _Import:
        global _active
        if not _active or _active.code != self or not _active.accesses.is_current():
            _active = self._start_import(_active)
        # Cached bytecode misses an edit that keeps a file's size and second.
        with override_attributes(sys, dont_write_bytecode=True), _active.accesses.recording():
            for path in self.paths:
                import_function(path)
        return _active

    def _start_import(self, old: _Import | None) -> _Import:
        if old:
            _unload(old)
        for name in self.local_modules.value:
            sys.modules.pop(name, None)
        sys.path.append(str(self.folders.code))  # Last, so that it hides no library.
        invalidate_caches()
        named = {path.partition(":")[0] for path in self.paths}
        accesses = AccessLog(self.folders, named | self.local_modules.value)
        for name in self.folder.value.named_files:
            accesses.note(name)
        return _Import(self, accesses, old.number + 1 if old else 1)


def _unload(old: _Import) -> None:
    """Forget each module that may hold what the code read, so that it reads that again."""
    folders, names = old.accesses.folders, set(old.code.local_modules.value)
    if read := {str(folders.working / name) for name in old.accesses.read}:
        loaded = {name: getattr(each, "__dict__", {}) for name, each in list(sys.modules.items())}
        names |= {name for name, module in loaded.items() if module.get("__file__") in read}
        names |= set(old.accesses.modules) - sys.stdlib_module_names
    for name in names:
        sys.modules.pop(name, None)
    if (folder := str(folders.code)) in sys.path[1:]:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]


def _with_packages(name: str) -> Iterator[str]:
    parts = name.split(".")
    return (".".join(parts[:count]) for count in range(1, len(parts) + 1))


def _imports(file: Path, name: str) -> Iterator[str]:
    package = name if file.name == "__init__.py" else name.rpartition(".")[0]
    with suppress(SyntaxError, ValueError, ImportError):  # Importing it will say what is wrong.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{each.name}" for each in node.names)


def _is_installed(name: str, folder: Path) -> bool:
    own = folder, _active and _active.accesses.folders.code
    others = [each for each in sys.path if Path(each).resolve() not in own]
    found = PathFinder.find_spec(name, others)
    return name in ("seqcore", "seqmill") or bool(found and found.origin)


def _local_files(modules: Sequence[str], folder: Path) -> dict[str, Path]:
    """Return the files of those modules that are in the folder, and of all there they import."""
    found: dict[str, Path] = {}
    waiting = list(modules)
    while waiting:
        for name in _with_packages(waiting.pop()):
            stem = folder.joinpath(*name.split("."))
            file = next(filter(Path.is_file, (stem / "__init__.py", Path(f"{stem}.py"))), None)
            if file and name not in found and not _is_installed(name.partition(".")[0], folder):
                found[name] = file
                waiting += _imports(file, name)
            elif file and name not in found and name in modules:
                raise InputError(f"{file} is hidden by an installed module of its name. Rename it.")
    return found


def _data_files(patterns: Sequence[str], folder: Path) -> list[Path]:
    found: set[Path] = set()
    for pattern in patterns:
        is_inside = pattern and not Path(pattern).is_absolute() and ".." not in Path(pattern).parts
        if not is_inside or not (files := set(filter(Path.is_file, folder.glob(pattern)))):
            raise ConfigError("python_files", f"has {pattern!r}, which is no file inside {folder}")
        found |= files
    return sorted(found)


def _read_files(accesses: AccessLog) -> set[Path]:
    """Return the files in the project's folders that the code is known to read.

    Hidden ones are left out, since a node that needs such a secret has its own.
    """
    found, folders = set(), accesses.folders
    for name, state in accesses.as_metadata()["files"].items():
        file = Path(os.path.normpath(folders.working / name))
        home = next(filter(file.is_relative_to, (folders.code, folders.working)), None)
        is_hidden = home and any(part.startswith(".") for part in file.relative_to(home).parts)
        if state and home and file.is_file() and not is_hidden:
            found.add(file)
    return found


def keep_code(
    paths: Sequence[str], folder: str, patterns: Sequence[str], store: Store
) -> Output | None:
    """Copy the functions' own files into the store, where every node finds them."""
    here = _on_this_machine(folder)
    local = _local_files([path.partition(":")[0] for path in paths], here)
    if not local or not (code := find_code(paths, folder, patterns)):
        return None
    files = {*local.values(), *_data_files(patterns, here)}
    with code.running() as accesses:
        unlisted = _read_files(accesses) - files
    # Sending them unasked could put a password where every user of the store can read it.
    if unlisted:
        raise ConfigError(
            "python_files",
            f"lacks {', '.join(sorted(map(str, unlisted)))}, which your code reads and other nodes "
            f"would not have. Put such files in {here} and list them, which copies them into the "
            "store. Keep a secret in a hidden file, or outside the project.",
        )
    with store.scratch() as copy:
        for file in files:
            (copy / file.relative_to(here)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy / file.relative_to(here))
        return store.keep(describe(copy))


def _locate(folder: str, sources: Collection[Path]) -> CodeLocation:
    folders = (location := CodeLocation.of(folder)).folders
    named = {name for source in sources for name in files_named_in(source, folders)}
    return replace(location, named_files=tuple(sorted(named)))


def find_code(paths: Sequence[str], folder: str, patterns: Sequence[str] = ()) -> UserCode | None:
    """Check that the functions can be imported, and take the digest of what defines them."""
    if not paths:
        return None
    modules = [path.partition(":")[0] for path in paths]
    local = _local_files(modules, here := _on_this_machine(folder))
    files = [*map(local.__getitem__, sorted(local)), *_data_files(patterns, here)]
    contents = [sha256(file.read_bytes()) for file in files]
    names = {each for name in local for each in _with_packages(name)}
    where = Unkeyed(_locate(folder, local.values())), Unkeyed(names)
    UserCode(tuple(paths), digest_of(contents), *where).activate()
    for module in modules:
        if module not in local and (file := getattr(sys.modules[module], "__file__", None)):
            packages = metadata.packages_distributions().get(module.partition(".")[0], [])
            contents += [sha256(Path(file).read_bytes()), *map(metadata.version, packages)]
    return UserCode(tuple(paths), digest_of(contents), *where)
