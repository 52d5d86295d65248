"""Saves, finds and prunes the checkpoints that the store has under one checkpoint key.

Each worker publishes its part as a unit of its own. Rank 0's is named by the step alone, and says
how many others there are. Their names have the attempt's id, so two attempts' parts never mix.
"""

import uuid
from pathlib import Path

from seqcore.training.checkpoint import Checkpoint, CheckpointPart
from seqcore.training.config import TrainConfig
from seqcore.training.worker_group import WorkerGroup
from seqmill.store import Store, StoredFolder, UnitMetadata
from seqmill.store.references import DamagedError


def _name_of(step: int, attempt: str = "", part: int = 0) -> str:
    return f"{step:010}-{attempt}-{part}" if part else f"{step:010}"


def _step_of(name: str) -> int:
    return int(name.partition("-")[0])


class Checkpoints:
    """Every worker must create this, and call `latest`, at the same point."""

    def __init__(self, store: Store, key: str, config: TrainConfig, workers: WorkerGroup) -> None:
        self._store, self._group, self._config = store, f"checkpoints/{key}", config
        self._workers, self._attempt = workers, workers.gather(uuid.uuid4().hex[:8])[0]

    def _steps(self, up_to: int) -> list[int]:
        return sorted(
            step for step in {*map(_step_of, self._store.keys(self._group))} if step <= up_to
        )

    def _parts(self, step: int) -> list[StoredFolder]:
        """Return all parts of the step's checkpoint, or none if any is missing."""
        if not (first := self._store.find(self._group, _name_of(step))):
            return []
        attempt, count = first.metadata.get("attempt", ""), first.metadata.get("parts", 1)
        names = (_name_of(step, attempt, part) for part in range(1, count))
        others = [unit for name in names if (unit := self._store.find(self._group, name))]
        return [first, *others] if len(others) == count - 1 else []

    def load(self, step: int) -> Checkpoint:
        if not (parts := self._parts(step)):
            raise DamagedError(self._store.address(f"{self._group}/{_name_of(step)}"))
        return Checkpoint(lambda part, name: parts[part].file(name).path)

    def _is_whole(self, step: int) -> bool:
        """Each worker reads its share of the parts, and all get the answer."""
        parts, workers = self._parts(step), self._workers
        own = parts[workers.rank :: workers.size]
        return all(workers.gather(bool(parts) and all(each.is_unaltered() for each in own)))

    def latest(self) -> Checkpoint | None:
        """Return the last checkpoint that this run would itself have reached and can resume."""
        steps = self._workers.gather(self._steps(self._config.steps))[0]
        return next(map(self.load, filter(self._is_usable, reversed(steps))), None)

    def _is_usable(self, step: int) -> bool:
        if not self._is_whole(step):
            return False
        patience = self._config.patience
        is_reached = patience is None or self.load(step).progress.patience_used < patience
        return is_reached and all(map(self._is_whole, sorted(self._needed_by(step) - {step})))

    def _needed_by(self, step: int) -> set[int]:
        """Return that step, and the earlier steps whose weights it will be averaged with."""
        return {step, *(self.load(step).progress.to_average if self._config.average > 1 else ())}

    def save(self, checkpoint: CheckpointPart) -> None:
        step, part = checkpoint.progress.step, checkpoint.part

        def write(folder: Path) -> UnitMetadata:
            checkpoint.save(folder)
            return {"attempt": self._attempt, "parts": part.count}

        name = _name_of(step, self._attempt, part.index)
        self._store.remove(self._group, name)
        self._store.publish(self._group, name, write)
        if part.index == 0:
            self.prune(step)
            for other in self._store.keys(self._group):  # An earlier attempt may have left parts.
                if other.startswith(f"{name}-") and self._attempt not in other:
                    self._store.remove(self._group, other)

    def prune(self, step: int) -> None:
        """Remove old checkpoints. That of `step` stays, as its other parts may be on their way."""
        # An interrupted upload leaves a folder, which must not count as a kept checkpoint.
        latest = list(filter(self._parts, self._steps(step)))[-self._config.keep_checkpoints :]
        kept = set[int]().union(*map(self._needed_by, latest))
        for name in self._store.keys(self._group):
            if _step_of(name) < step and _step_of(name) not in kept:
                self._store.remove(self._group, name)
