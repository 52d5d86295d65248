"""Checking that every node can do its part of a job, and saying what to fix where it cannot."""

import logging
import platform
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Literal

from seqcore.base.errors import InputError, SeqmillError
from seqmill.base.credentials import redact
from seqmill.base.json_values import JsonDict
from seqmill.cluster.capacity import alive_nodes, on_node
from seqmill.cluster.code_package import code_digest
from seqmill.cluster.placement import Node
from seqmill.store import FolderStore, Store, s3
from seqmill.store.cache import Cache
from seqmill.store.journal import Journal
from seqmill.tracking import client as tracker
from seqmill.tracking.database import database_uri
from seqmill.version import VERSION

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 120
# The libraries that affect what a task writes, or that a task cannot run without.
_LIBRARIES = (
    *("numpy", "pyarrow", "py3langid", "language-data", "s3fs", "sacrebleu", "sacremoses"),
    *("safetensors", "sentencepiece", "tokenizers", "torch", "xxhash", "babel", "unicode-rbnf"),
)


@dataclass(frozen=True)
class Finding:
    check: str
    where: str
    status: Literal["ok", "warning", "failed"]
    message: str

    def __str__(self) -> str:
        return f"{self.where}: {self.message}"


def _versions(extras: Sequence[str]) -> dict[str, str]:
    versions = {
        "Python": ".".join(platform.python_version_tuple()[:2]),
        "seqmill": f"{VERSION} (code {code_digest()[:8]})",
    }
    for name in (*_LIBRARIES, *extras):
        try:
            versions[name] = metadata.version(name).partition("+")[0]  # Ignore +cpu and the like.
        except metadata.PackageNotFoundError:
            versions[name] = "missing"
    return versions


def _store_problem(store: Store, journal: str) -> str | None:
    name = f"tmp/{uuid.uuid4().hex}"
    try:
        store.require_usable()
        if not store.has(journal):
            return store.not_shared_message()
        store.write(name, b"")
        store.remove(*name.split("/"))
        if not isinstance(store, FolderStore):
            Cache.here().scratch_folder.mkdir(parents=True, exist_ok=True)
    except (OSError, SeqmillError) as error:
        return str(error)
    return None


def _inspect(
    store: Store,
    journal: str,
    uri: str | None,
    count_gpus: bool,
    is_mid_job: bool,
    extras: Sequence[str],
) -> JsonDict:
    if is_mid_job:
        s3.expect_answers()
    report: JsonDict = {"versions": _versions(extras), "store": _store_problem(store, journal)}
    if uri:
        report["tracker"] = tracker.why_unreachable(uri)
    if count_gpus and report["versions"]["torch"] != "missing":
        import torch

        report["gpus"] = torch.cuda.device_count()
    return report


def _inspect_nodes(
    nodes: Sequence[Node],
    journal: Journal,
    uri: str | None,
    count_gpus: bool,
    is_mid_job: bool,
    extras: Sequence[str],
) -> dict[str, JsonDict | Exception]:
    """Return each node's report by its id, or the error that came in its place."""
    import ray
    from ray.exceptions import RayError, RayTaskError, RuntimeEnvSetupError

    inspect = ray.remote(max_retries=0)(_inspect)
    tasks = {
        node.id: inspect.options(**on_node(node.id)).remote(
            journal.store, journal.name, uri, count_gpus and node.gpus > 0, is_mid_job, extras
        )
        for node in nodes
    }
    ray.wait(list(tasks.values()), num_returns=len(tasks), timeout=_TIMEOUT_SECONDS)
    reports: dict[str, JsonDict | Exception] = {}
    for node_id, task in tasks.items():
        try:
            reports[node_id] = ray.get(task, timeout=0)
        except (RayTaskError, RuntimeEnvSetupError) as error:
            reports[node_id] = error
        except RayError:  # A dying node fails its task some time before Ray lists it as dead.
            reports[node_id] = TimeoutError()
    return reports


