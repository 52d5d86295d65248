"""Runs the work to measure in a process of its own."""

import json
import multiprocessing
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

import psutil

T = TypeVar("T")


@dataclass(frozen=True)
class Measurement:
    seconds: float
    result: Any  # The last line that the process printed, if any, parsed as JSON.
    megabytes: dict[str, float]  # The highest peak among the processes of each kind.


def peak_megabytes(pid: int) -> float:
    """Return a process's highest resident memory, which includes the files that it has mapped."""
    kibibytes = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
    return int(kibibytes) * 1024 / 1e6


def measure(
    *command: object, folder: Path, watch_memory: bool = False, stdin: IO[bytes] | None = None
) -> Measurement:
    peaks: dict[str, float] = defaultdict(float)
    started = time.perf_counter()
    # seqmill's workers set this, so every tool gets it.
    os.environ["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
    with (folder / "out").open("w+") as out, (folder / "log").open("w+") as log:
        process = psutil.Popen(
            list(map(str, command)), cwd=folder, stdin=stdin, stdout=out, stderr=log
        )
        while watch_memory and process.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):
                for each in [process, *process.children(recursive=True)]:
                    kind = "driver" if each is process else each.name().partition("::")[0]
                    peaks[kind] = max(peaks[kind], peak_megabytes(each.pid))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.5)
        if process.wait():
            raise SystemExit((folder / "log").read_text()[-3000:])
    seconds, printed = time.perf_counter() - started, (folder / "out").read_text().splitlines()
    return Measurement(seconds, json.loads(printed[-1]) if printed else None, peaks)


def measure_seqmill(folder: Path, *arguments: object, **options: Any) -> Measurement:
    command = sys.executable, "-m", "seqmill", *arguments, "--json", "--store", "store"
    return measure(*command, folder=folder, **options)


def measure_peer(python: str, folder: Path, *work: object) -> Measurement:
    """Run one function of data_peers.py, with an interpreter that has the other tool."""
    return measure(python, Path(__file__).parent / "data_peers.py", *work, folder=folder)


def in_new_process(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()
