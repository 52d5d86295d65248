"""A helper process that kills seqmill if seqmill does not obey SIGINT or SIGTERM in time.

Python runs a signal's handler only between bytecodes, so one long call into C can delay the handler
forever, and no thread can help while that call holds the GIL. But Python writes the signal's number
to a pipe at once. This file runs as a separate process and reads that pipe.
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
_NOTICED = 0  # Written to the pipe when the handler runs. No signal has this number.


def start() -> Callable[[], None]:
    """Start the watchdog. This process's signal handler must call the returned function."""
    (read_end, write_end), watched = os.pipe(), os.getpid()
    command = [sys.executable, "-I", "-S", __file__, str(watched)]
    # In a session of its own, the watchdog does not get the terminal's Ctrl-C.
    subprocess.Popen(command, stdin=read_end, stdout=subprocess.DEVNULL, start_new_session=True)
    os.close(read_end)
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end)
    # A signal to a forked child must not count as one to this process.
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))

    def acknowledge() -> None:
        if os.getpid() == watched:
            with suppress(OSError):
                os.write(write_end, bytes([_NOTICED]))

    return acknowledge


def abandon_busy_threads(status: int) -> None:
    """Exit now if a thread is still at work, since Python would wait for it without end."""
    deadline = time.monotonic() + _SECONDS_FOR_THREADS
    others = [e for e in threading.enumerate() if not e.daemon and e is not threading.main_thread()]
    for thread in others:
        thread.join(max(deadline - time.monotonic(), 0))
    if any(thread.is_alive() for thread in others):
        atexit._run_exitfuncs()  # Ray stops its processes in an exit function.
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        os._exit(status)


def _watch(parent: int) -> None:
    """Return once `parent` ends, which closes the pipe. Kill it if it misses a deadline."""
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
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm sends it to all of a job's processes.
    _watch(int(sys.argv[1]))