def _findings(
    node: Node, report: JsonDict | Exception, expected: dict[str, str], is_mid_job: bool
) -> Iterator[Finding]:
    def finding(check: str, problem: str | None, ok: str = "", is_fatal: bool = True) -> Finding:
        if not problem:
            return Finding(check, node.address, "ok", ok)
        return Finding(check, node.address, "failed" if is_fatal else "warning", redact(problem))

    if isinstance(report, TimeoutError):
        problem = "It gave no answer. Check that this node is sound and reaches the store."
        yield finding("store", problem, is_fatal=not is_mid_job)
        return
    if isinstance(report, Exception):
        cause = str(report).strip().splitlines()[-1]
        fix = "Install seqmill there, or use `seqmill submit`, which ships it."
        yield finding("versions", f"A task cannot run ({cause}). {fix}")
        return
    differences = [
        f"{name} is {version}, and the driver's is {expected[name]}"
        for name, version in report["versions"].items()
        if version != expected[name]
    ]
    fix = f"{'; '.join(differences)}. Install the same versions everywhere."
    yield finding("versions", fix if differences else None, "Same as the driver's.")
    yield finding("store", report["store"], "Read and written.")
    if "tracker" in report:  # A fault is not fatal, since only the driver uses the tracker.
        yield finding("tracker", report["tracker"], "Reached.", is_fatal=False)
    if "gpus" in report:
        problem = (
            f"Ray lists {node.gpus} GPU(s) and torch finds {report['gpus']}, so training here "
            "would use CPUs. Install a CUDA build of torch and a driver."
        )
        success, lacks_gpus = f"torch finds {report['gpus']}.", report["gpus"] < node.gpus
        yield finding("gpus", problem if lacks_gpus else None, success, is_fatal=False)


def check_nodes(
    nodes: Sequence[Node],
    journal: Journal,
    uri: str | None,
    count_gpus: bool = False,
    is_mid_job: bool = False,
    extras: Sequence[str] = (),
) -> list[Finding]:
    """Check each node. With `is_mid_job`, an outage of the store does not fail the check."""
    reports = _inspect_nodes(nodes, journal, uri, count_gpus, is_mid_job, extras)
    versions = _versions(extras)
    alive = (node for node in alive_nodes() if node.id in reports)
    return [f for node in alive for f in _findings(node, reports[node.id], versions, is_mid_job)]


def check_leases(journal: Journal) -> Iterator[Finding]:
    if isinstance(address := journal.store.address(journal.name), str):
        try:
            s3.write(address, s3.read(address), IfNoneMatch="*")
        except s3.ConditionError:
            return
        problem = (
            "The S3 server ignores If-None-Match, so two jobs could train one model at once. "
            "Use a server that supports conditional writes."
        )
        yield Finding("store", "driver", "failed", problem)


def check_shared_tracker(uri: str, store: Store, is_sweep: bool = False) -> Iterator[Finding]:
    """Refuse a tracker that is a file, unless it is in the shared store and has a single writer.

    In a run, only the driver writes to it. A sweep's trials would write from several machines at
    once, which can corrupt SQLite on a network file system.
    """
    database = None if is_sweep else tracker.default_database(store)
    if tracker.is_node_local(uri) and not (database and uri == database_uri(database)):
        other_fix = ", or unset it" if database else ""
        problem = (
            f"The tracker {uri} is SQLite or files, and the cluster has several nodes. Set "
            f"MLFLOW_TRACKING_URI to an MLflow server{other_fix}."
        )
        yield Finding("tracker", "driver", "failed", problem)


@dataclass
class NodeCheck:
    """The check that a `Cluster` makes of its nodes before any work, and of each that joins."""

    journal: Journal
    is_tracked: bool = False
    is_repeat: bool = False  # The full check was made, so nodes get the mid-job one.
    is_sweep: bool = False
    extras: Sequence[str] = ()  # The optional libraries that this job needs.

    def __call__(self, nodes: Sequence[Node]) -> None:
        uri = tracker.tracking_uri(self.journal.store) if self.is_tracked else None
        if self.is_repeat:
            findings = check_nodes(nodes, self.journal, None, is_mid_job=True, extras=self.extras)
        else:
            findings = [
                *check_nodes(nodes, self.journal, uri, extras=self.extras),
                *check_leases(self.journal),
            ]
            findings += check_shared_tracker(uri, self.journal.store, self.is_sweep) if uri else ()
        self.is_repeat = True
        for each in findings:
            if each.status == "warning":
                log.warning("%s", each)
        if failures := [str(each) for each in findings if each.status == "failed"]:
            raise InputError("\n".join(["The cluster cannot run this job.", *failures]))
