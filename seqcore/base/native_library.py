"""Compiles a folder of C++ for this machine's processor, caches the result, and loads it.

The C++ takes bare pointers and links against neither torch nor Arrow, so it builds in seconds and
works with any version of them. Every kernel has a slower fallback, used when the build fails.

A failed build is logged once per process. The log of a worker process does not reach the user, so
a worker sends `first_build_failure()` back with its results, and the process that started it
passes that to `report_build_failure`.
"""

import ctypes
import hashlib
import logging
import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from threading import Lock

import numpy as np

log = logging.getLogger(__name__)

_COMPILE = ["g++", "-std=gnu++17", "-O3", "-march=native", "-fno-math-errno"]

_first_failure: str | None = None
_failure_lock = Lock()


class _CompilerError(Exception):
    """The compiler is missing or has failed. The message gives the cause and the fix."""


def first_build_failure() -> str | None:
    """Return the warning that this process has logged about a failed build, if any."""
    return _first_failure


def report_build_failure(warning: str | None) -> None:
    """Log the warning, unless it is None or this process has already logged one."""
    global _first_failure
    with _failure_lock:
        if warning and not _first_failure:
            _first_failure = warning
            log.warning("%s", warning)


def _run_compiler(*arguments: str) -> bytes:
    if not shutil.which(_COMPILE[0]):
        raise _CompilerError("g++ is not on PATH. Install g++")
    result = subprocess.run([*_COMPILE, *arguments], capture_output=True)
    if not result.returncode:
        return result.stdout
    lines = result.stderr.decode(errors="replace").splitlines() or [f"status {result.returncode}"]
    error = next((line for line in lines if "error" in line), lines[0])
    needs_openmp = " with OpenMP" if "-fopenmp" in arguments else ""
    raise _CompilerError(f"g++ failed ({error}). Install a recent GNU g++{needs_openmp}")


def _build(sources: Path, flags: Sequence[str], headers: Sequence[Path]) -> Path:
    """Return the path of the shared library, and compile it first if the cache lacks it."""
    # The compiler's predefined macros name its version and every feature of this processor.
    digest = hashlib.sha256(_run_compiler(*flags, "-dM", "-E", "-x", "c++", os.devnull))
    files = sorted(sources.glob("*.cpp"))
    for file in [*files, *sorted(sources.glob("*.h")), *headers, Path(__file__)]:
        digest.update(file.read_bytes())
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "seqmill"
    target = folder / f"{sources.name}-{digest.hexdigest()[:16]}.so"
    if not target.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            built = Path(scratch) / target.name
            _run_compiler(*flags, "-shared", "-fPIC", *map(str, files), "-o", str(built))
            built.replace(target)
    return target


def load_library(
    sources: Path, flags: Sequence[str] = (), headers: Sequence[Path] = ()
) -> ctypes.CDLL | None:
    """Return the folder's C++ files as one library, or None if the caller must use its fallback.

    `headers` are those that it includes from seqcore's other folders.
    """
    if os.environ.get("SEQMILL_KERNELS") == "plain":
        return None
    try:
        return ctypes.CDLL(str(_build(sources, flags, headers)))
    except _CompilerError as error:
        problem = str(error)
    except (OSError, RuntimeError) as error:  # RuntimeError: the user has no home folder.
        problem = f"its cache is unusable ({error}). Set XDG_CACHE_HOME to a writable folder"
    report_build_failure(
        f"seqmill runs slower on {platform.node()}, where it cannot build its C++ code: "
        f"{problem}, or set SEQMILL_KERNELS=plain to use the slower code without this warning."
    )
    return None


def call(library: ctypes.CDLL, name: str, *arguments: np.ndarray | int) -> int:
    """Call a kernel whose arguments are contiguous arrays and 64-bit integers."""
    assert all(isinstance(each, int) or each.flags.c_contiguous for each in arguments)
    c_arguments = (
        ctypes.c_int64(each) if isinstance(each, int) else ctypes.c_void_p(each.ctypes.data)
        for each in arguments
    )
    kernel = getattr(library, name)
    kernel.restype = ctypes.c_int64
    return int(kernel(*c_arguments))
