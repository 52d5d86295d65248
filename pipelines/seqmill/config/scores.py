"""The [scores] tables, and the names that a user may give to scores and metrics."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from seqcore.base.errors import ConfigError
from seqcore.base.importing import check_import_path
from seqcore.metrics.table import is_own_metric

# The key that each kind needs besides `kind`.
_NEEDS = {"alignment": None, "embedding": "model", "translator": "model", "function": "function"}
SCORE_KINDS = tuple(_NEEDS)


@dataclass(frozen=True, kw_only=True)
class ScoreConfig:
    kind: Literal["alignment", "embedding", "translator", "function"]
    model: str | None = None
    function: str | None = None
    min: float | None = None
    keep: float | None = None

    def __post_init__(self) -> None:
        for key, example in (
            ("model", "a Hub name or a folder"),
            ("function", '"module:function"'),
        ):
            if key == _NEEDS[self.kind] and not getattr(self, key):
                raise ConfigError(key, f'is missing; kind = "{self.kind}" needs one, as {example}')
            if key != _NEEDS[self.kind] and getattr(self, key) is not None:
                raise ConfigError(key, f'is not for kind = "{self.kind}"; leave it out')
        if self.function:
            check_import_path("function", self.function)
        if self.keep is not None and not 0 < self.keep <= 1:
            raise ConfigError("keep", f"is {self.keep}; use a share above 0, up to 1, such as 0.8")
        if self.keep is not None and self.min is not None:
            raise ConfigError("keep", "is set beside `min`; keep one of the two")


def _check_name(table: str, name: str) -> None:
    """A name is part of dotted keys, and of the names of MLflow's metrics."""
    if not re.fullmatch(r"[A-Za-z][\w-]{0,49}", name, re.ASCII):
        fix = "Use up to 50 letters, digits, _ and -, and start with a letter."
        raise ConfigError(table, f"has the name {name!r}. {fix}")


def check_own_metric(name: str, function: str) -> None:
    _check_name("metrics", name)
    if not is_own_metric(name):
        raise ConfigError(f"metrics.{name}", "has a name that seqmill uses itself. Choose another.")
    check_import_path(f"metrics.{name}", function)


def check_scores(scores: Mapping[str, ScoreConfig], texts: int, translates: bool) -> None:
    for name, score in scores.items():
        _check_name("scores", name)
        is_unfit = not translates if score.kind == "translator" else texts < 2
        if is_unfit and score.kind != "function":
            problem = 'which compares a text with its translation. This job can use "function".'
            raise ConfigError(f"scores.{name}.kind", f'is "{score.kind}", {problem}')
