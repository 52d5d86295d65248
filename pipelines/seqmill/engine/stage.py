"""What a stage declares about itself, and the typed results that stages pass to each other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, TypeVarTuple

from seqmill.config.job import Job
from seqmill.engine.runner import Runner

T = TypeVar("T")
Settings = TypeVar("Settings")
Inputs = TypeVarTuple("Inputs")
StageResult = TypeVar("StageResult")


class Results:
    """What the run was given and what its stages have returned so far, looked up by class."""

    def __init__(self) -> None:
        self._by_class: dict[type, Any] = {}

    def add(self, *values: object) -> None:
        self._by_class |= {type(value): value for value in values}

    def __getitem__(self, kind: type[T]) -> T:
        if kind not in self._by_class:
            raise LookupError(f"No stage has returned {kind.__name__} yet. Check `follows`.")
        value: T = self._by_class[kind]
        return value

    def get(self, kind: type[T]) -> T | None:
        """Return None for the result of a stage that is not part of this run."""
        return self._by_class.get(kind)


@dataclass(frozen=True, kw_only=True)
class Stage(Generic[Settings, StageResult, *Inputs]):
    """One stage of the flow. Its `Step`s are named "NAME" or "NAME.x", after its key in STAGES.

    `run(runner, settings, *inputs)` has the runner find or compute the stage's units, and returns
    an instance of a class that no other stage returns, or a tuple of such. A plan calls `run` too,
    and the units that the store lacks then come back with no digest and no metadata.
    """

    # The stages directly before it. It may also read the results of the stages that those follow.
    follows: tuple[str, ...]
    settings: Callable[[Job], Settings]
    inputs: Callable[[Results], tuple[*Inputs]]
    run: Callable[[Runner, Settings, *Inputs], StageResult]
    on_demand: bool = False  # It runs only if `--until` or a later stage needs it.

    # The rest only lets `plan` say why the stage would run. Unit keys decide whether it runs.
    keys: tuple[str, ...] = ()  # The job's keys that it reads. "filter." stands for a whole table.
    source_keys: tuple[str, ...] = ()  # The keys that it reads from each source.
    depends_on_user_code: bool = True
    fixed_reason: str = ""  # Given in place of a comparison with the stage's last run.


AnyStage = Stage[Any, Any, *tuple[Any, ...]]
