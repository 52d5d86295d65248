"""A user's own function, named as module:function."""

import pkgutil
from collections.abc import Callable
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
