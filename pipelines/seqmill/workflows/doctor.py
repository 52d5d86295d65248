"""The `doctor` command: every check of a cluster, including those too slow for each job."""

from collections.abc import Sequence
from functools import partial

from seqcore.base.errors import SeqmillError
from seqmill.base.credentials import redact
from seqmill.base.progress import working
from seqmill.cluster import Cluster, may_have_several_nodes
from seqmill.cluster.capacity import alive_nodes, free_nodes
from seqmill.cluster.placement import ResourceRequest, describe_nodes, is_autoscaled
from seqmill.cluster.ray_internals import has_pending_nodes
from seqmill.store import StoreAddress, open_store
from seqmill.store.journal import open_journal
from seqmill.tracking import client as tracker
from seqmill.workflows.node_checks import Finding, check_leases, check_nodes, check_shared_tracker


def _try_all_reduce(findings: Sequence[Finding]) -> Finding:
    import ray

    from seqmill.cluster.all_reduce import bytes_per_second

    finding = partial(Finding, "all-reduce", "cluster")
    gpu_nodes = {each.where for each in findings if each.check == "gpus" and each.status == "ok"}
    gpus = [node for node in free_nodes() if node.address in gpu_nodes for _ in range(node.gpus)]
    use_gpu = len(gpus) > 1
    workers = gpus if use_gpu else [node for node in alive_nodes() if node.cpus]
    skipped = "" if use_gpu else f" NCCL was not tried, with {len(gpus)} free GPU(s)."
    if len(workers) < 2:
        return finding("ok", f"Not tried, with {len(workers)} worker node(s).{skipped}")
    trial = f"NCCL over {len(gpus)} GPUs" if use_gpu else f"Gloo over {len(workers)} nodes"
    try:
        rate = bytes_per_second(workers, use_gpu)
    except ray.exceptions.RayError as error:
        return finding(
            "failed",
            f"{trial} failed ({str(error).strip().splitlines()[-1]}). Open all TCP ports between "
            "the nodes, or name their interface in NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME.",
        )
    return finding("ok", f"{trial}: {rate / 1e6:,.0f} MB/s.{skipped}")


def check_client_tracker(store: StoreAddress) -> Finding:
    """Check the tracker from a client. A fault is only a warning, as `submit` does not use it."""
    try:
        tracker.require_usable(opened := open_store(store))
    except SeqmillError as error:
        return Finding("tracker", "client", "warning", redact(str(error)))
    return Finding("tracker", "client", "ok", redact(tracker.tracking_uri(opened)))


@working("doctor")
def check_cluster(store: StoreAddress = None) -> list[Finding]:
    """Check the Ray that a run would use, with the store and the tracker."""
    findings: list[Finding] = []
    opened, uri = open_store(store), None
    opened.require_usable()
    opened.require_writable()
    with open_journal(opened, None) as journal, Cluster() as cluster:
        cluster.connect()
        if is_autoscaled(alive_nodes()):  # It may have no workers yet, so ask for some to check.
            cluster.has_room(ResourceRequest(), 1)
            if not cluster.has_gpus() and has_pending_nodes():
                late = "A node is still on its way, and is not checked. Run doctor again later."
                findings.append(Finding("gpus", "cluster", "warning", late))
        findings.append(Finding("nodes", "cluster", "ok", describe_nodes(alive_nodes())))
        try:
            uri = tracker.tracking_uri(opened)
            tracker.require_usable(opened)
        except SeqmillError as error:
            findings.append(Finding("tracker", "driver", "failed", redact(str(error))))
        else:
            unshared = list(check_shared_tracker(uri, opened)) if may_have_several_nodes() else []
            findings += unshared or [Finding("tracker", "driver", "ok", redact(uri))]
        findings += check_leases(journal)
        findings += check_nodes(alive_nodes(), journal, uri, count_gpus=True)
        if not any(each.status == "failed" for each in findings if each.check == "versions"):
            findings.append(_try_all_reduce(findings))
    return findings
