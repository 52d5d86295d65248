"""Checkpoints: everything needed to resume training exactly, as safetensors and JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from seqcore.base.errors import require_format
from seqcore.training.batching import Position

FORMAT = 1
_TENSOR_FILES = ("weights", "optimizer", "best_weights", "carried")  # In `Checkpoint`'s order.

Metrics = dict[str, float]
Tensors = dict[str, Tensor]


@dataclass
class Progress:
    """How far training has come. It needs no random state, because each step is seeded afresh."""

    step: int = 0
    position: Position = field(default_factory=Position)
    best_step: int | None = None
    best_metrics: Metrics = field(default_factory=dict)
    best_is_mean_of: int = 1
    to_average: list[int] = field(default_factory=list)  # The latest scheduled checkpoints' steps.
    patience_used: int = 0  # The longest run of checkpoints without a new best so far.
    # The next four fields are used only with `train.minutes`.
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
    objective_state: Tensors = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        groups = self.weights, self.optimizer, self.best_weights, self.objective_state
        for name, tensors in zip(_TENSOR_FILES, groups, strict=True):
            save_file(tensors, folder / f"{name}.safetensors")
        document = {"format": FORMAT, **asdict(self.progress)}
        (folder / "progress.json").write_text(json.dumps(document))

    @classmethod
    def load(cls, folder: Path) -> "Checkpoint":
        return cls(Progress.load(folder), *(read_tensors(folder, name) for name in _TENSOR_FILES))


def read_tensors(folder: Path, name: str) -> Tensors:
    return load_file(folder / f"{name}.safetensors")
