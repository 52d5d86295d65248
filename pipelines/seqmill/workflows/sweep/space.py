"""Turning `--vary` arguments into the overrides of each trial."""

import json
import math
import random
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from seqcore.base.errors import InputError
from seqmill.config.overrides import TOML_ERRORS

MAX_TRIALS = 1000
_NUMBER = r"[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_RANGE = re.compile(rf"(log:)?({_NUMBER})\.\.({_NUMBER})", re.IGNORECASE)
_FORMS = "KEY=A,B,C or KEY=[A,B,C], or with --trials a range: KEY=LOW..HIGH or KEY=log:LOW..HIGH"


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    is_log: bool
    is_integer: bool

    def draw(self, generator: random.Random) -> str:
        high = self.high + 1 if self.is_integer else self.high
        if self.is_log:
            value = math.exp(generator.uniform(math.log(self.low), math.log(high)))
        else:
            value = generator.uniform(self.low, high)
        value = math.floor(value) if self.is_integer else float(f"{value:.3g}")
        value = min(max(value, self.low), self.high)
        return str(int(value) if self.is_integer else value)


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{json.dumps(k)} = {_as_toml(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)


def _values(argument: str, text: str) -> list[str] | Range:
    if match := _RANGE.fullmatch(text):
        is_log, low, high = bool(match[1]), float(match[2]), float(match[3])
        if not low < high < math.inf or (is_log and low <= 0):
            raise InputError(f"--vary {argument}: LOW must be below HIGH, and for log: above 0.")
        return Range(low, high, is_log, not set(match[2] + match[3]) & set(".eE"))
    values = [each.strip() for each in text.split(",")]
    if text.startswith("["):
        try:
            values = list(map(_as_toml, tomllib.loads(f"values = {text}")["values"]))
        except TOML_ERRORS as error:
            raise InputError(f'--vary {argument}: {error}. Put text in "quotes".') from None
    if not values or not all(values):
        raise InputError(f"--vary {argument} has an empty value. Write {_FORMS}.")
    return list(dict.fromkeys(values))


def trial_overrides(arguments: Sequence[str], trials: int | None, seed: int) -> list[list[str]]:
    """Return each trial's overrides: the whole grid, or up to `trials` distinct random points."""
    space: dict[str, list[str] | Range] = {}
    for argument in arguments:
        key, _, text = (part.strip() for part in argument.partition("="))
        if key in space or key == "name":
            raise InputError(f"--vary {argument}: vary each key once, and never the job's name.")
        space[key] = _values(argument, text)
    lists = [each for each in space.values() if isinstance(each, list)]
    if not trials and len(lists) < len(space):
        raise InputError("A range needs a random search. Give its size with --trials.")
    if (count := trials or math.prod(map(len, lists))) > MAX_TRIALS:
        raise InputError(f"That is {count:,} trials, and a sweep takes {MAX_TRIALS:,} at most.")
    points = dict.fromkeys(() if trials else product(*lists))
    generator = random.Random(seed)

    def draw(values: list[str] | Range) -> str:
        return values.draw(generator) if isinstance(values, Range) else generator.choice(values)

    for _ in range(100 * (trials or 0)):
        if len(points) < count:
            points[tuple(map(draw, space.values()))] = None
    return [[f"{key}={value}" for key, value in zip(space, each, strict=True)] for each in points]
