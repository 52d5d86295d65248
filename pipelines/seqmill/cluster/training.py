"""Running a function on Ray Train's workers, and relaying their messages to the driver."""

import logging
import os
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero

from seqcore.base.background import in_background
from seqcore.base.errors import ConfigError, SeqmillError, TrainingError
from seqcore.base.native_library import first_build_failure, report_build_failure
from seqmill.cluster import process_group, ray_internals
from seqmill.cluster.capacity import alive_nodes, free_nodes, on_node
from seqmill.cluster.placement import Placement
from seqmill.store import s3

if TYPE_CHECKING:
    from seqcore.training.worker_group import WorkerGroup

log = logging.getLogger(__name__)

Send = Callable[[Any], None]
Work = Callable[["WorkerGroup", Send], None]

MAX_RESTARTS = 3
_POLL_SECONDS = 1.0
_SECONDS_TO_STOP = 10
_SECONDS_TO_START = 90


class NodesChangedError(Exception):
    """The cluster's nodes have changed, so the workers must be placed again."""


class CrowdedError(Exception):
    """Other work holds some of the CPUs or GPUs that were planned for the workers."""


class _Mailbox:
    """An actor that carries messages to the driver. `ray.train.report` would block all workers."""

    def __init__(self) -> None:
        self._messages: list[tuple[Any, str | None]] = []
        self._controller: Any = None
        self._reservations: list[Any] = []

    def put(self, message: Any, build_failure: str | None = None) -> None:
        self._messages.append((message, build_failure))

    def take_all(self) -> list[tuple[Any, str | None]]:
        messages, self._messages = self._messages, []
        return messages

    def set_controller(self, controller: Any) -> None:
        self._controller = controller

    def add_reservation(self, placement_group: Any) -> None:
        self._reservations.append(placement_group)

    def abort_training(self) -> None:
        if self._controller:
            ray_internals.abort_training(self._controller)

    def kill_controller(self) -> None:
        if self._controller:
            ray.kill(self._controller)
        for each in self._reservations:
            ray.util.remove_placement_group(each)


class _PeerVisibleGpus(Backend):
    share_cuda_visible_devices = True  # NCCL needs this to copy directly between a node's GPUs.


class _BackendConfig(BackendConfig):
    """A backend that makes no process group, since Ray's would listen on every interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _PeerVisibleGpus


def _worker_environment() -> dict[str, str]:
    """Return the variables that keep training going on a busy machine, unless the user set them.

    Ray would run the workers at a low priority. And an OpenMP thread that has finished its part
    would spin for milliseconds, on the very core that a thread with work left is waiting for.
    """
    defaults = {"RAY_worker_niceness": "0"}
    if "OMP_WAIT_POLICY" not in os.environ:
        defaults["GOMP_SPINCOUNT"] = "2000"
    return {name: os.environ.get(name, value) for name, value in defaults.items()}


def _join_group(placement: Placement, needs_cuda: bool) -> "WorkerGroup":
    import torch

    torch.set_num_threads(placement.each.cpus)
    gpu = None
    if placement.each.gpus and torch.cuda.is_available():
        from ray.train.torch import get_device

        gpu = get_device()
    elif needs_cuda:
        raise ConfigError(
            "train.device",
            f'is "cuda", but torch finds no GPU on {ray.util.get_node_ip_address()}. Install a '
            "CUDA build of torch and a driver there. `seqmill doctor` checks every node.",
        )
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    listener = process_group.listen() if size > 1 and rank == 0 else None
    master = listener.getsockname() if listener else ("", 0)
    if size > 1:
        master = broadcast_from_rank_zero(master)
    return process_group.join(rank, size, master, listener, gpu)


def _run_worker(work: Work, placement: Placement, needs_cuda: bool, mailbox: Any) -> None:
    s3.expect_answers()
    # `send` waits for the previous message and not the new one. Training then never stalls, but
    # still fails once the driver has killed the mailbox.
    last_sent = mailbox.put.remote(None)

    def send(message: Any) -> None:
        nonlocal last_sent
        ray.get(last_sent)
        last_sent = mailbox.put.remote(message, first_build_failure())

    try:
        work(_join_group(placement, needs_cuda), send)
        send(None)  # A worker that sent nothing else may still have a build failure to report.
    except (SeqmillError, OSError) as error:
        send(error)  # Raising would restart the workers, which would only fail again.
    ray.get(last_sent)


def _stop(fit: Future[Any], mailbox: Any) -> None:
    """End the workers, which would otherwise keep training if Ray outlives this call."""
    deadline = time.monotonic() + _SECONDS_TO_STOP
    with suppress(ray.exceptions.RayError):
        while not fit.done() and time.monotonic() < deadline:
            mailbox.abort_training.remote()
            wait([fit], _POLL_SECONDS)
        if not fit.done():
            ray.get(mailbox.kill_controller.remote())
        ray.kill(mailbox)


def _relay(fit: Future[Any], mailbox: Any, placement: Placement, receive: Send) -> None:
    start_deadline: float | None = time.monotonic() + _SECONDS_TO_START
    is_done = False
    while not is_done:
        is_done = bool(wait([fit], _POLL_SECONDS).done)
        for message, build_failure in ray.get(mailbox.take_all.remote()):
            report_build_failure(build_failure)
            start_deadline = None
            if isinstance(message, Exception):
                raise message
            if message is not None:
                receive(message)
        if not is_done and placement.is_outdated(alive_nodes()):
            raise NodesChangedError  # Ray Train would wait forever.
        if start_deadline and time.monotonic() > start_deadline:
            if placement.may_narrow and placement.each.slots(free_nodes()) < placement.workers:
                raise CrowdedError
            start_deadline = None
            log.info("Waiting for %d × (%s) to be free.", placement.workers, placement.each)


def run_on_workers(
    work: Work, placement: Placement, needs_cuda: bool, scratch: Path, receive: Send
) -> None:
    """Call `work(worker_group, send)` on each worker, and again on all of them if one dies.

    `receive` is called in this thread with each message that the workers send.
    """
    driver_node = ray.get_runtime_context().get_node_id()
    mailbox: Any = ray.remote(_Mailbox).options(**on_node(driver_node)).remote()
    nodes_at_start = {node.id for node in alive_nodes()}
    trainer = ray_internals.create_trainer(
        lambda: _run_worker(work, placement, needs_cuda, mailbox),
        backend_config=_BackendConfig(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=placement.workers,
            use_gpu=bool(placement.each.gpus),
            resources_per_worker=placement.each.bundle,
            label_selector=placement.each.label_selector,  # type: ignore[call-arg]
        ),
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex,
            storage_path=str(scratch),
            worker_runtime_env={"env_vars": _worker_environment()},  # type: ignore[call-arg]
            failure_config=ray.train.FailureConfig(max_failures=MAX_RESTARTS),
            callbacks=[ray_internals.controller_callback(mailbox)],
        ),
    )
    # On the main thread, Ray Train would take over Ctrl-C and exit with status 0.
    fit = in_background(trainer.fit)
    try:
        _relay(fit, mailbox, placement, receive)
    finally:
        _stop(fit, mailbox)
    if error := fit.exception():
        if nodes_at_start - {node.id for node in alive_nodes()}:
            raise NodesChangedError  # The failures are then not the job's fault.
        raise TrainingError(
            f"Training failed {MAX_RESTARTS + 1} times. If a worker ran out of memory, lower "
            "train.device_tokens; if compiling failed, set train.compile = false. The same "
            f"command resumes from the last checkpoint.\n{error}"
        ) from error
