"""Ray, started or joined only when there is work for it, and where on it that work goes."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from seqcore.base.errors import ConfigError, SeqmillError
from seqcore.training.config import TrainConfig
from seqmill.cluster import capacity, connection
from seqmill.cluster.capacity import alive_nodes, free_nodes, wait_for_room
from seqmill.cluster.placement import (
    Node,
    Placement,
    ResourceRequest,
    describe_nodes,
    is_autoscaled,
)
from seqmill.cluster.tasks import Call, run_tasks
from seqmill.config.resources import Resources

log = logging.getLogger(__name__)

T = TypeVar("T")

# In these, only the steps that run a network get the GPUs that a job states.
_MIXED_STAGES = ("train", "evaluate")


def _cannot_fit(demand: ResourceRequest, stage: str) -> ConfigError:
    return ConfigError(
        f"resources.{stage}",
        f"needs {demand} on one node, and Ray has {describe_nodes(alive_nodes())}. Ask for less, "
        "or add such a node.",
    )


def _is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def may_have_several_nodes() -> bool:
    """Say so without starting or joining Ray."""
    if _is_connected():
        return len(nodes := alive_nodes()) > 1 or is_autoscaled(nodes)
    return connection.address_to_join() is not None


class Cluster:
    """Uses the Ray that this process is connected to, else RAY_ADDRESS, else an embedded one."""

    def __init__(
        self,
        resources: Resources | None = None,
        training: TrainConfig | None = None,
        check: Callable[[Sequence[Node]], None] | None = None,
    ) -> None:
        """Before any task runs, `training` must fit, and several nodes must pass `check`."""
        self._resources, self._training, self._check = resources or Resources(), training, check
        self._is_connected = self._must_shut_down = self._is_cluster = False
        self._has_fitted: set[ResourceRequest] = set()
        self._is_given_gpus: bool | None = None  # None until an autoscaler has been asked.
        self._checked: set[str] = set()
        self._addresses: dict[str, str] = {}
        self._each_worker: ResourceRequest | None = None

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        if self._must_shut_down:
            import ray

            ray.shutdown()

    def connect(self) -> None:
        if self._is_connected:
            return
        self._must_shut_down = not _is_connected()
        if self._must_shut_down:
            connection.connect()
        self._is_connected = True
        self._is_cluster = may_have_several_nodes() or connection.address_to_join() is not None
        # Asking an autoscaler now would have its GPUs stand idle through the data stages.
        if self._training and not self._expects_nodes():
            self.place(self._training)
        self._check_new_nodes()

    def _expects_nodes(self) -> bool:
        """A head with no workers has only just started, so they may be on their way."""
        nodes = alive_nodes()
        return is_autoscaled(nodes) or (self._is_cluster and not any(node.cpus for node in nodes))

    def _check_new_nodes(self) -> None:
        new = [node for node in alive_nodes() if node.id not in self._checked]
        if self._check and new and may_have_several_nodes():
            self._checked.update(node.id for node in new)
            self._check(new)

    @property
    def has_several_nodes(self) -> bool:
        if may_have_several_nodes():
            self.connect()
        return may_have_several_nodes()

    def has_room(self, demand: ResourceRequest, count: int, is_brief: bool = False) -> bool:
        """What has fitted before is waited for at length, autoscaler or not."""
        most = 60 * self._resources.wait_minutes
        least = most if demand in self._has_fitted and not is_brief else capacity.GRACE_SECONDS
        fits = demand.slots(alive_nodes()) >= count
        may_come = self._is_cluster if demand in self._has_fitted else self._expects_nodes()
        if fits or (may_come and wait_for_room(demand, count, least, most)):
            self._has_fitted.add(demand)
            return True
        return False

    def _require_one(self, demand: ResourceRequest, stage: str) -> None:
        if self.has_room(demand, 1):
            return
        if demand not in self._has_fitted:
            raise _cannot_fit(demand, stage)
        raise SeqmillError(
            f"The nodes for {stage} are gone, and none came within resources.wait_minutes. The "
            "same command goes on from here."
        )

    def has_gpus(self) -> bool:
        """Only asking shows whether an autoscaler has any to give."""
        if is_autoscaled(alive_nodes()) and self._is_given_gpus is None:
            most = min(60 * self._resources.wait_minutes, capacity.OPTIONAL_GPU_SECONDS)
            self._is_given_gpus = wait_for_room(
                ResourceRequest(gpus=1), 1, capacity.GRACE_SECONDS, most
            )
            if self._is_given_gpus:
                self._has_fitted.add(ResourceRequest(gpus=1))
            elif capacity.is_a_node_coming():
                log.warning("No GPU node has come yet, so CPUs do the work until one does.")
        return bool(self._is_given_gpus) or any(node.gpus for node in alive_nodes())

    def _least_for(self, training: TrainConfig) -> ResourceRequest:
        gpus = self._resources.train.stated_gpus
        if gpus is None and training.device == "cuda":
            if not (gpus := self.has_room(ResourceRequest(gpus=1), 1)):
                raise ConfigError(
                    "train.device", 'is "cuda", but Ray has no GPU. Use "auto" or "cpu".'
                )
        elif gpus is None:
            gpus = training.device == "auto" and self.has_gpus()
        return ResourceRequest.of(self._resources.train, int(gpus))

    def _count_workers(self, least: ResourceRequest, wanted: int) -> int:
        """Once they have all fitted, fewer will do, should a node be lost and none replace it."""
        if self.has_room(least, wanted, is_brief=True):
            return wanted
        if not self._each_worker:
            if not (slots := least.slots(alive_nodes())):
                raise _cannot_fit(least, "train")
            raise ConfigError(
                "train.workers",
                f"is {wanted}, but each needs {least} and Ray has room for {slots}. "
                f"Use {slots} or fewer.",
            )
        self._require_one(least, "train")
        workers = min(wanted, least.slots(alive_nodes()))
        log.warning("Nodes are missing, so %d of %d workers train.", workers, wanted)
        return workers

    def place(self, training: TrainConfig, is_crowded: bool = False) -> Placement:
        """Give each worker a GPU if there are any, and an even share of its node's CPUs.

        With `is_crowded`, share out only the CPUs that other work has left.
        """
        self.connect()
        least = self._each_worker or self._least_for(training)
        takes_any = training.device == "auto" and self._resources.train.stated_gpus is None
        awaits_gpu = takes_any and not least.gpus and self._is_given_gpus is False
        awaited = replace(least, gpus=1) if awaits_gpu else None
        if awaited and awaited.slots(alive_nodes()):
            log.info("A GPU node has come, and training moves there.")
            least, awaited = awaited, None
        workers = self._count_workers(least, training.workers)
        self._each_worker, self._addresses = least, {}
        self._check_new_nodes()
        each = self._sparing_gpus(least, workers)
        if self._resources.train.cpus:
            return Placement(workers, each, awaited)
        if is_crowded and each.slots(free := free_nodes()) >= workers:
            return Placement(workers, each.widened(free, workers), awaited)
        wide = each.widened(alive_nodes(), workers)
        return Placement(workers, wide, awaited, may_narrow=wide != each and not is_crowded)

    def _sparing_gpus(self, demand: ResourceRequest, count: int) -> ResourceRequest:
        is_sparing = self._resources.spare_gpu_nodes
        return demand.sparing_gpus(alive_nodes(), count) if is_sparing else demand

    def _settle(self, stage: str, use_gpu: bool) -> ResourceRequest:
        known, self._addresses = self._addresses, {n.id: n.address for n in alive_nodes()}
        for node in known.keys() - self._addresses.keys():
            log.info("The node at %s has left. Any task that it had runs again.", known[node])
        stated = getattr(self._resources, stage)
        gpus = 0 if stage in _MIXED_STAGES and not use_gpu else stated.stated_gpus
        if gpus is None:
            gpus = int(use_gpu and self.has_gpus())
        self._require_one(demand := ResourceRequest.of(stated, gpus), stage)
        self._check_new_nodes()
        return self._sparing_gpus(demand, 1)

    def map(
        self, function: Callable[..., T], calls: Sequence[Call], stage: str, use_gpu: bool = False
    ) -> Iterator[tuple[int, T]]:
        """Run the calls as tasks, and yield each one's index and result as it finishes."""
        self.connect()
        settle = partial(self._settle, stage, use_gpu)
        return run_tasks(function, calls, stage, settle, self._resources.max_tasks)
