"""C++ that is compiled once for the processor at hand, and cached.

It takes bare pointers and includes no library's headers, so it builds in seconds and serves any
version of torch or Arrow. Each kernel has a plain twin, for machines with no compiler.
"""

import ctypes
import hashlib
import logging
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

log = logging.getLogger(__name__)

_COMPILE = ["g++", "-std=gnu++17", "-O3", "-march=native", "-fno-math-errno"]


def _compile(sources: Path, flags: Sequence[str]) -> Path:
    # The compiler's own macros name its version and every feature of this processor.
    macros = [*_COMPILE, *flags, "-dM", "-E", "-x", "c++", os.devnull]
    digest = hashlib.sha256(subprocess.run(macros, check=True, capture_output=True).stdout)
    files = sorted(sources.glob("*.cpp"))
    for file in [*files, *sorted(sources.glob("*.h")), Path(__file__)]:
        digest.update(file.read_bytes())
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "seqmill"
    target = folder / f"{sources.name}-{digest.hexdigest()[:16]}.so"
    if not target.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            built = Path(scratch) / target.name
            command = [*_COMPILE, *flags, "-shared", "-fPIC", *map(str, files), "-o", str(built)]
            subprocess.run(command, check=True, capture_output=True)
            built.replace(target)
    return target


def call(library: ctypes.CDLL, name: str, *arguments: np.ndarray | int) -> int:
    """Call a kernel with contiguous arrays and 64-bit integers."""
    plain = (
        ctypes.c_int64(each) if isinstance(each, int) else ctypes.c_void_p(each.ctypes.data)
        for each in arguments
    )
    return int(getattr(library, name)(*plain))


def load_library(sources: Path, flags: Sequence[str] = ()) -> ctypes.CDLL | None:
    """Return the folder's C++ files as one library, or None if the plain twins must serve."""
    if os.environ.get("SEQMILL_KERNELS") == "plain":
        return None
    try:
        return ctypes.CDLL(str(_compile(sources, flags)))
    except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
        log.debug("The kernels did not build: %s", getattr(error, "stderr", error))
        return None
