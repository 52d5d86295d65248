"""One measured run on the stack: its corpus, its job, the loss of a node, and what it stores."""

import json
import logging
import shlex
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import boto3
import s3fs
from ray.job_submission import JobStatus, JobSubmissionClient

import benchmarks
from benchmarks.generate import as_text, blocks
from benchmarks.scale.driver import RUNNING_STEP
from benchmarks.scale.report import Run
from seqmill.cluster import code_package
from seqmill.store import Store, digest_of, open_store
from stack import Stack
from stack.nodes import NODES

log = logging.getLogger(__name__)

_VICTIM = "cpu"
_SECONDS_AWAY = 10  # How long the killed node stays away.
_JOB = """
name = "scale"
languages = ["en", "de"]
data.train = [{{ path = "{}" }}]
tokenizer.kind = "bpe"
resources.spare_gpu_nodes = false
"""


@contextmanager
def _bucket(name: str) -> Iterator[str]:
    """Yield a new bucket's address. SeaweedFS frees a bucket's disk space as it deletes it."""
    with closing(boto3.client("s3")) as client:
        client.create_bucket(Bucket=name)
        yield f"s3://{name}"
        client.delete_bucket(Bucket=name)


@contextmanager
def corpus_on_s3(pairs: int) -> Iterator[str]:
    """Yield the address of one uncompressed file, which is generated straight onto the server."""
    log.info("Generating %s pairs.", f"{pairs:,}")
    with _bucket(f"corpus-{pairs}") as bucket:
        with s3fs.S3FileSystem().open(address := f"{bucket}/a.tsv", "wb") as file:
            for sides in blocks(pairs):
                file.write(as_text(*sides))
        yield address


def _bytes_by_folder(store: Store) -> dict[str, int]:
    sizes = Counter[str]()
    for name, size in store.sizes("").items():
        sizes[name.partition("/")[0]] += size
    return dict(sizes)


def _stage_digest(store: Store, stage: str) -> str:
    """Return a digest of the key and the bytes of every unit of the stage."""
    keys = store.keys(stage)
    units = store.map(lambda key: store.find(stage, key), keys)
    return digest_of({key: unit.digest for key, unit in zip(keys, units, strict=True) if unit})


def run_job(stack: Stack, run: Run, corpus: str, kill_after: float | None = None) -> None:
    """Run the job with an empty store and empty caches, and fill in `run` as it goes."""
    with _bucket(f"store-{time.time_ns()}") as address:
        client = JobSubmissionClient(stack.address)
        job = _submit(stack, client, run, corpus, address)
        _follow(stack, client, job, run, kill_after)
        if not run.rows:
            raise SystemExit(f"The job failed:\n{client.get_job_logs(job)[-5000:]}")
        store = open_store(address)
        run.stored_bytes = _bytes_by_folder(store)
        run.digests = {stage: _stage_digest(store, stage) for stage in run.totals("stages")}


def _submit(stack: Stack, client: JobSubmissionClient, run: Run, corpus: str, store: str) -> str:
    """Start the driver with a copy of this checkout's code. A node sees its disk as /tmp."""
    for node in NODES:
        shutil.rmtree(stack.disk(node) / "cache", ignore_errors=True)
        (stack.disk(node) / RUNNING_STEP).unlink(missing_ok=True)
    (stack.disk("head") / "job.toml").write_text(_JOB.format(corpus))
    (stack.disk("head") / "costs.jsonl").write_text("")
    arguments = "/tmp/job.toml", store, run.until, "/tmp/costs.jsonl", stack.s3_metrics
    return client.submit_job(
        entrypoint=shlex.join(["python", "-m", "benchmarks.scale.driver", *arguments]),
        runtime_env={
            "py_modules": [*map(str, code_package.FOLDERS), *benchmarks.__path__],
            "excludes": ["__pycache__"],
            "env_vars": {"SEQMILL_CACHE": "/tmp/cache", "SEQMILL_CACHE_GB": str(run.cache_gb)},
        },
    )


def _follow(
    stack: Stack, client: JobSubmissionClient, job: str, run: Run, kill_after: float | None
) -> None:
    """Collect the driver's entries until the job ends, and kill a node when its time comes."""
    started, status = time.monotonic(), JobStatus.PENDING
    while not status.is_terminal():
        time.sleep(1)
        with suppress(RuntimeError):  # A busy head may answer with an error.
            status = client.get_job_status(job)
        *lines, _ = (stack.disk("head") / "costs.jsonl").read_text().split("\n")
        for entry in map(json.loads, lines[len(run.entries) :]):
            run.entries.append(entry)
            log.info("%-28s%8.1f s", f"{entry['kind']}: {entry['name']}", entry["seconds"])
        if kill_after and run.killed_during is None and time.monotonic() - started > kill_after:
            run.killed_during = _replace_node_if_busy(stack)


def _replace_node_if_busy(stack: Stack) -> str | None:
    """If the node runs a task, kill it, start it again, and return the step of the lost task."""
    try:
        step = (stack.disk(_VICTIM) / RUNNING_STEP).read_text()
    except FileNotFoundError:
        return None
    stack.kill(_VICTIM)
    log.info("The node %s was killed in a task of %s.", _VICTIM, step)
    shutil.rmtree(stack.disk(_VICTIM) / "cache", ignore_errors=True)
    time.sleep(_SECONDS_AWAY)
    stack.start(_VICTIM)
    log.info("The node is back, with an empty cache.")
    return step
