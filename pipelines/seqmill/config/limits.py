"""Limits on a job's numbers and names, which come from the machine or from a library.

The limits on numbers are far above any real use. Past them, a typing slip would fill the memory,
never end, or overflow inside a library. They are kept out of the tables' own checks, because a
stored model's settings pass through those checks and must open even if they exceed these limits.
"""

import math
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from fnmatch import fnmatchcase
from typing import Any

from seqcore.base.errors import ConfigError

_LONGEST_NAME, _LONGEST_EXPERIMENT = 200, 500
_ANY_64_BITS = 2**63 - 1
# The first pattern that matches a key decides.
_LIMITS = {
    "seed": _ANY_64_BITS,
    "*filter.max_*": _ANY_64_BITS,  # A huge value is how a job turns such a rule off.
    "*filter.min_score": _ANY_64_BITS,
    "scores.*.min": _ANY_64_BITS,
    "tokenizer.size": 10**8,
    "train.batch_tokens": 10**9,
    "train.max_length": 10**9,
    "train.sequence_length": 10**6,
    "train.negatives": 10**6,
    "train.learning_rate": 10**38,  # Training itself says when a rate is too high.
    "train.weight_decay": 10**3,
    "train.consistency": 10**3,
    "train.workers": 10**5,
    "*.beam": 10**4,
    "decode.max_length_ratio": 10**3,
    "decode.max_length_extra": 10**5,
    "evaluate.d2l_bleu": 100,
    "resources.*.cpus": 10**6,
    "resources.*.gpus": 10**6,
    "resources.*.memory_gb": 10**6,
    "*": 10**10,
}


def _numbers(value: Any, key: str) -> Iterator[tuple[str, float]]:
    if isinstance(value, int | float):
        yield key, value
    elif isinstance(value, tuple):
        for index, each in enumerate(value):
            yield from _numbers(each, f"{key}[{index}]")
    elif isinstance(value, dict):
        for name, each in value.items():
            yield from _numbers(each, f"{key}.{name}")
    elif is_dataclass(value):
        for field in fields(value):
            yield from _numbers(getattr(value, field.name), f"{key}.{field.name}".lstrip("."))


def check_limits(job: object) -> None:
    for key, value in _numbers(job, ""):
        most = next(most for pattern, most in _LIMITS.items() if fnmatchcase(key, pattern))
        if not abs(value) <= most:
            is_number = isinstance(value, int) or math.isfinite(value)
            fix = f"use {most:,} or less" if is_number and value > 0 else "use an ordinary number"
            raise ConfigError(key, f"is {value}; {fix}")


def _is_name(text: str, longest: int) -> bool:
    return text.isprintable() and text == text.strip() and 0 < len(text) <= longest


def check_names(name: str, experiment: str | None) -> None:
    """Refuse names that MLflow would reject at registration, or read as parts of an address."""
    is_path = name == "." or name.startswith("..")
    if is_path or set(name) & set("/:@?#%") or not _is_name(name, _LONGEST_NAME):
        raise ConfigError(
            "name",
            f"is {name!r}; use 1 to {_LONGEST_NAME} characters, without / : @ ? # %, spaces at "
            'the ends or ".." at the start',
        )
    if experiment is not None and not _is_name(experiment, _LONGEST_EXPERIMENT):
        raise ConfigError(
            "experiment",
            f"is {experiment!r}; use 1 to {_LONGEST_EXPERIMENT} characters, without spaces at "
            "the ends",
        )
