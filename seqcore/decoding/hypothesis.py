"""What a search finds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hypothesis:
    """`tokens` leaves out the <eos>; `log_prob` includes it."""

    tokens: list[int]
    log_prob: float

    def score(self, length_penalty: float) -> float:
        return self.log_prob / (len(self.tokens) + 1) ** length_penalty
