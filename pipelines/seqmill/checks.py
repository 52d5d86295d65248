"""Whether every node can do its part of a job, and what to fix where it cannot."""

import logging
import platform
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import seqcore
import seqmill
from seqcore.errors import InputError, SeqmillError
from seqmill import s3
from seqmill.cluster import Cluster, may_have_several_nodes
from seqmill.cluster.capacity import alive_nodes
from seqmill.cluster.resources import Node, Resources, describe_nodes
from seqmill.credentials import redact
from seqmill.store import FolderStore, Store, StorePath, digest_of, open_store, sha256
from seqmill.store.cache import Cache
from seqmill.tracking import client as tracker
from seqmill.usage import Usage, recorded
from seqmill.version import VERSION

log = logging.getLogger(__name__)

_SECONDS = 120
# Those that decide what a task writes, or that it cannot do without.
_LIBRARIES = (
    *("numpy", "pyarrow", "pycld2", "s3fs", "sacrebleu", "sacremoses", "safetensors"),
    *("sentencepiece", "tokenizers", "torch", "xxhash"),
)


@dataclass(frozen=True)
class Finding:
    check: str
    where: str
    status: Literal["ok", "warning", "failed"]
    message: str

    def __str__(self) -> str:
        return f"{self.where}: {self.message}"


def _code_digest() -> str:
    folders = (Path(str(package.__file__)).parent for package in (seqcore, seqmill))
    return digest_of(
        [sha256(f.read_bytes()) for each in folders for f in sorted(each.rglob("*.py"))]
    )


def _versions() -> dict[str, str]:
    found = {
        "Python": ".".join(platform.python_version_tuple()[:2]),
        "seqmill": f"{VERSION} (code {_code_digest()[:8]})",
    }
    for name in _LIBRARIES:
        try:
            found[name] = metadata.version(name).partition("+")[0]  # A CPU build matches CUDA's.
        except metadata.PackageNotFoundError:
            found[name] = "missing"
    return found


def _store_problem(store: Store, journal: str) -> str | None:
    name = f"tmp/{uuid.uuid4().hex}"
    try:
        store.require_usable()
        if not store.has(journal):
            return store.why_unseen()
        store.write(name, b"")
        store.remove(*name.split("/"))
        if not isinstance(store, FolderStore):
            Cache.here().scratch_folder.mkdir(parents=True, exist_ok=True)
    except (OSError, SeqmillError) as error:
        return str(error)
    return None


def _inspect(store: Store, journal: str, uri: str | None, count_gpus: bool) -> dict[str, Any]:
    found: dict[str, Any] = {"versions": _versions(), "store": _store_problem(store, journal)}
    if uri:
        found["tracker"] = tracker.why_unreachable(uri)
    if count_gpus and found["versions"]["torch"] != "missing":
        import torch

        found["gpus"] = torch.cuda.device_count()
    return found


