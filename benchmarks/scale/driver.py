"""Runs a job on the cluster's head, and logs what each of its stages and rounds of tasks costs."""

import argparse
import json
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import psutil

import seqmill
from benchmarks.processes import peak_megabytes
from seqmill.base.json_values import JsonDict
from seqmill.base.patching import override_attributes
from seqmill.cluster import Cluster
from seqmill.engine.runner import Runner, Step

RUNNING_STEP = "running-step"  # While a node runs a task, this file on its disk names the step.
_S3_COUNTERS = {
    "bytes_from_s3": "SeaweedFS_s3_bucket_traffic_sent_bytes_total",
    "bytes_to_s3": "SeaweedFS_s3_bucket_traffic_received_bytes_total",
    "requests": "SeaweedFS_s3_request_total",
}


class S3Counters:
    """The server's own counts, summed over buckets and kinds of request."""

    def __init__(self, url: str) -> None:
        self._url = url
        # SeaweedFS stops listing the counts of a bucket that is idle, as the corpus's soon is.
        self._latest: dict[str, dict[str, str]] = {name: {} for name in _S3_COUNTERS}

    def read(self) -> dict[str, float]:
        with urlopen(self._url) as reply:
            text = reply.read().decode()
        for name, metric in _S3_COUNTERS.items():
            self._latest[name].update(re.findall(rf"^{metric}{{(.*)}} (\S+)$", text, re.MULTILINE))
        return {name: sum(map(float, counts.values())) for name, counts in self._latest.items()}


def _run_task(step: str, function: Callable[..., Any], *arguments: Any) -> tuple[Any, float, float]:
    """Return the function's result, its CPU seconds and its worker's peak memory meanwhile."""
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak of the worker's earlier tasks.
    (marker := Path("/tmp", RUNNING_STEP)).write_text(step)
    started = time.process_time()
    result = function(*arguments)
    marker.unlink(missing_ok=True)
    return result, time.process_time() - started, peak_megabytes(os.getpid())


@dataclass(frozen=True)
class CostLog:
    file: Path
    s3: S3Counters

    def _counters(self) -> dict[str, float]:
        cpu = psutil.cpu_times()  # Of the whole machine, so with Ray's processes and the server.
        return {
            "seconds": time.perf_counter(),
            "cpu_seconds": cpu.user + cpu.nice + cpu.system + cpu.irq + cpu.softirq,
            "driver_cpu_seconds": time.process_time(),
            **self.s3.read(),
        }

    @contextmanager
    def measuring(self, kind: str, name: str) -> Iterator[JsonDict]:
        """Append a line with the block's costs, even if it fails. The block may add fields."""
        before, entry = self._counters(), {"kind": kind, "name": name}
        try:
            yield entry
        finally:
            costs = {key: value - before[key] for key, value in self._counters().items()}
            with self.file.open("a") as file:
                peak = {"driver_peak_mb": peak_megabytes(os.getpid())}
                print(json.dumps(entry | costs | peak), file=file)


@contextmanager
def _instrumented(log: CostLog) -> Iterator[None]:
    """Measure every stage, and every call of `Cluster.map`, which all tasks go through."""
    plain_stage, plain_map = Runner.stage, Cluster.map

    @contextmanager
    def stage(runner: Runner, name: str) -> Iterator[None]:
        with log.measuring("stages", name), plain_stage(runner, name):
            yield

    def map_(
        cluster: Cluster,
        function: Callable[..., Any],
        calls: Sequence[Any],
        *rest: Any,
        **named: Any,
    ) -> Iterator[tuple[int, Any]]:
        steps = [each.name for call in calls[:1] for each in call if isinstance(each, Step)]
        step = steps[0] if steps else function.__name__
        tasks = [(step, function, *call) for call in calls]
        with log.measuring("steps", step) as entry:
            entry.update(tasks=0, task_cpu_seconds=0, task_peak_mb=0)
            for index, (result, cpu, peak) in plain_map(cluster, _run_task, tasks, *rest, **named):
                entry["tasks"] += 1
                entry["task_cpu_seconds"] += cpu
                entry["task_peak_mb"] = max(entry["task_peak_mb"], peak)
                yield index, result

    with override_attributes(Runner, stage=stage), override_attributes(Cluster, map=map_):
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("job", "store", "until", "log", "s3_metrics"):
        parser.add_argument(name)
    options = parser.parse_args()
    log = CostLog(Path(options.log), S3Counters(options.s3_metrics))
    with _instrumented(log), log.measuring("whole", "all") as entry:
        result = seqmill.run(options.job, store=options.store, until=options.until)
        entry["rows"] = result.to_json()["rows"]


if __name__ == "__main__":
    main()
