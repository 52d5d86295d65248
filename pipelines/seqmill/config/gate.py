"""The [gate] table, and what a gate decides."""

import re
from dataclasses import dataclass, field
from typing import Any

from seqcore.base.errors import ConfigError, require_at_least
from seqcore.base.wording import either

FAILED_GATE_STATUS = 3
_LEAST_P = 0.0002  # The significance test has 10,000 trials, and can show no lower p-value.


@dataclass(frozen=True, kw_only=True)
class GateConfig:
    set: str = "valid"
    metric: str | None = None
    max_p: float = 0.05
    margin: float = 0.0
    alias: str = "champion"
    against: str | None = None

    def __post_init__(self) -> None:
        require_at_least(self, margin=0)
        if not _LEAST_P <= self.max_p <= 1:
            raise ConfigError("max_p", f"is {self.max_p}; use {_LEAST_P} to 1")
        if not re.fullmatch(r"(?!(latest|v\d+)$)[\w-]{1,100}", self.alias, re.ASCII | re.I):
            fix = 'use a word such as "champion". MLflow keeps "latest" and "v1" for itself.'
            raise ConfigError("alias", f"is {self.alias!r}; {fix}")

    def require_set(self, names: list[str]) -> None:
        if self.set not in names:
            no_sets = "the job has no valid or test set. Add data.valid, or leave [gate] out."
            fix = f"use {either(names)}" if names else no_sets
            raise ConfigError("gate.set", f'is "{self.set}"; {fix}')


@dataclass(frozen=True)
class Decision:
    """Whether a new version takes the alias, and why."""

    promoted: bool
    reason: str
    alias: str
    champion: int | None = None  # The version that held the alias.
    metrics: dict[str, dict[str, Any]] = field(default_factory=dict)  # In `compare`'s format.
    against: str | None = None  # The address of `gate.against`.
    against_metrics: dict[str, dict[str, Any]] = field(default_factory=dict)
