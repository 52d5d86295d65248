"""Runs a function on Ray Train's workers, joined by torch.distributed, and relays its messages."""

import atexit
import logging
import os
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2._internal.execution.callback import ControllerCallback
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from seqcore.base.errors import ConfigError, SeqmillError, TrainingError
from seqmill.base.background import in_background
from seqmill.cluster import process_group
from seqmill.cluster.capacity import alive_nodes, free_nodes
from seqmill.cluster.placement import Placement
from seqmill.store import s3

if TYPE_CHECKING:
    from seqcore.training.worker_group import WorkerGroup

log = logging.getLogger(__name__)

Send = Callable[[Any], None]
Work = Callable[["WorkerGroup", Send], None]

MOST_RESTARTS = 3
_POLL_SECONDS = 1.0
_SECONDS_TO_STOP = 10
_SECONDS_TO_START = 90


class NodeLostError(Exception):
    """The workers need placing again."""


class CrowdedError(Exception):
    """Other work holds some of the CPUs that the workers were to have."""


class _Mailbox:
    """Carries messages to the driver. `ray.train.report` would stop every worker to do that."""

    def __init__(self) -> None:
        self._messages: list[Any] = []
        self._controller: Any = None

    def put(self, message: Any) -> None:
        self._messages.append(message)

    def take_all(self) -> list[Any]:
        messages, self._messages = self._messages, []
        return messages

    def set_controller(self, controller: Any) -> None:
        self._controller = controller

    def abort_training(self) -> None:
        if self._controller:
            self._controller.abort.remote()

    def kill_controller(self) -> None:
        if self._controller:
            ray.kill(self._controller)


class _Introduction(ControllerCallback):
    """Ray Train keeps its controller to itself, and only that can end the workers."""

    def __init__(self, mailbox: Any) -> None:
        self._mailbox = mailbox

    def after_controller_start(self, train_run_context: object) -> None:
        self._mailbox.set_controller.remote(ray.get_runtime_context().current_actor)


class _CertainExit(ControllerCallback):
    """Skips Ray's C++ destructors, in which a finished controller's process can hang for good."""

    def after_controller_start(self, train_run_context: object) -> None:
        atexit.register(os._exit, 0)


class _PeerVisibleGpus(Backend):
    share_cuda_visible_devices = True  # NCCL needs that to copy between a node's GPUs directly.


class _BackendConfig(BackendConfig):
    """Leaves the process group to `_join_team`. Ray's own would listen on every interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _PeerVisibleGpus


class _Trainer(DataParallelTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        # Each of these starts a process. One serves Ray Data, which is not used. The other needs
        # the dashboard, and without one holds up the end of training for twelve seconds.
        unused = {"DatasetsCallback"}
        if not ray._private.worker.get_dashboard_url():
            unused.add("PlacementGroupCleanerCallback")
        callbacks = super()._create_default_callbacks()
        return [callback for callback in callbacks if type(callback).__name__ not in unused]


def _join_team(placement: Placement, needs_cuda: bool) -> "WorkerGroup":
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
    meeting = listener.getsockname() if listener else ("", 0)
    if size > 1:
        meeting = broadcast_from_rank_zero(meeting)
    return process_group.join(rank, size, meeting, listener, gpu)


def _work_as_member(work: Work, join: Callable[[], "WorkerGroup"], mailbox: Any) -> None:
    s3.expect_answers()
    # Waiting for the message before, never the latest, keeps training from stalling, and still
    # ends it once the driver has closed the mailbox.
    last_sent = mailbox.put.remote(None)

    def send(message: Any) -> None:
        nonlocal last_sent
        ray.get(last_sent)
        last_sent = mailbox.put.remote(message)

    try:
        work(join(), send)
    except (SeqmillError, OSError) as error:
        send(error)  # A restart would only meet it again.
    ray.get(last_sent)


def _stop(fitting: Future[Any], mailbox: Any) -> None:
    """End the workers, which would otherwise train on in a Ray that outlives this call."""
    deadline = time.monotonic() + _SECONDS_TO_STOP
    with suppress(ray.exceptions.RayError):
        while not fitting.done() and time.monotonic() < deadline:
            mailbox.abort_training.remote()
            wait([fitting], _POLL_SECONDS)
        if not fitting.done():
            ray.get(mailbox.kill_controller.remote())
        ray.kill(mailbox)


def _relay(fitting: Future[Any], mailbox: Any, placement: Placement, receive: Send) -> None:
    overdue: float | None = time.monotonic() + _SECONDS_TO_START
    is_done = False
    while not is_done:
        is_done = bool(wait([fitting], _POLL_SECONDS).done)
        for message in ray.get(mailbox.take_all.remote()):
            overdue = None
            if isinstance(message, Exception):
                raise message
            if message is not None:
                receive(message)
        if not is_done and placement.is_outdated(alive_nodes()):
            raise NodeLostError  # Ray Train would wait for good.
        if overdue and time.monotonic() > overdue:
            if placement.may_narrow and placement.each.slots(free_nodes()) < placement.workers:
                raise CrowdedError
            overdue = None
            log.info("Waiting for %d × (%s) to be free.", placement.workers, placement.each)


def run_on_workers(
    work: Work, placement: Placement, needs_cuda: bool, scratch: Path, receive: Send
) -> None:
    """Call `work(team, send)` on each worker, and again on all of them if one dies.

    `receive` gets, in this thread, whatever the workers send.
    """
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    mailbox: Any = ray.remote(_Mailbox).options(num_cpus=0, scheduling_strategy=here).remote()
    join, nodes = partial(_join_team, placement, needs_cuda), {each.id for each in alive_nodes()}
    trainer = _Trainer(
        lambda: _work_as_member(work, join, mailbox),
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
            failure_config=ray.train.FailureConfig(max_failures=MOST_RESTARTS),
            callbacks=[_Introduction(mailbox), _CertainExit()],  # type: ignore[list-item]
        ),
    )
    # On the main thread, Ray Train would take over Ctrl-C and exit with status 0.
    fitting = in_background(trainer.fit)
    try:
        _relay(fitting, mailbox, placement, receive)
    finally:
        _stop(fitting, mailbox)
    if error := fitting.exception():
        if nodes - {each.id for each in alive_nodes()}:  # Such restarts are not the job's fault.
            raise NodeLostError
        raise TrainingError(
            f"Training failed {MOST_RESTARTS + 1} times. If a worker ran out of memory, lower "
            "train.device_tokens; if compiling failed, set train.compile = false. The same "
            f"command resumes from the last checkpoint.\n{error}"
        ) from error
