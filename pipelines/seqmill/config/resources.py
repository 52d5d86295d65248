"""The [resources] table of a job file."""

from dataclasses import dataclass, field

from seqcore.base.errors import ConfigError, require_at_least, require_positive

SMALLEST_GPU_SHARE = 0.001  # Ray's own way to ask for a type of accelerator.


@dataclass(frozen=True, kw_only=True)
class StageResources:
    """For each task of a stage, or each training worker."""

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


@dataclass(frozen=True, kw_only=True)
class Resources:
    translate: StageResources = field(default_factory=StageResources)
    clean: StageResources = field(default_factory=StageResources)
    filter: StageResources = field(default_factory=StageResources)
    vocab: StageResources = field(default_factory=StageResources)
    encode: StageResources = field(default_factory=StageResources)
    ngram: StageResources = field(default_factory=StageResources)
    train: StageResources = field(default_factory=StageResources)
    evaluate: StageResources = field(default_factory=StageResources)
    max_tasks: int | None = None
    spare_gpu_nodes: bool = True
    wait_minutes: float = 30.0

    def __post_init__(self) -> None:
        require_at_least(self, max_tasks=1, wait_minutes=0)
        if self.train.gpus not in (None, 0, 1):
            raise ConfigError("train.gpus", "is for one worker; use 0 or 1, and set train.workers")
