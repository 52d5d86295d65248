"""The learning rate at each step: a linear warm-up, and then a decay."""

import math
from collections.abc import Callable

from seqcore.training.config import TrainConfig

# Each gives the learning rate after warm-up, as a share of the peak rate.
_DECAYS: dict[str, Callable[[int, int, int], float]] = {
    "linear": lambda step, warmup, steps: (steps + 1 - step) / (steps + 1 - warmup),
    "cosine": lambda step, warmup, steps: (
        (1 + math.cos(math.pi * (step - warmup) / (steps + 1 - warmup))) / 2
    ),
    "inverse_sqrt": lambda step, warmup, steps: math.sqrt(max(warmup, 1) / step),
    "constant": lambda step, warmup, steps: 1.0,
}


def learning_rate(config: TrainConfig, step: int, affordable_steps: int | None = None) -> float:
    """Return the learning rate of a resolved config's update number `step`, counted from 1.

    If time allows fewer steps than planned, the schedule shrinks to fit them.
    """
    assert config.learning_rate is not None
    assert config.warmup is not None
    steps, warmup = config.steps, config.warmup
    if affordable_steps and affordable_steps < steps:
        steps, warmup = affordable_steps, min(warmup, affordable_steps // 4)
    if step <= warmup:
        return config.learning_rate * step / warmup
    return config.learning_rate * _DECAYS[config.schedule](step, warmup, steps)
