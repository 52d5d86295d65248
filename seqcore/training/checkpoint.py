"""Checkpoints: everything needed to resume training exactly, as safetensors and JSON.

Each worker saves its `Part` of every tensor, whatever the strategy. So any number of workers can
resume. A checkpoint of format 1 is one with a single part.
"""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from seqcore.base.errors import require_format
from seqcore.training.batching import Position
from seqcore.training.parts import WHOLE, Part

FORMAT = 2
PROGRESS_FILE = "progress.json"

TensorFile = Literal["weights", "optimizer", "best_weights", "carried"]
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


@dataclass(frozen=True)
class CheckpointPart:
    """What one worker saves."""

    progress: Progress
    tensors: dict[TensorFile, Tensors]
    part: Part = WHOLE

    def save(self, folder: Path) -> None:
        for name, tensors in self.tensors.items():
            save_file(tensors, folder / f"{name}.safetensors")
        if self.part.index == 0:
            document = {"format": FORMAT, "parts": self.part.count, **asdict(self.progress)}
            (folder / PROGRESS_FILE).write_text(json.dumps(document))


class Checkpoint:
    """A saved checkpoint. Its files are fetched only when they are read."""

    def __init__(self, fetch: Callable[[int, str], Path]) -> None:
        """`fetch` takes the index of a part and the name of a file in it."""
        self._fetch, path = fetch, fetch(0, PROGRESS_FILE)
        document = json.loads(path.read_bytes())
        require_format(document, FORMAT, path.parent)
        del document["format"]
        self._parts: int = document.pop("parts", 1)
        document["position"] = Position(**document["position"])
        document["history"] = [tuple(entry) for entry in document["history"]]
        self.progress = Progress(**document)

    @classmethod
    def load(cls, *folders: Path) -> "Checkpoint":
        """Open the parts in these folders, which are in the order of the ranks."""
        return cls(lambda part, name: folders[part] / name)

    def read(self, name: TensorFile, part: Part = WHOLE) -> Tensors:
        """Return a copy of that part of each tensor."""
        indices = list(range(self._parts))
        if part.count == self._parts:
            indices, part = [part.index], WHOLE
        with ExitStack() as stack:
            paths = (self._fetch(index, f"{name}.safetensors") for index in indices)
            files = [stack.enter_context(safe_open(path, "pt")) for path in paths]
            keys, tensors = files[0].keys(), {}
            for key in keys:
                pieces = [file.get_tensor(key) for file in files]
                tensors[key] = part.of(torch.cat(pieces) if pieces[0].ndim else pieces[0]).clone()
            return tensors
