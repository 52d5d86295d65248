"""Joining workers by torch.distributed, on the addresses that Ray knows their nodes by."""

import os
import socket
from typing import TYPE_CHECKING

import psutil
import ray

if TYPE_CHECKING:
    import torch

    from seqcore.training.worker_group import WorkerGroup


def listen() -> socket.socket:
    """torch's own would listen on every interface."""
    return socket.create_server((ray.util.get_node_ip_address(), 0))


def _choose_interface() -> None:
    """Gloo would go by the host's name, which often stands for loopback."""
    own = ray.util.get_node_ip_address()
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == own for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
            if own == "127.0.0.1":  # Between nodes, NCCL may know a faster network.
                os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = name


def join(
    rank: int,
    size: int,
    meeting: tuple[str, int],
    listener: socket.socket | None,
    gpu: "torch.device | None",
) -> "WorkerGroup":
    """Rank 0 brings the listener whose address is `meeting`. All use GPUs, or none does."""
    import torch
    import torch.distributed as dist

    from seqcore.training.worker_group import WorkerGroup

    if size > 1:
        _choose_interface()
        descriptor = listener.detach() if listener else None
        shared = dist.TCPStore(*meeting, size, is_master=rank == 0, master_listen_fd=descriptor)
        shared.set(f"gpu-{rank}", "yes" if gpu else "no")
        if any(shared.get(f"gpu-{each}") == b"no" for each in range(size)):
            gpu = None
    if gpu:
        torch.cuda.set_device(gpu)
    if size > 1:
        dist.init_process_group("nccl" if gpu else "gloo", store=shared, rank=rank, world_size=size)
    return WorkerGroup.current(gpu or torch.device("cpu"))
