"""A job's tokens per second on a quiet machine, and beside one busy process for each core."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from statistics import median

import seqmill
from benchmarks.overhead import steady_rate
from benchmarks.processes import in_new_process
from seqmill.config.job import Job
from seqmill.store import open_store

_SETTINGS = {
    "seqmill's settings": {},
    "Ray's and OpenMP's": {"RAY_worker_niceness": "15", "GOMP_SPINCOUNT": "300000"},
}


@contextmanager
def _busy(processes: int) -> Iterator[None]:
    started = [subprocess.Popen([sys.executable, "-c", "while 1: pass"]) for _ in range(processes)]
    try:
        yield
    finally:
        for each in started:
            each.kill()
            each.wait()


def _train(job: Job, store: str, variables: dict[str, str]) -> None:
    os.environ.update(variables)
    seqmill.run(job, store=store, until="train")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--warm-steps", type=int, default=10)
    parser.add_argument(
        "--loads", type=int, nargs="+", default=[0, 1], help="busy processes a core"
    )
    parser.add_argument("--ours-only", action="store_true", help="the others may take very long")
    options = parser.parse_intermixed_args()
    names = list(_SETTINGS)[: 1 if options.ours_only else None]
    rates: dict[tuple[int, str], list[float]] = {x: [] for x in product(options.loads, names)}
    with tempfile.TemporaryDirectory() as folder:
        job = seqmill.load_job(options.job, options.overrides)
        for _, (load, name) in product(range(options.rounds), rates):
            with _busy(load * (os.cpu_count() or 1)):
                in_new_process(_train, job, folder, _SETTINGS[name])
            rates[load, name].append(steady_rate(open_store(folder), options.warm_steps))
            print(f"load {load}, {name}: {rates[load, name][-1]:,.0f}", file=sys.stderr)
    for (load, name), each in rates.items():
        spread = f"({min(each):,.0f} to {max(each):,.0f})"
        print(f"load {load}, {name:20}{median(each):9,.0f} tokens/s {spread}")


if __name__ == "__main__":
    main()
