"""Changing attributes or environment variables for the length of a `with` block."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def override_attributes(target: object, **values: object) -> Iterator[None]:
    with ExitStack() as restore:
        for name, value in values.items():
            restore.callback(setattr, target, name, getattr(target, name))
            setattr(target, name, value)
        yield


@contextmanager
def override_environment(**values: str) -> Iterator[None]:
    previous = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(previous)
