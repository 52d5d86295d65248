"""A course of training's checkpoints in the store."""

from seqcore.training.checkpoint import Checkpoint, Progress, Tensors, read_tensors
from seqcore.training.config import TrainConfig
from seqmill.store import Output, Store
from seqmill.store.stored import DamagedError


class Checkpoints:
    def __init__(self, store: Store, course: str, config: TrainConfig) -> None:
        self._store, self._group, self._config = store, f"checkpoints/{course}", config

    def _steps(self, up_to: int) -> list[int]:
        return [step for step in map(int, self._store.keys(self._group)) if step <= up_to]

    def _find(self, step: int) -> Output | None:
        return self._store.find(self._group, _key(step))

    def _get(self, step: int) -> Output:
        if not (found := self._find(step)):
            raise DamagedError(self._store.address(f"{self._group}/{_key(step)}"))
        return found

    def _is_whole(self, step: int) -> bool:
        found = self._find(step)
        return found is not None and found.is_unaltered()

    def latest(self) -> Output | None:
        """Return the last checkpoint that this run would have reached, and can go on from."""
        usable = filter(self._is_usable, reversed(self._steps(self._config.steps)))
        return next(map(self._get, usable), None)

    def _is_usable(self, step: int) -> bool:
        if not self._is_whole(step) or not all(map(self._is_whole, self._needed_by(step) - {step})):
            return False
        patience = self._config.patience
        return patience is None or Progress.load(self._get(step).path).patience_used < patience

    def _needed_by(self, step: int) -> set[int]:
        if self._config.average == 1 or not (found := self._find(step)):
            return {step}
        return {step, *Progress.load(found.path).to_average}

    def recall(self, step: int) -> Tensors:
        return read_tensors(self._get(step).path, "weights")

    def save(self, checkpoint: Checkpoint) -> None:
        step = checkpoint.progress.step
        self._store.remove(self._group, _key(step))
        self._store.publish(self._group, _key(step), checkpoint.save)
        # An upload that was cut short leaves a folder, which must not pass for one that is kept.
        steps = self._steps(step)
        latest = list(filter(self._find, steps))[-self._config.keep_checkpoints :]
        for old in set(steps).difference(*map(self._needed_by, latest)):
            self._store.remove(self._group, _key(old))


def _key(step: int) -> str:
    return f"{step:010}"
