"""Whether every node can do its part of a job, and what to fix where it cannot."""

import logging
import platform
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Literal

from seqcore.base.errors import InputError, SeqmillError
from seqmill.base.credentials import redact
from seqmill.cluster.capacity import alive_nodes
from seqmill.cluster.code_package import code_digest
from seqmill.cluster.placement import Node
from seqmill.store import FolderStore, Store, s3
from seqmill.store.cache import Cache
from seqmill.store.journal import Journal
from seqmill.tracking import client as tracker
from seqmill.version import VERSION

log = logging.getLogger(__name__)

_SECONDS = 120
# Those that decide what a task writes, or that it cannot do without.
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


def _versions() -> dict[str, str]:
    found = {
        "Python": ".".join(platform.python_version_tuple()[:2]),
        "seqmill": f"{VERSION} (code {code_digest()[:8]})",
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


def _inspect(
    store: Store, journal: str, uri: str | None, count_gpus: bool, is_late: bool
) -> dict[str, Any]:
    if is_late:
        s3.expect_answers()
    found: dict[str, Any] = {"versions": _versions(), "store": _store_problem(store, journal)}
    if uri:
        found["tracker"] = tracker.why_unreachable(uri)
    if count_gpus and found["versions"]["torch"] != "missing":
        import torch

        found["gpus"] = torch.cuda.device_count()
    return found


def _ask(
    nodes: Sequence[Node], journal: Journal, uri: str | None, count_gpus: bool, is_late: bool
) -> dict[str, Any]:
    """Return each node's answer by its id, or the error that came in its place."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    task = ray.remote(num_cpus=0, max_retries=0)(_inspect)
    asked = {
        node.id: task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)
        ).remote(journal.store, journal.name, uri, count_gpus and node.gpus > 0, is_late)
        for node in nodes
    }
    ray.wait(list(asked.values()), num_returns=len(asked), timeout=_SECONDS)
    answers: dict[str, Any] = {}
    for node, answer in asked.items():
        try:
            answers[node] = ray.get(answer, timeout=0)
        except ray.exceptions.RayError as error:
            # A node that is dying fails its task some time before Ray lists it as dead.
            is_tasks_own = isinstance(
                error, ray.exceptions.RayTaskError | ray.exceptions.RuntimeEnvSetupError
            )
            answers[node] = error if is_tasks_own else TimeoutError()
    return answers


def _judge(node: Node, answer: Any, own: dict[str, str], is_late: bool) -> Iterator[Finding]:
    def finding(check: str, problem: str | None, fine: str, is_grave: bool = True) -> Finding:
        status: Any = "ok" if not problem else "failed" if is_grave else "warning"
        return Finding(check, node.address, status, redact(problem or fine))

    if isinstance(answer, TimeoutError):
        problem = "It gave no answer. Check that this node is sound and reaches the store."
        yield finding("store", problem, "", is_grave=not is_late)
        return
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
    fix = f"{'; '.join(differences)}. Install the same versions everywhere."
    yield finding("versions", fix if differences else None, "Same as the driver's.")
    yield finding("store", answer["store"], "Read and written.")
    if "tracker" in answer:  # Only the driver talks to it.
        yield finding("tracker", answer["tracker"], "Reached.", is_grave=False)
    if "gpus" in answer:
        problem = answer["gpus"] < node.gpus and (
            f"Ray lists {node.gpus} GPU(s) and torch finds {answer['gpus']}, so training here "
            "would use CPUs. Install a CUDA build of torch and a driver."
        )
        yield finding("gpus", problem or None, f"torch finds {answer['gpus']}.", is_grave=False)


def check_nodes(
    nodes: Sequence[Node],
    journal: Journal,
    uri: str | None,
    count_gpus: bool = False,
    is_late: bool = False,
) -> list[Finding]:
    """`is_late` is for the middle of a job, which an outage of the store must not end."""
    answers, own = _ask(nodes, journal, uri, count_gpus, is_late), _versions()
    still_there = (node for node in alive_nodes() if node.id in answers)
    return [each for node in still_there for each in _judge(node, answers[node.id], own, is_late)]


def check_leases(journal: Journal) -> Iterator[Finding]:
    if isinstance(address := journal.store.address(journal.name), str):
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


def check_shared_tracker(uri: str) -> Iterator[Finding]:
    if tracker.is_node_local(uri):
        yield Finding(
            "tracker",
            "driver",
            "failed",
            f"The tracker {uri} is SQLite or files on one node, and the cluster has several. Set "
            "MLFLOW_TRACKING_URI to an MLflow server.",
        )


@dataclass
class NodeCheck:
    """A cluster calls it with its nodes before any work, and then with each that joins."""

    journal: Journal
    is_tracked: bool = False
    is_repeat: bool = False

    def __call__(self, nodes: Sequence[Node]) -> None:
        uri = tracker.tracking_uri(self.journal.store) if self.is_tracked else None
        if self.is_repeat:
            findings = check_nodes(nodes, self.journal, None, is_late=True)
        else:
            findings = [*check_nodes(nodes, self.journal, uri), *check_leases(self.journal)]
            findings += check_shared_tracker(uri) if uri else ()
        self.is_repeat = True
        for each in findings:
            if each.status == "warning":
                log.warning("%s", each)
        if failures := [str(each) for each in findings if each.status == "failed"]:
            raise InputError("\n".join(["The cluster cannot run this job.", *failures]))
