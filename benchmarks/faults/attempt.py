"""One `seqmill run` process: finds its stage, signals it, and ends what it leaves behind."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event

import psutil

from benchmarks.faults.plan import PROCESS_TITLES, Fault
from seqmill.cluster.training import MAX_RESTARTS

_DATA_GROUPS = ("clean", "filter", "vocab", "encode", "ngram")
_POLL_SECONDS = 0.02
SECONDS_TO_END = 600
_SECONDS_FOR_ORPHANS = 10
cancelled = Event()


def pause(seconds: float = _POLL_SECONDS) -> None:
    """Sleep. After an interrupt, raise instead, so that every trial ends its processes."""
    if cancelled.wait(seconds):
        raise KeyboardInterrupt


class Attempt:
    """One `seqmill run`. It has its own session, whose id identifies all of its processes."""

    def __init__(self, folder: Path) -> None:
        self._store, self._log = folder / "store", folder / "output.txt"
        self._earlier_journals = set(self._store.glob("usage/*"))
        self._checkpoints = set(self._store.glob("checkpoints/*/*"))
        self._first_draft_time, self._units = self._draft_time(), self._data_units()
        self._processes: list[psutil.Process] = []
        self._listed_at = self._ended_at = 0.0
        self._struck: set[int] = set()
        self._workers_struck = 0
        self._is_over = False
        self.was_hit = False  # Whether a fault has hit the driver itself.
        with self._log.open("wb") as log:
            self.driver = subprocess.Popen(
                [sys.executable, "-m", "seqmill", "run", "job.toml", "--store", "store"],
                cwd=folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _draft_time(self) -> int | None:
        """Return when the unfinished MLflow database last changed, if there is one."""
        with suppress(FileNotFoundError):
            return (self._store / "mlflow.db.new").stat().st_mtime_ns
        return None

    def _data_units(self) -> int:
        return sum(len(list(self._store.glob(f"{group}/*"))) for group in _DATA_GROUPS)

    def stage(self) -> str:
        """Return the current stage. The journal names each unit before it is looked up."""
        journals = set(self._store.glob("usage/*")) - self._earlier_journals
        journal = "".join(file.read_text() for file in journals)
        for mark, stage in (
            ('"registered"', "finish"),
            ('"register/', "register"),
            ('"evaluate/', "evaluate"),
        ):
            if mark in journal:
                return stage
        if '"train/' in journal:
            has_saved = set(self._store.glob("checkpoints/*/*")) - self._checkpoints
            return "train" if has_saved else "start workers"
        if self._draft_time() not in (None, self._first_draft_time):
            return "database"
        if '"checkpoints/' in journal and (self._store / "mlflow.db").exists():
            return "open run"
        if '"clean/' in journal:
            return "data" if self._data_units() > self._units else "ray"
        return "start"

    def processes(self, max_age: float = 0) -> list[psutil.Process]:
        if self._is_over:
            return []
        if time.monotonic() - self._listed_at >= max_age:
            self._processes, self._listed_at = [], time.monotonic()
            for pid in psutil.pids():
                with suppress(OSError, psutil.Error):
                    is_ours = os.getsid(pid) == self.driver.pid
                    if is_ours and (each := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
                        self._processes.append(each)
        return self._processes

    def strike(self, fault: Fault) -> str | None:
        """Send the signal and return the stage that it hit, or None if no such victim is running.

        The victim is paused first, so that the stage cannot change before the signal arrives.
        """
        title = PROCESS_TITLES.get(fault.victim, "")

        def fits(process: psutil.Process) -> bool:
            if process.pid in self._struck:
                return False
            with suppress(psutil.Error):
                is_driver = process.pid == self.driver.pid
                # A process that has ended has no command line.
                command = " ".join(process.cmdline())
                return command.startswith(title) if title else is_driver and bool(command)
            return False

        for victim in filter(fits, self.processes(max_age=0.2 if title else 0)):
            with suppress(psutil.NoSuchProcess):
                victim.suspend()
                if stage := self.stage() if fits(victim) else None:
                    send = os.killpg if fault.victim == "all" else os.kill
                    send(victim.pid, signal.Signals[fault.signal])
                    self._struck.add(victim.pid)
                    self._workers_struck += fault.victim == "worker"
                    self.was_hit |= not title
                with suppress(psutil.NoSuchProcess):
                    victim.resume()
                return stage
        return None

    def end(self) -> Iterator[str]:
        """Wait for the driver to end, and yield any problems."""
        deadline = time.monotonic() + SECONDS_TO_END
        while (status := self.driver.poll()) is None and time.monotonic() < deadline:
            pause(0.05)
        if status is None:
            yield f"A run hung in {self.stage()}."
            self.kill()
        elif status and not self.was_hit and self._workers_struck <= MAX_RESTARTS:
            yield f"A run ended with status {status}: {self._log.read_text()[-1500:]}"
        self._ended_at = time.monotonic()

    def end_orphans(self, wait: bool) -> int:
        """Kill the processes that remain some seconds after the driver, and count them."""
        while time.monotonic() < self._ended_at + _SECONDS_FOR_ORPHANS:
            if not wait or not self.processes():
                return 0
            pause(0.2)
        left = len(self.processes())
        self.kill()
        return left

    def kill(self) -> None:
        """Kill the session's processes, but only once: its id may later go to another process."""
        processes, self._is_over = self.processes(), True
        for each in processes:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        self.driver.wait()
