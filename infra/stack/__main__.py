"""Start a small cluster on this machine: three Ray nodes, S3 and MLflow."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

if not __package__:  # Running a folder puts the folder itself on the path, not its parent.
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from stack import Stack, StackError
from stack.processes import write_private


def main() -> int:
    parser = argparse.ArgumentParser(usage="%(prog)s DIR [-- COMMAND...]", description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path, help="keeps the data and the logs")
    parser.add_argument(
        "command", metavar="COMMAND", nargs=argparse.REMAINDER, help="run as a client, then stop"
    )
    arguments = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        stack = Stack(arguments.folder)
        print(f"Starting. The logs are in {stack.folder / 'logs'}", file=sys.stderr)
        with stack:
            path = _write_environment(stack)
            try:
                return _run(stack, arguments.command) if arguments.command else _serve(stack, path)
            finally:
                path.unlink(missing_ok=True)
    except (StackError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _write_environment(stack: Stack) -> Path:
    path = stack.folder / "env"
    lines = [f"export {name}={shlex.quote(value)}\n" for name, value in stack.environment.items()]
    write_private(path, "".join(lines))
    if "SUDO_UID" in os.environ:  # The client need not be root.
        os.chown(path, int(os.environ["SUDO_UID"]), -1)
    return path


def _run(stack: Stack, command: list[str]) -> int:
    with subprocess.Popen(command, env=os.environ | stack.environment) as client:
        # The stack outlasts the client, which may need it to cancel its job.
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it to the client too.
        signal.signal(signal.SIGTERM, lambda *_: client.terminate())
    return client.returncode if client.returncode >= 0 else 128 - client.returncode


def _serve(stack: Stack, environment: Path) -> int:
    try:
        print(
            f"Ray:    {stack.address}\n"
            f"MLflow: {stack.environment['MLFLOW_TRACKING_URI']}\n"
            f"S3:     {stack.environment['AWS_ENDPOINT_URL']}\n"
            "In another shell, load these addresses and their passwords with:\n"
            f"  source {shlex.quote(str(environment))}\n"
            "Ctrl-C stops everything and keeps the data.",
            flush=True,
        )
        while True:
            signal.pause()
    except KeyboardInterrupt:
        return 0


if __name__ == "__main__":
    sys.exit(main())
