"""Deferred imports: a user's function, an optional library, or a package's public names."""

import pkgutil
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from seqcore.base.errors import ConfigError, InputError

# The error names the libraries themselves, since pip would look for "seqmill[...]" on PyPI.
EXTRAS = {
    "ctranslate2": ("ctranslate2>=4.6.3",),
    "datasets": ("datasets>=4",),
    "server": ("mlflow[auth]", "psycopg[binary]", "psycopg2-binary"),
    "transformers": ("peft>=0.22", "sentence-transformers>=6.3", "transformers>=5.27"),
}
_DRIVER_OF_SCHEME = {
    "postgresql": "psycopg",
    "postgresql+psycopg": "psycopg",
    "postgresql+psycopg2": "psycopg2",
}


def check_import_path(key: str, path: str) -> None:
    module, _, name = path.partition(":")
    if not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        raise ConfigError(key, f'is "{path}"; write it as "module:function"')


def call_user_code(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's function. Files that are opened below this frame are tracked as its inputs."""
    return function(*arguments)


def import_function(path: str) -> Callable[..., Any]:
    try:
        function = call_user_code(pkgutil.resolve_name, path)
    except Exception as error:  # A user's module can fail in any way.
        fix = (
            "Install its module, or put it beside the job file; for a finished model, put it on "
            "PYTHONPATH."
            if isinstance(error, ModuleNotFoundError)
            else "Correct the name or the module."
        )
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{path} cannot be imported: {cause}. {fix}") from error
    if not callable(function):
        raise InputError(f"{path} is not a function. Name something that can be called.")
    return partial(call_user_code, function)


def install_command(*requirements: str) -> str:
    """Name this Python, since a bare `pip` may belong to another environment."""
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *requirements])
    # The environments that uv makes have no pip.
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements])


def _missing(extra: str, module: str | None) -> InputError:
    command = install_command(*EXTRAS[extra])
    return InputError(f"This needs {module}, of seqmill's extra `{extra}`. Run: {command}")


def import_extra(extra: str, module: str | None = None) -> ModuleType:
    """Import a library of one of seqmill's extras, by default the one that it is named after."""
    try:
        return import_module(module or extra)
    except ModuleNotFoundError as error:
        raise _missing(extra, error.name) from None


def require_extra(extra: str, module: str) -> None:
    """Check for a library that only other processes import, since importing it takes seconds."""
    if not find_spec(module):
        raise _missing(extra, module)


def require_drivers(*addresses: str) -> None:
    """Check for the driver of each address that is a PostgreSQL database's."""
    for address in addresses:
        if driver := _DRIVER_OF_SCHEME.get(address.partition("://")[0]):
            require_extra("server", driver)


def lazy_exports(
    package: str, names_by_module: Mapping[str, Sequence[str]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return a package's `__getattr__` and `__dir__`, which import each name on first use."""
    module_of = {name: module for module, names in names_by_module.items() for name in names}

    def find(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(module_of[name]), name)

    return find, lambda: list(module_of)
