"""The user's own filter or tokenizer: where to import it from, and a digest for the units' keys."""

import ast
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import invalidate_caches, metadata
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from unittest.mock import patch

from seqcore.errors import ConfigError, InputError
from seqcore.importing import import_function
from seqmill.store import INPUTS, Output, Store, Unkeyed, describe, digest_of, sha256
from seqmill.store.bucket import local_folder
from seqmill.store.stored import DamagedError

_active: "UserCode | None" = None


@cache
def _on_this_machine(folder: str) -> Path:
    """The store's copy is named by its digest, so code that was changed there is never run."""
    here = local_folder(folder, is_kept=True).resolve()
    if kept := re.search(rf"/{INPUTS}/([0-9a-f]{{32}})/", folder):
        own = {name: each for name, each in describe(here).files.items() if name[-4:] != ".pyc"}
        if digest_of(own) != kept[1]:
            raise DamagedError(folder)
    return here


@dataclass(frozen=True)
class UserCode:
    paths: tuple[str, ...]
    digest: str
    folder: Unkeyed
    local_modules: Unkeyed  # Their names, with those of the packages that they are in.

    def activate(self) -> None:
        """Import the functions. A process that outlives a job may hold an earlier version."""
        global _active
        if _active == self:
            return
        for name in (*self.local_modules.value, *(_active or self).local_modules.value):
            sys.modules.pop(name, None)
        if _active and (old := str(_on_this_machine(_active.folder.value))) in sys.path[1:]:
            del sys.path[len(sys.path) - 1 - sys.path[::-1].index(old)]
        sys.path.append(str(_on_this_machine(self.folder.value)))  # Last: it hides no library.
        _active = self
        invalidate_caches()
        # Cached bytecode misses an edit that keeps a file's size and second.
        with patch.object(sys, "dont_write_bytecode", True):
            for path in self.paths:
                import_function(path)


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
    own = folder, _active and _on_this_machine(_active.folder.value)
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


def keep_code(
    paths: Sequence[str], folder: str, patterns: Sequence[str], store: Store
) -> Output | None:
    """Copy the functions' own files into the store, where every node finds them."""
    here = _on_this_machine(folder)
    if not (local := _local_files([path.partition(":")[0] for path in paths], here)):
        return None
    with store.scratch() as copy:
        for file in (*local.values(), *_data_files(patterns, here)):
            (copy / file.relative_to(here)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy / file.relative_to(here))
        return store.keep(describe(copy))


def find_code(paths: Sequence[str], folder: str, patterns: Sequence[str] = ()) -> UserCode | None:
    """Check that the functions can be imported, and take the digest of what defines them."""
    if not paths:
        return None
    modules = [path.partition(":")[0] for path in paths]
    local = _local_files(modules, here := _on_this_machine(folder))
    files = [*map(local.__getitem__, sorted(local)), *_data_files(patterns, here)]
    contents = [sha256(file.read_bytes()) for file in files]
    where = Unkeyed(folder), Unkeyed({each for name in local for each in _with_packages(name)})
    UserCode(tuple(paths), digest_of(contents), *where).activate()
    for module in modules:
        if module not in local and (file := getattr(sys.modules[module], "__file__", None)):
            packages = metadata.packages_distributions().get(module.partition(".")[0], [])
            contents += [sha256(Path(file).read_bytes()), *map(metadata.version, packages)]
    return UserCode(tuple(paths), digest_of(contents), *where)
