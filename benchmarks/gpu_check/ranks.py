"""Runs a function in several processes that form a process group on this machine."""

import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import spawn

from seqcore.training.worker_group import WorkerGroup

T = TypeVar("T")
Work = Callable[[WorkerGroup], T]


def _run_rank(rank: int, work: Work[T], size: int, kind: str, folder: str, seconds: float) -> None:
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = loopback
    torch.set_num_threads(1)
    device, backend = torch.device("cpu"), "gloo"
    if kind == "cuda":
        device, backend = torch.device(kind, rank), "nccl"
        torch.cuda.set_device(device)
    timeout = timedelta(seconds=seconds)
    dist.init_process_group(backend, f"file://{folder}/meeting", timeout, size, rank)
    group = WorkerGroup.current(device)
    Path(folder, str(rank)).write_bytes(pickle.dumps(work(group)))
    group.wait_for_all()
    dist.destroy_process_group()


def on_ranks(work: Work[T], size: int, kind: str = "cpu", timeout_seconds: float = 120) -> list[T]:
    """Return each rank's result. `work` must be importable, and `kind` is "cpu" or "cuda"."""
    with tempfile.TemporaryDirectory() as folder:
        spawn(_run_rank, (work, size, kind, folder, timeout_seconds), size)
        return [pickle.loads(Path(folder, str(rank)).read_bytes()) for rank in range(size)]
