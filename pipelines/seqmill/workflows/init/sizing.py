"""A model size and a run length that suit a corpus and a machine. They are rules of thumb."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from seqmill.base.json_values import JsonDict

BYTES_PER_TOKEN = 3.5  # A row's shorter side in UTF-8, for each subword of its longer side.
# A slow core trains the smallest model on this many tokens a second, and a model such as t5-small
# on the second number. More cores help less and less.
_OWN_TOKENS_A_SECOND, _PUBLISHED_TOKENS_A_SECOND = 3000, 200
_CPU_SCALING = 0.8
_CPU_SECONDS, _CPU_FINE_TUNING_SECONDS = 3600, 900
_SMALL_CORPUS = 10_000  # In rows.
_FEWEST_TOKENS_OF_A_LARGER_MODEL = 30_000_000
_MOST_STEPS, _MOST_FINE_TUNING_STEPS = 300_000, 20_000


@dataclass(frozen=True)
class Machine:
    cores: int
    gpus: int

    def __str__(self) -> str:
        count, noun = (self.gpus, "GPU") if self.gpus else (self.cores, "CPU core")
        return f"{count} {noun}{'s' * (count > 1)}"

    def tokens_in(self, seconds: float, per_core: float) -> float:
        """Return how many tokens its CPUs train on in that time. A GPU sets no limit."""
        return math.inf if self.gpus else seconds * per_core * self.cores**_CPU_SCALING


class _Size(NamedTuple):
    fewest_rows: int
    shape: dict[str, int | str]
    cost: float  # The work for each token, beside the smallest model's.
    vocabulary: int
    gpus: int = 0  # The fewest that it is worth training on.


_SIZES = (
    _Size(0, {"preset": "tiny"}, 1, 8000),
    _Size(_SMALL_CORPUS, {"layers": 4, "dim": 128, "heads": 4}, 1, 8000),
    _Size(200_000, {"layers": 4, "dim": 256, "heads": 4}, 5, 16_000),
    _Size(1_000_000, {"preset": "base"}, 25, 32_000, gpus=1),
    _Size(20_000_000, {"preset": "big"}, 90, 32_000, gpus=4),
)


@dataclass(frozen=True)
class Sizing:
    tables: dict[str, JsonDict]
    epochs: float
    is_cut_short: bool  # The machine, and not the corpus, has set the length.


def two_digits(number: float) -> int:
    """Round to two digits, since more would feign a precision that a rule of thumb lacks."""
    return int(float(f"{number:.2g}"))


def _length(
    tokens: float, epochs: float, batch: int, affordable: float, fewest: int, most: int
) -> Sizing:
    wanted = min(max(epochs * tokens / batch, fewest), most)
    # Four or eight checkpoints give a curve from which a run can be diagnosed.
    steps = max(min(wanted, affordable / batch), fewest)
    checkpoints = 8 if steps >= 4000 else 4
    every = min(round(two_digits(steps / checkpoints), -1), 5000)
    steps = every * round(steps / every)
    train = {"steps": steps, "batch_tokens": batch, "checkpoint_every": every}
    return Sizing({"train": train}, steps * batch / max(tokens, 1), affordable < wanted * batch)


def for_new_model(rows: int, tokens: float, machine: Machine, translates: bool) -> Sizing:
    """`tokens` counts each row's longer side."""
    budget = machine.tokens_in(_CPU_SECONDS, _OWN_TOKENS_A_SECOND)
    # A larger model is better only if there is time for many updates, and for a few epochs.
    needed = max(3 * tokens, _FEWEST_TOKENS_OF_A_LARGER_MODEL)
    fitting = (x for x in _SIZES if rows >= x.fewest_rows and machine.gpus >= x.gpus)
    size = [x for x in fitting if x.cost == 1 or budget / x.cost >= needed][-1]
    batch = 2048 if size.cost == 1 else 8192
    batch = (
        max(machine.gpus * 8192, 24_576) if size.gpus else 1024 if rows < _SMALL_CORPUS else batch
    )
    epochs = (50 if rows < _SMALL_CORPUS else 20 if rows < 1_000_000 else 15) if translates else 8
    length = _length(tokens, epochs, batch, budget / size.cost, 400, _MOST_STEPS)
    dropout, vocabulary = 0.1, size.vocabulary
    if rows < _SMALL_CORPUS:  # It overfits soon, and has too few examples of rare pieces.
        dropout, vocabulary = 0.2, min(vocabulary, max(two_digits(7 * math.sqrt(tokens)), 1000))
    model = {**size.shape, "dropout": dropout}
    return replace(
        length, tables=length.tables | {"tokenizer": {"size": vocabulary}, "model": model}
    )


def for_fine_tuning(tokens: float, machine: Machine) -> Sizing:
    budget = machine.tokens_in(_CPU_FINE_TUNING_SECONDS, _PUBLISHED_TOKENS_A_SECOND)
    batch = 4096 if machine.gpus else 512
    return _length(tokens, 3, batch, budget, 80, _MOST_FINE_TUNING_STEPS)
