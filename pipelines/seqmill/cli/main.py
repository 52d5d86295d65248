"""The entry point. Heavy imports wait for a command, so that --help is quick."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from errno import EDQUOT, ENOSPC
from importlib import import_module

from seqcore.errors import InputError, SeqmillError
from seqmill.cli.grammar import parse
from seqmill.credentials import redact


def _fail(message: object, status: int) -> int:
    print(f"seqmill: {redact(str(message))}", file=sys.stderr)
    return status


def _stop(number: int, _: object) -> None:
    raise KeyboardInterrupt(number)


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(sys.argv[1:] if arguments is None else arguments)
    return guarded(lambda: import_module("seqmill.cli.commands").execute(options))


def guarded(command: Callable[[], int | None]) -> int:
    """Turn what ends a command into a message and an exit status."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    try:
        status = command()
        sys.stdout.flush()
        return status or 0
    except SeqmillError as error:
        return _fail(error, 2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt as stop:
        status = 128 + (stop.args[0] if stop.args else signal.SIGINT)
        notes = getattr(stop, "__notes__", ["stopped. The same command goes on from here."])
        return _fail(notes[0], status)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain at exit if stdout were open.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        is_full = error.errno in (ENOSPC, EDQUOT)
        fix = "Free some space; the same command then goes on." if is_full else ""
        return _fail(f"{error}. {fix}", 1)
    return 0
