"""Ray, started or joined only when there is work for it."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar
from unittest.mock import DEFAULT, patch

from seqcore.errors import ConfigError, SeqmillError
from seqcore.training.config import TrainConfig

log = logging.getLogger(__name__)

T = TypeVar("T")

# Ray's processes inherit these. The first keeps every one of them on loopback.
_EMBEDDED_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "1",
    # With no dashboard these have no reader, and each report would interrupt training.
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}
# Only manifests pass through Ray's object store.
_OBJECT_STORE_BYTES = 256 << 20
_TASKS_IN_FLIGHT_PER_CPU = 4


@dataclass(frozen=True)
class Placement:
    """What each training worker gets."""

    cpus: int
    gpus: int


def start_embedded_ray(**options: Any) -> None:
    """Start a Ray that listens on loopback alone and contacts nothing."""
    os.environ.update(_EMBEDDED_ENVIRONMENT)
    # Huge pages spare tasks and workers most page faults. glibc reads this only as they start.
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
    import ray
    from ray._private import node, ray_constants, utils

    ray_constants.ENABLE_RAY_CLUSTER = False  # In case Ray was imported before.
    # Even with the dashboard and usage statistics off, Ray starts the dashboard's process, and
    # that asks three cloud metadata addresses where it is. No setting prevents it.
    # The autoscaler's monitor has nothing to do on one machine.
    unstarted = {"start_api_server": DEFAULT, "start_monitor": DEFAULT}
    if not log.isEnabledFor(logging.DEBUG):
        unstarted["start_log_monitor"] = DEFAULT  # It polls the logs even if nobody prints them.
    # Ray then starts its node agent as in a minimal install: sooner, and with no job server.
    as_minimal = patch.object(utils, "get_dashboard_dependency_error", ImportError)
    with patch.multiple(node.Node, **unstarted), as_minimal:
        ray.init(
            address="local",
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            **_logging_options(),
            **options,
        )


def _logging_options() -> dict[str, Any]:
    verbose = log.isEnabledFor(logging.DEBUG)
    return {"log_to_driver": verbose, "logging_level": logging.INFO if verbose else logging.ERROR}


def user_error_in(error: BaseException) -> BaseException:
    """Return the task's own error if that is for the user to read, without Ray's wrapping."""
    cause = getattr(error, "cause", None)
    return cause if isinstance(cause, SeqmillError | OSError) else error


class Cluster:
    """Uses the Ray that this process is connected to, else RAY_ADDRESS, else an embedded one."""

    def __init__(self, training: TrainConfig | None) -> None:
        """`training` is checked against the cluster before any task runs."""
        self._training = training
        self._is_connected = self._must_shut_down = False

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        if self._must_shut_down:
            import ray

            ray.shutdown()

    def connect(self) -> None:
        if self._is_connected:
            return
        address = os.environ.get("RAY_ADDRESS")
        if address in (None, "", "local"):
            address = None
        import ray
        from ray._private import ray_constants, utils

        if not ray.is_initialized():
            self._must_shut_down = True
            # Ray would take over SIGTERM twice: to exit with status 15, and in C++ to abort the
            # process three seconds later.
            with (
                patch.object(utils, "set_sigterm_handler"),
                patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
            ):
                if address:
                    self._join(address)
                else:
                    log.info("Starting Ray on this machine.")
                    start_embedded_ray()
        self._is_connected = True
        if self._training:
            self.place(self._training)

    def _join(self, address: str) -> None:
        import ray

        log.info("Joining the Ray cluster at %s.", address)
        try:
            ray.init(address=address, **_logging_options())
        except (ConnectionError, ValueError) as error:
            raise ConfigError(
                "RAY_ADDRESS", f"is {address}, where no Ray answers. Unset it to run locally."
            ) from error

    def _nodes(self, resource: str) -> list[int]:
        import ray

        self.connect()
        return [int(node["Resources"].get(resource, 0)) for node in ray.nodes() if node["Alive"]]

    def place(self, training: TrainConfig) -> Placement:
        """Give each worker a GPU if there are any, and an even share of its node's CPUs."""
        cpus, gpus = self._nodes("CPU"), self._nodes("GPU")
        if training.device == "cuda" and not sum(gpus):
            raise ConfigError("train.device", 'is "cuda", but Ray has no GPU. Use "auto" or "cpu".')
        use_gpu = training.device != "cpu" and sum(gpus) > 0
        slots = list(map(min, cpus, gpus)) if use_gpu else cpus
        if training.workers > sum(slots):
            kind = "GPU" if use_gpu else "CPU"
            raise ConfigError(
                "train.workers",
                f"is {training.workers}, but each needs a {kind} and Ray has {sum(slots)}. "
                f"Use {sum(slots)} or fewer.",
            )
        if use_gpu:
            return Placement(min(c // s for c, s in zip(cpus, slots, strict=True) if s), gpus=1)
        shares = range(max(cpus), 0, -1)
        fitting = (n for n in shares if sum(each // n for each in cpus) >= training.workers)
        return Placement(next(fitting), gpus=0)

    def map(
        self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]], use_gpu: bool
    ) -> Iterator[T]:
        """Run the calls as tasks, and yield their results as they finish."""
        most = _TASKS_IN_FLIGHT_PER_CPU * max(sum(self._nodes("CPU")), 1)
        gpus = int(use_gpu and sum(self._nodes("GPU")) > 0)
        return _results(function, iter(calls), most, gpus)


def _results(
    function: Callable[..., T], calls: Iterator[tuple[Any, ...]], most: int, gpus: int
) -> Iterator[T]:
    import ray

    task = ray.remote(function).options(num_gpus=gpus)
    running: list[Any] = []
    try:
        while running := running + [task.remote(*c) for c in islice(calls, most - len(running))]:
            (finished,), running = ray.wait(running)
            yield ray.get(finished)
    except ray.exceptions.RayTaskError as error:
        for each in running:
            ray.cancel(each)
        raise user_error_in(error) from None
