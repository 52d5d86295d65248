"""Errors that the user can fix, and checks that raise them. They are shown without a traceback."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any


class SeqmillError(Exception):
    """A failure with a message written for the user."""


class InputError(SeqmillError):
    """A fault in a job file, a corpus, a model folder or an argument."""


class ConfigError(InputError, ValueError):
    """A setting with a value that cannot work."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.key} {self.problem}"


class UnusableModelError(InputError):
    """A fault of a published model. The caller names the model, which the message calls "it"."""


class TrainingError(SeqmillError):
    """Training cannot go on."""


class MicroBatchError(TrainingError):
    """A training step ran out of memory. Its argument is the size of the micro-batch in tokens."""

    def __str__(self) -> str:
        return (
            f"Training ran out of memory, even with {self.args[0]:,} tokens at a time. Lower "
            "train.max_length, make the model smaller, or use more workers with "
            'train.strategy = "shard".'
        )


@contextmanager
def naming(model: object) -> Iterator[None]:
    """Say which model an `UnusableModelError` is about."""
    try:
        yield
    except UnusableModelError as error:
        raise InputError(f"The model {model} cannot be used. {error}") from error


def require_at_least(config: object, **minimums: float) -> None:
    """Check the named fields of a settings object. None, meaning automatic, always passes."""
    for key, minimum in minimums.items():
        value = getattr(config, key)
        if value is not None and not minimum <= value < math.inf:
            raise ConfigError(key, f"is {value}; use {minimum} or more")


def require_at_most(config: object, **maximums: float) -> None:
    for key, maximum in maximums.items():
        value = getattr(config, key)
        if value is not None and value > maximum:
            raise ConfigError(key, f"is {value}; use {maximum} or less")


def require_positive(config: object, *keys: str) -> None:
    for key in keys:
        value = getattr(config, key)
        if value is not None and not 0 < value < math.inf:
            raise ConfigError(key, f"is {value}; use a positive number")


def require_fraction(config: object, *keys: str) -> None:
    for key in keys:
        value = getattr(config, key)
        if not 0 <= value < 1:
            raise ConfigError(key, f"is {value}; use a number from 0 to below 1")


def require_format(document: Mapping[str, Any], supported: int, where: object) -> None:
    """Refuse a stored document that a later release wrote."""
    if document["format"] > supported:
        raise InputError(
            f"{where} has format version {document['format']}, and this seqmill reads "
            f"versions up to {supported}. Upgrade seqmill."
        )
