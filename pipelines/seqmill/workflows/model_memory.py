"""Refuses a published model that the machines cannot hold, before any data is prepared.

Only a published model needs torch here, so that is imported late.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from seqcore.tokenizers.published.library import read_config

if TYPE_CHECKING:
    from seqcore.backends.transformers.memory import Footprint
    from seqmill.cluster.placement import Node
    from seqmill.config.job import Job

# The largest memory of each kind of GPU, in GB, by the name that Ray has for it.
_GPU_GB = {"T4": 16, "V100": 32, "A10G": 24, "L4": 24, "L40S": 48, "A100": 80, "H100": 94}
_GPU_GB |= {"H200": 141, "B200": 192}


@dataclass(frozen=True)
class Room:
    host: float  # The memory of the largest machine, in bytes.
    devices: Sequence[float]  # That of each GPU, or without GPUs of each machine.
    has_gpus: bool

    @classmethod
    def here(cls, may_use_gpu: bool) -> "Room":
        import torch

        from seqcore.models.devices import Hardware

        host, count = Hardware.of(torch.device("cpu")).memory, torch.cuda.device_count()
        gpus = [Hardware.of(torch.device("cuda", x)).memory for x in range(count * may_use_gpu)]
        return cls(host, gpus or [host], bool(gpus))

    @classmethod
    def of(cls, nodes: Sequence["Node"], may_use_gpu: bool) -> "Room":
        """A GPU of an unknown kind counts as large enough."""
        hosts, gpus = [node.memory for node in nodes], list[float]()
        for node in nodes if may_use_gpu else ():
            sizes = (1e9 * _GPU_GB[kind] for kind in node.accelerators if kind in _GPU_GB)
            gpus += [next(sizes, float("inf"))] * node.gpus
        return cls(max(hosts), gpus or hosts, bool(gpus))

    def require_to_run(self, folder: Path) -> "Footprint":
        """Each worker loads the whole model, and holds all of it to validate and to translate."""
        from seqcore.backends.transformers.memory import Footprint

        footprint = Footprint.of(read_config(folder))
        needed = footprint.weights * (2 if footprint.is_bf16 and self.has_gpus else 4)
        if needed > (available := min(self.host, max(self.devices))):
            fix = "Use a smaller model, or a machine with more memory."
            raise footprint.too_large("on one worker", needed, available, fix)
        return footprint

    def require_to_train(self, folder: Path, job: "Job") -> None:
        footprint, lora = self.require_to_run(folder), job.model.lora
        workers = job.train.workers
        count = workers if workers != "auto" else len(self.devices) if self.has_gpus else 1
        count = 1 if job.train.strategy == "replicate" else count
        available = sum(sorted(self.devices, reverse=True)[:count])
        if (needed := footprint.training_bytes(lora, self.has_gpus)) > available:
            fix = "Use a smaller model, or more workers on more devices."
            fix = fix if lora else f"Set model.lora = 16, which trains few weights. {fix}"
            raise footprint.too_large("to train", needed, available, fix)


def require_room_to_run(folder: Path, may_use_gpu: bool = True) -> None:
    Room.here(may_use_gpu).require_to_run(folder)


def require_room_to_train(job: "Job", folder: Path) -> None:
    Room.here(job.train.device != "cpu").require_to_train(folder, job)
