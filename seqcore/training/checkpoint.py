"""Everything that training needs to go on exactly, as safetensors and JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from seqcore.base.errors import require_format
from seqcore.training.batching import Position

FORMAT = 1
_TENSOR_FILES = ("weights", "optimizer", "best_weights", "carried")

Metrics = dict[str, float]
Tensors = dict[str, Tensor]


@dataclass
class Progress:
    """No random state is kept, because each step seeds its own."""

    step: int = 0
    position: Position = field(default_factory=Position)
    best_step: int | None = None
    best_metrics: Metrics = field(default_factory=dict)
    best_is_mean_of: int = 1
    to_average: list[int] = field(default_factory=list)  # The latest scheduled checkpoints' steps.
    patience_used: int = 0  # The most checkpoints in a row with no gain that training went past.
    # The rest is kept only under a time budget.
    seconds: float = 0.0
    start_up_steps: int = 0
    start_up_seconds: float = 0.0
    affordable_steps: int | None = None
    history: list[tuple[int, Metrics]] = field(default_factory=list)

    @classmethod
    def load(cls, folder: Path) -> "Progress":
        document = json.loads((folder / "progress.json").read_bytes())
        require_format(document, FORMAT, folder)
        del document["format"]
        document["position"] = Position(**document["position"])
        document["history"] = [tuple(entry) for entry in document["history"]]
        return cls(**document)


@dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    weights: Tensors
    optimizer: Tensors
    best_weights: Tensors
    carried: Tensors = field(default_factory=dict)  # What the task takes from step to step.

    def save(self, folder: Path) -> None:
        for name in _TENSOR_FILES:
            save_file(getattr(self, name), folder / f"{name}.safetensors")
        document = {"format": FORMAT, **asdict(self.progress)}
        (folder / "progress.json").write_text(json.dumps(document))

    @classmethod
    def load(cls, folder: Path) -> "Checkpoint":
        return cls(Progress.load(folder), *(read_tensors(folder, name) for name in _TENSOR_FILES))


def read_tensors(folder: Path, name: str) -> Tensors:
    return load_file(folder / f"{name}.safetensors")
