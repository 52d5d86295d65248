"""A hidden Markov model's settings."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class HmmConfig:
    kind: Literal["hmm"] = "hmm"
