"""Everything that training needs to go on exactly, as safetensors and JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from seqcore.errors import require_format
from seqcore.training.batching import Position

FORMAT = 1
_TENSOR_FILES = ("weights", "optimizer", "best_weights")

Metrics = dict[str, float]
Tensors = dict[str, Tensor]


@dataclass
class Progress:
    """No random state is kept, because each step seeds its own."""

    step: int = 0
    position: Position = field(default_factory=Position)
    best_step: int | None = None
    best_metrics: Metrics = field(default_factory=dict)
    history: list[tuple[int, Metrics]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    weights: Tensors
    optimizer: Tensors
    best_weights: Tensors

    def save(self, folder: Path) -> None:
        for name in _TENSOR_FILES:
            save_file(getattr(self, name), folder / f"{name}.safetensors")
        document = {"format": FORMAT, **asdict(self.progress)}
        (folder / "progress.json").write_text(json.dumps(document))

    @classmethod
    def load(cls, folder: Path) -> "Checkpoint":
        document = json.loads((folder / "progress.json").read_bytes())
        require_format(document, FORMAT, folder)
        del document["format"]
        document["position"] = Position(**document["position"])
        document["history"] = [tuple(entry) for entry in document["history"]]
        tensors = (load_file(folder / f"{name}.safetensors") for name in _TENSOR_FILES)
        return cls(Progress(**document), *tensors)
