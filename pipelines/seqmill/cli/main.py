"""The entry point. Heavy imports wait for a command, so that --help is quick."""

import atexit
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from errno import EDQUOT, ENOSPC
from importlib import import_module

import psutil

from seqcore.base.errors import InputError, SeqmillError
from seqmill.base.credentials import redact
from seqmill.cli import watchdog
from seqmill.cli.parser import parse


def _fail(message: object, status: int) -> int:
    print(f"seqmill: {redact(str(message))}", file=sys.stderr)
    return status


def _end(descendants: Sequence[psutil.Process]) -> None:
    """Ray's agents would outlive a Ray that is stopped while it starts."""
    for each in descendants:
        with suppress(psutil.Error, OSError):
            if os.getsid(each.pid) == os.getsid(0):  # The watchdog has its own session, and stays.
                each.kill()


def main(arguments: Sequence[str] | None = None) -> int:
    """Without arguments, this is the program itself, and the process ends with it."""
    options = parse(sys.argv[1:] if arguments is None else arguments)
    return guarded(
        lambda: import_module("seqmill.cli.commands.jobs").execute(options),
        owns_process=arguments is None,
    )


def guarded(command: Callable[[], int | None], owns_process: bool = True) -> int:
    """Turn what ends a command into a message and an exit status."""
    received: list[int] = []
    acknowledge = watchdog.start() if owns_process else lambda: None

    def stop(number: int, _: object) -> None:
        received.append(number)
        acknowledge()
        if owns_process:
            atexit.register(_end, psutil.Process().children(recursive=True))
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
    return status


def _status_of(command: Callable[[], int | None]) -> int:
    try:
        status = command()
        sys.stdout.flush()
        return status or 0
    except SeqmillError as error:
        return _fail(error, 2 if isinstance(error, InputError) else 1)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain at exit if stdout were open.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        is_full = error.errno in (ENOSPC, EDQUOT)
        fix = "Free some space; the same command then goes on." if is_full else ""
        return _fail(f"{error}. {fix}", 1)
    return 0
