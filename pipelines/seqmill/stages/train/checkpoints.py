"""Saves, finds and prunes the checkpoints that the store has under one checkpoint key."""

from seqcore.training.checkpoint import Checkpoint, Progress, Tensors, read_tensors
from seqcore.training.config import TrainConfig
from seqmill.store import Store, StoredFolder
from seqmill.store.references import DamagedError


class Checkpoints:
    def __init__(self, store: Store, key: str, config: TrainConfig) -> None:
        self._store, self._group, self._config = store, f"checkpoints/{key}", config

    def _steps(self, up_to: int) -> list[int]:
        return [step for step in map(int, self._store.keys(self._group)) if step <= up_to]

    def _find(self, step: int) -> StoredFolder | None:
        return self._store.find(self._group, _name_of(step))

    def _get(self, step: int) -> StoredFolder:
        if not (unit := self._find(step)):
            raise DamagedError(self._store.address(f"{self._group}/{_name_of(step)}"))
        return unit

    def _is_whole(self, step: int) -> bool:
        unit = self._find(step)
        return unit is not None and unit.is_unaltered()

    def latest(self) -> StoredFolder | None:
        """Return the last checkpoint that this run would itself have reached and can resume."""
        usable = filter(self._is_usable, reversed(self._steps(self._config.steps)))
        return next(map(self._get, usable), None)

    def _is_usable(self, step: int) -> bool:
        if not self._is_whole(step) or not all(map(self._is_whole, self._needed_by(step) - {step})):
            return False
        patience = self._config.patience
        return patience is None or Progress.load(self._get(step).path).patience_used < patience

    def _needed_by(self, step: int) -> set[int]:
        """Return that step, and the earlier steps whose weights it will be averaged with."""
        if self._config.average == 1 or not (unit := self._find(step)):
            return {step}
        return {step, *Progress.load(unit.path).to_average}

    def load_weights(self, step: int) -> Tensors:
        return read_tensors(self._get(step).path, "weights")

    def save(self, checkpoint: Checkpoint) -> None:
        step = checkpoint.progress.step
        self._store.remove(self._group, _name_of(step))
        self._store.publish(self._group, _name_of(step), checkpoint.save)
        # An interrupted upload leaves a folder, which must not count as a kept checkpoint.
        steps = self._steps(step)
        latest = list(filter(self._find, steps))[-self._config.keep_checkpoints :]
        for old in set(steps).difference(*map(self._needed_by, latest)):
            self._store.remove(self._group, _name_of(old))


def _name_of(step: int) -> str:
    return f"{step:010}"
