"""The user's own filter or tokenizer: where to import it from, and a digest for the units' keys."""

import ast
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import invalidate_caches, metadata
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from unittest.mock import patch

from seqcore.errors import InputError
from seqcore.importing import import_function
from seqmill.store import Unkeyed, digest_of, sha256

_active: "UserCode | None" = None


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
        if _active and _active.folder.value in sys.path[1:]:
            del sys.path[len(sys.path) - 1 - sys.path[::-1].index(_active.folder.value)]
        sys.path.append(self.folder.value)  # Last, so that it hides no library.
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
    others = [each for each in sys.path if Path(each).resolve() != folder]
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


def find_code(paths: Sequence[str], folder: str) -> UserCode | None:
    """Check that the functions can be imported, and take the digest of what defines them."""
    if not paths:
        return None
    modules = [path.partition(":")[0] for path in paths]
    local = _local_files(modules, Path(folder))
    contents = [sha256(local[name].read_bytes()) for name in sorted(local)]
    where = Unkeyed(folder), Unkeyed({each for name in local for each in _with_packages(name)})
    UserCode(tuple(paths), digest_of(contents), *where).activate()
    for module in modules:
        if module not in local and (file := getattr(sys.modules[module], "__file__", None)):
            packages = metadata.packages_distributions().get(module.partition(".")[0], [])
            contents += [sha256(Path(file).read_bytes()), *map(metadata.version, packages)]
    return UserCode(tuple(paths), digest_of(contents), *where)
