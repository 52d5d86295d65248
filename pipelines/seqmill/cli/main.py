"""The entry point, which turns errors and signals into a message and an exit status."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from errno import EDQUOT, ENOSPC

import psutil

from seqcore.base.errors import InputError, SeqmillError
from seqmill.base.credentials import redact
from seqmill.cli import watchdog
from seqmill.cli.arguments import parse
from seqmill.cli.dispatch import execute

# Python looks for cycles after every 700 new objects, which slows the import of large libraries.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def _fail(message: object, status: int) -> int:
    print(f"seqmill: {redact(str(message))}", file=sys.stderr)
    return status


def _kill_descendants(descendants: Sequence[psutil.Process]) -> None:
    """Kill leftover processes, since Ray's agents outlive a Ray that is stopped as it starts."""
    for each in descendants:
        with suppress(psutil.Error, OSError):
            if os.getsid(each.pid) == os.getsid(0):  # This spares the watchdog, in its own session.
                each.kill()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Without `arguments`, read sys.argv and assume that the process ends next."""
    options = parse(sys.argv[1:] if arguments is None else arguments)
    return guarded(lambda: execute(options), owns_process=arguments is None)


def guarded(command: Callable[[], int | None], owns_process: bool = True) -> int:
    """Run `command` and return its exit status, also if an error or a signal ends it."""
    received: list[int] = []
    acknowledge = watchdog.start() if owns_process else lambda: None
    if owns_process:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)

    def stop(number: int, _: object) -> None:
        received.append(number)
        acknowledge()
        if owns_process:
            atexit.register(_kill_descendants, psutil.Process().children(recursive=True))
        raise KeyboardInterrupt(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        status = _status_of(command)
    except BaseException as error:
        # A library may wrap the interrupt in an error of its own, as compiled imports do.
        if not received and not isinstance(error, KeyboardInterrupt):
            raise
        notes = getattr(error, "__notes__", []) if isinstance(error, KeyboardInterrupt) else []
        message = notes[0] if notes else "stopped. The same command goes on from here."
        status = _fail(message, 128 + (received[0] if received else signal.SIGINT))
    if owns_process:
        # From here on an interrupt has nothing to unwind, and would only print a traceback.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        if status:
            watchdog.abandon_busy_threads(status)
        gc.freeze()  # Python would otherwise take every module apart as it exits.
    return status


def _status_of(command: Callable[[], int | None]) -> int:
    try:
        status = command()
        sys.stdout.flush()
        return status or 0
    except SeqmillError as error:
        return _fail(error, 2 if isinstance(error, InputError) else 1)
    except BrokenPipeError:
        # A reader such as `head` has closed the pipe. Python's last flush must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        is_full = error.errno in (ENOSPC, EDQUOT)
        fix = " Free some space; the same command then goes on." if is_full else ""
        return _fail(f"{error}.{fix}", 1)
    return 0
