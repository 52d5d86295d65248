"""Importing what may not be there: a user's own function, or an optional library."""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from seqcore.errors import ConfigError, InputError


def check_import_path(key: str, path: str) -> None:
    module, _, name = path.partition(":")
    if not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        raise ConfigError(key, f'is "{path}"; write it as "module:function"')


def import_function(path: str) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(path)
    except Exception as error:  # A user's module can fail in any way.
        raise InputError(
            f"{path} cannot be imported: {type(error).__name__}: {error}. Install its module, or "
            "put it beside the job file; for a finished model, put it on PYTHONPATH."
        ) from error
    if not callable(function):
        raise InputError(f"{path} is not a function. Name something that can be called.")
    return function


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a library that only some uses need."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}. In seqmill's folder, run: pip install -c constraints.txt "
            f"'.[{extra}]'"
        ) from None
