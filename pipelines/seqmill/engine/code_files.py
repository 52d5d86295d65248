"""Finding the files that make up a user's code, by reading its source without running it."""

import ast
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

from seqcore.base.errors import ConfigError, InputError
from seqmill.engine.file_access import CodeFolders, is_library


def with_packages(name: str) -> Iterator[str]:
    """Yield "a", "a.b" and "a.b.c" for the module "a.b.c"."""
    parts = name.split(".")
    return (".".join(parts[:count]) for count in range(1, len(parts) + 1))


def _imports(file: Path, name: str) -> Iterator[str]:
    package = name if file.name == "__init__.py" else name.rpartition(".")[0]
    with suppress(SyntaxError, ValueError, ImportError):  # The import will report the fault.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{each.name}" for each in node.names)


def _is_installed(name: str, user_folders: Collection[Path]) -> bool:
    search_path = [entry for entry in sys.path if Path(entry).resolve() not in user_folders]
    spec = PathFinder.find_spec(name, search_path)
    return name in ("seqcore", "seqmill") or bool(spec and spec.origin)


def local_modules(modules: Sequence[str], folder: Path, in_use: Path | None) -> dict[str, Path]:
    """Return the file of each module in `folder` that is among `modules` or that these import.

    `in_use` is the folder of user code that was imported earlier. It is on `sys.path`, but its
    modules do not count as installed.
    """
    files: dict[str, Path] = {}
    waiting = list(modules)
    while waiting:
        for name in with_packages(waiting.pop()):
            stem = folder.joinpath(*name.split("."))
            file = next(filter(Path.is_file, (stem / "__init__.py", Path(f"{stem}.py"))), None)
            if not file or name in files:
                continue
            if not _is_installed(name.partition(".")[0], {folder, in_use or folder}):
                files[name] = file
                waiting += _imports(file, name)
            elif name in modules:
                raise InputError(f"{file} is hidden by an installed module of its name. Rename it.")
    return files


def data_files(patterns: Sequence[str], folder: Path) -> list[Path]:
    matches: set[Path] = set()
    for pattern in patterns:
        is_inside = pattern and not Path(pattern).is_absolute() and ".." not in Path(pattern).parts
        if not is_inside or not (files := set(filter(Path.is_file, folder.glob(pattern)))):
            raise ConfigError("python_files", f"has {pattern!r}, which is no file inside {folder}")
        matches |= files
    return sorted(matches)


def _joined_strings(node: ast.AST) -> str:
    """Return the path in "a.txt", in `HERE / "lists" / "a.txt"` or in `join(HERE, "a.txt")`."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return "/".join(filter(None, map(_joined_strings, (node.left, node.right))))
    if isinstance(node, ast.Call):
        return "/".join(filter(None, map(_joined_strings, node.args)))
    return ""


def files_named_in(source: Path, folders: CodeFolders) -> Iterator[str]:
    """Yield the existing files that the strings in a module's source name.

    The access log misses these if a compiled library, such as SentencePiece, opens them.
    """
    with suppress(SyntaxError, ValueError):  # The import will report the fault.
        for text in set(map(_joined_strings, ast.walk(ast.parse(source.read_bytes())))) - {""}:
            for name in (text, str(source.parent / text), str(folders.code / text)):
                # `Path.is_file` would raise on a string that is too long for a path.
                if os.path.isfile(folders.working / name) and not is_library(name):  # noqa: PTH113
                    yield name
