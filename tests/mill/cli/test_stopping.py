"""SIGTERM ends the process, whatever it is doing."""

import signal
import subprocess
import sys
import time

import pytest

PROGRAM = """
import sys
from concurrent.futures import ThreadPoolExecutor
from seqmill.cli import main

def spin():
    print(flush=True)
    while True:
        pass

def hold_the_interpreter():
    print(flush=True)
    sum(range(10**18))

def wrap_the_interrupt():
    try:
        spin()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None

sys.exit(main.guarded(lambda: {}))
"""


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("ThreadPoolExecutor().submit(spin).result()", 143),
        ("wrap_the_interrupt()", 143),
        ("ThreadPoolExecutor().submit(hold_the_interpreter).result()", -signal.SIGKILL),
    ],
)
def test_sigterm_ends_the_process(command, status):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = subprocess.Popen([sys.executable, "-c", PROGRAM.format(command)], **pipes)
    try:
        process.stdout.readline()
        time.sleep(0.2)
        process.terminate()
        _, err = process.communicate(timeout=60)
    finally:
        process.kill()
    assert (process.returncode, err.count("\n"), err[:9]) == (status, 1, "seqmill: "), err