def _ask(nodes: Sequence[Node], usage: Usage, uri: str | None, count_gpus: bool) -> dict[str, Any]:
    """Return each node's answer by its id, or the error that came in its place."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    task = ray.remote(num_cpus=0, max_retries=0)(_inspect)
    asked = {
        node.id: task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)
        ).remote(usage.store, usage.name, uri, count_gpus and node.gpus > 0)
        for node in nodes
    }
    ray.wait(list(asked.values()), num_returns=len(asked), timeout=_SECONDS)
    answers: dict[str, Any] = {}
    for node, answer in asked.items():
        try:
            answers[node] = ray.get(answer, timeout=0)
        except ray.exceptions.RayError as error:
            answers[node] = error
    return answers


def _judge(node: Node, answer: Any, own: dict[str, str]) -> Iterator[Finding]:
    def finding(check: str, problem: str | None, fine: str, is_grave: bool = True) -> Finding:
        status: Any = "ok" if not problem else "failed" if is_grave else "warning"
        return Finding(check, node.address, status, redact(problem or fine))

    if isinstance(answer, Exception):
        cause = str(answer).strip().splitlines()[-1]
        fix = "Install seqmill there, or use `seqmill submit`, which ships it."
        yield finding("versions", f"A task cannot run ({cause}). {fix}", "")
        return
    differences = [
        f"{name} is {theirs}, and the driver's is {own[name]}"
        for name, theirs in answer["versions"].items()
        if theirs != own[name]
    ]
    problem = differences and f"{'; '.join(differences)}. Install the same versions everywhere."
    yield finding("versions", problem or None, "Same as the driver's.")
    yield finding("store", answer["store"], "Read and written.")
    if "tracker" in answer:  # Only the driver talks to it.
        yield finding("tracker", answer["tracker"], "Reached.", is_grave=False)
    if "gpus" in answer:
        problem = answer["gpus"] < node.gpus and (
            f"Ray lists {node.gpus} GPU(s) and torch finds {answer['gpus']}, so training here "
            "would use CPUs. Install a CUDA build of torch and a driver."
        )
        yield finding("gpus", problem or None, f"torch finds {answer['gpus']}.", is_grave=False)


def _check_nodes(usage: Usage, uri: str | None, count_gpus: bool = False) -> list[Finding]:
    answers, own = _ask(alive_nodes(), usage, uri, count_gpus), _versions()
    still_there = (node for node in alive_nodes() if node.id in answers)
    return [each for node in still_there for each in _judge(node, answers[node.id], own)]


def _check_leases(usage: Usage) -> Iterator[Finding]:
    if isinstance(address := usage.store.address(usage.name), str):
        try:
            s3.write(address, s3.read(address), IfNoneMatch="*")
        except s3.ConditionError:
            return
        yield Finding(
            "store",
            "driver",
            "failed",
            "The S3 server ignores If-None-Match, which keeps two jobs from training one model. "
            "Use a server that supports conditional writes.",
        )


def _check_shared_tracker(uri: str) -> Iterator[Finding]:
    if tracker.is_node_local(uri):
        yield Finding(
            "tracker",
            "driver",
            "failed",
            f"The tracker {uri} is SQLite or files on one node, and the cluster has several. Set "
            "MLFLOW_TRACKING_URI to an MLflow server.",
        )


def _require_fit(usage: Usage, is_tracked: bool) -> None:
    uri = tracker.tracking_uri(usage.store) if is_tracked else None
    findings = [*_check_nodes(usage, uri), *_check_leases(usage)]
    findings += _check_shared_tracker(uri) if uri else ()
    for each in findings:
        if each.status == "warning":
            log.warning("%s", each)
    if failures := [str(each) for each in findings if each.status == "failed"]:
        raise InputError("\n".join(["The cluster cannot run this job.", *failures]))


def checked_cluster(
    usage: Usage, resources: Resources | None = None, is_tracked: bool = False, **options: Any
) -> Cluster:
    """Return a cluster that checks its nodes before it gives them work."""
    return Cluster(resources, check=lambda: _require_fit(usage, is_tracked), **options)


def _try_all_reduce(findings: Sequence[Finding]) -> Finding:
    import ray

    from seqmill.cluster.all_reduce import bytes_per_second

    real = {each.where for each in findings if each.check == "gpus" and each.status == "ok"}
    nodes, free = alive_nodes(), ray._private.state.available_resources_per_node()
    gpus = [n for n in nodes if n.address in real for _ in range(int(free[n.id].get("GPU", 0)))]
    use_gpu = len(gpus) > 1
    members = gpus if use_gpu else [node for node in nodes if node.cpus]
    skipped = "" if use_gpu else f" NCCL was not tried, with {len(gpus)} free GPU(s)."
    if len(members) < 2:
        return Finding("all-reduce", "cluster", "ok", f"There is one node for workers.{skipped}")
    what = f"NCCL over {len(gpus)} GPUs" if use_gpu else f"Gloo over {len(members)} nodes"
    try:
        rate = bytes_per_second(members, use_gpu)
    except ray.exceptions.RayError as error:
        return Finding(
            "all-reduce",
            "cluster",
            "failed",
            f"{what} failed ({str(error).strip().splitlines()[-1]}). Open all TCP ports between "
            "the nodes, or name their interface in NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME.",
        )
    return Finding("all-reduce", "cluster", "ok", f"{what}: {rate / 1e6:,.0f} MB/s.{skipped}")


def doctor(store: StorePath = None) -> list[Finding]:
    """Check the Ray that a run would use, with the store and the tracker."""
    opened, findings, uri = open_store(store), [], None
    with recorded(opened, None) as usage, Cluster() as cluster:
        cluster.connect()
        findings.append(Finding("nodes", "cluster", "ok", describe_nodes(alive_nodes())))
        try:
            uri = tracker.tracking_uri(opened)
            tracker.require_usable(opened)
        except SeqmillError as error:
            findings.append(Finding("tracker", "driver", "failed", redact(str(error))))
        else:
            unshared = list(_check_shared_tracker(uri)) if may_have_several_nodes() else []
            findings += unshared or [Finding("tracker", "driver", "ok", redact(uri))]
        findings += [*_check_leases(usage), *_check_nodes(usage, uri, count_gpus=True)]
        if not any(each.status == "failed" for each in findings if each.check == "versions"):
            findings.append(_try_all_reduce(findings))
    return findings
