"""Makes sure that a process which is told to stop does end.

Python runs a signal's handler only between bytecodes, so one long call into C can put it off for
good, and no thread can help while that call holds the interpreter's lock. But the signal's number
is written to a pipe at once. This file, run as a small process of its own, reads that pipe.
"""

import atexit
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_SECONDS_TO_NOTICE = 5
_SECONDS_TO_CLEAN_UP = 20
_SECONDS_FOR_THREADS = 1
_NOTICED = 0  # No signal has this number.


def start() -> Callable[[], None]:
    """Watch this process. Its signal handler must call the function that is returned."""
    (reading, writing), watched = os.pipe(), os.getpid()
    command = [sys.executable, "-I", "-S", __file__, str(watched)]
    # In a session of its own, it does not get the terminal's Ctrl-C.
    subprocess.Popen(command, stdin=reading, stdout=subprocess.DEVNULL, start_new_session=True)
    os.close(reading)
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing)
    # A signal to a forked child must not count as one to this process.
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))

    def acknowledge() -> None:
        if os.getpid() == watched:
            with suppress(OSError):
                os.write(writing, bytes([_NOTICED]))

    return acknowledge


def abandon_busy_threads(status: int) -> None:
    """Exit now if a thread is still at work, since Python would wait for it without end."""
    deadline = time.monotonic() + _SECONDS_FOR_THREADS
    others = [e for e in threading.enumerate() if not e.daemon and e is not threading.main_thread()]
    for thread in others:
        thread.join(max(deadline - time.monotonic(), 0))
    if any(thread.is_alive() for thread in others):
        atexit._run_exitfuncs()  # Ray ends its processes in one of these.
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        os._exit(status)


def _watch(parent: int) -> None:
    """The pipe closes when the watched process ends."""
    deadline = None
    while True:
        timeout = None if deadline is None else max(deadline - time.monotonic(), 0)
        if not select.select([sys.stdin], [], [], timeout)[0]:
            break
        if not (byte := os.read(sys.stdin.fileno(), 1)):
            return
        if byte[0] == _NOTICED:
            deadline = time.monotonic() + _SECONDS_TO_CLEAN_UP
        elif byte[0] in (signal.SIGINT, signal.SIGTERM) and deadline is None:
            deadline = time.monotonic() + _SECONDS_TO_NOTICE
    if os.getppid() == parent:
        os.kill(parent, signal.SIGKILL)
        print(
            "seqmill: did not stop in time, and was killed. Finished work is kept.", file=sys.stderr
        )


if __name__ == "__main__":
    _watch(int(sys.argv[1]))
