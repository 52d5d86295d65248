"""Servers as process groups that end when the process that started them does."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# The server is stopped when its standard input, a pipe from the starting process, ends. That works
# even after SIGKILL. A parent-death signal would fire as soon as the starting thread ends.
_WATCHED = 'exec 3<&0; (read -r _ <&3; kill -s "$0" 0) & exec "$@" </dev/null 3<&-'
_GRACE_SECONDS = 10


class StackError(RuntimeError):
    """A fault whose message says what to do, or which log to read."""


@dataclass(frozen=True, kw_only=True)
class Server:
    """How to start one part of the stack. An OSError from `is_ready` counts as not ready."""

    command: Sequence[str]
    folder: Path
    is_ready: Callable[[], bool]
    environment: Mapping[str, str] = field(default_factory=dict)
    stop_signal: signal.Signals = signal.SIGKILL
    leftover_files: Sequence[Path] = ()


class Process:
    """A running server, with all its children."""

    def __init__(self, server: Server, log: Path) -> None:
        self.server = server
        environment = {
            "PATH": f"{Path(sys.executable).parent}:{SYSTEM_PATH}",
            "HOME": str(server.folder),
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
            "MLFLOW_DISABLE_TELEMETRY": "true",
        }
        if libraries := os.environ.get("LD_LIBRARY_PATH"):  # Some builds of Python need it.
            environment["LD_LIBRARY_PATH"] = libraries
        with log.open("ab") as output:
            self._leader = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHED, server.stop_signal.name[3:], *server.command],
                cwd=server.folder,
                env={**environment, **server.environment},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def has_exited(self) -> bool:
        return self._leader.poll() is not None

    def stop(self) -> None:
        """Return once the whole group is gone, so that its ports and files are free."""
        assert self._leader.stdin
        self._signal(self.server.stop_signal)
        with suppress(subprocess.TimeoutExpired):
            self._leader.wait(_GRACE_SECONDS)
        self._signal(signal.SIGKILL)
        self._leader.stdin.close()
        self._leader.wait()
        while _group_is_running(self._leader.pid):
            time.sleep(0.02)
        for path in self.server.leftover_files:
            path.unlink(missing_ok=True)

    def _signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._leader.pid, number)


def _group_is_running(group: int) -> bool:
    """Return whether the group has a live process. A container may never reap its zombies."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            state, _, its_group = (process / "stat").read_bytes().rpartition(b")")[2].split()[:3]
            if int(its_group) == group and state != b"Z":
                return True
    return False


def find_program(name: str, package: str, folders: Sequence[str] = ()) -> str:
    path = os.pathsep.join([os.environ.get("PATH", ""), *folders, SYSTEM_PATH])
    if found := shutil.which(name, path=path):
        return str(Path(found).absolute())
    raise StackError(
        f'{name} is not on PATH. Install {package}; if sudo hides it, use sudo env PATH="$PATH".'
    )


def write_private(path: Path, text: str) -> None:
    path.unlink(missing_ok=True)
    path.touch(mode=0o600)
    path.write_text(text)
