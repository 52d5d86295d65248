"""Lets a long call say how much it has done, without knowing who shows that or where."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# It takes the rows or bytes that were finished since its last call. Any thread may call it.
Listener = Callable[[int], None]

_listener: ContextVar[Listener] = ContextVar("listener", default=lambda amount: None)


def current_listener() -> Listener:
    """Call this in the thread that was given the work, since other threads do not inherit it."""
    return _listener.get()


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
