"""Runs a function on Ray Train's workers, joined by torch.distributed, and relays its messages."""

import atexit
import os
import socket
import sys
import threading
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
from ray.train.v2._internal.execution.callback import ControllerCallback
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from seqcore.errors import SeqmillError, TrainingError
from seqmill.cluster import Placement

if TYPE_CHECKING:
    from seqcore.training.team import Team

Send = Callable[[Any], None]
Work = Callable[["Team", Send], None]

MOST_RESTARTS = 3
_POLL_SECONDS = 1.0
_SECONDS_TO_STOP = 20
_LOOPBACK_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"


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


def _join_team(placement: Placement) -> "Team":
    import torch
    import torch.distributed as dist

    from seqcore.training.team import Team

    torch.set_num_threads(placement.cpus)
    device = torch.device("cpu")
    if placement.gpus:
        from ray.train.torch import get_device

        device = get_device()
        torch.cuda.set_device(device)
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    if size == 1:
        return Team(device)

    own_address = ray.util.get_node_ip_address()
    if own_address == "127.0.0.1":
        os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = _LOOPBACK_INTERFACE
    listener = socket.create_server((own_address, 0)) if rank == 0 else None
    host, port = broadcast_from_rank_zero(listener.getsockname() if listener else ("", 0))
    descriptor = listener.detach() if listener else None
    meeting = dist.TCPStore(host, port, size, is_master=rank == 0, master_listen_fd=descriptor)
    backend = "nccl" if placement.gpus else "gloo"
    dist.init_process_group(backend, store=meeting, rank=rank, world_size=size)
    return Team.current(device)


def _work_as_member(work: Work, placement: Placement, mailbox: Any) -> None:
    # Waiting for the message before, never the latest, keeps training from stalling, and still
    # ends it once the driver has closed the mailbox.
    last_sent = mailbox.put.remote(None)

    def send(message: Any) -> None:
        nonlocal last_sent
        ray.get(last_sent)
        last_sent = mailbox.put.remote(message)

    try:
        work(_join_team(placement), send)
    except (SeqmillError, OSError) as error:
        send(error)  # A restart would only meet it again.
    ray.get(last_sent)


def _in_background(function: Callable[[], object]) -> Future[object]:
    future: Future[object] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _stop(fitting: Future[object], mailbox: Any) -> None:
    """End the workers, which would otherwise train on in a Ray that outlives this call."""
    deadline = time.monotonic() + _SECONDS_TO_STOP
    with suppress(ray.exceptions.RayError):
        while not fitting.done() and time.monotonic() < deadline:
            mailbox.abort_training.remote()
            wait([fitting], _POLL_SECONDS)
        ray.kill(mailbox)


def run_on_workers(
    work: Work, workers: int, placement: Placement, scratch: Path, receive: Send
) -> None:
    """Call `work(team, send)` on each worker, and again on all of them if one dies.

    `receive` gets, in this thread, whatever the workers send.
    """
    mailbox: Any = ray.remote(_Mailbox).options(num_cpus=0).remote()
    trainer = _Trainer(
        lambda: _work_as_member(work, placement, mailbox),
        backend_config=_BackendConfig(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers,
            use_gpu=bool(placement.gpus),
            resources_per_worker={"CPU": placement.cpus},
        ),
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex,
            storage_path=str(scratch),
            failure_config=ray.train.FailureConfig(max_failures=MOST_RESTARTS),
            callbacks=[_Introduction(mailbox), _CertainExit()],  # type: ignore[list-item]
        ),
    )
    # On the main thread, Ray Train would take over Ctrl-C and exit with status 0.
    fitting = _in_background(trainer.fit)
    try:
        is_done = False
        while not is_done:
            is_done = bool(wait([fitting], _POLL_SECONDS).done)
            for message in ray.get(mailbox.take_all.remote()):
                if isinstance(message, Exception):
                    raise message
                if message is not None:
                    receive(message)
    finally:
        _stop(fitting, mailbox)
    if error := fitting.exception():
        raise TrainingError(
            f"Training failed {MOST_RESTARTS + 1} times. If a worker ran out of memory, lower "
            "train.device_tokens; if compiling failed, set train.compile = false. The same "
            f"command resumes from the last checkpoint.\n{error}"
        ) from error
