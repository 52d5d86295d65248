"""The `Cluster`, which starts or joins Ray once there is work, and decides where it runs."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from seqcore.base.errors import ConfigError, SeqmillError
from seqcore.training.config import TrainConfig
from seqmill.cluster import capacity, connection, ray_internals
from seqmill.cluster.actors import run_on_actors
from seqmill.cluster.capacity import alive_nodes, free_nodes, wait_for_room
from seqmill.cluster.placement import (
    Node,
    Placement,
    ResourceRequest,
    describe_nodes,
    is_autoscaled,
)
from seqmill.cluster.task_progress import ProgressBoard, ShowProgress
from seqmill.cluster.tasks import Call, run_tasks
from seqmill.config.resources import Resources, StageResources
from seqmill.config.stages import STAGES

log = logging.getLogger(__name__)

T = TypeVar("T")

_ONE_GPU = ResourceRequest(gpus=1)


def _cannot_fit(request: ResourceRequest, stage: str) -> ConfigError:
    nodes = alive_nodes()
    if may_have_several_nodes():
        problem = (
            f"on one node, and Ray has {describe_nodes(nodes)}. Ask for less, or add such a node."
        )
    else:
        problem = f"at once, and this machine has {nodes[0]}. Ask for less."
    return ConfigError(f"resources.{stage}", f"needs {request} {problem}")


def _wanted_workers(training: TrainConfig, request: ResourceRequest, is_crowded: bool) -> int:
    """Return `train.workers` as a number. For "auto", an autoscaler is not asked for more GPUs."""
    if training.workers != "auto":
        return training.workers
    if not request.gpus:
        return 1
    return max(request.slots(free_nodes() if is_crowded else alive_nodes()), 1)


def _is_ray_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def may_have_several_nodes() -> bool:
    """Return whether work may run on other machines. This neither starts nor joins Ray."""
    if _is_ray_running():
        nodes = alive_nodes()
        return len(nodes) > 1 or is_autoscaled(nodes)
    return connection.address_to_join() is not None


class Cluster:
    """The Ray that this process is connected to, else that at RAY_ADDRESS, else an embedded one.

    On connecting, it checks that `training` fits. If there may be several nodes, it passes each of
    them to `check` before giving it work.
    """

    def __init__(
        self,
        resources: Resources | None = None,
        training: TrainConfig | None = None,
        check: Callable[[Sequence[Node]], None] | None = None,
    ) -> None:
        self._resources, self._training, self._check = resources or Resources(), training, check
        self._has_connected = self._must_shut_down = self._is_external = False
        self._fitted_before: set[ResourceRequest] = set()
        self._autoscaler_gave_gpu: bool | None = None  # None until it has been asked for one.
        self._got_no_cpu_node: set[ResourceRequest] = set()
        self._checked_nodes: set[str] = set()
        self._addresses: dict[str, str] = {}
        self._worker_request: ResourceRequest | None = None

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        if self._must_shut_down:
            import ray

            ray.shutdown()

    def connect(self) -> None:
        if self._has_connected:
            return
        self._must_shut_down = not _is_ray_running()
        if self._must_shut_down:
            connection.connect()
        self._has_connected = True
        self._is_external = may_have_several_nodes() or connection.address_to_join() is not None
        # An autoscaler is not asked yet, or its GPUs would stand idle through the data stages.
        if self._training and not self._expects_nodes():
            self.place(self._training)
        self._check_new_nodes()

    def fixed_nodes(self) -> list[Node]:
        """Connect, and return the nodes that have CPUs, or none if others may still join."""
        self.connect()
        return [] if self._expects_nodes() else [node for node in alive_nodes() if node.cpus]

    def _expects_nodes(self) -> bool:
        """Return whether nodes may still join: by an autoscaler, or to a head with no workers."""
        nodes = alive_nodes()
        return is_autoscaled(nodes) or (self._is_external and not any(node.cpus for node in nodes))

    def _check_new_nodes(self) -> None:
        new = [node for node in alive_nodes() if node.id not in self._checked_nodes]
        if self._check and new and may_have_several_nodes():
            self._checked_nodes.update(node.id for node in new)
            self._check(new)

    @property
    def has_several_nodes(self) -> bool:
        if may_have_several_nodes():
            self.connect()
        return may_have_several_nodes()

    def has_room(self, request: ResourceRequest, count: int, wait_briefly: bool = False) -> bool:
        """Return whether `count` requests fit at once, after waiting for any nodes that may join.

        If the request fitted earlier, nodes were lost, and the wait lasts all of `wait_minutes`.
        """
        max_wait = 60 * self._resources.wait_minutes
        has_fitted = request in self._fitted_before
        min_wait = max_wait if has_fitted and not wait_briefly else capacity.GRACE_SECONDS
        fits = request.slots(alive_nodes()) >= count
        may_come = self._is_external if has_fitted else self._expects_nodes()
        if fits or (may_come and wait_for_room(request, count, min_wait, max_wait)):
            self._fitted_before.add(request)
            return True
        return False

    def _require_room(self, request: ResourceRequest, stage: str) -> None:
        if self.has_room(request, 1):
            return
        if request not in self._fitted_before:
            raise _cannot_fit(request, stage)
        raise SeqmillError(
            f"The nodes for {stage} are gone, and none came within resources.wait_minutes. The "
            "same command goes on from here."
        )

    def _ask_for_optional_node(self, request: ResourceRequest) -> bool:
        max_wait = min(60 * self._resources.wait_minutes, capacity.OPTIONAL_NODE_SECONDS)
        return wait_for_room(request, 1, capacity.GRACE_SECONDS, max_wait)

    def has_gpus(self) -> bool:
        """Return whether there are GPUs. An autoscaler is asked for one, to learn if it has any."""
        if is_autoscaled(alive_nodes()) and self._autoscaler_gave_gpu is None:
            self._autoscaler_gave_gpu = self._ask_for_optional_node(_ONE_GPU)
            if self._autoscaler_gave_gpu:
                self._fitted_before.add(_ONE_GPU)
            elif ray_internals.has_pending_nodes():
                log.warning("No GPU node has come yet, so CPUs do the work until one does.")
        return bool(self._autoscaler_gave_gpu) or any(node.gpus for node in alive_nodes())

    def _minimum_request(self, training: TrainConfig) -> ResourceRequest:
        gpus = self._resources.train.stated_gpus
        if gpus is None and training.device == "cuda":
            if not self.has_room(_ONE_GPU, 1):
                problem = 'is "cuda", but Ray has no GPU. Use "auto" or "cpu".'
                raise ConfigError("train.device", problem)
            gpus = 1
        elif gpus is None:
            gpus = training.device == "auto" and self.has_gpus()
        return ResourceRequest.of(self._resources.train, int(gpus))

    def _count_workers(self, request: ResourceRequest, wanted: int) -> int:
        """Return how many workers train. Fewer than wanted will do only after nodes were lost."""
        if self.has_room(request, wanted, wait_briefly=True):
            return wanted
        if not self._worker_request:
            if not (slots := request.slots(alive_nodes())):
                raise _cannot_fit(request, "train")
            raise ConfigError(
                "train.workers",
                f"is {wanted}, but each needs {request} and Ray has room for {slots}. "
                f"Use {slots} or fewer.",
            )
        self._require_room(request, "train")
        workers = min(wanted, request.slots(alive_nodes()))
        log.warning("Nodes are missing, so %d of %d workers train.", workers, wanted)
        return workers

    def place(self, training: TrainConfig, is_crowded: bool = False) -> Placement:
        """Place the training workers, each with a GPU if there are any, and a share of the CPUs.

        With `is_crowded`, only the CPUs and GPUs that other work leaves free are shared out.
        """
        self.connect()
        minimum = self._worker_request or self._minimum_request(training)
        is_gpu_optional = training.device == "auto" and self._resources.train.stated_gpus is None
        awaits_gpu = is_gpu_optional and not minimum.gpus and self._autoscaler_gave_gpu is False
        awaited = replace(minimum, gpus=1) if awaits_gpu else None
        if awaited and awaited.slots(alive_nodes()):
            log.info("A GPU node has come, and training moves there.")
            minimum, awaited = awaited, None
        workers = self._count_workers(minimum, _wanted_workers(training, minimum, is_crowded))
        self._worker_request, self._addresses = minimum, {}
        self._check_new_nodes()
        is_sparing = self._resources.spare_gpu_nodes
        each = minimum.sparing_gpus(alive_nodes(), workers) if is_sparing else minimum
        may_be_fewer = training.workers == "auto" and workers > 1 and not is_crowded
        if self._resources.train.cpus:
            return Placement(workers, each, awaited, may_narrow=may_be_fewer)
        if is_crowded and each.slots(free := free_nodes()) >= workers:
            return Placement(workers, each.widened(free, workers), awaited)
        wide = each.widened(alive_nodes(), workers)
        return Placement(
            workers, wide, awaited, may_narrow=may_be_fewer or (wide != each and not is_crowded)
        )

    def _ask_for_cpu_node(self, request: ResourceRequest) -> None:
        """Ask an autoscaler for a node without GPUs, if none of those that are up has room."""
        nodes = alive_nodes()
        is_worth_asking = is_autoscaled(nodes) and request not in self._got_no_cpu_node
        if is_worth_asking and not self._ask_for_optional_node(request.off_gpu_nodes(nodes)):
            self._got_no_cpu_node.add(request)

    def _stated_gpus(self, stage: str, use_gpu: bool) -> float | None:
        stated: StageResources = getattr(self._resources, stage)
        return 0 if STAGES[stage].has_cpu_steps and not use_gpu else stated.stated_gpus

    def _task_request(self, stage: str, use_gpu: bool, tasks: int) -> ResourceRequest:
        previous, self._addresses = self._addresses, {n.id: n.address for n in alive_nodes()}
        for node in previous.keys() - self._addresses.keys():
            log.info("The node at %s has left. Any task that it had runs again.", previous[node])
        if (gpus := self._stated_gpus(stage, use_gpu)) is None:
            gpus = int(use_gpu and self.has_gpus())
        request = ResourceRequest.of(getattr(self._resources, stage), gpus)
        self._require_room(request, stage)
        if self._resources.spare_gpu_nodes and not gpus:
            self._ask_for_cpu_node(request)
            request = request.for_data_tasks(alive_nodes(), tasks)
        self._check_new_nodes()
        return request

    def _actor_request(self, stage: str, use_gpu: bool, actors: int) -> ResourceRequest:
        """A network can use several CPUs, so a few actors share all that are free."""
        request = self._task_request(stage, use_gpu, actors)
        if getattr(self._resources, stage).cpus or request.gpus:
            return request
        return request.widened(free_nodes(), actors)

    def map(
        self,
        function: Callable[..., T],
        calls: Sequence[Call],
        stage: str,
        use_gpu: bool = False,
        on_actors: bool = False,
        show: ShowProgress | None = None,
    ) -> Iterator[tuple[int, T]]:
        """Run the calls as tasks or on actors, and yield each index and result as it finishes."""
        self.connect()
        max_tasks, board = self._resources.max_tasks, ProgressBoard(show)
        at_once = min(len(calls), max_tasks or len(calls))
        # Ray ends a process after each GPU task, so all work that has GPUs goes to actors.
        if on_actors or self._stated_gpus(stage, use_gpu):
            request = partial(self._actor_request, stage, use_gpu, at_once)
            return run_on_actors(function, calls, stage, request, max_tasks, board)
        request = partial(self._task_request, stage, use_gpu, at_once)
        return run_tasks(function, calls, stage, request, max_tasks, board)

    def _request_here(self, stage: str) -> ResourceRequest:
        import ray

        self.connect()
        here = frozenset([ray.get_runtime_context().get_node_id()])
        return replace(ResourceRequest.of(getattr(self._resources, stage), 0), confined_to=here)

    def has_room_here(self, stage: str) -> bool:
        """Return whether the driver's own node can run a task of the stage."""
        return self._request_here(stage).slots(alive_nodes()) > 0

    def map_here(
        self,
        function: Callable[..., T],
        calls: Sequence[Call],
        stage: str,
        show: ShowProgress | None = None,
    ) -> Iterator[tuple[int, T]]:
        """Run the calls as `map` does, but on the driver's node. Check `has_room_here` first."""
        request, max_tasks = self._request_here(stage), self._resources.max_tasks
        return run_tasks(function, calls, stage, lambda: request, max_tasks, ProgressBoard(show))
