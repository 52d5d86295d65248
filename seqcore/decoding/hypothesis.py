"""The result of a search. It has a module of its own so that exported models need no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hypothesis:
    """One output. `tokens` leaves out the <eos>, but `log_prob` includes it."""

    tokens: list[int]
    log_prob: float

    def score(self, length_penalty: float) -> float:
        return self.log_prob / (len(self.tokens) + 1) ** length_penalty
