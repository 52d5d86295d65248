"""The driver's time and memory for many small units, against Ray's cost for as many tasks."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import seqmill
from benchmarks.processes import in_new_process
from seqmill.cluster import Cluster

_ROWS_PER_CHUNK = 10
_JOB = f"""
name = "driver"
languages = ["en", "fr"]
tokenizer.kind = "word"
data = {{ train = [{{ path = "a.tsv" }}], chunk_lines = {_ROWS_PER_CHUNK} }}
"""


def _report(work: str, units: int, started: float, cpu_before: float) -> None:
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_before
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    per_unit = f"{1000 * cpu / units:5.2f} ms of the driver's CPU a unit"
    print(f"{work:12}{units:8,} units{seconds:7.1f} s  {per_unit}{peak:6,.0f} MB", flush=True)


def _run(work: str, folder: Path, store: str | None, until: str) -> None:
    job = seqmill.load_job(folder / "job.toml")
    before = time.perf_counter(), time.process_time()
    result = seqmill.run(job, store=store or folder / "store", until=until)
    _report(work, sum(each.computed + each.reused for each in result.stages.values()), *before)


def _bare_tasks(count: int) -> None:
    with Cluster() as cluster:
        cluster.connect()
        import ray

        task, before = ray.remote(lambda: None), (time.perf_counter(), time.process_time())
        ray.get([task.remote() for _ in range(count)])
        _report("empty tasks", count, *before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, default=10_000)
    parser.add_argument("--until", default="ngram")
    parser.add_argument("--store", help="an empty store, such as one on S3")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = range(options.chunks * _ROWS_PER_CHUNK)
        Path(scratch, "a.tsv").write_text("".join(f"row {n} here\tligne {n} ici\n" for n in rows))
        Path(scratch, "job.toml").write_text(_JOB)
        in_new_process(_bare_tasks, options.chunks)
        for work in ("first run", "rerun"):
            in_new_process(_run, work, Path(scratch), options.store, options.until)


if __name__ == "__main__":
    main()
