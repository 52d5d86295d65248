"""Forming a torch.distributed process group on the addresses that Ray uses for its nodes."""

import os
import socket
from typing import TYPE_CHECKING

import psutil
import ray

if TYPE_CHECKING:
    import torch

    from seqcore.training.worker_group import WorkerGroup

Address = tuple[str, int]


def listen() -> socket.socket:
    """Open rank 0's socket on this node's address. torch would listen on every interface."""
    return socket.create_server((ray.util.get_node_ip_address(), 0))


def _choose_interface() -> None:
    """Select this node's interface. Gloo would use the host name, which often means loopback."""
    node_ip = ray.util.get_node_ip_address()
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == node_ip for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
            if node_ip == "127.0.0.1":  # Between nodes, NCCL may know a faster network.
                os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = name


def join(
    rank: int,
    size: int,
    master: Address,
    listener: socket.socket | None,
    gpu: "torch.device | None",
) -> "WorkerGroup":
    """Join the group, on GPUs only if every worker has one. Rank 0 listens at `master`."""
    import torch
    import torch.distributed as dist

    from seqcore.training.worker_group import WorkerGroup

    if size > 1:
        _choose_interface()
        descriptor = listener.detach() if listener else None
        store = dist.TCPStore(*master, size, is_master=rank == 0, master_listen_fd=descriptor)
        store.set(f"gpu-{rank}", "yes" if gpu else "no")
        if any(store.get(f"gpu-{other}") == b"no" for other in range(size)):
            gpu = None
    if gpu:
        torch.cuda.set_device(gpu)
    if size > 1:
        dist.init_process_group("nccl" if gpu else "gloo", store=store, rank=rank, world_size=size)
    return WorkerGroup.current(gpu or torch.device("cpu"))
