"""The [resources] table of a job file."""

from dataclasses import dataclass, field, make_dataclass
from typing import Any

from seqcore.base.errors import ConfigError, require_at_least, require_positive
from seqmill.config.stages import STAGES

SMALLEST_GPU_SHARE = 0.001  # The amount that Ray itself requests to pick an accelerator type.


@dataclass(frozen=True, kw_only=True)
class StageResources:
    """What each task of a stage, or each training worker, asks Ray for."""

    cpus: int | None = None
    gpus: float | None = None
    memory_gb: float | None = None
    accelerator: str | None = None

    def __post_init__(self) -> None:
        require_at_least(self, cpus=1, gpus=0)
        require_positive(self, "memory_gb")
        if self.gpus and (self.gpus < SMALLEST_GPU_SHARE or (self.gpus > 1 and self.gpus % 1)):
            raise ConfigError("gpus", f"is {self.gpus}; use a whole number, or a share of one GPU")
        if self.accelerator is not None and (self.gpus == 0 or not self.accelerator):
            raise ConfigError("accelerator", 'needs a GPU and one of Ray\'s names, such as "A100"')

    @property
    def stated_gpus(self) -> float | None:
        return 1 if self.accelerator and self.gpus is None else self.gpus


_TablePerStage: Any = make_dataclass(
    "_TablePerStage",
    [
        (name, StageResources, field(default_factory=StageResources))
        for name, entry in STAGES.items()
        if entry.has_resources
    ],
    frozen=True,
    kw_only=True,
)


@dataclass(frozen=True, kw_only=True)
class Resources(_TablePerStage):
    """A table for each stage that runs on Ray, and the settings of the whole job."""

    # These two are repeated for type checkers.
    score: StageResources = field(default_factory=StageResources)
    train: StageResources = field(default_factory=StageResources)
    max_tasks: int | None = None
    spare_gpu_nodes: bool = True
    wait_minutes: float = 30.0

    def __post_init__(self) -> None:
        require_at_least(self, max_tasks=1, wait_minutes=0)
        if self.train.gpus not in (None, 0, 1):
            raise ConfigError("train.gpus", "is for one worker; use 0 or 1, and set train.workers")
